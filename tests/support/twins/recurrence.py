"""cumprod, logcumsumexp and linear_recurrence: the scans in which every step rounds."""

from functools import partial
from itertools import pairwise

import numpy as np

from support.arrays import FLOATS, INEXACT, factors, random_offsets
from support.opinfo import Compare, opinfo
from support.samples import ROW, SCAN_FLAGS, SHAPE, X, call
from support.strategies import Drawer
from support.twins._common import cast, magnitude, native, widen
from support.twins.copy import expand_grad
from support.twins.scan import by_segment, delayed, draw_scan_options, scan_rows

# The shapes of a and initial, and the axis.
_RECURRENCES = [
    (SHAPE, (3, 5), 1),
    ((), (), -1),
    ((19, 1), None, 1),
    ((3, 1, 5), (19, 1), 0),
    ((5,), (1, 19), 2),
]


_products = partial(np.multiply.accumulate, axis=-1)
_log_sums = partial(np.logaddexp.accumulate, axis=-1)


def _advanced(rows):
    """One place earlier along the last axis, before a zero."""
    return delayed(rows[..., ::-1], 0)[..., ::-1]


def _recur(a, b, initial=0.0, cuts=True):
    """h = a * h + b, one Python float at a time along the last axis."""
    starts = np.broadcast_to(initial, b.shape[:-1]).ravel().tolist()
    lanes = zip(*(x.reshape(-1, b.shape[-1]).tolist() for x in (a, b)), starts, strict=True)
    states = []
    for gains, terms, h in lanes:
        states += [
            h := (gain * h if gain or not cuts else -0.0) + term
            for gain, term in zip(gains, terms, strict=True)
        ]
    return np.reshape(states, b.shape)


def _recur_back(a, grad, cuts=False):
    """The gradient of each state of `_recur`, from those of the results."""
    return _recur(_advanced(a.conj())[..., ::-1], grad[..., ::-1], cuts=cuts)[..., ::-1]


def _scan_grad(inclusive_grad, out_grad, x, axis, exclusive, reverse, offsets):
    def gradient(grad, rows):
        if not exclusive:
            return inclusive_grad(grad, rows)
        result = np.zeros_like(grad)  # the last element is in no result
        if rows.shape[-1] > 1:
            result[..., :-1] = inclusive_grad(grad[..., 1:], rows[..., :-1])
        return result

    return by_segment(gradient, [out_grad, x], axis, reverse, offsets).reshape(np.shape(x))


def _sample_logcumsumexp(data):
    for axis, flags in zip((1, 0, -1, None), SCAN_FLAGS, strict=True):
        yield call(data(SHAPE), axis, **flags)
    for flags in SCAN_FLAGS[1:3]:
        yield call(data(SHAPE), 1, **flags, offsets=random_offsets(19, 4))


def _sample_cumprod(data):
    return _sample_logcumsumexp(partial(factors, dtype=data(()).dtype))


def _sample_scan_grad(forward, data):
    for (x, axis), options in forward(data):
        yield call(data((x.size,) if axis is None else x.shape, seed=1), x, axis, **options)


def _draw_scan(make, d):
    shape = d.shape()
    axis = d.one_of([d.axis(max(len(shape), 1)), None])
    return call(make(d, shape), axis, **draw_scan_options(d, shape, axis))


def _draw_scan_grad(make, d):
    (x, axis), options = _draw_scan(make, d)
    return call(d.data((x.size,) if axis is None else x.shape), x, axis, **options)


@opinfo(
    samples=_sample_cumprod,
    draw=partial(_draw_scan, Drawer.factors),
    valid={"x": X, "axis": 0},
    dtypes=INEXACT,
    compare=Compare.CHAIN,
)
def cumprod(x, axis=None, *, exclusive=False, reverse=False, offsets=None):
    return scan_rows(_products, 1, x, axis, exclusive, reverse, offsets)


@opinfo(
    samples=partial(_sample_scan_grad, _sample_cumprod),
    draw=partial(_draw_scan_grad, Drawer.factors),
    valid={"out_grad": X, "x": X, "axis": 0},
    dtypes=INEXACT,
    compare=Compare.CHAIN,
    signed=(0, 1),
)
def cumprod_grad(out_grad, x, axis, *, exclusive=False, reverse=False, offsets=None):
    def gradient(grad, rows):
        return delayed(_products(rows), 1).conj() * _recur_back(rows, grad)

    out_grad = _complex_beside(out_grad, x)
    return _scan_grad(gradient, out_grad, x, axis, exclusive, reverse, offsets)


def _log_scale(*args, **options):
    """A relative error of the sum is an absolute one of its logarithm."""
    return np.asarray(1 + magnitude(logcumsumexp(*args, **options)))


@opinfo(
    samples=_sample_logcumsumexp,
    draw=partial(_draw_scan, Drawer.data),
    valid={"x": X, "axis": 0},
    dtypes=FLOATS,
    compare=Compare.CHAIN,
    error_scale=_log_scale,
)
def logcumsumexp(x, axis=None, *, exclusive=False, reverse=False, offsets=None):
    return scan_rows(_log_sums, -np.inf, x, axis, exclusive, reverse, offsets)


@opinfo(
    samples=partial(_sample_scan_grad, _sample_logcumsumexp),
    draw=partial(_draw_scan_grad, Drawer.data),
    valid={"out_grad": X, "x": X, "axis": 0},
    dtypes=FLOATS,
    compare=Compare.CHAIN,
)
def logcumsumexp_grad(out_grad, x, axis, *, exclusive=False, reverse=False, offsets=None):
    def gradient(grad, rows):
        sums = _log_sums(rows)
        result = np.exp(rows - sums) * _recur_back(np.exp(delayed(sums, 0) - sums), grad)
        return np.where(rows == -np.inf, 0, result)

    return _scan_grad(gradient, out_grad, x, axis, exclusive, reverse, offsets)


