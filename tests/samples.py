"""Small valid calls of every operation, which between them use each option.

A new operation joins the generic tests with an entry here, a twin and a strategy.
"""

from functools import partial
from itertools import product

import numpy as np
import twins
from arrays import INEXACT, exact, random_index, random_mask

SHAPE = (3, 19, 5)
SCAN_FLAGS = [{"exclusive": e, "reverse": r} for e, r in product((False, True), repeat=2)]
_REDUCTIONS = [(1, False), (None, False), (-1, True), ((0, 2), False), ((1, 0), True), ((), False)]
_INDICES = [((25,), 1), ((4,), 0), ((2, 6), -1), ((), 1)]
_BROADCASTS = [((19, 1), SHAPE), (SHAPE, SHAPE), ((3, 1, 5), SHAPE), ((), (4, 2))]
_MASKED = [(SHAPE, SHAPE), (SHAPE, (19, 1)), ((1, 5), SHAPE), ((3, 1, 5), (19, 1))]


def call(*args, **options):
    return args, options


def _cumsum(data):
    for axis, flags in zip((1, 0, -1, None), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    yield call(data(SHAPE), 1, dtype=data(()).dtype)


def _cumsum_grad(data):
    for axis, flags in zip((1, 0, -1, -2), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    yield call(data((12,)), None, x_shape=(3, 4))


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
}
OPERATIONS = list(_SAMPLES)


def takes(name, dtype):
    return np.dtype(dtype) in INEXACT or name not in ("mean_grad", "mean_all_grad")


def calls(name, dtype="float32"):
    """A list of (args, options); empty if the operation does not take `dtype`."""
    return list(_SAMPLES[name](partial(exact, dtype=dtype))) if takes(name, dtype) else []
