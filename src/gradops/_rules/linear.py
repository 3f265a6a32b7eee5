"""The derivatives of linear operations: the operation itself, and its adjoint."""

from collections.abc import Callable, Sequence
from typing import Any

from gradops._core.rules import Arguments, Derivative, Framework


def _filled(ops: Framework, pieces: Sequence[Any]) -> Sequence[Any]:
    if all(each is not None for each in pieces):
        return pieces
    like = next(each for each in pieces if each is not None)
    zeros = ops.full(tuple(like.shape), 0, ops.dtype(like))
    return [zeros if each is None else each for each in pieces]


def _itself(ops: Framework, tangents: Sequence[Any], saved: Arguments) -> Any:
    first = _filled(ops, tangents[0]) if saved["op"] == "stack" else tangents[0]
    return ops.run(saved["op"], first, saved | {"fill_value": 0})


def linear(
    source: str, adjoint: str, more: Callable[[Arguments], Arguments] | None = None
) -> Derivative:
    """For an operation that is linear in its one input. ``more`` adds to the saved arguments."""

    def backward(ops: Framework, g: Any, saved: Arguments, _: Sequence[bool]) -> Sequence[Any]:
        g = _filled(ops, g) if adjoint == "stack" else g
        return (ops.run(adjoint, g, saved | more(saved) if more else saved),)

    return Derivative((source,), backward, _itself, gradient=None if more else adjoint)


def _index_add_backward(
    ops: Framework, g: Any, saved: Arguments, wanted: Sequence[bool]
) -> Sequence[Any]:
    # Unlike index_add_grad's caller, a framework can take ``g`` itself in place of a copy.
    return g, ops.run("index_select", g, saved) if wanted[1] else None


def _index_add_tangent(ops: Framework, tangents: Sequence[Any], saved: Arguments) -> Any:
    x, value = tangents
    if value is None:
        return ops.run("expand", x, {"shape": saved["x_shape"]})  # a copy, as the result is
    x = ops.full(saved["x_shape"], 0, ops.dtype(saved["result"])) if x is None else x
    return ops.run("index_add", x, saved | {"value": value})


INDEX_ADD = Derivative(
    ("x", "value"), _index_add_backward, _index_add_tangent, gradient="index_select", passes=True
)
