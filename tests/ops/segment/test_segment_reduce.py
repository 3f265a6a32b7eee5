"""Segment reductions and their gradients, however the work is split."""

from functools import lru_cache

import numpy as np
import pytest
from support import twins
from support.arrays import FLOATS, assert_close, assert_same_bits, cancelling, exact, random_index
from support.backends import thread_counts

INF, NAN = np.inf, np.nan

# (outer, values, inner), and the number of segments.
SHAPES = {
    "scalars": ((1, 100_001, 1), 1009),
    "few-segments": ((1, 100_001, 1), 3),
    "narrow-rows": ((1, 40_003, 3), 503),
    "rows": ((1, 4507, 67), 1009),
    "wide-rows": ((1, 49, 6001), 5),
    "last-axis": ((131, 2003, 1), 503),
    "middle-axis": ((7, 2003, 19), 211),
    "few-into-many": ((1, 70, 5), 100_003),
    "two-large-tables": ((2, 30_001, 2), 40_001),
    "buckets": ((1, 70_001, 1), 1_060_001),
    "short-slabs": ((9001, 11, 1), 5),
    "buckets-of-rows": ((1, 70_001, 3), 360_001),
    "short-slabs-of-rows": ((901, 11, 3), 4),
}


def with_specials(x, seed=0):
    """Ties everywhere, both zeros, infinities and a few NaNs."""
    chance = np.random.default_rng(seed).random(x.shape)
    values = np.round(x.astype(np.float32) / 8)
    values[chance < 0.02], values[chance > 0.999], values[chance < 0.001] = -INF, INF, NAN
    return values.astype(x.dtype)


def segment_calls(shape, count, skewed, dtype):
    rng = np.random.default_rng(0)
    index = rng.zipf(1.2, shape[1]) % count if skewed else rng.integers(0, count, shape[1])
    x, out_grad = with_specials(exact(shape, dtype)), exact((shape[0], count, shape[2]), dtype)
    extreme = "segment_min" if skewed else "segment_max"
    return [
        ("segment_mean", (cancelling(shape, dtype, axis=1), index, count), {}),
        ("segment_mean_grad", (out_grad, index), {}),
        (extreme, (x, index, count), {"fill_value": 7}),
        (f"{extreme}_grad", (out_grad, x, index), {}),
    ]


@lru_cache(maxsize=1)
def segment_cases(shape, count, skewed):
    return [
        (name, args, options | {"axis": 1}, getattr(twins, name)(*args, **options, axis=1))
        for name, args, options in segment_calls(shape, count, skewed, "float32")
    ]


