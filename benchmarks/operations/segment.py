"""Segment reductions, take_along_axis and their gradients. A case's axis counts the segments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import gradops

from ..case import Case
from ..data import Draw, Input
from .description import Arguments, Idiom, Operation, is_plain_float, numba_loop
from .kits import formula, in_both_modes

_EVERYWHERE = "numpy cupy torch jax"


def _values(case: Case, draw: Draw) -> Input:
    return draw.values(case.with_length(case.index_count))


def _kinds(reduction: str) -> str:
    return "ifc" if reduction == "sum" else "f"


def _forward(reduction: str, idioms: list[Idiom]) -> Operation:
    def arguments(case: Case, draw: Draw) -> Arguments:
        x, index = _values(case, draw), draw.index()
        return {"x": x, "index": index, "num_segments": case.length, "axis": case.axis}

    name = {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}[reduction]

    def scatter_reduce(kit: Any, a: Any) -> Any:
        x = kit.cast(a.x)
        out, index = x.new_zeros(a.case.shape), kit.spread_index(x)
        return out.scatter_reduce_(a.axis, index, x, name, include_self=reduction == "sum")

    def index_reduce(kit: Any, a: Any) -> Any:
        out = a.x.new_zeros(a.case.shape, dtype=a.dtype)
        if reduction == "sum":
            return out.index_add_(a.axis, a.index, kit.cast(a.x))
        return out.index_reduce_(a.axis, a.index, a.x, name, include_self=False)

    def aggregate(groupies: Any, a: Any) -> Any:
        options = {
            "size": a.case.length,
            "dtype": a.dtype,
            "axis": a.axis if a.x.ndim > 1 else None,
        }
        return groupies.aggregate(a.index, a.x, reduction, **options)

    def group(numbagg: Any, a: Any) -> Any:
        """The segments come last, and empty ones are NaN unless they are summed."""
        reduce = getattr(numbagg, f"group_nan{reduction}")
        out = reduce(a.x, a.index, axis=a.axis, num_labels=a.case.length)
        if reduction != "sum":
            out[np.isnan(out)] = 0
        return np.moveaxis(out, -1, a.axis)

    idioms += [
        Idiom("numpy_groupies", "aggregate", aggregate, is_plain_float),
        Idiom("numbagg", f"group_nan{reduction}", group, is_plain_float),
    ]
    idioms += formula("torch", "scatter_reduce", scatter_reduce)
    idioms += formula("torch", "index_add" if reduction == "sum" else "index_reduce", index_reduce)
    return Operation(
        f"segment_{reduction}",
        arguments,
        in_both_modes(idioms),
        rounds=True,
        widens_integers=True,
        kinds=_kinds(reduction),
        scatters=True,
    )


def _extreme(reduction: str, start: float) -> Operation:
    def at(kit: Any, a: Any) -> Any:
        out = kit.reduce_at(getattr(kit.xp, f"{reduction}imum"), start, a.x)
        return kit.np.where(out == start, 0, out)

    def in_jax(kit: Any, a: Any) -> Any:
        out = kit.segment(reduction, a.x)
        return kit.np.where(out == start, 0, out)

    idioms = formula("numpy cupy", f"{reduction}imum.at", at)
    return _forward(reduction, idioms + formula("jax", f"segment_{reduction}", in_jax))


def _backward(reduction: str, name: str, compute: Callable[[Any, Any], Any]) -> Operation:
    is_extreme = reduction in ("max", "min")

    def arguments(case: Case, draw: Draw) -> Arguments:
        x = {"x": _values(case, draw)} if is_extreme else {}
        return {"out_grad": draw.values(case.shape), **x, "index": draw.index(), "axis": case.axis}

    def saved(arguments: Arguments) -> Arguments:
        """Peers get the forward's result for free, as their tapes would keep it."""
        if not is_extreme:
            return {}
        x, index, out_grad = (arguments[each].array for each in ("x", "index", "out_grad"))
        axis, forward = arguments["axis"], getattr(gradops, f"segment_{reduction}")
        with gradops.device("cpu"):
            return {"y": Input(forward(x, index, out_grad.shape[axis], axis=axis))}

    idioms = formula(_EVERYWHERE, name, compute)
    return Operation(
        f"segment_{reduction}_grad",
        arguments,
        in_both_modes(idioms) if is_extreme else idioms,
        saved=saved,
        rounds=reduction != "sum",
        kinds=_kinds(reduction),
        scatters=is_extreme,
    )


