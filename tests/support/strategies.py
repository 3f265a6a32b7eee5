"""Hypothesis strategies for a valid call of each operation: any rank, axis, option and layout."""

import math
from functools import partial

import numpy as np
from hypothesis import strategies as st

from support import arrays, twins
from support.samples import call

_LENGTHS = st.sampled_from([2, 1, 3, 4, 5, 7, 8, 9, 16, 17, 33, 130, 0])
_LAYOUTS = st.sampled_from(arrays.LAYOUTS)
_SEEDS = st.integers(0, 99)
_MOST_ELEMENTS = 20_000


class _Drawer:
    """Draws the parts of one call."""

    def __init__(self, draw, dtype):
        self.draw, self.dtype = draw, dtype

    def one_of(self, options):
        return self.draw(st.sampled_from(options))

    def flag(self):
        return self.draw(st.booleans())

    def shape(self, least_rank=0, most_rank=4):
        shape = self.draw(st.lists(_LENGTHS, min_size=least_rank, max_size=most_rank))
        while math.prod(shape) > _MOST_ELEMENTS:
            shape[shape.index(max(shape))] //= 3
        return tuple(shape)

    def axis(self, rank):
        return self.draw(st.integers(-rank, rank - 1))

    def axes(self, rank):
        chosen = [a - rank * self.flag() for a in range(rank) if self.flag()]
        return self.one_of([tuple(chosen[::-1]), None, *chosen])

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        dropped = self.one_of([0, *range(len(shape) + 1)])
        return tuple(1 if self.flag() else n for n in shape[dropped:])

    def laid_out(self, x):
        x = arrays.lay_out(x, self.draw(_LAYOUTS))
        if x.ndim and self.one_of([False, False, False, True]):
            return arrays.with_zero_stride(x, self.axis(x.ndim))
        return x

    def data(self, shape):
        return self.laid_out(arrays.exact(shape, self.dtype, self.draw(_SEEDS)))

    def mask(self, shape):
        mask = arrays.random_mask(shape, self.one_of([0.5, 0.05, 0.95, 0, 1]), self.draw(_SEEDS))
        return self.laid_out(mask.astype(self.one_of(["bool", "int8", "uint8"])))

    def selection(self):
        """The shape of x, an index, its axis, and the shape of what that selects."""
        shape = self.shape(1, 3)
        axis = self.axis(len(shape))
        index_shape = self.one_of([(5,), (1,), (40,), (), (0,), (2, 3), (2, 1, 4)])
        index = arrays.random_index(
            index_shape if shape[axis] else (0,),
            min(max(shape[axis], 1), 127),
            self.draw(_SEEDS),
            self.one_of(arrays.INTEGERS),
        )
        selected = (*shape[:axis], *index.shape, *shape[axis % len(shape) + 1 :])
        return shape, self.laid_out(index), axis, selected

    def factors(self, shape):
        return self.laid_out(arrays.factors(shape, self.dtype, self.draw(_SEEDS)))

    def scan_options(self, shape, axis):
        options = {"exclusive": self.flag(), "reverse": self.flag()}
        if self.flag():
            length = math.prod(shape) if axis is None else (shape or (1,))[axis]
            offsets = arrays.random_offsets(length, self.one_of([3, 1, 30]), self.draw(_SEEDS))
            dtype = self.one_of([d for d in arrays.INTEGERS if np.iinfo(d).max >= length])
            options["offsets"] = arrays.lay_out(offsets.astype(dtype), self.draw(_LAYOUTS))
        return options


def _cumsum(d):
    shape = d.shape()
    axis = d.one_of([d.axis(max(len(shape), 1)), None])
    return call(d.data(shape), axis, dtype=d.one_of([None, d.dtype]), **d.scan_options(shape, axis))


def _cumsum_grad(d):
    shape = d.shape(1)
    if d.flag():
        return call(d.data((math.prod(shape),)), None, x_shape=shape, **d.scan_options(shape, None))
    x_shape, axis = d.one_of([None, shape]), d.axis(len(shape))
    return call(d.data(shape), axis, x_shape=x_shape, **d.scan_options(shape, axis))


def _scan(make, d):
    shape = d.shape()
    axis = d.one_of([d.axis(max(len(shape), 1)), None])
    return call(make(d, shape), axis, **d.scan_options(shape, axis))


def _scan_grad(make, d):
    (x, axis), options = _scan(make, d)
    return call(d.data((x.size,) if axis is None else x.shape), x, axis, **options)


