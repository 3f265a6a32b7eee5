"""cumsum, and what all scans share."""

import itertools
import math

import numpy as np

from support.arrays import INTEGERS, lay_out, random_offsets
from support.opinfo import opinfo
from support.samples import SCAN_FLAGS, SHAPE, X, call
from support.twins._common import cast, native, summand, widen


def by_segment(function, arrays, axis, reverse, offsets):
    """Apply `function` to each segment of `arrays`, widened and in scan order on the last axis."""
    dtype = native(arrays[0]).dtype
    if axis is None or np.ndim(arrays[-1]) == 0:
        arrays, axis = [np.reshape(x, -1) for x in arrays], 0
    rows = [np.moveaxis(widen(native(x)), axis, -1) for x in arrays]
    result, direction = np.empty_like(rows[0]), -1 if reverse else 1
    for start, stop in itertools.pairwise([0, result.shape[-1]] if offsets is None else offsets):
        if start < stop:
            segments = [x[..., start:stop][..., ::direction] for x in rows]
            with np.errstate(all="ignore"):
                result[..., start:stop] = function(*segments)[..., ::direction]
    return cast(np.moveaxis(result, -1, axis), dtype)


def delayed(rows, first):
    """One place later along the last axis, after `first`."""
    first = np.broadcast_to(np.asarray(first, rows.dtype), rows.shape[:-1])
    return np.concatenate([first[..., None], rows[..., :-1]], axis=-1)


def scan_rows(prefixes, identity, x, axis, exclusive, reverse, offsets):
    def scan(rows):
        return delayed(prefixes(rows), identity) if exclusive else prefixes(rows)

    return by_segment(scan, [x], axis, reverse, offsets)


def scan_with(
    prefix_sums, x, axis=None, *, exclusive=False, reverse=False, dtype=None, offsets=None
):
    """cumsum, given a function that returns the inclusive prefix sums along the last axis."""
    return scan_rows(prefix_sums, 0, summand(x, dtype), axis, exclusive, reverse, offsets)


def draw_scan_options(d, shape, axis):
    options = {"exclusive": d.flag(), "reverse": d.flag()}
    if d.flag():
        length = math.prod(shape) if axis is None else (shape or (1,))[axis]
        offsets = random_offsets(length, d.one_of([3, 1, 30]), d.seed())
        dtype = d.one_of([d for d in INTEGERS if np.iinfo(d).max >= length])
        options["offsets"] = lay_out(offsets.astype(dtype), d.layout())
    return options


def _sample_cumsum(data):
    for axis, flags in zip((1, 0, -1, None), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    yield call(data(SHAPE), 1, dtype=data(()).dtype)
    yield call(data(SHAPE), 1, exclusive=True, offsets=random_offsets(19, 4))


def _draw_cumsum(d):
    shape = d.shape()
    axis = d.one_of([d.axis(max(len(shape), 1)), None])
    return call(
        d.data(shape), axis, dtype=d.one_of([None, d.dtype]), **draw_scan_options(d, shape, axis)
    )


@opinfo(samples=_sample_cumsum, draw=_draw_cumsum, valid={"x": X, "axis": 0})
def cumsum(x, axis=None, *, exclusive=False, reverse=False, dtype=None, offsets=None):
    def one_by_one(rows):
        return np.add.accumulate(rows, axis=-1, dtype=rows.dtype)

    options = {"exclusive": exclusive, "reverse": reverse, "offsets": offsets}
    return scan_with(one_by_one, x, axis, dtype=dtype, **options)


def _sample_cumsum_grad(data):
    for axis, flags in zip((1, 0, -1, -2), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    yield call(data((12,)), None, x_shape=(3, 4))
    yield call(data(SHAPE), 1, offsets=random_offsets(19, 4))


def _draw_cumsum_grad(d):
    shape = d.shape(1)
    if d.flag():
        return call(
            d.data((math.prod(shape),)), None, x_shape=shape, **draw_scan_options(d, shape, None)
        )
    x_shape, axis = d.one_of([None, shape]), d.axis(len(shape))
    return call(d.data(shape), axis, x_shape=x_shape, **draw_scan_options(d, shape, axis))


@opinfo(samples=_sample_cumsum_grad, draw=_draw_cumsum_grad, valid={"out_grad": X, "axis": 0})
def cumsum_grad(out_grad, axis, *, exclusive=False, reverse=False, x_shape=None, offsets=None):
    out_grad = native(out_grad)
    options = {"exclusive": exclusive, "reverse": not reverse, "offsets": offsets}
    grad = cumsum(out_grad, axis, dtype=out_grad.dtype, **options)
    return grad if x_shape is None else grad.reshape(x_shape)
