"""Sums whose order is not documented still have one: at any thread count, level and run."""

from functools import lru_cache

import numpy as np
import pytest
from support import twins
from support.arrays import assert_close, assert_same_bits, cancelling, random_mask
from support.backends import LEVELS, cpu_at, num_threads, thread_counts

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
    with cpu_at(LEVELS[0]), num_threads(1):
        return x, sums(lambda name, *args: getattr(gradops, name)(*args), x, axis)


@pytest.mark.parametrize(("shape", "axis"), REDUCTIONS.values(), ids=REDUCTIONS)
@pytest.mark.dtypes(["float32", "float64"])
def test_same_bits_every_time(backend, dtype, shape, axis):
    x, want = case(shape, axis, dtype)
    if not backend.on_cpu:
        want = sums(backend.run, x, axis)
    for count in thread_counts(backend):
        for i, got in enumerate(sums(backend.run, x, axis)):
            assert_same_bits(got, want[i], f"result {i} with {count} threads")

    slack = (1e-12 if backend.has_float64 else 1e-5) * abs(x).sum(axis, np.float64)
    assert_close(want[0], twins.sum(x, axis), slack=slack)


@pytest.mark.cpu_only
@pytest.mark.dtypes(["bfloat16", "complex64", "complex128"])
def test_other_floats_have_the_same_bits_at_every_level(backend, dtype):
    for shape, axis in [((7 * 5003,), 0), ((7 * 301, 19), 0), ((301, 21), 1)]:
        x, want = case(shape, axis, dtype)
        for i, got in enumerate(sums(backend.run, x, axis)):
            assert_same_bits(got, want[i], f"result {i} of {shape}")