def _recurrence(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    initial = d.data(d.narrowed(tuple(np.delete(shape, axis).tolist()))) if d.flag() else None
    a = d.factors(d.one_of([d.narrowed(shape), shape]))
    return call(a, d.data(shape), axis, initial=initial, reverse=d.flag())


def _recurrence_grad(d):
    (a, h, axis), options = _recurrence(d)
    return call(d.data(h.shape), a, h, axis, **options, needs=[not d.flag() for _ in range(3)])


def _segments(d):
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    count = d.one_of([3, 1, 20, 127] if shape[axis] else [0, 2])
    index = arrays.random_index(shape[axis], max(count, 1), d.draw(_SEEDS), "uint8")
    return call(
        d.data(shape), d.laid_out(index.astype(d.one_of(arrays.INTEGERS))), count, axis=axis
    )


def _segment_extremes(d):
    args, options = _segments(d)
    return call(*args, **options, fill_value=d.one_of([0, -np.inf, 2.5]))


def _segment_extreme_grad(d):
    (x, index, count), options = _segments(d)
    return call(d.data(twins.segment_sum(x, index, count, **options).shape), x, index, **options)


def _segment_grad(d):
    (out_grad, _, index), options = _segment_extreme_grad(d)
    return call(out_grad, index, **options)


def _take(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    x_shape, index_shape = ([d.one_of([n, n, 1]) for n in shape] for _ in range(2))
    index_shape[axis] = d.one_of([3, 1, 12, 0]) if x_shape[axis] else 0
    length, dtype = min(max(x_shape[axis], 1), 127), d.one_of(arrays.INTEGERS)
    index = arrays.random_index(index_shape, length, d.draw(_SEEDS), dtype)
    return call(d.data(tuple(x_shape)), d.laid_out(index), axis)


def _take_grad(d):
    (x, index, axis), _ = _take(d)
    return call(d.data(twins.take_along_axis(x, index, axis).shape), index, x.shape, axis)


def _stack_grad(d):
    shape = d.shape(1)
    return call(d.data(shape), d.axis(len(shape)))


def _unstack(d):
    (x, axis), _ = _stack_grad(d)
    return call(x, axis, num=d.one_of([None, x.shape[axis]]))


def _stack(d):
    shape = d.shape(0, 3)
    return call([d.data(shape) for _ in range(d.one_of([2, 1, 3, 5]))], d.axis(len(shape) + 1))


def _unstack_grad(d):
    (pieces, axis), _ = _stack(d)
    x_shape = twins.stack(pieces, axis).shape
    pieces = [None if d.flag() else piece for piece in pieces]
    if all(piece is None for piece in pieces) or d.flag():
        return call(pieces, axis, x_shape=x_shape, dtype=d.dtype)
    return call(pieces, axis)


def _index_add(d):
    shape, index, axis, selected = d.selection()
    return call(d.data(shape), index, d.data(selected), axis=axis)


def _index_select(d):
    shape, index, axis, _ = d.selection()
    return call(d.data(shape), index, axis=axis)


def _index_add_grad(d):
    args, options = _index_select(d)
    return call(*args, **options, needs=(not d.flag(), not d.flag()))


def _index_select_grad(d):
    shape, index, axis, selected = d.selection()
    return call(d.data(selected), index, shape, axis=axis)


def _mean(d):
    shape = d.shape()
    return call(d.data(shape), d.axes(len(shape)), keepdims=d.flag())


def _sum(d):
    args, options = _mean(d)
    return call(*args, **options, dtype=d.one_of([None, d.dtype]))


def _reduce_grad(d):
    shape, keepdims = d.shape(), d.flag()
    axes = d.axes(len(shape))
    out_grad = d.data(np.zeros(shape).sum(axes, keepdims=keepdims).shape)
    return call(out_grad, shape, axes, keepdims=keepdims)


def _expand(d):
    shape = d.shape()
    x_shape = d.narrowed(shape)
    new = len(shape) - len(x_shape)
    return call(d.data(x_shape), shape[:new] + tuple(-1 if d.flag() else n for n in shape[new:]))


def _expand_grad(d):
    shape = d.shape()
    return call(d.data(shape), d.narrowed(shape))


def _masked_select(d):
    shape = d.shape()
    x, mask = d.data(d.narrowed(shape)), d.mask(d.narrowed(shape))
    fill_value = arrays.exact((), d.dtype).item()
    return call(x, mask, size=d.one_of([None, None, 0, 3, 200]), fill_value=fill_value)


def _masked_select_grad(d):
    (x, mask), options = _masked_select(d)
    out_grad = d.data(twins.masked_select(x, mask, **options).shape)
    return call(out_grad, mask, x.shape, size=options["size"])


_BUILDERS = {
    "cumsum": _cumsum,
    "cumsum_grad": _cumsum_grad,
    "unstack": _unstack,
    "unstack_grad": _unstack_grad,
    "stack": _stack,
    "stack_grad": _stack_grad,
    "index_add": _index_add,
    "index_add_grad": _index_add_grad,
    "index_select": _index_select,
    "index_select_grad": _index_select_grad,
    "mean_all": lambda d: call(d.data(d.shape())),
    "mean_all_grad": lambda d: call(d.data(d.one_of([(), (1,), (1, 1)])), d.shape()),
    "mean": _mean,
    "mean_grad": _reduce_grad,
    "sum": _sum,
    "sum_grad": _reduce_grad,
    "expand": _expand,
    "expand_grad": _expand_grad,
    "masked_select": _masked_select,
    "masked_select_grad": _masked_select_grad,
    "cumprod": partial(_scan, _Drawer.factors),
    "cumprod_grad": partial(_scan_grad, _Drawer.factors),
    "logcumsumexp": partial(_scan, _Drawer.data),
    "logcumsumexp_grad": partial(_scan_grad, _Drawer.data),
    "linear_recurrence": _recurrence,
    "linear_recurrence_grad": _recurrence_grad,
    "segment_sum": _segments,
    "segment_sum_grad": _segment_grad,
    "segment_mean": _segments,
    "segment_mean_grad": _segment_grad,
    "segment_max": _segment_extremes,
    "segment_max_grad": _segment_extreme_grad,
    "segment_min": _segment_extremes,
    "segment_min_grad": _segment_extreme_grad,
    "take_along_axis": _take,
    "take_along_axis_grad": _take_grad,
}


@st.composite
def calls(draw, name, dtypes):
    """(args, options) for the operation `name`, on data of one of `dtypes`."""
    return _BUILDERS[name](_Drawer(draw, draw(st.sampled_from(dtypes))))