def _share_among_ties(kit: Any, a: Any) -> Any:
    tied = kit.cast(a.x == kit.take(a.y, a.index))
    return kit.take(a.out_grad / kit.at_least(kit.segment_sum(tied), 1), a.index) * tied


def _taken(case: Case, draw: Draw, **arguments: Any) -> Arguments:
    return {**arguments, "index": draw.lane_indices(), "axis": case.axis}


def _lanes(xp: Any, a: Any) -> tuple[Any, ...]:
    places = list(xp.ix_(*[xp.arange(n, dtype=a.index.dtype) for n in a.index.shape]))
    places[a.axis] = a.index
    return tuple(places)


def _flat_places(xp: Any, a: Any) -> Any:
    steps = [math.prod(a.case.shape[k + 1 :]) for k in range(len(a.case.shape))]
    places = a.index * steps[a.axis]
    for k, (lane, step) in enumerate(zip(_lanes(xp, a), steps, strict=True)):
        if k != a.axis:
            places += lane * step
    return places


def _add_at(xp: Any, a: Any) -> Any:
    out = xp.zeros(a.x_shape, a.dtype)
    xp.add.at(out.ravel(), _flat_places(xp, a).ravel(), a.out_grad.ravel())
    return out


def _jax_add(xp: Any, a: Any) -> Any:
    def take(x: Any) -> Any:
        return xp.numpy.take_along_axis(x, a.index, a.axis, mode="promise_in_bounds")

    return xp.linear_transpose(take, xp.ShapeDtypeStruct(a.x_shape, a.dtype))(a.out_grad)[0]


OPERATIONS = [
    _forward(
        "sum",
        [
            *formula(
                "numpy cupy jax", "segment sum", lambda kit, a: kit.segment_sum(kit.cast(a.x))
            ),
            numba_loop(lambda xp, a: xp.segment_sum(a.x, a.index, a.axis, a.case.shape)),
        ],
    ),
    _backward("sum", "take", lambda kit, a: kit.take(a.out_grad, a.index)),
    _forward(
        "mean",
        formula(_EVERYWHERE, "sum and divide", lambda kit, a: kit.segment_sum(a.x) / kit.counts()),
    ),
    _backward(
        "mean", "divide and take", lambda kit, a: kit.take(a.out_grad / kit.counts(), a.index)
    ),
    _extreme("max", -math.inf),
    _backward("max", "compare, count and take", _share_among_ties),
    _extreme("min", math.inf),
    _backward("min", "compare, count and take", _share_among_ties),
    Operation(
        "take_along_axis",
        lambda case, draw: _taken(case, draw, x=draw.values(case.shape)),
        [
            Idiom("numpy cupy", "flat take", lambda xp, a: a.x.take(_flat_places(xp, a))),
            Idiom(
                "numpy cupy",
                "take_along_axis",
                lambda xp, a: xp.take_along_axis(a.x, a.index, a.axis),
            ),
            Idiom("torch", "gather", lambda xp, a: a.x.gather(a.axis, a.index)),
            Idiom(
                "paddle",
                "take_along_axis",
                lambda xp, a: xp._C_ops.take_along_axis(a.x, a.index, a.axis),
            ),
            Idiom(
                "jax",
                "take_along_axis",
                lambda xp, a: xp.numpy.take_along_axis(
                    a.x, a.index, a.axis, mode="promise_in_bounds"
                ),
            ),
        ],
    ),
    Operation(
        "take_along_axis_grad",
        lambda case, draw: _taken(case, draw, out_grad=_values(case, draw), x_shape=case.shape),
        in_both_modes(
            [
                Idiom("numpy cupy", "flat add.at", _add_at),
                Idiom(
                    "torch",
                    "scatter_add",
                    lambda xp, a: a.out_grad.new_zeros(a.x_shape).scatter_add_(
                        a.axis, a.index, a.out_grad
                    ),
                ),
                Idiom("jax", "scatter_add", _jax_add),
            ]
        ),
        rounds=True,
        scatters=True,
    ),
]
