"""put_along_axis."""

import numpy as np

from support.arrays import FLOATS
from support.opinfo import opinfo
from support.samples import INDEX, ROWS, X, call
from support.twins._common import cast, copied, native, widen
from support.twins.copy import expand_grad
from support.twins.index import draw_take, flat_positions, index_add, sample_take, take_along_axis
from support.twins.segment import segment_max, segment_max_grad, segment_min, segment_min_grad

REDUCTIONS = "assign", "sum", "mean", "max", "min"
_VALID = {"x": X, "index": INDEX[:, None], "value": ROWS, "axis": 0}


def _reductions(dtype):
    return REDUCTIONS if dtype in FLOATS else REDUCTIONS[:2]


def _sample_put(data):
    for i, ((x, index, axis), _) in enumerate([*sample_take(data), *sample_take(data)][:10]):
        shape, choices = take_along_axis(x, index, axis).shape, _reductions(x.dtype)
        value = data(shape[-1:] if i % 4 == 3 else shape, seed=1)
        yield call(x, index, value, axis, reduce=choices[i % len(choices)], include_self=i < 5)


def _draw_put(d):
    (x, index, axis), _ = draw_take(d)
    shape = take_along_axis(x, index, axis).shape
    value, reduce = d.data(d.one_of([shape, d.narrowed(shape)])), d.one_of(_reductions(d.dtype))
    return call(x, index, value, axis, reduce=reduce, include_self=d.flag())


def _terms(x, index, value, axis, include_self):
    """Those of ``x`` that take part, and then the values; and where each goes."""
    x, targets = native(x), flat_positions(index, np.shape(x), axis)
    values = np.broadcast_to(cast(value, x.dtype), targets.shape).ravel()
    own = np.arange(x.size) if include_self else np.setdiff1d(np.arange(x.size), targets)
    return np.concatenate([x.ravel()[own], values]), np.concatenate([own, targets.ravel()]), own


def _last_arrivals(places):
    return len(places) - 1 - np.unique(places[::-1], return_index=True)[1]


@opinfo(samples=_sample_put, draw=_draw_put, valid=_VALID, kinks_at_ties=True)
def put_along_axis(x, index, value, axis=-1, *, reduce="assign", include_self=True):
    (terms, places, own), x = _terms(x, index, value, axis, include_self), native(x)
    if reduce == "assign":
        return terms[_last_arrivals(places)].reshape(x.shape)
    if reduce in ("max", "min"):
        extreme = segment_max if reduce == "max" else segment_min
        return extreme(terms, places, x.size).reshape(x.shape)
    start = widen(np.zeros(x.size, x.dtype))
    start[own] = widen(terms[: len(own)])
    sums = index_add(start, places[len(own) :], terms[len(own) :])
    sums = sums / np.bincount(places, minlength=x.size) if reduce == "mean" else sums
    return cast(sums, x.dtype).reshape(x.shape)


def _sample_put_grad(data):
    for (x, index, value, axis), options in _sample_put(data):
        tied = [np.sign(x), index, np.sign(value)] if x.dtype in FLOATS else [x, index, value]
        yield call(data(x.shape, seed=2), *tied, axis, **options)
    for needs in ((True, False), (False, True)):
        yield call(data(x.shape), x, index, value, axis, needs=needs)


def _draw_put_grad(d):
    args, options = _draw_put(d)
    return call(d.data(args[0].shape), *args, **options, needs=(not d.flag(), not d.flag()))


@opinfo(
    samples=_sample_put_grad,
    draw=_draw_put_grad,
    valid={"out_grad": X, **_VALID},
    returns_tuple=True,
)
def put_along_axis_grad(
    out_grad, x, index, value, axis=-1, *, reduce="assign", include_self=True, needs=(True, True)
):
    from support import sum_order  # which imports the twins

    (terms, places, own), g = _terms(x, index, value, axis, include_self), copied(out_grad).ravel()
    dtype, shape = g.dtype, flat_positions(index, np.shape(x), axis).shape
    rounds = dtype in FLOATS and np.prod(shape) > np.size(value)
    g = widen(g) if rounds else g
    if reduce == "assign":
        grads = np.zeros(len(places), g.dtype)
        grads[_last_arrivals(places)] = g
    elif reduce in ("max", "min"):
        grads = (segment_max_grad if reduce == "max" else segment_min_grad)(g, terms, places)
    elif reduce == "mean":
        grads = cast(widen(g) / np.bincount(places, minlength=g.size), g.dtype)[places]
    else:
        grads = g[places]
    x_grad = np.zeros_like(g)
    x_grad[own] = grads[: len(own)]
    entries = grads[len(own) :].reshape(shape)
    value_grad = (sum_order.expand_grad if rounds else expand_grad)(entries, np.shape(value))
    return (
        cast(x_grad.reshape(np.shape(x)), dtype) if needs[0] else None,
        cast(value_grad, dtype) if needs[1] else None,
    )
