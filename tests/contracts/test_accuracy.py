"""Sums are wide and rounded once; halves go by way of float32; special values propagate."""

import math

import numpy as np
import pytest
from support import twins
from support.arrays import FLOATS, HALVES, INEXACT, assert_close, assert_same_bits, bfloat16, exact
from support.samples import SCAN_FLAGS


@pytest.mark.parametrize("shape", [(1, 300_001, 1), (2, 50_001, 3), (1, 3001, 70)], ids=str)
@pytest.mark.dtypes(FLOATS[:3])
def test_same_sign_sums_are_within_one_ulp(backend, dtype, shape):
    x = (np.random.default_rng(0).random(shape, np.float32) / 4).astype(dtype)
    wide = np.apply_along_axis(lambda lane: math.fsum(lane.tolist()), 1, twins.widen(x))
    slots, kept = np.zeros(shape[1], np.int64), (shape[0], 1, shape[2])
    for got in (
        backend.run("sum", x, 1),
        backend.run("cumsum", x, 1)[:, -1],
        backend.run("index_select_grad", x, slots, kept, axis=1)[:, 0],
        backend.run("masked_select_grad", x.ravel(), np.ones(shape, bool), kept)[:, 0],
    ):
        assert_close(got, twins.cast(wide, dtype))


@pytest.mark.dtypes(HALVES)
def test_every_half_value_survives_a_sum(backend, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    terms = np.stack([every, -np.zeros_like(every)])
    assert_same_bits(backend.run("cumsum", terms, 0)[1], every)
    assert_same_bits(backend.run("cumsum", terms.T.copy(), 1)[:, 1], every)


@pytest.mark.dtypes(HALVES)
def test_sums_of_two_halves_round_to_even_and_overflow(backend, dtype):
    rng = np.random.default_rng(0)
    first = np.arange(0x1000 if dtype == bfloat16 else 0, 1 << 15, dtype=np.uint16)
    second = np.clip(first - rng.integers(0, 0x900, first.size), 0, None).astype(np.uint16)
    terms = np.stack([first, second]).view(dtype)
    backend.check("cumsum", terms, 0)
    backend.check("cumsum", terms.T.copy(), 1)
    backend.check("index_add", terms[0], np.arange(first.size), terms[1])


@pytest.mark.parametrize("inner", [1, 40])
@pytest.mark.dtypes(HALVES)
def test_halves_are_rounded_by_way_of_float32(backend, dtype, inner):
    """float32 drops the last term, which leaves a tie; rounding directly would go up."""
    top = 256 if dtype == bfloat16 else 2048
    terms = np.repeat([[top], [1], [2.0**-20]], inner, axis=1)
    x, run = terms.astype(dtype), backend.run
    for got in (
        run("sum", x, 0),
        run("cumsum", x, 0)[-1],
        run("index_add", x[:1], np.array([0, 0]), x[1:])[0],
        run("sum", terms.sum(0, keepdims=True), 0, dtype=dtype),
        run("index_add", np.zeros(inner, dtype), np.arange(inner), terms.sum(0)),
        run("masked_select", x, np.array(False), size=inner, fill_value=terms[:, 0].sum().item()),
    ):
        assert_same_bits(got, np.full(inner, top, dtype))


@pytest.mark.dtypes(INEXACT)
def test_mean_gradient_divides_rather_than_multiplies(backend, dtype):
    for count in (3, 7, 49):
        backend.check("mean_grad", exact(500, dtype), (500, count), 1)


@pytest.mark.front_end
def test_mean_gradient_does_not_round_the_count(backend):
    got = backend.run("mean_all_grad", np.float32([1]), (2**24 + 1,))
    assert got[0] == got[-1] == np.float32(2.0**-24 - 2.0**-48)


@pytest.mark.parametrize("inner", [1, 3, 40])
@pytest.mark.parametrize("specials", [(np.nan, 1), (np.inf, 1), (np.inf, -np.inf)], ids=str)
@pytest.mark.dtypes(["float16", "float32", "complex64"])
def test_special_values_reach_only_their_own_sums(backend, dtype, specials, inner):
    x = exact((3, 2200, inner), dtype)
    x[1, [130, 2050], 0] = specials
    for flags in SCAN_FLAGS:
        backend.check("cumsum", x, 1, **flags)
    backend.check("sum", x, 1)
    backend.check("mean", x, 1)
    backend.check("index_select_grad", x, np.arange(2200) % 5, (3, 5, inner), axis=1)


@pytest.mark.cpu_only
@pytest.mark.dtypes(FLOATS[1:])
def test_subnormals_are_not_flushed(backend, dtype):
    x = np.ones((50, 20), f"u{dtype.itemsize}").view(dtype)
    for axis in (0, 1):
        backend.check("cumsum", x, axis)
        backend.check("sum", x, axis)
