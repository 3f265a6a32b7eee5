"""The derivatives of linear operations: the operation itself, and its adjoint."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradops._core.layout import splice
from gradops._core.rules import Arguments, Derivative, Framework


def _filled(ops: Framework, pieces: Sequence[Any], shapes: Any = None) -> Sequence[Any]:
    """With zeros for ``None``, in these shapes or else in that of the others."""
    if all(each is not None for each in pieces):
        return pieces
    like = next(each for each in pieces if each is not None)
    return [
        ops.full(tuple(shapes[i] if shapes else like.shape), 0, ops.dtype(like)) if x is None else x
        for i, x in enumerate(pieces)
    ]


def _itself(ops: Framework, tangents: Sequence[Any], saved: Arguments) -> Any:
    first = _filled(ops, tangents[0], saved["xs_shape"]) if "xs_shape" in saved else tangents[0]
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


def _split_backward(ops: Framework, g: Any, saved: Arguments, _: Sequence[bool]) -> Sequence[Any]:
    shape, sizes = tuple(saved["x_shape"]), saved["sizes"]
    sizes = sizes if np.iterable(sizes) else [sizes]
    shapes = [splice(shape, saved["axis"] % len(shape), size) for size in sizes]
    return (ops.run("concat", _filled(ops, g, shapes), saved),)


CONCAT = linear("xs", "split", lambda s: {"sizes": tuple([x[s["axis"]] for x in s["xs_shape"]])})
SPLIT = Derivative(("x",), _split_backward, _itself, gradient="concat")


def _replaced(ops: Framework, x: Any, value: Any, saved: Arguments) -> Any:
    like = ops.dtype(x if x is not None else saved["result"])
    x = ops.full(saved["x_shape"], 0, like) if x is None else x
    value = ops.full(saved["value_shape"], 0, like) if value is None else value
    return ops.run("masked_scatter", x, {**saved, "value": value})


def _masked_scatter_backward(
    ops: Framework, g: Any, saved: Arguments, wanted: Sequence[bool]
) -> Sequence[Any]:
    selection = {"mask": saved["mask"], "size": saved["value_shape"][0]}
    return (
        _replaced(ops, g, None, saved) if wanted[0] else None,
        ops.run("masked_select", g, selection) if wanted[1] else None,
    )


MASKED_SCATTER = Derivative(
    ("x", "value"),
    _masked_scatter_backward,
    lambda ops, t, saved: _replaced(ops, t[0], t[1], saved),
)
