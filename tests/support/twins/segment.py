"""The segment reductions."""

from functools import partial

import numpy as np

from support.arrays import FLOATS, INTEGERS, lay_out, random_index, random_offsets
from support.opinfo import Compare, opinfo
from support.samples import INDEX, ROWS, SHAPE, X, call
from support.twins._common import as_positions, cast, native, summand, widen
from support.twins.index import index_select, index_select_grad


def as_index(index, num_segments, offsets):
    """Either form of segments, as positions and their number."""
    if offsets is None:
        return as_positions(index), num_segments
    lengths = np.diff(as_positions(offsets))
    return np.repeat(np.arange(len(lengths)), lengths), len(lengths)


def sample_segments(data):
    for axis, count in [(1, 9), (0, 2), (-1, 40)]:
        yield call(data(SHAPE), random_index(SHAPE[axis], count, dtype="uint32"), count, axis=axis)
    yield call(data(SHAPE), offsets=random_offsets(SHAPE[1], 4), axis=1)


def _sample_segment_extremes(data):
    yield from sample_segments(data)
    yield call(data((2, 3)), np.array([2, 2]), 4, fill_value=-np.inf)


def sample_segment_grad(data, needs_x=False):
    for (x, *form), options in sample_segments(data):
        out_grad = data(segment_sum(x, *form, **options).shape, seed=1)
        tied = [np.sign(x)] if needs_x else []
        yield call(out_grad, *tied, *form[:1], **options)
        if not (form or needs_x):
            yield call(out_grad, **options, x_shape=x.shape)


def draw_segments(d):
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    count = d.one_of([3, 1, 20, 127] if shape[axis] else [0, 2])
    if d.one_of([False, False, True]):
        offsets = random_offsets(shape[axis], max(count, 1), d.seed())
        dtype = d.one_of([each for each in INTEGERS if np.iinfo(each).max >= shape[axis]])
        return call(d.data(shape), offsets=lay_out(offsets.astype(dtype), d.layout()), axis=axis)
    index = random_index(shape[axis], max(count, 1), d.seed(), "uint8")
    return call(d.data(shape), d.laid_out(index.astype(d.one_of(INTEGERS))), count, axis=axis)


def _draw_segment_extremes(d):
    args, options = draw_segments(d)
    return call(*args, **options, fill_value=d.one_of([0, -np.inf, 2.5]))


def draw_segment_grad_with_x(d):
    (x, *form), options = draw_segments(d)
    return call(d.data(segment_sum(x, *form, **options).shape), x, *form[:1], **options)


def _draw_segment_grad(d):
    (out_grad, x, *form), options = draw_segment_grad_with_x(d)
    return call(out_grad, *form, **options, x_shape=d.one_of([None, x.shape]))


@opinfo(
    samples=sample_segments,
    draw=draw_segments,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
)
def segment_sum(x, index=None, num_segments=None, *, offsets=None, axis=0, dtype=None):
    index, num_segments = as_index(index, num_segments, offsets)
    shape = list(np.shape(x))
    shape[axis] = num_segments
    return index_select_grad(summand(x, dtype), index, shape, axis=axis)


@opinfo(
    samples=sample_segment_grad,
    draw=_draw_segment_grad,
    valid={"out_grad": X, "index": INDEX},
    compare=Compare.MOVE,
)
def segment_sum_grad(out_grad, index=None, *, offsets=None, axis=0, x_shape=None):
    index, _ = as_index(index, None, offsets)
    return index_select(out_grad, index, axis=axis)


@opinfo(
    samples=sample_segments,
    draw=draw_segments,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
    dtypes=FLOATS,
)
def segment_mean(x, index=None, num_segments=None, *, offsets=None, axis=0):
    index, num_segments = as_index(index, num_segments, offsets)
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
    samples=sample_segment_grad,
    draw=_draw_segment_grad,
    valid={"out_grad": X, "index": INDEX},
    dtypes=FLOATS,
)
def segment_mean_grad(out_grad, index=None, *, offsets=None, axis=0, x_shape=None):
    index, _ = as_index(index, None, offsets)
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
def segment_max(x, index=None, num_segments=None, *, offsets=None, axis=0, fill_value=0):
    index, num_segments = as_index(index, num_segments, offsets)
    return _segment_extreme(np.maximum, x, index, num_segments, axis, fill_value)


@opinfo(
    samples=partial(sample_segment_grad, needs_x=True),
    draw=draw_segment_grad_with_x,
    valid={"out_grad": X, "x": ROWS, "index": INDEX},
    dtypes=FLOATS,
)
def segment_max_grad(out_grad, x, index=None, *, offsets=None, axis=0):
    index, _ = as_index(index, None, offsets)
    return _segment_extreme_grad(segment_max, out_grad, x, index, axis)


@opinfo(
    samples=_sample_segment_extremes,
    draw=_draw_segment_extremes,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
    dtypes=FLOATS,
    kinks_at_ties=True,
)
def segment_min(x, index=None, num_segments=None, *, offsets=None, axis=0, fill_value=0):
    index, num_segments = as_index(index, num_segments, offsets)
    return _segment_extreme(np.minimum, x, index, num_segments, axis, fill_value)


@opinfo(
    samples=partial(sample_segment_grad, needs_x=True),
    draw=draw_segment_grad_with_x,
    valid={"out_grad": X, "x": ROWS, "index": INDEX},
    dtypes=FLOATS,
)
def segment_min_grad(out_grad, x, index=None, *, offsets=None, axis=0):
    index, _ = as_index(index, None, offsets)
    return _segment_extreme_grad(segment_min, out_grad, x, index, axis)
