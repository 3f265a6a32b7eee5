"""Each operation's derivative, described once for every autodiff framework.

A backward pass runs other operations through the framework, so that it can be differentiated in
its turn. It finds their arguments by name, among those of the call that it differentiates.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradops._adapters.functions import Apply, Arguments, signature


@dataclass(frozen=True)
class Rule:
    # The arguments that have a gradient.
    inputs: tuple[str, ...]
    # From the result's gradient and what ``save`` returned to the gradient of each input. Among
    # the saved arguments, ``needs`` tells which inputs want theirs; the others may get ``None``.
    backward: Callable[[Apply, Any, Arguments], Sequence[Any]]
    # What the backward pass reads the values of: inputs, and ``h`` for the result.
    keeps: Container[str] = ()

    def save(self, arguments: Arguments, result: Any) -> Arguments:
        """What the backward pass may use. Of an input ``x`` that is not kept, only ``x_shape``."""
        saved = arguments | ({"h": result} if "h" in self.keeps else {})
        for name in self.inputs:
            if name not in self.keeps:
                value = saved.pop(name)
                saved[f"{name}_shape"] = None if name == "xs" else tuple(np.shape(value))
        return saved


def _call(apply: Apply, name: str, first: Any, known: Arguments) -> Any:
    """Run an operation on ``first``. Other arguments are ``known`` or take their defaults."""
    head, *others = signature(name).parameters.values()
    return apply(name, {head.name: first, **{p.name: known.get(p.name, p.default) for p in others}})


def _linear(source: str, adjoint: str, more: Callable[[Arguments], Arguments] = dict) -> Rule:
    """For an operation that is linear in its one input. ``more`` adds to the saved arguments."""
    return Rule((source,), lambda apply, g, saved: [_call(apply, adjoint, g, saved | more(saved))])


def _adjoints(name: str, more: Callable[[Arguments], Arguments] = dict) -> dict[str, Rule]:
    """A linear operation and its gradient, each the other's backward pass."""
    return {name: _linear("x", f"{name}_grad"), f"{name}_grad": _linear("out_grad", name, more)}


def _nonlinear(name: str, *inputs: str) -> dict[str, Rule]:
    """An operation, and its gradient, which refuses to be differentiated."""
    gradient = f"{name}_grad"
    parameters = signature(gradient).parameters

    def backward(apply: Apply, g: Any, saved: Arguments) -> Sequence[Any]:
        result = _call(apply, gradient, g, saved)
        grads = iter(result if "needs" in parameters else [result])
        return [next(grads) if needed else None for needed in saved["needs"]]

    def refuse(apply: Apply, g: Any, saved: Arguments) -> Sequence[Any]:
        raise NotImplementedError(f"{name}: there is no second derivative")

    arrays = tuple(each for each in ("out_grad", "h", *inputs) if each in parameters)
    return {name: Rule(inputs, backward, keeps=arrays), gradient: Rule(arrays, refuse)}


def _count_segments(saved: Arguments) -> Arguments:
    return {"num_segments": saved["out_grad_shape"][saved["axis"]]}


def _index_add(apply: Apply, g: Any, saved: Arguments) -> Sequence[Any]:
    # Unlike index_add_grad's caller, a framework can take ``g`` itself in place of a copy.
    return g, _call(apply, "index_select", g, saved) if saved["needs"][1] else None


RULES: dict[str, Rule] = {
    **_adjoints("cumsum"),
    **_adjoints("index_select"),
    **_adjoints("masked_select"),
    **_adjoints("mean_all"),
    **_adjoints("mean"),
    **_adjoints("sum"),
    **_adjoints("expand", lambda saved: {"shape": saved["out_grad_shape"]}),
    **_adjoints("segment_sum", _count_segments),
    **_adjoints("segment_mean", _count_segments),
    **_adjoints("take_along_axis"),
    **_nonlinear("cumprod", "x"),
    **_nonlinear("logcumsumexp", "x"),
    **_nonlinear("linear_recurrence", "a", "b", "initial"),
    **_nonlinear("segment_max", "x"),
    **_nonlinear("segment_min", "x"),
    "stack": _linear("xs", "unstack"),
    "unstack": _linear("x", "stack"),
    "index_add": Rule(("x", "value"), _index_add),
}
