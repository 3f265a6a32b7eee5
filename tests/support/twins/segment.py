"""The segment reductions."""

from functools import partial

import numpy as np

from support.arrays import FLOATS, INTEGERS, random_index
from support.opinfo import Compare, opinfo
from support.samples import INDEX, ROWS, SHAPE, X, call
from support.twins._common import as_positions, cast, native, summand, widen
from support.twins.index import index_select, index_select_grad


def _sample_segments(data):
    for axis, count in [(1, 9), (0, 2), (-1, 40)]:
        yield call(data(SHAPE), random_index(SHAPE[axis], count, dtype="uint32"), count, axis=axis)


def _sample_segment_extremes(data):
    yield from _sample_segments(data)
    yield call(data((2, 3)), np.array([2, 2]), 4, fill_value=-np.inf)


def _sample_segment_grad(data, needs_x=False):
    for (x, index, count), options in _sample_segments(data):
        out_grad = data(segment_sum(x, index, count, **options).shape, seed=1)
        tied = [np.sign(x)] if needs_x else []
        yield call(out_grad, *tied, index, **options)


def _draw_segments(d):
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    count = d.one_of([3, 1, 20, 127] if shape[axis] else [0, 2])
    index = random_index(shape[axis], max(count, 1), d.seed(), "uint8")
    return call(d.data(shape), d.laid_out(index.astype(d.one_of(INTEGERS))), count, axis=axis)


def _draw_segment_extremes(d):
    args, options = _draw_segments(d)
    return call(*args, **options, fill_value=d.one_of([0, -np.inf, 2.5]))


def _draw_segment_extreme_grad(d):
    (x, index, count), options = _draw_segments(d)
    return call(d.data(segment_sum(x, index, count, **options).shape), x, index, **options)


def _draw_segment_grad(d):
    (out_grad, _, index), options = _draw_segment_extreme_grad(d)
    return call(out_grad, index, **options)


@opinfo(
    samples=_sample_segments,
    draw=_draw_segments,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
)
def segment_sum(x, index, num_segments, *, axis=0, dtype=None):
    shape = list(np.shape(x))
    shape[axis] = num_segments
    return index_select_grad(summand(x, dtype), index, shape, axis=axis)


@opinfo(
    samples=_sample_segment_grad,
    draw=_draw_segment_grad,
    valid={"out_grad": X, "index": INDEX},
    compare=Compare.MOVE,
)
def segment_sum_grad(out_grad, index, *, axis=0):
    return index_select(out_grad, index, axis=axis)


@opinfo(
    samples=_sample_segments,
    draw=_draw_segments,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
    dtypes=FLOATS,
)
def segment_mean(x, index, num_segments, *, axis=0):
    x = native(x)
    sums, counts = (
        segment_sum(y, index, num_segments, axis=axis) for y in (widen(x), np.ones(x.shape))
    )
    return cast(sums / np.maximum(counts, 1), x.dtype)


def _share_among(chosen, out_grad, index, axis):
    out_grad = native(out_grad)
    counts = segment_sum(chosen.astype(float), index, out_grad.shape[axis], axis=axis)
    shares = index_select(widen(out_grad) / np.maximum(counts, 1), index, axis=axis)
    return cast(np.where(chosen, shares, 0), out_grad.dtype)


@opinfo(
    samples=_sample_segment_grad,
    draw=_draw_segment_grad,
    valid={"out_grad": X, "index": INDEX},
    dtypes=FLOATS,
)
def segment_mean_grad(out_grad, index, *, axis=0):
    everything = np.ones(index_select(out_grad, index, axis=axis).shape, bool)
    return _share_among(everything, out_grad, index, axis)


def _segment_extreme(pick, x, index, num_segments, axis, fill_value):
    """While `pick` compares, the negative number nearest to zero stands for -0."""
    x, index, below_zero = np.moveaxis(native(x), axis, 0), as_positions(index), -5e-324
    values = np.where(np.signbit(x) & (x == 0), below_zero, widen(x))
    result = np.full((num_segments, *x.shape[1:]), widen(cast(fill_value, x.dtype)))
    result[index] = values
    with np.errstate(invalid="ignore"):
        pick.at(result, index, values)
    return cast(np.moveaxis(np.where(result == below_zero, -0.0, result), 0, axis), x.dtype)


def _segment_extreme_grad(extreme, out_grad, x, index, axis):
    x = widen(native(x))
    best = index_select(extreme(x, index, np.shape(out_grad)[axis], axis=axis), index, axis=axis)
    return _share_among((x == best) | np.isnan(x), out_grad, index, axis)


@opinfo(
    samples=_sample_segment_extremes,
    draw=_draw_segment_extremes,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
    dtypes=FLOATS,
    kinks_at_ties=True,
)
def segment_max(x, index, num_segments, *, axis=0, fill_value=0):
    return _segment_extreme(np.maximum, x, index, num_segments, axis, fill_value)


@opinfo(
    samples=partial(_sample_segment_grad, needs_x=True),
    draw=_draw_segment_extreme_grad,
    valid={"out_grad": X, "x": ROWS, "index": INDEX},
    dtypes=FLOATS,
)
def segment_max_grad(out_grad, x, index, *, axis=0):
    return _segment_extreme_grad(segment_max, out_grad, x, index, axis)


@opinfo(
    samples=_sample_segment_extremes,
    draw=_draw_segment_extremes,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
    dtypes=FLOATS,
    kinks_at_ties=True,
)
def segment_min(x, index, num_segments, *, axis=0, fill_value=0):
    return _segment_extreme(np.minimum, x, index, num_segments, axis, fill_value)


@opinfo(
    samples=partial(_sample_segment_grad, needs_x=True),
    draw=_draw_segment_extreme_grad,
    valid={"out_grad": X, "x": ROWS, "index": INDEX},
    dtypes=FLOATS,
)
def segment_min_grad(out_grad, x, index, *, axis=0):
    return _segment_extreme_grad(segment_min, out_grad, x, index, axis)
