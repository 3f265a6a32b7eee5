"""The programs and plans that only huge arrays get, here for small ones."""

import numpy as np
import pytest
import scan_order
from arrays import cancelling, exact, factors, random_index, random_offsets
from backends import BACKENDS

from opencl import variants

check = next(backend for backend in BACKENDS if backend.resident).check


@pytest.fixture(autouse=True)
def _every_array_is_huge():
    with variants.limited(small=0, huge=0, units=1, local_bytes=32768):
        yield


@pytest.mark.parametrize(("inner", "reverse"), [(1, False), (1, True), (3, True)])
def test_segmented_sums(inner, reverse):
    for outer, offsets in [(2, random_offsets(5001, 200)), (70, np.array([0, 3, 3, 21]))]:
        x = cancelling((outer, offsets[-1], inner), axis=1)
        flags = {"reverse": reverse, "exclusive": reverse}
        check("cumsum", x, 1, **flags, offsets=offsets, reference=scan_order)


@pytest.mark.parametrize(("name", "inner"), [("cumprod_grad", 1), ("logcumsumexp_grad", 19)])
def test_gradients_of_scans(name, inner):
    shape = (2, 9001 if inner == 1 else 301, inner)
    check(name, exact(shape, seed=1), factors(shape, zeros=0), 1)


def test_a_discount_and_its_gradient():
    b = exact((3, 701))
    check("linear_recurrence", np.float32(0.9), b, 1, reverse=True)
    check("linear_recurrence_grad", b, np.float32(0.9), -b, 1, reverse=True)


@pytest.mark.parametrize(("name", "dtype"), [("segment_max", "f4"), ("segment_min", "f2")])
def test_extremes_of_sorted_segments(name, dtype):
    index = np.append(random_index(300, 40) % 40, [7] * 1100)  # short ones, and a long one
    x = np.round(exact((index.size, 16), dtype) / 8)
    x[::97, 1], x[::3, 2], x[:, 3] = np.nan, -np.inf, np.copysign(0, x[:, 3])
    check(name, x, index, 50, fill_value=-3)
    check(f"{name}_grad", exact((50, 16), dtype), x, index)