def _complex_beside(x, *others):
    x = native(x)
    if x.dtype.kind == "c" or not any(map(np.iscomplexobj, others)):
        return x
    return cast(x, np.complex128 if x.dtype == np.float64 else np.complex64)


def _coefficients(a, initial, like, axis, offsets):
    """Wide, and broadcast to `like`, and to that with a place on the axis for each segment."""
    wide, shape = widen(native(like)).dtype, np.shape(like)
    start = cast(0.0 if initial is None else initial, wide)
    if offsets is None:
        start = np.expand_dims(np.broadcast_to(start, np.delete(shape, axis)), axis)
    else:
        start = np.broadcast_to(start, _with_length(shape, axis, len(offsets) - 1))
    return np.broadcast_to(cast(a, wide), shape), start


def _with_length(shape, axis, length):
    return tuple(length if k == axis % len(shape) else n for k, n in enumerate(shape))


def _at_each_step(start, length, axis, offsets):
    return start.repeat([length] if offsets is None else np.diff(np.int64(offsets)), axis)


def _sample_recurrence(data):
    for i, (a_shape, initial_shape, axis) in enumerate(_RECURRENCES):
        a = factors(a_shape, data(()).dtype)
        initial = None if initial_shape is None else data(initial_shape, seed=2)
        yield call(a, data(SHAPE), axis, initial=initial, reverse=i % 2 == 1)
    yield call(0.75, data(SHAPE), 1, initial=3)
    offsets = random_offsets(19, 4)
    yield call(a[:1], data(SHAPE), 1, initial=data((len(offsets) - 1, 5)), offsets=offsets)


def _draw_recurrence(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    options, states = draw_scan_options(d, shape, axis), tuple(np.delete(shape, axis).tolist())
    del options["exclusive"]
    if "offsets" in options:
        states = _with_length(shape, axis, len(options["offsets"]) - 1)
    initial = d.data(d.narrowed(states)) if d.flag() else None
    a = d.factors(d.one_of([d.narrowed(shape), shape]))
    return call(a, d.data(shape), axis, initial=initial, **options)


@opinfo(
    samples=_sample_recurrence,
    draw=_draw_recurrence,
    valid={"b": X, "a": ROW, "axis": 0, "initial": ROW},
    dtypes=INEXACT,
    compare=Compare.CHAIN,
    signed=(0, 1, "initial"),
)
def linear_recurrence(a, b, axis, *, initial=None, reverse=False, offsets=None):
    b = _complex_beside(b, a, initial)
    factors, start = _coefficients(a, initial, b, axis, offsets)
    arrays = [b, factors, _at_each_step(start, np.shape(b)[axis], axis, offsets)]
    return by_segment(lambda b, a, h: _recur(a, b, h[..., 0]), arrays, axis, reverse, offsets)


def _sample_recurrence_grad(data):
    calls = [
        call(data(SHAPE, seed=1), *args, **options) for args, options in _sample_recurrence(data)
    ]
    args, options = calls[0]
    return calls + [call(*args, **options, needs=[i == k for i in range(3)]) for k in range(4)]


def _draw_recurrence_grad(d):
    (a, h, axis), options = _draw_recurrence(d)
    return call(d.data(h.shape), a, h, axis, **options, needs=[not d.flag() for _ in range(3)])


@opinfo(
    samples=_sample_recurrence_grad,
    draw=_draw_recurrence_grad,
    valid={"out_grad": X, "a": ROW, "h": X, "axis": 0, "initial": ROW},
    dtypes=INEXACT,
    compare=Compare.CHAIN,
    signed=(0, 1, 2, "initial"),
    returns_tuple=True,
)
def linear_recurrence_grad(
    out_grad, a, h, axis, *, initial=None, reverse=False, offsets=None, needs=(True, True, True)
):
    out_grad = _complex_beside(out_grad, a, h, initial)
    factors, start = _coefficients(a, initial, out_grad, axis, offsets)
    length = out_grad.shape[axis]
    along = partial(by_segment, axis=axis, reverse=reverse, offsets=offsets)
    b_grad = along(lambda grad, a: _recur_back(a, grad, cuts=True), [widen(out_grad), factors])
    arrays = [cast(h, b_grad.dtype), _at_each_step(start, length, axis, offsets)]
    previous = along(lambda h, start: delayed(h, start[..., 0]), arrays)
    flowing = np.moveaxis(np.where(factors == 0, 0, factors.conj() * b_grad), axis, 0)
    first = np.zeros_like(np.moveaxis(start, axis, 0))
    for number, (begin, end) in enumerate(pairwise([0, length] if offsets is None else offsets)):
        first[number] = flowing[begin:end][:: -1 if reverse else 1][:1].sum(0)
    first = first[0] if offsets is None else np.moveaxis(first, 0, axis)
    grads = [
        expand_grad(b_grad * previous.conj(), np.shape(a)),
        b_grad,
        None if initial is None else expand_grad(first, np.shape(initial)),
    ]
    real = out_grad.real.dtype
    dtypes = [out_grad.dtype if np.iscomplexobj(x) else real for x in (a, out_grad, initial)]
    return tuple(
        cast(grad if dtype.kind == "c" else grad.real, dtype)
        if needed and grad is not None
        else None
        for grad, dtype, needed in zip(grads, dtypes, needs, strict=True)
    )
