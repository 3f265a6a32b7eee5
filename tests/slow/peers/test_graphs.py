"""Softmaxes, bags, puts, extremes and joins against PyTorch, PyTorch Geometric and Paddle.

The data avoid the deliberate differences of docs/spellings.md. The last tests show those.
"""

from functools import partial

import numpy as np
import paddle
import pytest
import torch
from support.arrays import random_mask
from support.graphs import DEGREES, forms
from torch.nn import functional
from torch_geometric.utils import softmax

import gradops
from slow.peers.cases import assert_same_derivatives, normal

SHAPE = (4, 70, 3)
on_torch = partial(assert_same_derivatives, torch.tensor, torch.autograd.grad)
on_paddle = partial(assert_same_derivatives, paddle.to_tensor, paddle.grad)


@pytest.mark.parametrize("degrees", DEGREES)
def test_softmax(degrees):
    offsets, index, order = forms(DEGREES[degrees])
    x, count = 20 * normal((len(index), 3)), len(offsets) - 1
    for values, ours, theirs in [
        (x, {"index": index, "num_segments": count}, {"index": torch.tensor(index)}),
        (x[order], {"offsets": offsets}, {"ptr": torch.tensor(offsets)}),
    ]:
        y = gradops.segment_softmax(values, **ours)
        backward = partial(gradops.segment_softmax_grad, y=y, **ours)
        on_torch([values], partial(softmax, **theirs), y, backward)


@pytest.mark.parametrize("degrees", DEGREES)
def test_logsumexp(degrees):
    offsets = forms(DEGREES[degrees])[0]
    x = 400 * normal((offsets[-1], 3))
    on_torch(
        [x],
        lambda x: torch.stack([rows.logsumexp(0) for rows in x.split(DEGREES[degrees])]),
        gradops.segment_logsumexp(x, offsets=offsets),
        partial(gradops.segment_logsumexp_grad, x=x, offsets=offsets),
    )


@pytest.mark.parametrize("padding_idx", [None, 2])
@pytest.mark.parametrize("mode", ["sum", "weighted", "mean", "max"])
@pytest.mark.parametrize("degrees", DEGREES)
def test_embedding_bag(degrees, mode, padding_idx):
    offsets = forms(DEGREES[degrees])[0]
    table, index = normal((9, 20)), np.random.default_rng(0).integers(0, 9, offsets[-1])
    weights = normal(index.shape, 1) if mode == "weighted" else None
    shared = {"mode": mode.replace("weighted", "sum"), "padding_idx": padding_idx}
    ours = {"table": table, "index": index, "offsets": offsets, "weights": weights, **shared}

    def theirs(table, weights=None):
        bags = torch.tensor(index), table, torch.tensor(offsets[:-1])
        return functional.embedding_bag(*bags, per_sample_weights=weights, **shared)

    inputs = [table] if weights is None else [table, weights]
    result = gradops.embedding_bag(**ours)
    on_torch(inputs, theirs, result, lambda g: gradops.embedding_bag_grad(g, **ours)[: len(inputs)])


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_message_passing(reduce):
    targets = forms(DEGREES["power-law"])[1]
    x, sources = normal((69, 5)), np.random.default_rng(0).integers(0, 69, len(targets))
    ours = {"table": x, "index": sources, "segments": targets, "num_segments": 69, "mode": reduce}
    edges = paddle.to_tensor(sources), paddle.to_tensor(targets)
    on_paddle(
        [x],
        lambda x: paddle.geometric.send_u_recv(x, *edges, reduce),
        gradops.embedding_bag(**ours),
        lambda g: gradops.embedding_bag_grad(g, **ours)[0],
    )


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_put_along_axis(axis, reduce, include_self):
    x, value = np.round(normal(SHAPE)) + 0.5 * (not include_self), np.round(normal(SHAPE, 1))
    index = np.random.default_rng(0).integers(0, SHAPE[axis], SHAPE)
    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    options = {"reduce": reduce, "include_self": include_self}
    on_torch(
        [x, value],
        lambda x, v: x.scatter_reduce(
            axis, torch.tensor(index), v, name, include_self=include_self
        ),
        gradops.put_along_axis(x, index, value, axis, **options),
        lambda g: gradops.put_along_axis_grad(g, x, index, value, axis, **options),
    )


