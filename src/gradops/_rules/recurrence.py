"""The derivatives of linear_recurrence and of its gradient, each made of the two.

``at`` is a call's arguments, of which the helpers read the axis, the direction and the offsets.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradops._core import dtypes
from gradops._core.rules import Arguments, Derivative, Framework
from gradops._rules.arithmetic import at_places, plus, times, where, wide


def recur(ops: Framework, a: Any, b: Any, at: Arguments, initial: Any = None) -> Any:
    return ops.run("linear_recurrence", a, at | {"b": b, "initial": initial})


def _spread(results: Sequence[Any], needs: Sequence[bool], initial: Any) -> list[Any]:
    """The three gradients, from those that are there."""
    return at_places(results, (needs[0], needs[1], needs[2] and initial is not None))


def _gradients(
    ops: Framework, g: Any, at: Arguments, needs: Sequence[bool], **changes: Any
) -> list[Any]:
    known = {**at, **changes, "needs": tuple(needs)}  # PyTorch 2.7 cannot trace ``|``
    return _spread(ops.run("linear_recurrence_grad", g, known), needs, known["initial"])


def carry_back(ops: Framework, g: Any, a: Any, at: Arguments) -> Any:
    """The adjoint states, which are the gradient of ``b``."""
    return _gradients(ops, g, at, (False, True, False), a=a, h=ops.constant(g), initial=None)[1]


def _starts(ops: Framework, like: Any, at: Arguments) -> Any:
    """Whether each step is the first of its segment, with the axes to broadcast."""
    length, later_axes = like.shape[at["axis"]], (-1 - at["axis"]) % like.ndim
    ones = ops.full((length,), 1, dtypes.INT64)
    ranks = ops.run("cumsum", ones, at | {"axis": 0, "exclusive": True})
    return ops.xp.reshape(ranks == 0, (length, *[1] * later_axes))


def earlier(ops: Framework, x: Any, at: Arguments, first: float = 0) -> Any:
    """For each step, ``x`` of the step before it in its segment."""
    rolled = ops.xp.roll(x, -1 if at["reverse"] else 1, at["axis"])
    return where(ops, _starts(ops, x, at), first, rolled)


def later(ops: Framework, x: Any, at: Arguments) -> Any:
    return earlier(ops, x, at | {"reverse": not at["reverse"]})


def _start_factors(ops: Framework, like: Any, at: Arguments) -> Any:
    """With these, a recurrence adds the initial states to the first steps, and does no more."""
    return ops.cast(_starts(ops, like, at), dtypes.FLOAT64)


def _entering(ops: Framework, h: Any, at: Arguments) -> Any:
    """The state that enters each step."""
    states = earlier(ops, wide(ops, h), at)
    if at["initial"] is None:
        return states
    return recur(ops, _start_factors(ops, h, at), states, at, at["initial"])


def _at_starts(ops: Framework, terms: Any, at: Arguments) -> Any:
    """The sum of the terms at the first steps that each initial state enters."""
    factors, unread = _start_factors(ops, terms, at), ops.constant(at["h"])
    return _gradients(ops, terms, at, (False, False, True), a=factors, h=unread)[2]


def _backward(ops: Framework, g: Any, saved: Arguments, wanted: Sequence[bool]) -> Sequence[Any]:
    return _gradients(ops, g, saved, wanted)


def _tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
    (a, b, initial), h = tangents, at["h"]
    terms = plus(None if a is None else times(ops, a, _entering(ops, h, at)), wide(ops, b))
    terms = ops.full(tuple(h.shape), 0, dtypes.FLOAT64) if terms is None else terms
    return recur(ops, at["a"], terms, at, initial)


RECURRENCE = Derivative(
    ("a", "b", "initial"), _backward, _tangent, ("a", "h", "initial"), "linear_recurrence_grad"
)


def _weighted_adjoint(ops: Framework, a: Any, at: Arguments) -> Any:
    """What a change ``a`` of the factors adds to the gradient of each entering state."""
    return times(ops, ops.xp.conj(a), carry_back(ops, wide(ops, at["out_grad"]), at["a"], at))


def _factor_gradient(ops: Framework, h: Any, initial: Any, at: Arguments) -> Any:
    """That of ``a``, had the states been these."""
    g = wide(ops, at["out_grad"])
    return _gradients(ops, g, at, (True, False, False), h=h, initial=initial)[0]


def _gradient_backward(
    ops: Framework, cotangents: Any, at: Arguments, wanted: Sequence[bool]
) -> Sequence[Any]:
    """The gradient is the adjoint of the tangent, so its own adjoint is the tangent."""
    a, _, initial = directions = _spread(cotangents, at["needs"], at["initial"])
    states = _tangent(ops, directions, at) if wanted[0] or wanted[1] else None
    terms = _weighted_adjoint(ops, a, at) if a is not None and any(wanted[2:]) else None
    return (
        states,
        _factor_gradient(ops, states, initial, at) if wanted[1] else None,
        later(ops, terms, at) if terms is not None and wanted[2] else None,
        _at_starts(ops, terms, at) if terms is not None and wanted[3] else None,
    )


def _gradient_tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
    (g, a, h, initial), needs = tangents, at["needs"]
    present = _spread(at["result"], needs, at["initial"])
    terms = None if a is None else _weighted_adjoint(ops, a, at)
    g = plus(wide(ops, g), None if terms is None else later(ops, terms, at))
    found = [None] * 3 if g is None else _gradients(ops, g, at, needs)
    if needs[0] and not (h is None and initial is None):
        h = ops.full(np.shape(at["h"]), 0, dtypes.FLOAT64) if h is None else h
        found[0] = plus(found[0], _factor_gradient(ops, h, initial, at))
    if present[2] is not None and terms is not None:
        found[2] = plus(found[2], _at_starts(ops, terms, at))
    return [each for each, result in zip(found, present, strict=True) if result is not None]


_GRADIENT_INPUTS = "out_grad", "a", "h", "initial"
RECURRENCE_GRAD = Derivative(
    _GRADIENT_INPUTS, _gradient_backward, _gradient_tangent, _GRADIENT_INPUTS
)