@pytest.mark.parametrize("skewed", [False, True], ids=["uniform", "skewed"])
@pytest.mark.parametrize(("shape", "count"), SHAPES.values(), ids=SHAPES)
def test_segments_at_every_thread_count(backend, shape, count, skewed):
    for name, args, options, want in segment_cases(shape, count, skewed):
        for _ in thread_counts(backend):
            backend.compare(name, backend.run(name, *args, **options), want, args, options)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("shape", "count"),
    [
        *(((1, 5003, inner), 90) for inner in (1, 2, 3, 8, 16)),
        ((7, 100, 1), 5),
        ((9, 70, 2), 5),
        ((1, 100_001, 1), 140_001),  # in parts
        ((1, 140_001, 1), 1_060_001),  # in buckets
    ],
    ids=str,
)
def test_runs_of_one_segment(backend, shape, count):
    """Some are long and some short, and a segment may come back."""
    rng = np.random.default_rng(0)
    lengths = np.r_[40, rng.choice([1, 2, 33, 70, 600], shape[1] // 20)]
    owners = rng.choice(rng.integers(0, count, 50), len(lengths))
    index = np.repeat(owners, lengths)[: shape[1]]
    x, out_grad = with_specials(exact(shape)), exact((shape[0], count, shape[2]))
    for name, args in [
        ("segment_sum", (cancelling(shape, axis=1), index, count)),
        ("segment_sum", (exact(shape, "int32"), index, count)),
        ("segment_mean", (cancelling(shape, axis=1), index, count)),
        ("segment_min", (exact(shape), index, count)),
        ("segment_max", (x, index, count)),
        ("segment_max_grad", (out_grad, x, index)),
        ("segment_min_grad", (out_grad, exact(shape), index)),
    ]:
        want = getattr(twins, name)(*args, axis=1)
        for _ in thread_counts(backend):
            backend.compare(name, backend.run(name, *args, axis=1), want, args, {"axis": 1})


@pytest.mark.parametrize("shape", [(2, 1500, 1), (2, 300, 21)], ids=str)
@pytest.mark.dtypes(FLOATS)
def test_segments_of_every_float(backend, dtype, shape):
    for skewed in (False, True):
        for name, args, options in segment_calls(shape, 40, skewed, dtype):
            backend.check(name, *args, **options, axis=1)
    backend.check(
        "segment_sum", cancelling(shape, dtype, axis=1), np.arange(shape[1]) % 3, 4, axis=1
    )


# The values of one segment, its maximum, and their shares of its gradient.
EXTREMES = {
    "below-the-fill": ([-3, -2], -2, [0, 1]),
    "tie-with-the-fill": ([0, -1, 0], 0, [0.5, 0, 0.5]),
    "both-zeros": ([-0.0, 0, -1], 0, [0.5, 0.5, 0]),
    "nothing-but-infinity": ([-INF, -INF], -INF, [0.5, 0.5]),
    "nan-first": ([NAN, INF, NAN, 1], NAN, [0.5, 0, 0.5, 0]),
    "nan-last": ([INF, INF, NAN], NAN, [0, 0, 1]),
}


@pytest.mark.parametrize("inner", [1, 40])
@pytest.mark.parametrize(("name", "sign"), [("segment_max", 1), ("segment_min", -1)])
@pytest.mark.parametrize("label", EXTREMES)
def test_ties_infinities_and_nan(backend, label, name, sign, inner):
    values, best, shares = (np.float32(each) for each in EXTREMES[label])
    x, index = np.tile(sign * values[:, None], inner), np.ones(len(values), int)
    got = backend.run(name, x, index, 2)
    assert_same_bits(got, np.tile(np.float32([[0], [sign * best]]), inner))
    grad = backend.run(f"{name}_grad", np.ones_like(got), x, index)
    assert_close(grad, np.tile(shares[:, None], inner), ulps=4)


def test_an_infinite_gradient_reaches_only_the_extreme(backend):
    got = backend.run("segment_max_grad", np.float32([INF]), np.float32([1, 2]), np.array([0, 0]))
    assert_same_bits(got, np.float32([0, INF]))


def test_ties_are_found_in_the_dtype_of_x(backend):
    x = np.float32([1, 1 + 2**-20])
    got = backend.run("segment_max_grad", np.float16([1]), x, np.array([0, 0]))
    assert_same_bits(got, np.float16([0, 1]))


@pytest.mark.dtypes(["float16", "bfloat16"])
def test_counts_beyond_the_range_of_a_half(backend, dtype):
    ones, index = np.ones(70_000, dtype), np.zeros(70_000, int)
    assert backend.run("segment_mean", ones, index, 1) == 1
    backend.check("segment_mean_grad", ones[:1] * 1024, index)
    backend.check("segment_min_grad", ones[:1] * 1024, ones, index)


@pytest.mark.cpu_only
@pytest.mark.dtypes(FLOATS)
@pytest.mark.parametrize(("count", "length"), [(32, 4), (131, 130), (261, 259), (517, 7)])
def test_many_rows_that_share_an_index(backend, dtype, count, length):
    """They are summed four at a time, in batches of 128."""
    index = random_index(count, length) % length
    for rows in (8, 35):
        values, x = cancelling((rows, count), dtype, axis=1), exact((rows, length), dtype)
        for _ in thread_counts(backend):
            backend.check("segment_sum", values, index, length, axis=1)
            backend.check("segment_mean", values, index, length, axis=1)
            backend.check("index_add", x, index, values, axis=1)
