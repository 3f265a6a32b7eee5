"""A slow, obvious NumPy twin of each operation: the same signature, without `out=` or checks.

Floats are summed in float64 and rounded once. The order of additions is NumPy's, except in
index_add; `scan_order` has cumsum's.
"""

import math

import numpy as np
from arrays import HALVES, INEXACT
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple


def _native(x):
    x = np.asarray(x)
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder())


def cast(x, dtype):
    """A C-order copy of `x` as `dtype`. Half types are reached by way of float32."""
    x, dtype = _native(x), np.dtype(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        if x.dtype != dtype and (dtype in HALVES or x.dtype in HALVES):
            x = x.astype(np.float32)
        return x.astype(dtype, order="C")


def widen(x):
    """A copy of `x` in the type that its sums are carried in."""
    if x.dtype not in INEXACT:
        return x.copy()
    return cast(x, np.complex128 if x.dtype.kind == "c" else np.float64)


def _copy(x):
    return _native(x).copy()


def _summand(x, dtype):
    """`x` cast to the type of its sum."""
    x = _native(x)
    if dtype is None:
        dtype = {"b": np.int64, "i": np.int64, "u": np.uint64}.get(x.dtype.kind, x.dtype)
    return cast(x, dtype)


def _divide(x, count, dtype):
    """True division in float64, of each part of a complex number on its own."""
    wide = widen(x)
    parts = wide.reshape(-1).view(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts /= count
    return cast(wide, dtype)


def _shape(shape):
    return tuple(int(n) for n in np.atleast_1d(shape))


def _axes(axis, ndim):
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _positions(index):
    return np.asarray(index).astype(np.int64)


def scan_with(prefix_sums, x, axis=None, *, exclusive=False, reverse=False, dtype=None):
    """cumsum, given a function that returns the inclusive prefix sums along the last axis."""
    x = _summand(x, dtype)
    if axis is None or x.ndim == 0:
        x, axis = x.reshape(-1), 0
    rows = np.moveaxis(widen(x), axis, -1)
    direction = -1 if reverse else 1
    with np.errstate(over="ignore", invalid="ignore"):
        sums = prefix_sums(rows[..., ::direction])
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[..., :1]), sums[..., :-1]], axis=-1)
    return cast(np.moveaxis(sums[..., ::direction], -1, axis), x.dtype)


def cumsum(x, axis=None, *, exclusive=False, reverse=False, dtype=None):
    def one_by_one(rows):
        return np.add.accumulate(rows, axis=-1, dtype=rows.dtype)

    return scan_with(one_by_one, x, axis, exclusive=exclusive, reverse=reverse, dtype=dtype)


def cumsum_grad(out_grad, axis, *, exclusive=False, reverse=False, x_shape=None):
    out_grad = _native(out_grad)
    grad = cumsum(out_grad, axis, exclusive=exclusive, reverse=not reverse, dtype=out_grad.dtype)
    return grad if x_shape is None else grad.reshape(x_shape)


def unstack(x, axis=0, *, num=None):
    slices = np.moveaxis(_native(x), axis, 0)
    return tuple(_copy(slices[i, ...]) for i in range(len(slices)))


def unstack_grad(out_grads, axis=0, *, x_shape=None, dtype=None):
    given = [_native(grad) for grad in out_grads if grad is not None]
    if dtype is None:
        dtype = np.result_type(*given)
    if not given:
        return np.zeros(x_shape, dtype)
    zeros = np.zeros(given[0].shape, dtype)
    return stack([zeros if grad is None else cast(grad, dtype) for grad in out_grads], axis)


def stack(xs, axis=0):
    xs = [_native(x) for x in xs]
    dtype = np.result_type(*xs)
    return _copy(np.stack([cast(x, dtype) for x in xs], axis))


def stack_grad(out_grad, axis=0):
    return unstack(out_grad, axis)


def index_select(x, index, *, axis=0):
    return _copy(np.take(_native(x), _positions(index), axis))


