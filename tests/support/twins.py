"""A slow, obvious NumPy twin of each operation: the same signature, without `out=` or checks.

Floats are summed in float64 and rounded once. The order of additions is NumPy's, except in
index_add; `scan_order` has cumsum's.
"""

import itertools
import math
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from support.arrays import HALVES, INEXACT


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


def _by_segment(function, arrays, axis, reverse, offsets):
    """Apply `function` to each segment of `arrays`, widened and in scan order on the last axis."""
    dtype = _native(arrays[0]).dtype
    if axis is None or np.ndim(arrays[-1]) == 0:
        arrays, axis = [np.reshape(x, -1) for x in arrays], 0
    rows = [np.moveaxis(widen(_native(x)), axis, -1) for x in arrays]
    result, direction = np.empty_like(rows[0]), -1 if reverse else 1
    for start, stop in itertools.pairwise([0, result.shape[-1]] if offsets is None else offsets):
        if start < stop:
            segments = [x[..., start:stop][..., ::direction] for x in rows]
            with np.errstate(all="ignore"):
                result[..., start:stop] = function(*segments)[..., ::direction]
    return cast(np.moveaxis(result, -1, axis), dtype)


def _delayed(rows, first):
    """One place later along the last axis, after `first`."""
    first = np.broadcast_to(np.asarray(first, rows.dtype), rows.shape[:-1])
    return np.concatenate([first[..., None], rows[..., :-1]], axis=-1)


def _advanced(rows):
    """One place earlier along the last axis, before a zero."""
    return _delayed(rows[..., ::-1], 0)[..., ::-1]


def _scan(prefixes, identity, x, axis, exclusive, reverse, offsets):
    def scan(rows):
        return _delayed(prefixes(rows), identity) if exclusive else prefixes(rows)

    return _by_segment(scan, [x], axis, reverse, offsets)


def scan_with(
    prefix_sums, x, axis=None, *, exclusive=False, reverse=False, dtype=None, offsets=None
):
    """cumsum, given a function that returns the inclusive prefix sums along the last axis."""
    return _scan(prefix_sums, 0, _summand(x, dtype), axis, exclusive, reverse, offsets)


def cumsum(x, axis=None, *, exclusive=False, reverse=False, dtype=None, offsets=None):
    def one_by_one(rows):
        return np.add.accumulate(rows, axis=-1, dtype=rows.dtype)

    options = {"exclusive": exclusive, "reverse": reverse, "offsets": offsets}
    return scan_with(one_by_one, x, axis, dtype=dtype, **options)


def cumsum_grad(out_grad, axis, *, exclusive=False, reverse=False, x_shape=None, offsets=None):
    out_grad = _native(out_grad)
    options = {"exclusive": exclusive, "reverse": not reverse, "offsets": offsets}
    grad = cumsum(out_grad, axis, dtype=out_grad.dtype, **options)
    return grad if x_shape is None else grad.reshape(x_shape)


def _recur(a, b, initial=0.0):
    """h = a * h + b, one Python float at a time along the last axis."""
    starts = np.broadcast_to(initial, b.shape[:-1]).ravel().tolist()
    lanes = zip(*(x.reshape(-1, b.shape[-1]).tolist() for x in (a, b)), starts, strict=True)
    states = []
    for factors, terms, h in lanes:
        states += [h := factor * h + term for factor, term in zip(factors, terms, strict=True)]
    return np.reshape(states, b.shape)


def _recur_back(a, grad):
    """The gradient of each state of `_recur`, from those of the results."""
    return _recur(_advanced(a)[..., ::-1], grad[..., ::-1])[..., ::-1]


def _scan_grad(inclusive_grad, out_grad, x, axis, exclusive, reverse, offsets):
    def gradient(grad, rows):
        if not exclusive:
            return inclusive_grad(grad, rows)
        result = np.zeros_like(grad)  # the last element is in no result
        if rows.shape[-1] > 1:
            result[..., :-1] = inclusive_grad(grad[..., 1:], rows[..., :-1])
        return result

    return _by_segment(gradient, [out_grad, x], axis, reverse, offsets).reshape(np.shape(x))


_products = partial(np.multiply.accumulate, axis=-1)
_log_sums = partial(np.logaddexp.accumulate, axis=-1)


def cumprod(x, axis=None, *, exclusive=False, reverse=False, offsets=None):
    return _scan(_products, 1, x, axis, exclusive, reverse, offsets)


def cumprod_grad(out_grad, x, axis, *, exclusive=False, reverse=False, offsets=None):
    def gradient(grad, rows):
        return _delayed(_products(rows), 1) * _recur_back(rows, grad)

    return _scan_grad(gradient, out_grad, x, axis, exclusive, reverse, offsets)


def logcumsumexp(x, axis=None, *, exclusive=False, reverse=False, offsets=None):
    return _scan(_log_sums, -np.inf, x, axis, exclusive, reverse, offsets)


def logcumsumexp_grad(out_grad, x, axis, *, exclusive=False, reverse=False, offsets=None):
    def gradient(grad, rows):
        sums = _log_sums(rows)
        result = np.exp(rows - sums) * _recur_back(np.exp(_delayed(sums, 0) - sums), grad)
        return np.where(rows == -np.inf, 0, result)

    return _scan_grad(gradient, out_grad, x, axis, exclusive, reverse, offsets)


