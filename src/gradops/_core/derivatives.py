"""How an operation declares its derivative, for every autodiff framework.

A backward pass runs other operations through the framework, so that it can be differentiated in
its turn. They find their arguments by name, among those of the call that it differentiates.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Arguments: TypeAlias = dict[str, Any]
# Runs the named operation on a first argument. The others are known by name, or take defaults.
Apply: TypeAlias = Callable[[str, Any, Arguments], Any]


@dataclass(frozen=True)
class Derivative:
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


def linear(source: str, adjoint: str, more: Callable[[Arguments], Arguments] = dict) -> Derivative:
    """For an operation that is linear in its one input. ``more`` adds to the saved arguments."""
    return Derivative((source,), lambda apply, g, saved: [apply(adjoint, g, saved | more(saved))])


def through(gradient: str, *inputs: str, keeps: Container[str] = ("x",)) -> Derivative:
    """For one whose ``gradient`` returns that of its one input, or those that it ``needs``."""

    def backward(apply: Apply, g: Any, saved: Arguments) -> Sequence[Any]:
        result = apply(gradient, g, saved)
        grads = iter(result if len(inputs) > 1 else [result])
        return [next(grads) if needed else None for needed in saved["needs"]]

    return Derivative(inputs, backward, keeps)


def last(forward: str, *inputs: str) -> Derivative:
    """For a gradient that refuses to be differentiated."""

    def refuse(apply: Apply, g: Any, saved: Arguments) -> Sequence[Any]:
        raise NotImplementedError(f"{forward}: there is no second derivative")

    return Derivative(("out_grad", *inputs), refuse)
