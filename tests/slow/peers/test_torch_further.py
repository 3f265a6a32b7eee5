"""The nonlinear and segmented operations against PyTorch's autograd, in float64.

The data avoid the two places where gradops differs on purpose: logcumsumexp's gradient at -inf,
and a tie with the value that scatter_reduce starts from.
"""

from functools import partial

import numpy as np
import pytest
import torch
from support.arrays import random_offsets
from support.samples import SCAN_FLAGS

import gradops
from slow.peers.cases import assert_same_derivatives, normal

SHAPE = (4, 700, 3)
IDENTITIES = {"cumsum": 0, "cumprod": 1, "logcumsumexp": -np.inf}
assert_agrees = partial(assert_same_derivatives, torch.tensor, torch.autograd.grad)


def scan(name, x, exclusive, reverse, offsets):
    def one_segment(rows):
        results = getattr(torch, name)(rows.flip(1) if reverse else rows, 1)
        if exclusive:
            first = torch.full_like(results[:, :1], IDENTITIES[name])
            results = torch.cat([first, results[:, :-1]], 1)
        return results.flip(1) if reverse else results

    lengths = [x.shape[1]] if offsets is None else np.diff(offsets).tolist()
    return torch.cat([one_segment(rows) for rows in x.split(lengths, 1)], 1)


@pytest.mark.parametrize("offsets", [None, random_offsets(700, 20)], ids=["whole", "segments"])
@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=["plain", "reverse", "exclusive", "both"])
@pytest.mark.parametrize("name", IDENTITIES)
def test_scans(name, flags, offsets):
    x, options = 30 * normal(SHAPE), flags | {"offsets": offsets}
    if name == "cumprod":
        x = np.exp(x / 600) * np.sign(x + 50)
        x[0, 300] = x[1, [0, 5]] = x[2, -1] = 0
    inputs = () if name == "cumsum" else (x,)
    assert_agrees(
        [x],
        partial(scan, name, **options),
        getattr(gradops, name)(x, 1, **options),
        lambda grad: getattr(gradops, f"{name}_grad")(grad, *inputs, 1, **options),
    )


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shapes", [(SHAPE, (4, 3)), ((), ()), ((700, 1), (3,)), ((3,), (4, 1))])
def test_linear_recurrence(shapes, reverse):
    a, b, initial = np.tanh(2 * normal(shapes[0], 1)), normal(SHAPE), normal(shapes[1], 2)

    def step_by_step(a, b, h):
        states, order = [], slice(None, None, -1 if reverse else 1)
        for factor, term in zip(a.expand(SHAPE).unbind(1)[order], b.unbind(1)[order], strict=True):
            states.append(h := factor * h + term)
        return torch.stack(states[order], 1)

    options = {"initial": initial, "reverse": reverse}
    h = gradops.linear_recurrence(a, b, 1, **options)
    backward = partial(gradops.linear_recurrence_grad, a=a, h=h, axis=1, **options)
    assert_agrees([a, b, initial], step_by_step, h, backward)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("reduction", ["sum", "mean", "max", "min"])
def test_segments(reduction, axis):
    x = np.round(normal(SHAPE)) + 0.5  # many ties, and no zero
    index = 2 * np.random.default_rng(1).integers(0, 3, SHAPE[axis])
    is_extreme = reduction in ("max", "min")

    def scatter_reduce(x):
        rows = x.movedim(axis, -1)
        zeros = rows.new_zeros((*rows.shape[:-1], 6))
        spread = torch.tensor(index).expand(rows.shape)
        name = f"a{reduction}" if is_extreme else reduction
        return zeros.scatter_reduce(-1, spread, rows, name, include_self=False).movedim(-1, axis)

    backward, inputs = getattr(gradops, f"segment_{reduction}_grad"), [x] if is_extreme else []
    result = getattr(gradops, f"segment_{reduction}")(x, index, 6, axis=axis)
    assert_agrees([x], scatter_reduce, result, lambda g: backward(g, *inputs, index, axis=axis))


@pytest.mark.parametrize(
    ("shape", "index_shape", "axis"),
    [
        (SHAPE, (4, 900, 3), 1),
        (SHAPE, (4, 700, 5), -1),
        (SHAPE, (4, 9, 1), 1),
        ((4, 1, 3), SHAPE, 0),
    ],
)
def test_take_along_axis(shape, index_shape, axis):
    x, index = normal(shape), np.random.default_rng(1).integers(0, shape[axis], index_shape)
    assert_agrees(
        [x],
        lambda x: x.take_along_dim(torch.tensor(index), axis),
        gradops.take_along_axis(x, index, axis),
        lambda grad: gradops.take_along_axis_grad(grad, index, shape, axis),
    )
