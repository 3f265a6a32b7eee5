"""Gathering and scatter-adding along an axis, each the other's gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradops._core import dtypes, inputs
from gradops._core.backend import Array, Shape
from gradops._core.call import Call, out_entries, zero
from gradops._core.checks import (
    ShapeLike,
    check_axis,
    check_same_shape,
    check_sequence,
    check_shape,
)
from gradops._core.layout import fold


class _Indexing:
    """An index into one axis of an array of a given shape."""

    __slots__ = ("_axis", "_call", "_index", "folded", "taken_folded", "taken_shape")

    def __init__(self, call: Call, index: Any, shape: Shape, axis: int) -> None:
        shape = shape or (1,)  # as numpy.take treats a scalar
        self._call = call
        self._axis = axis = check_axis(call.op, axis, len(shape))
        self.folded = outer, _, inner = fold(shape, axis)
        self._index = array = self._read(index)
        self.taken_shape = shape[:axis] + array.shape + shape[axis + 1 :]
        self.taken_folded = (outer, array.size, inner)

    def _read(self, index: Any) -> Array:
        op = self._call.op
        if isinstance(index, inputs.PYTHON_VALUES):
            array = inputs.host_array(op, "index", index)
            integers = inputs.python_integers(index, array)
            if integers is not None and integers is not array:  # none at all, or beyond 64 bits
                length = self.folded[1]
                self._refuse(next((i for i in integers.flat if not -length <= i < length), None))
                array = integers.astype(np.int64)
            index = array
        result = self._call.array("index", index)
        if result.dtype.kind not in "iu":
            raise TypeError(f"{op}: index has dtype {result.dtype}, expected an integer dtype")
        return result

    def _refuse(self, value: int | None) -> None:
        if value is not None:
            length = self.folded[1]
            raise IndexError(
                f"{self._call.op}: index {value} is out of bounds for axis {self._axis} of length "
                f"{length}, expected a value in [{-length}, {length})"
            )

    def positions(self) -> Array | None:
        """The checked index, or ``None`` if it is empty."""
        call, index = self._call, self._index
        if not index.size:
            return None
        flat = call.packed(index).reshape((index.size,))
        resolved: tuple[Array, int | None] = call.backend.resolve_index(flat, self.folded[1])
        self._refuse(resolved[1])
        return resolved[0]


def _gather(
    call: Call, x: Array, indexing: _Indexing, dst: Array | None, duplicate: Array | None
) -> None:
    positions = indexing.positions()
    if dst is not None and dst.size:
        src = call.packed(x) if duplicate is None else call.staged(x, duplicate)
        folded = indexing.folded
        copy = None if duplicate is None or src is duplicate else duplicate.reshape(folded)
        call.backend.gather(
            src.reshape(folded), positions, dst.reshape(indexing.taken_folded), copy
        )
    elif duplicate is not None and duplicate.size:
        call.copy(x, duplicate)


def _scatter_add(
    call: Call, x: Array | None, indexing: _Indexing, value: Array, dst: Array
) -> None:
    positions = indexing.positions()
    if not dst.size:
        return
    if positions is None:
        if x is None:
            call.backend.fill(dst, zero(dst.dtype))
        elif call.staged(x, dst) is not dst:
            call.copy(x, dst)
        return
    values = call.packed(value, dst.dtype).reshape(indexing.taken_folded)
    target = dst.reshape(indexing.folded)
    base = None if x is None else call.staged(x, dst)
    if base is not None:
        base = target if base is dst else base.reshape(indexing.folded)
    call.backend.scatter_add(base, positions, values, target)


def index_add(
    x: ArrayLike, index: ArrayLike, value: ArrayLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return ``x`` with the slices of ``value`` added at ``index``."""
    call = Call("index_add", x, index, value, out)
    array = call.array("x", x)
    dtype = dtypes.NATIVE[array.dtype]
    indexing = _Indexing(call, index, array.shape, axis)
    values = call.array("value", value, dtype)
    check_same_shape(call.op, "value", values.shape, indexing.taken_shape)
    dst = call.result(out, array.shape, dtype, array)
    _scatter_add(call, array, indexing, values, dst)
    return call.finish(dst)


def index_add_grad(
    out_grad: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    needs: Sequence[bool] = (True, True),
    out: Sequence[Any] | None = None,
) -> tuple[Any, Any]:
    """Return the gradients of :func:`index_add`."""
    op = "index_add_grad"
    outs = (None, None) if out is None else check_sequence(op, "out", out_entries(op, out), 2)
    call = Call(op, out_grad, index, *outs)
    grad = call.array("out_grad", out_grad)
    indexing = _Indexing(call, index, grad.shape, axis)
    needs_x, needs_value = check_sequence(op, "needs", needs, 2)
    shapes = (grad.shape if needs_x else None, indexing.taken_shape if needs_value else None)
    x_grad, value_grad = call.results(outs, shapes, dtypes.NATIVE[grad.dtype])
    _gather(call, grad, indexing, value_grad, x_grad)
    return (
        call.finish(x_grad) if needs_x else None,
        call.finish(value_grad) if needs_value else None,
    )


def index_select(x: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None) -> Any:
    """Return the slices of ``x`` at ``index``."""
    call = Call("index_select", x, index, out)
    array = call.array("x", x)
    indexing = _Indexing(call, index, array.shape, axis)
    dst = call.result(out, indexing.taken_shape, dtypes.NATIVE[array.dtype])
    _gather(call, array, indexing, dst, None)
    return call.finish(dst)


def index_select_grad(
    out_grad: ArrayLike, index: ArrayLike, x_shape: ShapeLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return the gradient of :func:`index_select`."""
    call = Call("index_select_grad", out_grad, index, out)
    grad = call.array("out_grad", out_grad)
    shape = check_shape(call.op, "x_shape", x_shape)
    indexing = _Indexing(call, index, shape, axis)
    check_same_shape(call.op, "out_grad", grad.shape, indexing.taken_shape)
    dst = call.result(out, shape, dtypes.NATIVE[grad.dtype])
    _scatter_add(call, None, indexing, grad, dst)
    return call.finish(dst)
