"""gradops.torch under vmap: the results of a loop, from one call."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from support.arrays import assert_same_bits, random_offsets
from support.backends import arrays_in, map_arrays
from torch.func import grad, vjp, vmap
from torch.testing import assert_close

import gradops
import gradops.torch as ops
from adapters.calls import FORWARD, calls
from adapters.tensors import array, tensor

SAMPLES = 3


class Batched:
    """A sample call as a function of all its arrays, with a few samples of each."""

    def __init__(self, call):
        self.call, rng = call, np.random.default_rng(0)
        self.arrays = [
            torch.stack([tensor(self._another(x, rng)) for _ in range(SAMPLES)])
            for x in arrays_in(call.arguments)
        ]

    def _another(self, x, rng):
        if x is self.call.arguments[1].get("offsets"):
            return np.r_[0, np.sort(rng.integers(0, x[-1] + 1, len(x) - 2)), x[-1]].astype(x.dtype)
        return rng.permutation(x.ravel()).reshape(x.shape)

    def __call__(self, *arrays):
        given = iter(arrays)
        args, options = map_arrays(lambda _: next(given), self.call.arguments)
        options = {k: tensor(v) if isinstance(v, np.dtype) else v for k, v in options.items()}
        result = getattr(ops, self.call.name)(*args, **options)
        return result if isinstance(result, tuple) else (result,)

    def with_gradients(self, *arrays):
        def function(*floats):
            given = iter(floats)
            return self(*[next(given) if x.is_floating_point() else x for x in arrays])

        results, pull_back = vjp(function, *[x for x in arrays if x.is_floating_point()])
        return (*results, *pull_back(tuple(y.clamp(-9, 9) for y in results)))

    def choices(self):
        """Which arrays vary: all, and each one alone."""
        count = len(self.arrays)
        is_ragged = self.call.name == "masked_select" and "size" not in self.call.arguments[1]
        alone = [tuple(i == k for i in range(count)) for k in range(min(count, 4))]
        return alone[:1] if is_ragged else {(True,) * count, *alone}


def looped(function, arrays, varies):
    results = [
        function(*[x[i * own] for x, own in zip(arrays, varies, strict=True)])
        for i in range(SAMPLES)
    ]
    return [torch.stack(each) for each in zip(*results, strict=True)]


def mapped(function, arrays, varies):
    """The samples lie along the last axis."""
    given = [x.movedim(0, -1) if own else x[0] for x, own in zip(arrays, varies, strict=True)]
    return vmap(function, tuple(-1 if own else None for own in varies))(*given)


@pytest.mark.parametrize("name", FORWARD)
def test_results_and_gradients_have_the_bits_of_a_loop(name):
    for batch in map(Batched, calls(name, "float32")):
        for varies in batch.choices():
            found = [run(batch.with_gradients, batch.arrays, varies) for run in (mapped, looped)]
            for got, want in zip(*found, strict=True):
                assert_same_bits(array(got.contiguous()), array(want), f"{varies}")


@pytest.mark.parametrize("dtype", ["bool", "int16", "complex64"])
@pytest.mark.parametrize("name", FORWARD)
def test_other_dtypes(name, dtype):
    for batch in map(Batched, calls(name, dtype)):
        varies = max(batch.choices())
        found = [run(batch, batch.arrays, varies) for run in (mapped, looped)]
        assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("name", FORWARD)
def test_it_is_one_call(name, monkeypatch):
    seen = []
    for each in FORWARD:
        function = getattr(gradops, each)
        monkeypatch.setattr(gradops, each, lambda f=function, **x: seen.append(f) or f(**x))
    for batch in map(Batched, calls(name)):
        for varies in batch.choices():
            seen.clear()
            mapped(batch, batch.arrays, varies)
            assert len(seen) == 1


@pytest.mark.parametrize("name", FORWARD)
def test_one_vmap_inside_another(name):
    batch = Batched(calls(name)[-1])
    for outer, inner in itertools.product(sorted(batch.choices())[-2:], repeat=2):
        if name == "masked_select" and len(batch.choices()) == 1:
            inner = outer

        def nested(run, *arrays, inner=inner):
            pairs = zip(arrays, batch.arrays, inner, strict=True)
            own = [
                torch.stack([x, others[1], x]) if varies else x[None] for x, others, varies in pairs
            ]
            return tuple(run(batch.with_gradients, own, inner))

        found = [run(partial(nested, run), batch.arrays, outer) for run in (mapped, looped)]
        assert_close(*found)


def test_per_sample_gradients_with_an_index_for_each_sample():
    def loss(weight, x, index):
        return ops.segment_sum(x @ weight, index, 4).tanh().square().sum()

    weight, x, index = torch.randn(3, 2), torch.randn(5, 7, 3), torch.randint(4, (5, 7))
    want = torch.stack([grad(loss)(weight, *sample) for sample in zip(x, index, strict=True)])
    assert_close(vmap(grad(loss), (None, 0, 0))(weight, x, index), want)


def test_a_shared_discount_has_a_gradient_for_each_packed_sample():
    def loss(a, initial, b, offsets):
        return ops.linear_recurrence(a, b, 0, initial=initial, offsets=offsets).sum()

    shared, b = (torch.tensor(0.99).half(), torch.ones(())), torch.rand(2, 300).half()
    offsets = torch.tensor(np.stack([random_offsets(300, 4)] * 2))
    gradients = grad(loss, (0, 1))
    want = [gradients(*shared, *sample) for sample in zip(b, offsets, strict=True)]
    got = vmap(gradients, (None, None, 0, 0))(*shared, b, offsets)
    assert_close(list(zip(*got, strict=True)), want)


def test_scalars_and_empty_samples():
    x, index = torch.tensor([2.0, 3.0]), torch.tensor([0, -1])
    for function in (ops.cumprod, ops.mean_all, partial(ops.sum, axis=0), ops.mean):
        assert vmap(grad(lambda x, f=function: f(x).sum()))(x).tolist() == [1, 1]
    assert vmap(grad(ops.index_select))(x, index).tolist() == [1, 1]
    for shape in [(0, 3), (2, 0)]:
        x, index = torch.ones(shape), torch.zeros(shape, dtype=torch.int8)
        assert vmap(partial(ops.segment_max, num_segments=2))(x, index).shape == (len(x), 2)
        assert vmap(partial(ops.masked_select, size=2))(x, index).shape == (len(x), 2)
        selected = vmap(partial(ops.masked_select, mask=[True] * shape[1]))(x)
        assert selected.shape == shape


def test_a_selection_of_no_fixed_length_is_refused():
    with pytest.raises(ValueError, match=r"masked_select: .*its own mask.*expected a size"):
        vmap(lambda x: ops.masked_select(x, x > 0))(torch.randn(2, 3))


def packed(x, offsets):
    return ops.cumsum(x, offsets=offsets)


@pytest.mark.parametrize(
    ("function", "second", "error", "words"),
    [
        (ops.index_select, [[3], [0]], IndexError, "index 3 is out of bounds .* length 3"),
        (ops.index_select, [[0], [-4]], IndexError, "index -4 is out"),
        (ops.index_select, np.array([[0], [2**64 - 1]], "u8"), IndexError, "index 1844"),
        (ops.index_select, [[0.0], [1.0]], TypeError, "expected an integer dtype"),
        (partial(ops.segment_sum, num_segments=2), [[0] * 3, [-1] * 3], IndexError, "index -1"),
        (partial(ops.segment_sum, num_segments=2), [[[0] * 3]] * 2, ValueError, "index has shape"),
        (packed, [[0, 2], [0, 3]], ValueError, "offsets ends at 2"),
        (packed, [[0, 3], [1, 3]], ValueError, "offsets starts at 1"),
        (packed, [[0, 4, 3], [0, 1, 3]], ValueError, "falls from 4 to 3"),
        (packed, np.zeros((2, 0), int), ValueError, "offsets is empty"),
        (partial(ops.masked_select, size=2), [[1.0] * 3] * 2, TypeError, "mask has dtype"),
        (partial(ops.masked_select, size=2), [[True] * 2] * 2, ValueError, "does not broadcast"),
        (lambda x, _: ops.cumsum(x, -2), [0, 0], np.exceptions.AxisError, "axis -2"),
        (lambda x, _: ops.sum(x, -2), [0, 0], np.exceptions.AxisError, "axis -2"),
        (lambda x, _: ops.expand(x, (-1, 3)), [0, 0], ValueError, "negative"),
        (lambda x, _: ops.linear_recurrence(torch.ones(2, 3), x, 0), [0, 0], ValueError, "a of"),
    ],
)
def test_a_bad_sample_gets_its_own_error(function, second, error, words):
    with pytest.raises(error, match=words):
        vmap(function)(torch.ones(2, 3), torch.from_numpy(np.array(second)))


def test_no_samples_of_padded_bags():
    pull_back = torch.func.grad(lambda t, i: ops.embedding_bag(t, i, padding_idx=0).sum())
    found = torch.func.vmap(pull_back, (None, 0))(torch.ones(3, 2), torch.zeros(0, 1, 2).long())
    assert found.shape == (0, 3, 2)


def test_the_older_vmap_from_another_thread():
    """As in a backward pass on a GPU."""

    def aside(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(ops.cumsum, x, 0).result()

    x, older = torch.randn(2, 3, 4), torch._vmap_internals._vmap
    assert_close(older(older(aside))(x), x.cumsum(2))
