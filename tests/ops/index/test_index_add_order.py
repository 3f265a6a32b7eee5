"""index_add adds in index order, starting from x, however the work is split."""

from functools import lru_cache

import numpy as np
import pytest
from support import twins
from support.arrays import (
    INEXACT,
    INTEGERS,
    ONE_PER_ITEM_SIZE,
    any_bits,
    assert_same_bits,
    cancelling,
    exact,
    random_index,
)
from support.backends import thread_counts

import gradops

# (outer, destinations, inner), and the number of indices.
SHAPES = {
    "scalars": ((1, 30_011, 1), 400_001),
    "few-slots": ((1, 3, 1), 300_001),
    "narrow-rows": ((1, 2003, 3), 100_003),
    "one-vector": ((1, 9001, 8), 30_011),
    "two-vectors": ((3, 401, 16), 2003),
    "a-vector-and-a-part": ((1, 6007, 13), 9001),
    "rows": ((1, 1009, 67), 6007),
    "wide-rows": ((1, 5, 9001), 49),
    "last-axis": ((131, 503, 1), 3001),
    "middle-axis": ((7, 211, 19), 3001),
    "short-slabs": ((9001, 5, 1), 11),
    "tiny-slabs": ((9001, 3, 2), 4),
    "two-halves": ((1, 140_001, 1), 90_001),
    "buckets": ((1, 360_001, 3), 40_003),
    "few-into-many": ((1, 100_003, 5), 70),
}
PATTERNS = {
    "uniform": lambda count, length: random_index(count, length),
    "skewed": lambda count, length: np.random.default_rng(0).zipf(1.2, count) % length,
    "all-equal": lambda count, length: np.full(count, -1),
    "ascending": lambda count, length: np.sort(random_index(count, length) % length),
    "ascending-but-one": lambda count, length: np.r_[PATTERNS["ascending"](count - 1, length), 0],
    "descending": lambda count, length: np.sort(random_index(count, length) % length)[::-1].copy(),
}


@lru_cache(maxsize=1)
def case(shape, count, pattern, dtype):
    index = PATTERNS[pattern](count, shape[1])
    value = np.empty((shape[0], count, shape[2]), dtype)
    # The values cancel within each destination, which is where their order shows.
    by_destination = np.argsort(index % shape[1], kind="stable")
    value[:, by_destination] = cancelling(value.shape, dtype, axis=1)
    args = (np.random.default_rng(1).standard_normal(shape).astype(dtype), index, value)
    return args, twins.index_add(*args, axis=1)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("shape", "count"), SHAPES.values(), ids=SHAPES)
def test_float32_at_every_thread_count(backend, shape, count, pattern):
    args, want = case(shape, count, pattern, np.float32)
    x, index, value = backend.put(args)
    for _ in thread_counts(backend):
        in_place = backend.put(args[0].copy())
        gradops.index_add(in_place, index, value, axis=1, out=in_place)
        for got in (gradops.index_add(x, index, value, axis=1), in_place):
            backend.compare("index_add", backend.get(got), want, args, {"axis": 1})


@pytest.mark.parametrize(("shape", "count"), [((1, 301, 1), 5001), ((3, 40, 21), 700)], ids=str)
@pytest.mark.dtypes(INEXACT)
def test_every_float_and_the_embedding_gradient(backend, dtype, shape, count):
    (x, index, value), _ = case(shape, count, "skewed", dtype)
    backend.check("index_add", x, index, value, axis=1)
    backend.check("index_select_grad", value, index, shape, axis=1)


@pytest.mark.parametrize("inner", [1, 3, 9])
def test_a_long_sum_that_is_exact_but_for_a_few_terms(backend, inner):
    """In order, a huge term swallows those that come before it is taken away again."""
    value, index = exact((20_000, inner)), np.zeros(20_000, int)
    for column, at in enumerate(range(15, 19_000, 2111)):
        value[[at, at + 1 + 7 * column], column % inner] = 2.0**70, -(2.0**70)
    backend.check("index_add", exact((1, inner)), index, value)


@pytest.mark.parametrize("inner", [1, 9])
def test_a_long_sum_in_which_some_terms_are_rounded(backend, inner):
    """The last two terms take all away but the sum's lowest bits."""
    value = np.random.default_rng(0).random((30_000, inner)).astype(np.float32)
    value[0] = 2.0 ** (18 + np.arange(inner))
    value[-2:] = 0
    for row in (-2, -1):
        value[row] = -value.cumsum(0, np.float64)[-1]
    backend.check("index_add", np.zeros((1, inner), np.float32), np.zeros(30_000, int), value)


@pytest.mark.parametrize(("shape", "count"), SHAPES.values(), ids=SHAPES)
def test_gather_and_integer_sums_at_every_thread_count(backend, shape, count):
    index, value = random_index(count, shape[1]), exact((shape[0], count, shape[2]), "int64")
    for _ in thread_counts(backend):
        backend.check("index_add_grad", any_bits(shape), index, axis=1)
    backend.check("index_select_grad", value, index, shape, axis=1)


@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
@pytest.mark.cpu_only
def test_a_table_beyond_the_caches(backend, dtype):
    x, index = exact(1_100_011, dtype), random_index(90_001, 1_100_011)
    backend.check("index_add", x, index, exact(len(index), dtype, seed=1))


@pytest.mark.parametrize("index_type", INTEGERS, ids=str)
def test_every_index_dtype_to_its_limits(backend, index_type):
    limits, length = np.iinfo(index_type), 70_000
    index = np.array([max(limits.min, -length), min(limits.max, length - 1), 0, 1, 0], index_type)
    backend.check("index_select", exact(length), index)
    backend.check("index_add", exact(length), index, exact(5))


def test_sums_start_from_x_and_the_gradient_from_positive_zero(backend):
    zeros, index = -np.zeros((3, 20), np.float32), np.array([0, 0, 2])
    backend.check("index_add", zeros, index, zeros)
    backend.check("index_select_grad", zeros, index, zeros.shape)


@pytest.mark.dtypes(["float16", "bfloat16", "float32"])
def test_rows_without_an_index_keep_their_bits(backend, dtype):
    x = any_bits((3000, 9), dtype)
    got = backend.run("index_add", x, np.array([0, 0]), exact((2, 9), dtype))
    assert_same_bits(got[1:], x[1:])


@pytest.mark.parametrize("pattern", ["uniform", "skewed", "all-equal"])
@pytest.mark.parametrize("length", [3, 5000])
@pytest.mark.dtypes(["int32", "uint32", "int64", "uint64"])
def test_integer_sums_wrap_and_carry(backend, dtype, length, pattern):
    index, value = PATTERNS[pattern](6001, length), any_bits((2, 6001, 3), dtype)
    value[1] = np.random.default_rng(0).integers(-2, 3, (6001, 3)).astype(dtype)
    backend.check("index_add", any_bits((2, length, 3), dtype), index, value, axis=1)
    backend.check("index_select_grad", value, index, (2, length, 3), axis=1)


@pytest.mark.parametrize("length", [2, 50, 90_001])
@pytest.mark.dtypes(["float32", "complex64"])
def test_few_entries(backend, dtype, length):
    for count in (1, 8, 9, 64, 65):
        (x, index, value), _ = case((3, length, 2), count, "skewed", dtype)
        backend.check("index_add", x, index, value, axis=1)
        backend.check("index_add", x, index, value, axis=1, out=x.copy())
        backend.check("index_add", (own := x.copy()), index, value, axis=1, out=own)
        backend.check("index_select_grad", value, index, x.shape, axis=1)
