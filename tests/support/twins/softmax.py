"""The softmax and the log-sum-exp of segments."""

from functools import partial

import numpy as np

from support.arrays import FLOATS
from support.opinfo import Compare, opinfo
from support.samples import INDEX, ROWS, X, call
from support.twins._common import cast, native, widen
from support.twins.index import index_select
from support.twins.segment import (
    as_index,
    draw_segment_grad_with_x,
    draw_segments,
    sample_segment_grad,
    sample_segments,
    segment_max,
    segment_sum,
)

_inexact = partial(opinfo, dtypes=FLOATS, compare=Compare.CHAIN)


def _occupied(index, offsets):
    """Empty segments play no part."""
    found, index = np.unique(as_index(index, None, offsets)[0], return_inverse=True)
    return index, len(found)


def _exponentials(x, index, count, axis):
    """Relative to each segment's peak; their sums; and the peaks."""
    x = widen(native(x))
    peaks = segment_max(x, index, count, axis=axis, fill_value=-np.inf)
    own = index_select(peaks, index, axis=axis)
    with np.errstate(invalid="ignore"):
        terms = np.where(x == -np.inf, 0, np.where(x == own, 1, np.exp(x - own)))
    return terms, segment_sum(terms, index, count, axis=axis), peaks


@_inexact(
    samples=sample_segments,
    draw=draw_segments,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
    signed=(),
)
def segment_softmax(x, index=None, num_segments=None, *, offsets=None, axis=0):
    index, count = _occupied(index, offsets)
    terms, sums, _ = _exponentials(x, index, count, axis)
    with np.errstate(invalid="ignore"):
        y = terms / index_select(sums, index, axis=axis)
    return cast(np.where(widen(native(x)) == -np.inf, 0, y), native(x).dtype)


def _sample_softmax_grad(data):
    for (x, *form), options in sample_segments(data):
        yield call(data(x.shape, seed=1), segment_softmax(x, *form, **options), *form, **options)


def _draw_softmax_grad(d):
    (y, *form), options = draw_segments(d)
    return call(d.data(y.shape), y, *form, **options)


def _through_softmax(sign, g, y, index=None, num_segments=None, *, offsets=None, axis=0):
    index, count = _occupied(index, offsets)
    with np.errstate(invalid="ignore"):
        dots = segment_sum(np.where(y == 0, 0, g * y), index, count, axis=axis)
        return np.where(y == 0, 0, y * (g + sign * index_select(dots, index, axis=axis)))


def _scale_of_softmax_grad(g, y, *form, **options):
    return _through_softmax(1, abs(widen(native(g))), abs(widen(native(y))), *form, **options)


@_inexact(
    samples=_sample_softmax_grad,
    draw=_draw_softmax_grad,
    valid={"out_grad": ROWS, "y": ROWS, "index": INDEX, "num_segments": 3},
    error_scale=_scale_of_softmax_grad,
)
def segment_softmax_grad(out_grad, y, index=None, num_segments=None, *, offsets=None, axis=0):
    g, y = widen(native(out_grad)), widen(native(y))
    found = _through_softmax(-1, g, y, index, num_segments, offsets=offsets, axis=axis)
    return cast(found, native(out_grad).dtype)


@_inexact(
    samples=sample_segments,
    draw=draw_segments,
    valid={"x": ROWS, "index": INDEX, "num_segments": 3},
    error_scale=lambda x, *form, **options: segment_logsumexp(
        abs(widen(native(x))), *form, **options
    ),
)
def segment_logsumexp(x, index=None, num_segments=None, *, offsets=None, axis=0):
    _, sums, peaks = _exponentials(x, *as_index(index, num_segments, offsets), axis)
    with np.errstate(divide="ignore"):
        return cast(peaks + np.log(sums), native(x).dtype)


@_inexact(
    samples=partial(sample_segment_grad, needs_x=True),
    draw=draw_segment_grad_with_x,
    valid={"out_grad": X, "x": ROWS, "index": INDEX},
    signed=(),
)
def segment_logsumexp_grad(out_grad, x, index=None, *, offsets=None, axis=0):
    (index, _), g, x = as_index(index, None, offsets), native(out_grad), widen(native(x))
    y = segment_softmax(x, index, g.shape[axis], axis=axis)
    with np.errstate(invalid="ignore"):
        return cast(
            np.where(x == -np.inf, 0, y * index_select(widen(g), index, axis=axis)), g.dtype
        )
