"""take_along_axis and its gradient, however the work is split."""

from functools import lru_cache

import numpy as np
import pytest
from support import twins
from support.arrays import ONE_PER_ITEM_SIZE, any_bits, cancelling, exact, random_index
from support.backends import thread_counts

# The shapes of x and index, along axis 1.
TAKEN = {
    "last-axis": ((131, 503, 1), (131, 3001, 1)),
    "one-of-each-row": ((100_003, 7, 1), (100_003, 1, 1)),
    "one-long-lane-each": ((2, 100_003, 1), (2, 150_001, 1)),
    "first-axis": ((1, 301, 1031), (1, 290, 1031)),
    "tall": ((1, 40_001, 3), (1, 100_003, 3)),
    "middle-axis": ((7, 211, 19), (7, 3001, 19)),
    "shared-by-planes": ((31, 50, 19), (1, 701, 19)),
    "rows-of-each-plane": ((9, 211, 67), (9, 601, 1)),
    "short-lanes": ((301, 5, 1), (301, 255, 1)),
    "top-few": ((1, 9001, 67), (1, 9, 67)),
    "few-from-many": ((2, 100_003, 2), (2, 30, 2)),
    "strips-of-columns": ((3, 5, 1103), (3, 29, 1103)),
    "narrow-strips": ((1, 4001, 53), (1, 701, 53)),
    "strips-that-share-an-index": ((5, 70, 611), (1, 41, 611)),
    "one-x-for-all": ((1, 50, 1), (9, 3001, 11)),
}


@lru_cache(maxsize=1)
def taken_case(shape, index_shape):
    x, index = any_bits(shape), random_index(index_shape, shape[1])
    taken = twins.take_along_axis(x, index, 1)
    args = (cancelling(taken.shape, axis=1), index, shape, 1)
    return [
        ("take_along_axis", (x, index, 1), taken),
        ("take_along_axis_grad", args, twins.take_along_axis_grad(*args)),
    ]


@pytest.mark.parametrize(("shape", "index_shape"), TAKEN.values(), ids=TAKEN)
def test_taking_at_every_thread_count(backend, shape, index_shape):
    for name, args, want in taken_case(shape, index_shape):
        for _ in thread_counts(backend):
            backend.compare(name, backend.run(name, *args), want, args, {})


@pytest.mark.cpu_only
@pytest.mark.parametrize("width", ["int16", "int32", "int64"])
@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_a_long_index_is_checked_as_it_is_used(backend, dtype, width):
    for shape in [(1, 50, 1), (45, 50, 1), (3, 50, 7)]:
        x, count = any_bits(shape, dtype), 140_001 // (shape[0] * shape[2])
        index = random_index((shape[0], count, shape[2]), 50, dtype=width)
        backend.check("take_along_axis", x, index, 1)
        for place, bad in [(0, 50), (70_000, -51), (-1, np.iinfo(width).min)]:
            spoiled = index.copy()
            spoiled.flat[place] = bad
            with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
                backend.run("take_along_axis", x, spoiled, 1)
    with pytest.raises(IndexError, match="index -1 is out of bounds"):
        backend.run("segment_sum_grad", x.ravel(), np.arange(140_001, dtype="i8") % 50 - 1)


@pytest.mark.cpu_only
def test_many_columns_of_every_dtype(backend, dtype):
    x, value = exact((2, 5, 53), dtype), exact((2, 9, 53), dtype, seed=1)
    index = random_index(value.shape, 5)
    backend.check("take_along_axis_grad", value, index, x.shape, 1)
    backend.check("put_along_axis", x, index, value, 1, reduce="sum")


@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_every_way_of_broadcasting_x_and_the_index(backend, dtype):
    for axis in (0, 1, 3):
        for pattern in np.ndindex(3, 3, 3):  # on each other axis: both full, x short, index short
            short = np.insert(pattern, axis, 0)
            x = exact(np.where(short == 1, 1, (3, 4, 2, 5)), dtype)
            index = random_index(np.where(short == 2, 1, (3, 4, 2, 5)), x.shape[axis])
            backend.check("take_along_axis", x, index, axis)
            backend.check("take_along_axis_grad", exact((3, 4, 2, 5), dtype), index, x.shape, axis)
