"""The derivatives of operations that are linear wherever ties stay as they are.

Their gradient, taken of ones, tells what share of the result each input has.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gradops._core import dtypes
from gradops._core.layout import scanned_shape, shape_along
from gradops._core.rules import Arguments, Derivative, Framework
from gradops._core.view import Shape
from gradops._rules.arithmetic import at_places, where, wide
from gradops._rules.recurrence import recur
from gradops._rules.segments import with_count

# From the name of the gradient, the inputs' tangents, the arguments and the result's shape, to the
# result's tangent. The inputs among the arguments are constants.
Push: TypeAlias = Callable[[Framework, str, Sequence[Any], Arguments, Shape], Any]


def _rules(
    gradient: str, push: Push, inputs: tuple[str, ...] = ("x",)
) -> tuple[Derivative, Derivative]:
    """For an operation and its gradient."""
    is_one = len(inputs) == 1

    def pushed(ops: Framework, tangents: Sequence[Any], at: Arguments, shape: Any) -> Any:
        fixed = {name: ops.constant(ops.cast(at[name], ops.dtype(at[name]))) for name in inputs}
        return push(ops, gradient, tangents, at | fixed, tuple(shape))

    def backward(ops: Framework, g: Any, at: Arguments, wanted: Sequence[bool]) -> Sequence[Any]:
        found = ops.run(gradient, g, {**at, "needs": tuple(wanted)})
        return (found,) if is_one else at_places(found, wanted)

    def tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
        return pushed(ops, tangents, at, np.shape(at["result"]))

    def gradient_backward(ops: Framework, u: Any, at: Arguments, wanted: Sequence[bool]) -> Any:
        given = [u] if is_one else at_places(u, at["needs"])
        return pushed(ops, given, at, at["out_grad_shape"]) if wanted[0] else None, *[
            ops.full(tuple(np.shape(at[name])), 0, ops.dtype(at[name])) if is_wanted else None
            for name, is_wanted in zip(inputs, wanted[1:], strict=True)
        ]

    def gradient_tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
        if tangents[0] is None:
            return None if is_one else [None] * len(at["result"])
        return ops.run(gradient, tangents[0], at)

    second = Derivative(("out_grad", *inputs), gradient_backward, gradient_tangent, inputs)
    return Derivative(inputs, backward, tangent, inputs, gradient), second


def _shares(ops: Framework, gradient: str, at: Arguments, shape: Shape) -> Any:
    return ops.run(gradient, ops.full(shape, 1, dtypes.FLOAT64), at)


def weighed(ops: Framework, u: Any, shares: Any) -> Any:
    """What has no share takes no part, even if it is not finite."""
    return where(ops, shares == 0, 0, wide(ops, u)) * shares


def _in_segments(
    ops: Framework, gradient: str, u: Sequence[Any], at: Arguments, shape: Shape
) -> Any:
    terms = weighed(ops, u[0], _shares(ops, gradient, at, shape))
    return ops.run("segment_sum", terms, at | with_count(at, shape))


def _along_axes(
    ops: Framework, gradient: str, u: Sequence[Any], at: Arguments, shape: Shape
) -> Any:
    return ops.run("sum", weighed(ops, u[0], _shares(ops, gradient, at, shape)), at)


def _running(ops: Framework, gradient: str, u: Sequence[Any], at: Arguments, shape: Shape) -> Any:
    """A tangent holds until the next record."""
    xp, lanes = ops.xp, scanned_shape(tuple(np.shape(at["x"])), at["axis"])
    holds = xp.reshape(_shares(ops, gradient, at, shape) == 0, lanes)
    terms = where(ops, holds, 0, xp.reshape(wide(ops, u[0]), lanes))
    factors = ops.cast(holds, dtypes.FLOAT64)
    return xp.reshape(recur(ops, factors, terms, at | {"axis": at["axis"] or 0}), shape)


def _arriving(ops: Framework, gradient: str, u: Sequence[Any], at: Arguments, shape: Shape) -> Any:
    taken = tuple(np.shape(at["index"]))
    if at["axis"] is not None:
        taken = shape_along(shape, taken, at["axis"] % len(shape))
    spread = {"value": ops.xp.broadcast_to(at["value"], taken), "needs": (True, True)}
    shares = _shares(ops, gradient, at | spread, shape)
    is_complex = any(each is not None and ops.dtype(each).kind == "c" for each in u)
    dtype = dtypes.complex_if(is_complex, dtypes.FLOAT64)
    x, value = [
        ops.full(tuple(own.shape), 0, dtype) if t is None else ops.cast(weighed(ops, t, own), dtype)
        for t, own in zip(u, shares, strict=True)
    ]
    adding = {"value": value, "reduce": "sum", "include_self": True}
    return ops.run("put_along_axis", x, at | adding)


SEGMENT_MAX, SEGMENT_MAX_GRAD = _rules("segment_max_grad", _in_segments)
SEGMENT_MIN, SEGMENT_MIN_GRAD = _rules("segment_min_grad", _in_segments)
MAX, MAX_GRAD = _rules("max_grad", _along_axes)
MIN, MIN_GRAD = _rules("min_grad", _along_axes)
CUMMAX, CUMMAX_GRAD = _rules("cummax_grad", _running)
CUMMIN, CUMMIN_GRAD = _rules("cummin_grad", _running)
PUT, PUT_GRAD = _rules("put_along_axis_grad", _arriving, ("x", "value"))
