"""Small valid calls of every operation, which between them use each option.

A new operation joins the generic tests with an entry here, a twin and a strategy.
"""

from functools import partial
from itertools import product

import numpy as np

from support import twins
from support.arrays import (
    FLOATS,
    INEXACT,
    exact,
    factors,
    random_index,
    random_mask,
    random_offsets,
)

SHAPE = (3, 19, 5)
SCAN_FLAGS = [{"exclusive": e, "reverse": r} for e, r in product((False, True), repeat=2)]
_REDUCTIONS = [(1, False), (None, False), (-1, True), ((0, 2), False), ((1, 0), True), ((), False)]
_INDICES = [((25,), 1), ((4,), 0), ((2, 6), -1), ((), 1)]
_BROADCASTS = [((19, 1), SHAPE), (SHAPE, SHAPE), ((3, 1, 5), SHAPE), ((), (4, 2))]
_MASKED = [(SHAPE, SHAPE), (SHAPE, (19, 1)), ((1, 5), SHAPE), ((3, 1, 5), (19, 1))]
# The shapes of a and initial, and the axis.
_RECURRENCES = [
    (SHAPE, (3, 5), 1),
    ((), (), -1),
    ((19, 1), None, 1),
    ((3, 1, 5), (19, 1), 0),
    ((5,), (1, 19), 2),
]
# The shapes of x and index, and the axis.
_TAKEN = [
    (SHAPE, (3, 7, 5), 1),
    (SHAPE, (3, 19, 9), -1),
    (SHAPE, (3, 7, 1), 1),
    (SHAPE, (1, 19, 2), 2),
    ((1, 19, 1), (3, 4, 2), 1),
    ((1, 19, 5), (3, 19, 2), 2),
    (SHAPE, (11,), None),
]


def call(*args, **options):
    return args, options