@pytest.mark.parametrize(("reduce", "name"), [("assign", "assign"), ("sum", "add")])
def test_put_along_axis_in_paddle(reduce, name):
    x, value = normal(SHAPE), normal(SHAPE, 1)
    index = np.random.default_rng(0).integers(0, 70, SHAPE)
    on_paddle(
        [x, value],
        lambda x, v: paddle.put_along_axis(x, paddle.to_tensor(index), v, 1, name),
        gradops.put_along_axis(x, index, value, 1, reduce=reduce),
        lambda g: gradops.put_along_axis_grad(g, x, index, value, 1, reduce=reduce),
    )


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("which", ["max", "min"])
@pytest.mark.parametrize(("module", "check"), [(torch, on_torch), (paddle, on_paddle)])
def test_extremes_with_ties(module, check, which, axis):
    x = np.round(normal(SHAPE))
    for ours, theirs in [
        (which, lambda x: getattr(module, f"a{which}")(x, axis)),
        (f"cum{which}", lambda x: getattr(module, f"cum{which}")(x, axis)[0]),
    ]:
        backward = partial(getattr(gradops, f"{ours}_grad"), x=x, axis=axis)
        check([x], theirs, getattr(gradops, ours)(x, axis), backward)


@pytest.mark.parametrize(("module", "check"), [(torch, on_torch), (paddle, on_paddle)])
def test_masked_scatter_and_joins(module, check):
    x, mask, sizes = normal(SHAPE), random_mask(SHAPE), [5, 1, 64]
    value = normal(mask.sum(), 1)
    check(
        [x, value],
        lambda x, value: x.masked_scatter(module.as_tensor(mask), value),
        gradops.masked_scatter(x, mask, value),
        lambda g: gradops.masked_scatter_grad(g, mask),
    )
    pieces = gradops.split(x, sizes, 1)
    backward = partial(gradops.concat_grad, sizes=sizes, axis=1)
    check(pieces, lambda *xs: module.concat(xs, 1), gradops.concat(pieces, 1), backward)
    check(
        [x],
        lambda x: module.split(x, sizes, 1)[2],
        pieces[2],
        lambda g: gradops.split_grad([None, None, g], sizes, 1, x_shape=SHAPE),
    )


def test_a_segment_of_minus_infinity_differs():
    x, index = np.array([-np.inf, -np.inf, 0.0]), np.array([0, 0, 1])
    assert gradops.segment_softmax(x, index, 2).tolist() == [0, 0, 1]
    assert softmax(torch.tensor(x), torch.tensor(index)).isnan().tolist() == [True, True, False]


def test_ties_differ():
    table, index = torch.ones(2, 1, requires_grad=True), torch.tensor([[0, 1]])
    functional.embedding_bag(index, table, mode="max").backward()
    assert table.grad.tolist() == [[1], [0]]
    ours = gradops.embedding_bag_grad([[1.0]], table.detach(), index, mode="max")[0]
    assert ours.tolist() == [[0.5], [0.5]]

    value, index = torch.ones(2, requires_grad=True), torch.tensor([0, 0])
    torch.ones(1).scatter_reduce(0, index, value, "amax", include_self=False).backward()
    np.testing.assert_allclose(value.grad, 1 / 3)
    pull_back = partial(gradops.put_along_axis_grad, [1.0], [1.0], index, value.detach())
    assert pull_back(reduce="max", include_self=False)[1].tolist() == [0.5, 0.5]

    (theirs,) = torch.autograd.grad(torch.ones(1).scatter(0, index, value), value)
    assert (theirs.tolist(), pull_back()[1].tolist()) == ([1, 1], [0, 1])
