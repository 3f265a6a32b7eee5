"""concat and split."""

import numpy as np

from support.opinfo import Compare, opinfo
from support.samples import ROWS, SHAPE, X, call
from support.twins._common import cast, copied, native


def _sample_split(data):
    for sizes, axis in [((4, 1, 14), 1), ((1, 1, 1), 0), ((2, 3), -1)]:
        yield call(data(SHAPE), sizes, axis)


def _draw_split(d):
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    sizes = d.one_of([(3, 1), (2, 2, 2), (5,), (0, 4, 17), (0, 0), (1,) * 20])
    lengths = list(shape)
    lengths[axis] = sum(sizes)
    return call(d.data(tuple(lengths)), sizes, axis)


_SPLITTING = {"samples": _sample_split, "draw": _draw_split, "compare": Compare.MOVE}


@opinfo(valid={"x": X, "sizes": (2, 1)}, returns_tuple=True, **_SPLITTING)
def split(x, sizes, axis=0):
    return tuple(map(copied, np.split(native(x), np.cumsum(sizes)[:-1], axis)))


@opinfo(valid={"out_grad": X, "sizes": (2, 1)}, returns_tuple=True, **_SPLITTING)
def concat_grad(out_grad, sizes, axis=0):
    return split(out_grad, sizes, axis)


def _draw_concat(d):
    args, _ = _draw_split(d)
    return call([d.data(each.shape) for each in split(*args)], args[2])


@opinfo(
    samples=lambda data: [call(list(split(*args)), args[2]) for args, _ in _sample_split(data)],
    draw=_draw_concat,
    valid={"xs": [ROWS, X]},
    compare=Compare.MOVE,
)
def concat(xs, axis=0):
    xs = [native(x) for x in xs]
    return copied(np.concatenate([cast(x, np.result_type(*xs)) for x in xs], axis))


def _sample_split_grad(data):
    for args, _ in _sample_split(data):
        yield call([*split(*args)], *args[1:])
        yield call([None, *split(*args)[1:]], *args[1:], x_shape=SHAPE)


def _draw_split_grad(d):
    (x, sizes, axis), _ = _draw_split(d)
    pieces = [None if d.flag() else d.data(each.shape) for each in split(x, sizes, axis)]
    if all(piece is None for piece in pieces) or d.flag():
        return call(pieces, sizes, axis, x_shape=x.shape, dtype=d.dtype)
    return call(pieces, sizes, axis)


@opinfo(
    samples=_sample_split_grad,
    draw=_draw_split_grad,
    valid={"out_grads": [ROWS, None], "sizes": (2, 1)},
    compare=Compare.MOVE,
)
def split_grad(out_grads, sizes, axis=0, *, x_shape=None, dtype=None):
    given = [native(grad) for grad in out_grads if grad is not None]
    shape = list(given[0].shape if given else x_shape)
    shape[axis], dtype = sum(sizes), dtype or np.result_type(*given)
    pairs = zip(out_grads, split(np.zeros(shape, dtype), sizes, axis), strict=True)
    return concat([zeros if grad is None else cast(grad, dtype) for grad, zeros in pairs], axis)
