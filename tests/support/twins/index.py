"""index_select, index_add and take_along_axis."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from support.arrays import INTEGERS, random_index
from support.opinfo import Compare, opinfo
from support.samples import INDEX, ROWS, SHAPE, X, call
from support.twins._common import as_positions, as_shape, cast, copied, native, widen

_INDICES = [((25,), 1), ((4,), 0), ((2, 6), -1), ((), 1)]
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


def _selections(data):
    for index_shape, axis in _INDICES:
        index = random_index(index_shape, SHAPE[axis])
        yield index, data(np.take(np.empty(SHAPE), index, axis).shape, seed=1), axis


def _draw_selection(d):
    """The shape of x, an index, its axis, and the shape of what that selects."""
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    index_shape = d.one_of([(5,), (1,), (40,), (), (0,), (2, 3), (2, 1, 4)])
    index = random_index(
        index_shape if shape[axis] else (0,),
        min(max(shape[axis], 1), 127),
        d.seed(),
        d.one_of(INTEGERS),
    )
    selected = (*shape[:axis], *index.shape, *shape[axis % len(shape) + 1 :])
    return shape, d.laid_out(index), axis, selected


def _sample_index_select(data):
    return [call(data(SHAPE), i, axis=axis) for i, _, axis in _selections(data)]


def _draw_index_select(d):
    shape, index, axis, _ = _draw_selection(d)
    return call(d.data(shape), index, axis=axis)


@opinfo(
    samples=_sample_index_select,
    draw=_draw_index_select,
    valid={"x": X, "index": INDEX},
    compare=Compare.MOVE,
)
def index_select(x, index, *, axis=0):
    return copied(np.take(native(x), as_positions(index), axis))


def _sample_index_select_grad(data):
    return [call(value, i, SHAPE, axis=axis) for i, value, axis in _selections(data)]


def _draw_index_select_grad(d):
    shape, index, axis, selected = _draw_selection(d)
    return call(d.data(selected), index, shape, axis=axis)


@opinfo(
    samples=_sample_index_select_grad,
    draw=_draw_index_select_grad,
    valid={"out_grad": ROWS, "index": INDEX, "x_shape": X.shape},
)
def index_select_grad(out_grad, index, x_shape, *, axis=0):
    return index_add(np.zeros(x_shape, native(out_grad).dtype), index, out_grad, axis=axis)


def _sample_index_add(data):
    return [call(data(SHAPE), i, value, axis=axis) for i, value, axis in _selections(data)]


def _draw_index_add(d):
    shape, index, axis, selected = _draw_selection(d)
    return call(d.data(shape), index, d.data(selected), axis=axis)


@opinfo(
    samples=_sample_index_add,
    draw=_draw_index_add,
    valid={"x": X, "index": INDEX, "value": ROWS},
    signed=(0, 2),
)
def index_add(x, index, value, *, axis=0):
    x, index = native(x), as_positions(index).reshape(-1)
    axis = normalize_axis_index(axis, x.ndim)
    value = cast(value, x.dtype).reshape(*x.shape[:axis], index.size, *x.shape[axis + 1 :])
    total = widen(x)
    # With a flat index and values of full shape, add.at adds one slice after another.
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(np.moveaxis(total, axis, 0), index, np.moveaxis(widen(value), axis, 0))
    return cast(total, x.dtype)


def _sample_index_add_grad(data):
    yield from _sample_index_select(data)
    for needs in ((True, False), (False, True), (False, False)):
        yield call(data(SHAPE), random_index(4, 3), needs=needs)


def _draw_index_add_grad(d):
    args, options = _draw_index_select(d)
    return call(*args, **options, needs=(not d.flag(), not d.flag()))


@opinfo(
    samples=_sample_index_add_grad,
    draw=_draw_index_add_grad,
    valid={"out_grad": X, "index": INDEX},
    compare=Compare.MOVE,
    returns_tuple=True,
)
def index_add_grad(out_grad, index, *, axis=0, needs=(True, True)):
    return (
        copied(out_grad) if needs[0] else None,
        index_select(out_grad, index, axis=axis) if needs[1] else None,
    )


def flat_positions(index, x_shape, axis):
    numbers = np.arange(math.prod(x_shape)).reshape(x_shape)
    return np.take_along_axis(numbers, as_positions(index), axis)


def sample_take(data):
    for shape, index_shape, axis in _TAKEN:
        length = np.size(np.empty(shape), axis)
        yield call(data(shape), random_index(index_shape, length), axis)


def draw_take(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    x_shape, index_shape = ([d.one_of([n, n, 1]) for n in shape] for _ in range(2))
    index_shape[axis] = d.one_of([3, 1, 12, 0]) if x_shape[axis] else 0
    length, dtype = min(max(x_shape[axis], 1), 127), d.one_of(INTEGERS)
    index = random_index(index_shape, length, d.seed(), dtype)
    return call(d.data(tuple(x_shape)), d.laid_out(index), axis)


@opinfo(
    samples=sample_take,
    draw=draw_take,
    valid={"x": X, "index": INDEX[:, None], "axis": 0},
    compare=Compare.MOVE,
)
def take_along_axis(x, index, axis=-1):
    return index_select(np.ravel(x), flat_positions(index, np.shape(x), axis))


def sample_take_grad(data):
    for (x, index, axis), _ in sample_take(data):
        yield call(data(take_along_axis(x, index, axis).shape), index, x.shape, axis)


def draw_take_grad(d):
    (x, index, axis), _ = draw_take(d)
    return call(d.data(take_along_axis(x, index, axis).shape), index, x.shape, axis)


@opinfo(
    samples=sample_take_grad,
    draw=draw_take_grad,
    valid={"out_grad": ROWS, "index": INDEX[:, None], "x_shape": X.shape, "axis": 0},
)
def take_along_axis_grad(out_grad, index, x_shape, axis=-1):
    positions = flat_positions(index, as_shape(x_shape), axis)
    return index_select_grad(out_grad, positions, math.prod(as_shape(x_shape))).reshape(x_shape)
