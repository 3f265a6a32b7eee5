"""max, min, cummax and cummin."""

from functools import partial

import numpy as np

from support.arrays import DTYPES, FLOATS, random_offsets
from support.opinfo import opinfo
from support.samples import ROW, SHAPE, X, call
from support.twins._common import cast, native, widen
from support.twins.scan import by_segment, draw_scan_options

_FORWARD = {"dtypes": [each for each in DTYPES if each.kind != "c"], "kinks_at_ties": True}


def _by_rank(pick, x, which):
    """`pick` chooses among distinct ranks, in which -0 is below +0 and NaN is the most extreme."""
    flat = native(x).ravel()
    keys = [flat]
    if flat.dtype in FLOATS:
        keys = [~np.signbit(widen(flat)), widen(flat), np.isnan(widen(flat)) == (which == "max")]
    order = np.lexsort(keys)
    return np.asarray(flat[order[pick(np.argsort(order).reshape(np.shape(x)))]])


def _ties(x, best):
    return (x == best) | (x != x)


def _share(best, out_grad, x, axis):
    g, ties = native(out_grad), _ties(widen(native(x)), widen(best))
    shares = widen(g).reshape(best.shape) / ties.sum(axis, keepdims=True)
    return cast(np.where(ties, shares, 0), g.dtype)


def _to_records(scan, g, x):
    steps = np.arange(x.shape[-1])
    latest = np.maximum.accumulate(np.where(_ties(x, scan(x, -1)), steps, 0), axis=-1)
    grads = np.zeros(g.shape)
    np.add.at(grads, (*np.indices(g.shape)[:-1], latest), g)
    return grads


def _sample_reduce(data):
    for axis, keepdims in [(1, False), (None, False), (-1, True), ((0, 2), False), ((), False)]:
        yield call(data(SHAPE), axis, keepdims=keepdims)


def _draw_reduce(d):
    shape = d.shape()
    axes = d.axes(len(shape))
    reduced = np.arange(len(shape))[... if axes is None else np.array(axes, int)]
    shape = tuple(n or int(k in np.atleast_1d(reduced)) for k, n in enumerate(shape))
    return call(d.data(shape), axes, keepdims=d.flag())


def _sample_reduce_grad(data):
    for (x, axis), options in _sample_reduce(data):
        yield call(data(max(x, axis, **options).shape, seed=1), np.sign(x), axis, **options)


def _draw_reduce_grad(d):
    args, options = _draw_reduce(d)
    return call(d.data(max(*args, **options).shape), *args, **options)


def _sample_scan(data):
    yield from (call(data(SHAPE), axis, reverse=axis == 0) for axis in (1, 0, -1, None))
    yield call(data(SHAPE), 1, reverse=True, offsets=random_offsets(19, 4))


def _draw_scan(d):
    shape = d.shape()
    axis = d.one_of([d.axis(len(shape) or 1), None])
    options = draw_scan_options(d, shape, axis)
    del options["exclusive"]
    return call(d.data(shape), axis, **options)


def _sample_scan_grad(data):
    for (x, axis), options in _sample_scan(data):
        yield call(data(cummax(x, axis).shape, seed=1), np.sign(x), axis, **options)


def _draw_scan_grad(d):
    args, options = _draw_scan(d)
    return call(d.data(cummax(*args).shape), *args, **options)


@opinfo(samples=_sample_reduce, draw=_draw_reduce, valid={"x": X, "axis": 0}, **_FORWARD)
def max(x, axis=None, *, keepdims=False):
    return _by_rank(partial(np.max, axis=axis, keepdims=keepdims), x, "max")


@opinfo(
    samples=_sample_reduce_grad,
    draw=_draw_reduce_grad,
    valid={"out_grad": ROW, "x": X, "axis": 0},
    dtypes=FLOATS,
)
def max_grad(out_grad, x, axis=None, *, keepdims=False):
    return _share(max(x, axis, keepdims=True), out_grad, x, axis)


@opinfo(samples=_sample_scan, draw=_draw_scan, valid={"x": X, "axis": 0}, **_FORWARD)
def cummax(x, axis=None, *, reverse=False, offsets=None):
    running = partial(np.maximum.accumulate, axis=-1)
    return _by_rank(lambda ranks: by_segment(running, [ranks], axis, reverse, offsets), x, "max")


@opinfo(
    samples=_sample_scan_grad,
    draw=_draw_scan_grad,
    valid={"out_grad": X, "x": X, "axis": 0},
    dtypes=FLOATS,
)
def cummax_grad(out_grad, x, axis, *, reverse=False, offsets=None):
    found = by_segment(partial(_to_records, cummax), [out_grad, x], axis, reverse, offsets)
    return found.reshape(np.shape(x))


@opinfo(samples=_sample_reduce, draw=_draw_reduce, valid={"x": X, "axis": 0}, **_FORWARD)
def min(x, axis=None, *, keepdims=False):
    return _by_rank(partial(np.min, axis=axis, keepdims=keepdims), x, "min")


@opinfo(
    samples=_sample_reduce_grad,
    draw=_draw_reduce_grad,
    valid={"out_grad": ROW, "x": X, "axis": 0},
    dtypes=FLOATS,
)
def min_grad(out_grad, x, axis=None, *, keepdims=False):
    return _share(min(x, axis, keepdims=True), out_grad, x, axis)


@opinfo(samples=_sample_scan, draw=_draw_scan, valid={"x": X, "axis": 0}, **_FORWARD)
def cummin(x, axis=None, *, reverse=False, offsets=None):
    running = partial(np.minimum.accumulate, axis=-1)
    return _by_rank(lambda ranks: by_segment(running, [ranks], axis, reverse, offsets), x, "min")


@opinfo(
    samples=_sample_scan_grad,
    draw=_draw_scan_grad,
    valid={"out_grad": X, "x": X, "axis": 0},
    dtypes=FLOATS,
)
def cummin_grad(out_grad, x, axis, *, reverse=False, offsets=None):
    found = by_segment(partial(_to_records, cummin), [out_grad, x], axis, reverse, offsets)
    return found.reshape(np.shape(x))
