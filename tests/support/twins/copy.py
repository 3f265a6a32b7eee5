"""stack, unstack and expand."""

import numpy as np

from support.opinfo import Compare, opinfo
from support.samples import ROW, SHAPE, X, call
from support.twins._common import as_shape, cast, copied, native
from support.twins.reduce import sum

_BROADCASTS = [((19, 1), SHAPE), (SHAPE, SHAPE), ((3, 1, 5), SHAPE), ((), (4, 2))]


def _sample_stack(data):
    return [call([data((19, 5), seed=i) for i in range(3)], axis) for axis in (1, 0, -1)]


def _draw_stack(d):
    shape = d.shape(0, 3)
    return call([d.data(shape) for _ in range(d.one_of([2, 1, 3, 5]))], d.axis(len(shape) + 1))


@opinfo(
    samples=_sample_stack, draw=_draw_stack, valid={"xs": [ROW, ROW, ROW]}, compare=Compare.MOVE
)
def stack(xs, axis=0):
    xs = [native(x) for x in xs]
    dtype = np.result_type(*xs)
    return copied(np.stack([cast(x, dtype) for x in xs], axis))


def _sample_unstack(data):
    return [call(data(SHAPE), axis) for axis in (-1, 0, 1)]


def _draw_stack_grad(d):
    shape = d.shape(1)
    return call(d.data(shape), d.axis(len(shape)))


@opinfo(
    samples=_sample_unstack,
    draw=_draw_stack_grad,
    valid={"out_grad": X},
    compare=Compare.MOVE,
    returns_tuple=True,
)
def stack_grad(out_grad, axis=0):
    return unstack(out_grad, axis)


def _draw_unstack(d):
    (x, axis), _ = _draw_stack_grad(d)
    return call(x, axis, num=d.one_of([None, x.shape[axis]]))


@opinfo(
    samples=_sample_unstack,
    draw=_draw_unstack,
    valid={"x": X},
    compare=Compare.MOVE,
    returns_tuple=True,
)
def unstack(x, axis=0, *, num=None):
    slices = np.moveaxis(native(x), axis, 0)
    return tuple(copied(slices[i, ...]) for i in range(len(slices)))


def _sample_unstack_grad(data):
    yield from _sample_stack(data)
    yield call([None, data((19, 5)), None], -1, x_shape=(19, 5, 3))


def _draw_unstack_grad(d):
    (pieces, axis), _ = _draw_stack(d)
    x_shape = stack(pieces, axis).shape
    pieces = [None if d.flag() else piece for piece in pieces]
    if all(piece is None for piece in pieces) or d.flag():
        return call(pieces, axis, x_shape=x_shape, dtype=d.dtype)
    return call(pieces, axis)


@opinfo(
    samples=_sample_unstack_grad,
    draw=_draw_unstack_grad,
    valid={"out_grads": [ROW, None, ROW]},
    compare=Compare.MOVE,
)
def unstack_grad(out_grads, axis=0, *, x_shape=None, dtype=None):
    given = [native(grad) for grad in out_grads if grad is not None]
    if dtype is None:
        dtype = np.result_type(*given)
    if not given:
        return np.zeros(x_shape, dtype)
    zeros = np.zeros(given[0].shape, dtype)
    return stack([zeros if grad is None else cast(grad, dtype) for grad in out_grads], axis)


def _sample_expand(data):
    yield from (call(data(small), large) for small, large in _BROADCASTS)
    yield call(data((19, 1)), (2, -1, 4))


def _draw_expand(d):
    shape = d.shape()
    x_shape = d.narrowed(shape)
    new = len(shape) - len(x_shape)
    return call(d.data(x_shape), shape[:new] + tuple(-1 if d.flag() else n for n in shape[new:]))


@opinfo(
    samples=_sample_expand,
    draw=_draw_expand,
    valid={"x": ROW, "shape": X.shape},
    compare=Compare.MOVE,
)
def expand(x, shape):
    x, shape = native(x), as_shape(shape)
    new = len(shape) - x.ndim
    shape = [x.shape[i - new] if n == -1 else n for i, n in enumerate(shape)]
    return copied(np.broadcast_to(x, shape))


def _draw_expand_grad(d):
    shape = d.shape()
    return call(d.data(shape), d.narrowed(shape))


@opinfo(
    samples=lambda data: [call(data(large), small) for small, large in _BROADCASTS],
    draw=_draw_expand_grad,
    valid={"out_grad": X, "x_shape": (5,)},
)
def expand_grad(out_grad, x_shape):
    out_grad, x_shape = native(out_grad), as_shape(x_shape)
    aligned = (1,) * (out_grad.ndim - len(x_shape)) + x_shape
    stretched = tuple(a for a, n in enumerate(aligned) if n != out_grad.shape[a])
    if not stretched:
        return copied(out_grad).reshape(x_shape)
    return sum(out_grad, stretched, dtype=out_grad.dtype).reshape(x_shape)
