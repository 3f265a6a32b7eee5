"""Sums have the bits of their model: on any back end, in any layout and in any batch."""

from functools import lru_cache

import numpy as np
import pytest
from support import scan_order, sum_order, twins
from support.arrays import assert_close, assert_same_bits, cancelling, lay_out, random_mask
from support.backends import thread_counts

import gradops

REDUCTIONS = {
    "everything": ((7 * 100_003,), 0),
    "few-long-rows": ((3, 7 * 20_011), 1),
    "many-short-rows": ((9001, 35), 1),
    "tall": ((7 * 20_011, 3), 0),
    "tall-16": ((7 * 3001, 16), 0),
    "wide": ((63, 5003), 0),
    "middle": ((5, 7 * 301, 33), 1),
    "outer-and-inner": ((7 * 43, 11, 97), (0, 2)),
    "one-chain": ((7, 301, 3), 0),
    "one-chain-of-few-columns": ((301, 7, 3), 1),
    "short-columns": ((301, 21, 12), 1),
    "long-and-wide": ((2107, 70), 0),
    "few-terms-apart": ((7, 50, 9), (0, 2)),
    "short-axes": ((14, 3, 20, 21), (0, 2, 3)),
}


def sums(run, x, axis):
    """Each operation that adds, on the same terms."""
    x_shape = np.zeros(x.shape, bool).any(axis, keepdims=True).shape
    mask = random_mask(x.shape, 0.9)
    return [
        run("sum", x, axis),
        run("mean", x, axis),
        run("mean_all", x),
        run("expand_grad", x, x_shape),
        run("masked_select_grad", x[mask], mask, x_shape),
    ]


@lru_cache(maxsize=3)
def case(shape, axis, dtype):
    x = cancelling(shape, dtype, axis=np.min(axis))
    return x, sums(lambda name, *args: getattr(sum_order, name)(*args), x, axis)


@pytest.mark.parametrize(("shape", "axis"), REDUCTIONS.values(), ids=REDUCTIONS)
@pytest.mark.dtypes(["float32", "float64"])
def test_the_bits_are_the_models(backend, dtype, shape, axis):
    x, want = case(shape, axis, dtype)
    for count in thread_counts(backend):
        for i, got in enumerate(sums(backend.run, x, axis)):
            assert_same_bits(got, want[i], f"result {i} with {count} threads")
    assert_close(want[0], twins.sum(x, axis), slack=1e-12 * abs(x).sum(axis, np.float64))


@pytest.mark.dtypes(["bfloat16", "complex64", "complex128"])
def test_other_floats(backend, dtype):
    for shape, axis in [((7 * 5003,), 0), ((7 * 301, 19), 0), ((301, 21), 1)]:
        x, want = case(shape, axis, dtype)
        for i, got in enumerate(sums(backend.run, x, axis)):
            assert_same_bits(got, want[i], f"result {i} of {shape}")


@pytest.mark.parametrize("axis", [0, 1, 2, (0, 1), (0, 2), (1, 2), None], ids=str)
def test_any_layout_and_any_batch(backend, axis):
    x = cancelling((301, 9, 35), "float64")
    want = sum_order.sum(x, axis, keepdims=True)
    for held in (np.asfortranarray(x), lay_out(x, "strided"), x[::-1].copy()[::-1]):
        assert_same_bits(backend.run("sum", held, axis, keepdims=True), want)
    lane = tuple(slice(None) if n == 1 else 5 for n in want.shape)
    assert_same_bits(backend.run("sum", x[lane].copy()), want[lane].reshape(()))


def test_a_masks_layout_does_not_change_the_order(backend):
    mask = np.broadcast_to(random_mask((70, 1, 1), 0.9), (70, 80, 3))
    grad = cancelling(int(mask.sum()), "float64")
    want = sum_order.masked_select_grad(grad, mask, (3,))
    for held in (mask, mask.copy()):
        assert_same_bits(backend.run("masked_select_grad", grad, held, (3,)), want)


@pytest.mark.parametrize("shape", [(9000, 1), (40, 3), (300, 70)], ids=str)
def test_float64_overflows_only_where_the_result_does(backend, shape):
    x = np.random.default_rng(0).uniform(0.6, 1, shape) * 1e308
    x[1::2] = -x[::2]
    for axis in (0, None):
        got = backend.run("sum", x, axis)
        assert np.isfinite(got).all()
        assert_same_bits(got, sum_order.sum(x, axis))
    assert_close(backend.run("mean_all", abs(x)), np.asarray((abs(x) / x.size).sum()), ulps=8)

    x = np.concatenate([-abs(x[:1]), np.tile(abs(x[:1]), (2, 1)) * [[0], [1]], x])
    for options in ({}, {"offsets": [0, len(x)]}):
        got = backend.run("cumsum", x, 0, **options)
        assert np.isfinite(got).all()
        assert_same_bits(got, scan_order.cumsum(x, 0))
    held = backend.put(x.copy())
    assert_same_bits(backend.get(gradops.cumsum(held, 0, out=held)), got)
