"""masked_select."""

import numpy as np

from support.arrays import exact, random_mask
from support.opinfo import Compare, opinfo
from support.samples import MASK, SHAPE, X, call
from support.twins._common import as_shape, cast, native
from support.twins.copy import expand_grad

_MASKED = [(SHAPE, SHAPE), (SHAPE, (19, 1)), ((1, 5), SHAPE), ((3, 1, 5), (19, 1))]


def truth(mask):
    """Where the bytes of `mask` are not zero."""
    return np.asarray(np.asarray(mask).view(np.uint8) != 0)


def _resize(values, size, fill_value):
    resized = np.full(size, cast(fill_value, values.dtype))
    resized[: len(values)] = values[:size]
    return resized


def _sample_masked_select(data):
    yield from (call(data(x_shape), random_mask(shape)) for x_shape, shape in _MASKED)
    yield call(data(SHAPE), random_mask(SHAPE), size=7)
    yield call(data(SHAPE), random_mask((19, 1)), size=300, fill_value=data(()).item())


def _draw_masked_select(d):
    shape = d.shape()
    x, mask = d.data(d.narrowed(shape)), d.mask(d.narrowed(shape))
    fill_value = exact((), d.dtype).item()
    return call(x, mask, size=d.one_of([None, None, 0, 3, 200]), fill_value=fill_value)


@opinfo(
    samples=_sample_masked_select,
    draw=_draw_masked_select,
    valid={"x": X, "mask": MASK},
    compare=Compare.MOVE,
)
def masked_select(x, mask, *, size=None, fill_value=0):
    x, mask = np.broadcast_arrays(native(x), truth(mask))
    return x[mask] if size is None else _resize(x[mask], size, fill_value)


def _sample_masked_select_grad(data):
    for x_shape, shape in _MASKED:
        count = masked_select(np.empty(x_shape), random_mask(shape)).size
        yield call(data((count,)), random_mask(shape), x_shape)
    yield call(data((7,)), random_mask(SHAPE), SHAPE, size=7)
    yield call(data((300,)), random_mask(SHAPE), (19, 1), size=300)


def _draw_masked_select_grad(d):
    (x, mask), options = _draw_masked_select(d)
    out_grad = d.data(masked_select(x, mask, **options).shape)
    return call(out_grad, mask, x.shape, size=options["size"])


@opinfo(
    samples=_sample_masked_select_grad,
    draw=_draw_masked_select_grad,
    valid={"out_grad": exact(11), "mask": MASK, "x_shape": X.shape},
)
def masked_select_grad(out_grad, mask, x_shape, *, size=None):
    out_grad, mask = native(out_grad), truth(mask)
    mask = np.asarray(mask & np.ones(as_shape(x_shape), bool))  # broadcast_shapes stops at 32 axes
    full = np.zeros(mask.shape, out_grad.dtype)
    full[mask] = out_grad if size is None else _resize(out_grad, np.count_nonzero(mask), 0)
    return expand_grad(full, x_shape)


def _count(mask, shape):
    return int(np.broadcast_to(truth(mask), shape).sum())


def _sample_masked_scatter(data):
    for mask in map(random_mask, (SHAPE, (19, 1), (5,))):
        yield call(data(SHAPE), mask, data((_count(mask, SHAPE),), seed=1))


def _draw_masked_scatter(d):
    shape = d.shape()
    mask = d.mask(d.narrowed(shape))
    return call(d.data(shape), mask, d.data((_count(mask, shape),)))


@opinfo(
    samples=_sample_masked_scatter,
    draw=_draw_masked_scatter,
    valid={"x": X, "mask": MASK, "value": exact(11)},
    compare=Compare.MOVE,
)
def masked_scatter(x, mask, value):
    result = native(x).copy()
    result[np.broadcast_to(truth(mask), result.shape)] = cast(value, result.dtype)
    return result


def _sample_masked_scatter_grad(data):
    yield from (call(*args[:2]) for args, _ in _sample_masked_scatter(data))
    yield from (call(data(SHAPE), random_mask(SHAPE), needs=(x, not x)) for x in (True, False))


@opinfo(
    samples=_sample_masked_scatter_grad,
    draw=lambda d: call(*_draw_masked_scatter(d)[0][:2], needs=(not d.flag(), not d.flag())),
    valid={"out_grad": X, "mask": MASK},
    compare=Compare.MOVE,
    returns_tuple=True,
)
def masked_scatter_grad(out_grad, mask, *, needs=(True, True)):
    selected = masked_select(out_grad, mask)
    x_grad = masked_scatter(out_grad, mask, np.zeros_like(selected))
    return x_grad if needs[0] else None, selected if needs[1] else None