def _coefficients(a, initial, shape, axis):
    """Wide, and broadcast to `shape` and to `shape` without the axis."""
    start = cast(0.0 if initial is None else initial, np.float64)
    start = np.broadcast_to(start, np.delete(shape, axis))
    return np.broadcast_to(cast(a, np.float64), shape), start


def linear_recurrence(a, b, axis, *, initial=None, reverse=False):
    factors, start = _coefficients(a, initial, np.shape(b), axis)
    return _by_segment(lambda b, a: _recur(a, b, start), [b, factors], axis, reverse, None)


def linear_recurrence_grad(
    out_grad, a, h, axis, *, initial=None, reverse=False, needs=(True, True, True)
):
    out_grad = _native(out_grad)
    factors, start = _coefficients(a, initial, out_grad.shape, axis)
    along = partial(_by_segment, axis=axis, reverse=reverse, offsets=None)
    b_grad = along(lambda grad, a: _recur_back(a, grad), [widen(out_grad), factors])
    previous = along(lambda h: _delayed(h, start), [widen(_native(h))])
    first = np.moveaxis(factors * b_grad, axis, 0)[:: -1 if reverse else 1][:1].sum(0)
    grads = [
        expand_grad(b_grad * previous, np.shape(a)),
        b_grad,
        None if initial is None else expand_grad(first, np.shape(initial)),
    ]
    return tuple(
        cast(grad, out_grad.dtype) if needed and grad is not None else None
        for grad, needed in zip(grads, needs, strict=True)
    )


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


def _flat_positions(index, x_shape, axis):
    numbers = np.arange(math.prod(x_shape)).reshape(x_shape)
    return np.take_along_axis(numbers, _positions(index), axis)


def take_along_axis(x, index, axis=-1):
    return index_select(np.ravel(x), _flat_positions(index, np.shape(x), axis))


def take_along_axis_grad(out_grad, index, x_shape, axis=-1):
    positions = _flat_positions(index, _shape(x_shape), axis)
    return index_select_grad(out_grad, positions, math.prod(_shape(x_shape))).reshape(x_shape)


def segment_sum(x, index, num_segments, *, axis=0, dtype=None):
    shape = list(np.shape(x))
    shape[axis] = num_segments
    return index_select_grad(_summand(x, dtype), index, shape, axis=axis)


def segment_sum_grad(out_grad, index, *, axis=0):
    return index_select(out_grad, index, axis=axis)


def segment_mean(x, index, num_segments, *, axis=0):
    x = _native(x)
    sums, counts = (
        segment_sum(y, index, num_segments, axis=axis) for y in (widen(x), np.ones(x.shape))
    )
    return cast(sums / np.maximum(counts, 1), x.dtype)


def _share_among(chosen, out_grad, index, axis):
    out_grad = _native(out_grad)
    counts = segment_sum(chosen.astype(float), index, out_grad.shape[axis], axis=axis)
    shares = index_select(widen(out_grad) / np.maximum(counts, 1), index, axis=axis)
    return cast(np.where(chosen, shares, 0), out_grad.dtype)


def segment_mean_grad(out_grad, index, *, axis=0):
    everything = np.ones(index_select(out_grad, index, axis=axis).shape, bool)
    return _share_among(everything, out_grad, index, axis)


def _segment_extreme(pick, x, index, num_segments, axis, fill_value):
    """While `pick` compares, the negative number nearest to zero stands for -0."""
    x, index, below_zero = np.moveaxis(_native(x), axis, 0), _positions(index), -5e-324
    values = np.where(np.signbit(x) & (x == 0), below_zero, widen(x))
    result = np.full((num_segments, *x.shape[1:]), widen(cast(fill_value, x.dtype)))
    result[index] = values
    with np.errstate(invalid="ignore"):
        pick.at(result, index, values)
    return cast(np.moveaxis(np.where(result == below_zero, -0.0, result), 0, axis), x.dtype)


def _segment_extreme_grad(extreme, out_grad, x, index, axis):
    x = widen(_native(x))
    best = index_select(extreme(x, index, np.shape(out_grad)[axis], axis=axis), index, axis=axis)
    return _share_among((x == best) | np.isnan(x), out_grad, index, axis)


def segment_max(x, index, num_segments, *, axis=0, fill_value=0):
    return _segment_extreme(np.maximum, x, index, num_segments, axis, fill_value)


def segment_max_grad(out_grad, x, index, *, axis=0):
    return _segment_extreme_grad(segment_max, out_grad, x, index, axis)


def segment_min(x, index, num_segments, *, axis=0, fill_value=0):
    return _segment_extreme(np.minimum, x, index, num_segments, axis, fill_value)


def segment_min_grad(out_grad, x, index, *, axis=0):
    return _segment_extreme_grad(segment_min, out_grad, x, index, axis)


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
    if x_shape and not keepdims:  # a 0-d x takes axis 0, as in numpy.sum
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
    mask = np.asarray(mask & np.ones(_shape(x_shape), bool))  # broadcast_shapes stops at 32 axes
    full = np.zeros(mask.shape, out_grad.dtype)
    full[mask] = out_grad if size is None else _resize(out_grad, np.count_nonzero(mask), 0)
    return expand_grad(full, x_shape)
