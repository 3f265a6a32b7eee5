"""Each operation's derivative, described once for every autodiff framework.

A backward pass runs other operations through the framework, so that it can be differentiated in
its turn. It finds their arguments by name, among those of the call that it differentiates.
"""

from collections.abc import Callable, Sequence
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

    def save(self, arguments: Arguments) -> Arguments:
        """What the backward pass may use. Of an input ``x`` that is only ``x_shape``."""
        saved = dict(arguments)
        for name in self.inputs:
            value = saved.pop(name)
            if name != "xs":
                saved[f"{name}_shape"] = tuple(np.shape(value))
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
    "stack": _linear("xs", "unstack"),
    "unstack": _linear("x", "stack"),
    "index_add": Rule(("x", "value"), _index_add),
}
