"""The derivatives of cumprod and logcumsumexp, and of their gradients."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gradops._core.layout import scanned_shape
from gradops._core.rules import Arguments, Derivative, Framework
from gradops._rules.arithmetic import plus, times, where, wide
from gradops._rules.recurrence import carry_back, earlier, later, recur

# A Jacobian or a Hessian, times a direction. The arguments are wide, and have the scan's shape.
Product: TypeAlias = Callable[[Framework, Any, Arguments], Any]


def through(gradient: str, tangent: Callable[..., Any], keeps: str = "x") -> Derivative:
    """For an operation of ``x`` whose backward pass is one call of its ``gradient``."""

    def backward(ops: Framework, g: Any, at: Arguments, _: Sequence[bool]) -> Sequence[Any]:
        return (ops.run(gradient, g, at),)

    return Derivative(("x",), backward, tangent, (keeps,), gradient)


def _scan(gradient: str, jacobian: Product, hessian: Product) -> tuple[Derivative, Derivative]:
    """For a scan and its gradient. ``hessian`` is that of the results weighted by ``out_grad``."""

    def apply(ops: Framework, product: Product, direction: Any, at: Arguments, like: Any) -> Any:
        shape = scanned_shape(tuple(np.shape(at["x"])), at["axis"])
        arrays = {"direction": direction} | {k: at[k] for k in ("x", "out_grad") if k in at}
        lanes = {key: ops.xp.reshape(wide(ops, each), shape) for key, each in arrays.items()}
        result = product(ops, lanes["direction"], at | lanes | {"axis": at["axis"] or 0})
        return ops.xp.reshape(result, np.shape(like))

    def tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
        return apply(ops, jacobian, tangents[0], at, at["result"])

    def gradient_backward(ops: Framework, u: Any, at: Arguments, wanted: Sequence[bool]) -> Any:
        return (
            apply(ops, jacobian, u, at, at["out_grad"]) if wanted[0] else None,
            apply(ops, hessian, u, at, at["x"]) if wanted[1] else None,
        )

    def gradient_tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
        g, x = tangents
        return plus(
            None if g is None else ops.run(gradient, wide(ops, g), at),
            None if x is None else apply(ops, hessian, x, at, at["x"]),
        )

    inputs = "out_grad", "x"
    second = Derivative(inputs, gradient_backward, gradient_tangent, inputs)
    return through(gradient, tangent), second


def _product_jacobian(ops: Framework, u: Any, at: Arguments) -> Any:
    before = ops.run("cumprod", at["x"], at | {"exclusive": True})
    inclusive = recur(ops, at["x"], times(ops, before, u), at)
    return earlier(ops, inclusive, at) if at["exclusive"] else inclusive


def _product_hessian(ops: Framework, u: Any, at: Arguments) -> Any:
    """The gradient is the product before a factor, times the adjoint state. Each one changes."""
    g, exclusive, conj = at["out_grad"], at | {"exclusive": True}, ops.xp.conj
    adjoint = carry_back(ops, later(ops, g, at) if at["exclusive"] else g, at["x"], at)
    from_before = times(ops, conj(_product_jacobian(ops, u, exclusive)), adjoint)
    return from_before + ops.run("cumprod_grad", times(ops, conj(u), adjoint), exclusive)


CUMPROD, CUMPROD_GRAD = _scan("cumprod_grad", _product_jacobian, _product_hessian)


def _relative(ops: Framework, x: Any, level: Any) -> Any:
    """``exp(x - level)``, where entries of +inf count alike, and those of -inf not at all."""
    is_tied = (x == math.inf) & (level == math.inf)
    level = where(ops, is_tied | (level == -math.inf), 0, level)
    return ops.xp.exp(where(ops, is_tied, 0, x) - level)


def _logsumexp_jacobian(ops: Framework, u: Any, at: Arguments) -> Any:
    """A running mean of ``u``, weighted by ``exp(x)``.

    The levels only keep the weights in range. They cancel, and so does their rounding.
    """
    levels = ops.run("logcumsumexp", ops.constant(at["x"]), at | {"exclusive": False})
    weights = _relative(ops, at["x"], levels)
    decays = _relative(ops, earlier(ops, levels, at, -math.inf), levels)
    totals = recur(ops, decays, weights, at)
    means = recur(ops, decays, times(ops, weights, u), at) / where(ops, totals == 0, 1, totals)
    return earlier(ops, means, at) if at["exclusive"] else means


def _logsumexp_hessian(ops: Framework, u: Any, at: Arguments) -> Any:
    g, means = at["out_grad"], _logsumexp_jacobian(ops, u, at)
    own = times(ops, u, ops.run("logcumsumexp_grad", g, at))
    return own - ops.run("logcumsumexp_grad", times(ops, g, means), at)


LOGCUMSUMEXP, LOGCUMSUMEXP_GRAD = _scan(
    "logcumsumexp_grad", _logsumexp_jacobian, _logsumexp_hessian
)