def _cumsum(data):
    for axis, flags in zip((1, 0, -1, None), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    yield call(data(SHAPE), 1, dtype=data(()).dtype)
    yield call(data(SHAPE), 1, exclusive=True, offsets=random_offsets(19, 4))


def _cumsum_grad(data):
    for axis, flags in zip((1, 0, -1, -2), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    yield call(data((12,)), None, x_shape=(3, 4))
    yield call(data(SHAPE), 1, offsets=random_offsets(19, 4))


def _logcumsumexp(data):
    for axis, flags in zip((1, 0, -1, None), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    for flags in SCAN_FLAGS[1:3]:
        yield call(data(SHAPE), 1, **flags, offsets=random_offsets(19, 4))


def _cumprod(data):
    return _logcumsumexp(partial(factors, dtype=data(()).dtype))


def _scan_grad(forward, data):
    for (x, axis), options in forward(data):
        yield call(data((x.size,) if axis is None else x.shape, seed=1), x, axis, **options)


def _recurrence(data):
    for i, (a_shape, initial_shape, axis) in enumerate(_RECURRENCES):
        a = factors(a_shape, data(()).dtype)
        initial = None if initial_shape is None else data(initial_shape, seed=2)
        yield call(a, data(SHAPE), axis, initial=initial, reverse=i % 2 == 1)
    yield call(0.75, data(SHAPE), 1, initial=3)


def _recurrence_grad(data):
    calls = [call(data(SHAPE, seed=1), *args, **options) for args, options in _recurrence(data)]
    args, options = calls[0]
    return calls + [call(*args, **options, needs=[i == k for i in range(3)]) for k in range(4)]


def _segments(data):
    for axis, count in [(1, 9), (0, 2), (-1, 40)]:
        yield call(data(SHAPE), random_index(SHAPE[axis], count, dtype="uint32"), count, axis=axis)


def _segment_extremes(data):
    yield from _segments(data)
    yield call(data((2, 3)), np.array([2, 2]), 4, fill_value=-np.inf)


def _segment_grad(data, needs_x=False):
    for (x, index, count), options in _segments(data):
        out_grad = data(twins.segment_sum(x, index, count, **options).shape, seed=1)
        tied = [np.sign(x)] if needs_x else []
        yield call(out_grad, *tied, index, **options)


def _take(data):
    for shape, index_shape, axis in _TAKEN:
        length = np.size(np.empty(shape), axis)
        yield call(data(shape), random_index(index_shape, length), axis)


def _take_grad(data):
    for (x, index, axis), _ in _take(data):
        yield call(data(twins.take_along_axis(x, index, axis).shape), index, x.shape, axis)


def _unstack(data):
    return [call(data(SHAPE), axis) for axis in (-1, 0, 1)]


def _stack(data):
    return [call([data((19, 5), seed=i) for i in range(3)], axis) for axis in (1, 0, -1)]


def _unstack_grad(data):
    yield from _stack(data)
    yield call([None, data((19, 5)), None], -1, x_shape=(19, 5, 3))


def _selections(data):
    for index_shape, axis in _INDICES:
        index = random_index(index_shape, SHAPE[axis])
        yield index, data(np.take(np.empty(SHAPE), index, axis).shape, seed=1), axis


def _index_add(data):
    return [call(data(SHAPE), i, value, axis=axis) for i, value, axis in _selections(data)]


def _index_select(data):
    return [call(data(SHAPE), i, axis=axis) for i, _, axis in _selections(data)]


def _index_add_grad(data):
    yield from _index_select(data)
    for needs in ((True, False), (False, True), (False, False)):
        yield call(data(SHAPE), random_index(4, 3), needs=needs)


def _index_select_grad(data):
    return [call(value, i, SHAPE, axis=axis) for i, value, axis in _selections(data)]


def _reduce(data):
    return [call(data(SHAPE), axis, keepdims=keepdims) for axis, keepdims in _REDUCTIONS]


def _reduce_grad(data):
    for axis, keepdims in _REDUCTIONS:
        out_grad = data(np.zeros(SHAPE).sum(axis, keepdims=keepdims).shape)
        yield call(out_grad, SHAPE, axis, keepdims=keepdims)


def _expand(data):
    yield from (call(data(small), large) for small, large in _BROADCASTS)
    yield call(data((19, 1)), (2, -1, 4))


def _masked_select(data):
    yield from (call(data(x_shape), random_mask(shape)) for x_shape, shape in _MASKED)
    yield call(data(SHAPE), random_mask(SHAPE), size=7)
    yield call(data(SHAPE), random_mask((19, 1)), size=300, fill_value=data(()).item())


def _masked_select_grad(data):
    for x_shape, shape in _MASKED:
        count = twins.masked_select(np.empty(x_shape), random_mask(shape)).size
        yield call(data((count,)), random_mask(shape), x_shape)
    yield call(data((7,)), random_mask(SHAPE), SHAPE, size=7)
    yield call(data((300,)), random_mask(SHAPE), (19, 1), size=300)


_SAMPLES = {
    "cumsum": _cumsum,
    "cumsum_grad": _cumsum_grad,
    "unstack": _unstack,
    "unstack_grad": _unstack_grad,
    "stack": _stack,
    "stack_grad": _unstack,
    "index_add": _index_add,
    "index_add_grad": _index_add_grad,
    "index_select": _index_select,
    "index_select_grad": _index_select_grad,
    "mean_all": lambda data: [call(data(SHAPE))],
    "mean_all_grad": lambda data: [call(data(shape), SHAPE) for shape in ((1,), (), (1, 1))],
    "mean": _reduce,
    "mean_grad": _reduce_grad,
    "sum": _reduce,
    "sum_grad": _reduce_grad,
    "expand": _expand,
    "expand_grad": lambda data: [call(data(large), small) for small, large in _BROADCASTS],
    "masked_select": _masked_select,
    "masked_select_grad": _masked_select_grad,
    "segment_sum": _segments,
    "segment_sum_grad": _segment_grad,
    "take_along_axis": _take,
    "take_along_axis_grad": _take_grad,
}
_REAL_SAMPLES = {
    "cumprod": _cumprod,
    "cumprod_grad": partial(_scan_grad, _cumprod),
    "logcumsumexp": _logcumsumexp,
    "logcumsumexp_grad": partial(_scan_grad, _logcumsumexp),
    "linear_recurrence": _recurrence,
    "linear_recurrence_grad": _recurrence_grad,
    "segment_mean": _segments,
    "segment_mean_grad": _segment_grad,
    "segment_max": _segment_extremes,
    "segment_max_grad": partial(_segment_grad, needs_x=True),
    "segment_min": _segment_extremes,
    "segment_min_grad": partial(_segment_grad, needs_x=True),
}
_SAMPLES |= _REAL_SAMPLES
OPERATIONS = list(_SAMPLES)


def takes(name, dtype):
    if name in _REAL_SAMPLES:
        return np.dtype(dtype) in FLOATS
    return np.dtype(dtype) in INEXACT or name not in ("mean_grad", "mean_all_grad")


def calls(name, dtype="float32"):
    """A list of (args, options); empty if the operation does not take `dtype`."""
    return list(_SAMPLES[name](partial(exact, dtype=dtype))) if takes(name, dtype) else []
