"""sum, mean and mean_all."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from support.arrays import INEXACT, exact
from support.opinfo import Compare, opinfo
from support.samples import ROW, SHAPE, X, call
from support.twins._common import as_shape, cast, copied, native, summand, widen

_REDUCTIONS = [(1, False), (None, False), (-1, True), ((0, 2), False), ((1, 0), True), ((), False)]


def _axes(axis, ndim):
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _divide(x, count, dtype):
    """True division in float64, of each part of a complex number on its own."""
    wide = widen(x)
    parts = wide.reshape(-1).view(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts /= count
    return cast(wide, dtype)


def _wide_sum(x, axis, keepdims):
    wide = widen(x)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.add.reduce(wide, axis, wide.dtype, keepdims=keepdims))


def _sample_reduce(data):
    return [call(data(SHAPE), axis, keepdims=keepdims) for axis, keepdims in _REDUCTIONS]


def _sample_reduce_grad(data):
    for axis, keepdims in _REDUCTIONS:
        out_grad = data(np.zeros(SHAPE).sum(axis, keepdims=keepdims).shape)
        yield call(out_grad, SHAPE, axis, keepdims=keepdims)


def _draw_mean(d):
    shape = d.shape()
    return call(d.data(shape), d.axes(len(shape)), keepdims=d.flag())


def _draw_sum(d):
    args, options = _draw_mean(d)
    return call(*args, **options, dtype=d.one_of([None, d.dtype]))


def _draw_reduce_grad(d):
    shape, keepdims = d.shape(), d.flag()
    axes = d.axes(len(shape))
    out_grad = d.data(np.zeros(shape).sum(axes, keepdims=keepdims).shape)
    return call(out_grad, shape, axes, keepdims=keepdims)


@opinfo(samples=_sample_reduce, draw=_draw_sum, valid={"x": X, "axis": 0})
def sum(x, axis=None, *, keepdims=False, dtype=None):
    x = summand(x, dtype)
    return cast(_wide_sum(x, axis, keepdims), x.dtype)


@opinfo(
    samples=_sample_reduce_grad,
    draw=_draw_reduce_grad,
    valid={"out_grad": ROW, "x_shape": X.shape, "axis": 0},
    compare=Compare.MOVE,
)
def sum_grad(out_grad, x_shape, axis=None, *, keepdims=False):
    x_shape = as_shape(x_shape)
    if x_shape and not keepdims:  # a 0-d x takes axis 0, as in numpy.sum
        out_grad = np.expand_dims(out_grad, _axes(axis, len(x_shape)))
    return copied(np.broadcast_to(out_grad, x_shape))


@opinfo(samples=_sample_reduce, draw=_draw_mean, valid={"x": X, "axis": 0}, compare=Compare.MEAN)
def mean(x, axis=None, *, keepdims=False, dtype=None):
    x = native(x)
    if dtype is None:
        dtype = x.dtype if x.dtype in INEXACT else np.float64
    count = math.prod(x.shape[a] for a in _axes(axis, x.ndim))
    return _divide(_wide_sum(cast(x, dtype), axis, keepdims), count, dtype)


@opinfo(
    samples=_sample_reduce_grad,
    draw=_draw_reduce_grad,
    valid={"out_grad": ROW, "x_shape": X.shape, "axis": 0},
    dtypes=INEXACT,
)
def mean_grad(out_grad, x_shape, axis=None, *, keepdims=False):
    out_grad, x_shape = native(out_grad), as_shape(x_shape)
    count = math.prod(x_shape[a] for a in _axes(axis, len(x_shape)))
    return sum_grad(_divide(out_grad, count, out_grad.dtype), x_shape, axis, keepdims=keepdims)


@opinfo(
    samples=lambda data: [call(data(SHAPE))],
    draw=lambda d: call(d.data(d.shape())),
    valid={"x": X},
    compare=Compare.MEAN,
)
def mean_all(x):
    return mean(x)


@opinfo(
    samples=lambda data: [call(data(shape), SHAPE) for shape in ((1,), (), (1, 1))],
    draw=lambda d: call(d.data(d.one_of([(), (1,), (1, 1)])), d.shape()),
    valid={"out_grad": exact(1), "x_shape": X.shape},
    dtypes=INEXACT,
)
def mean_all_grad(out_grad, x_shape):
    return mean_grad(np.reshape(out_grad, ()), x_shape)