def index_add(x, index, value, *, axis=0):
    x, index = _native(x), _positions(index).reshape(-1)
    axis = normalize_axis_index(axis, x.ndim)
    value = cast(value, x.dtype).reshape(*x.shape[:axis], index.size, *x.shape[axis + 1 :])
    total = widen(x)
    # With a flat index and values of full shape, add.at adds one slice after another.
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(np.moveaxis(total, axis, 0), index, np.moveaxis(widen(value), axis, 0))
    return cast(total, x.dtype)


def index_add_grad(out_grad, index, *, axis=0, needs=(True, True)):
    return (
        _copy(out_grad) if needs[0] else None,
        index_select(out_grad, index, axis=axis) if needs[1] else None,
    )


def index_select_grad(out_grad, index, x_shape, *, axis=0):
    return index_add(np.zeros(x_shape, _native(out_grad).dtype), index, out_grad, axis=axis)


def _wide_sum(x, axis, keepdims):
    wide = widen(x)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.add.reduce(wide, axis, wide.dtype, keepdims=keepdims))


def sum(x, axis=None, *, keepdims=False, dtype=None):
    x = _summand(x, dtype)
    return cast(_wide_sum(x, axis, keepdims), x.dtype)


def mean(x, axis=None, *, keepdims=False, dtype=None):
    x = _native(x)
    if dtype is None:
        dtype = x.dtype if x.dtype in INEXACT else np.float64
    count = math.prod(x.shape[a] for a in _axes(axis, x.ndim))
    return _divide(_wide_sum(cast(x, dtype), axis, keepdims), count, dtype)


def mean_all(x):
    return mean(x)


def sum_grad(out_grad, x_shape, axis=None, *, keepdims=False):
    x_shape = _shape(x_shape)
    if not keepdims:
        out_grad = np.expand_dims(out_grad, _axes(axis, len(x_shape)))
    return _copy(np.broadcast_to(out_grad, x_shape))


def mean_grad(out_grad, x_shape, axis=None, *, keepdims=False):
    out_grad, x_shape = _native(out_grad), _shape(x_shape)
    count = math.prod(x_shape[a] for a in _axes(axis, len(x_shape)))
    return sum_grad(_divide(out_grad, count, out_grad.dtype), x_shape, axis, keepdims=keepdims)


def mean_all_grad(out_grad, x_shape):
    return mean_grad(np.reshape(out_grad, ()), x_shape)


def expand(x, shape):
    x, shape = _native(x), _shape(shape)
    new = len(shape) - x.ndim
    shape = [x.shape[i - new] if n == -1 else n for i, n in enumerate(shape)]
    return _copy(np.broadcast_to(x, shape))


def expand_grad(out_grad, x_shape):
    out_grad, x_shape = _native(out_grad), _shape(x_shape)
    aligned = (1,) * (out_grad.ndim - len(x_shape)) + x_shape
    stretched = tuple(a for a, n in enumerate(aligned) if n != out_grad.shape[a])
    if not stretched:
        return _copy(out_grad).reshape(x_shape)
    return sum(out_grad, stretched, dtype=out_grad.dtype).reshape(x_shape)


def truth(mask):
    """Where the bytes of `mask` are not zero."""
    return np.asarray(np.asarray(mask).view(np.uint8) != 0)


def _resize(values, size, fill_value):
    resized = np.full(size, cast(fill_value, values.dtype))
    resized[: len(values)] = values[:size]
    return resized


def masked_select(x, mask, *, size=None, fill_value=0):
    x, mask = np.broadcast_arrays(_native(x), truth(mask))
    return x[mask] if size is None else _resize(x[mask], size, fill_value)


def masked_select_grad(out_grad, mask, x_shape, *, size=None):
    out_grad, mask = _native(out_grad), truth(mask)
    mask = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, _shape(x_shape)))
    full = np.zeros(mask.shape, out_grad.dtype)
    full[mask] = out_grad if size is None else _resize(out_grad, np.count_nonzero(mask), 0)
    return expand_grad(full, x_shape)
