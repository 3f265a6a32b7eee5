"""Cumulative sums."""

import math
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.backend import Array, DType, Shape
from gradops._core.call import Call
from gradops._core.checks import ShapeLike, check_axis, check_same_shape, check_shape
from gradops._core.layout import fold


def _scan(
    call: Call,
    x: Array,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
    shape: Shape,
    dtype: DType,
    out: Any,
) -> Any:
    if axis is None:
        folded = (1, x.size, 1)
    else:
        scanned = x.shape or (1,)
        folded = fold(scanned, check_axis(call.op, axis, len(scanned)))
    exclusive, reverse = bool(exclusive), bool(reverse)
    dst = call.result(out, shape, dtype, x)
    if dst.size:
        widens = x.dtype != dtype and dtypes.adds_as(x.dtype, dtype) and dtype != dtypes.FLOAT64
        src = call.packed(x) if widens else call.staged(x, dst)
        target = dst.reshape(folded)
        call.backend.scan(target if src is dst else src.reshape(folded), target, exclusive, reverse)
    return call.finish(dst)


def cumsum(
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the cumulative sum along an axis."""
    call = Call("cumsum", x, out)
    requested = call.dtype(dtype)
    array = call.array("x", x, requested)
    if requested is None:
        requested = dtypes.SUM_DTYPE[dtypes.NATIVE[array.dtype]]
    shape = (array.size,) if axis is None else array.shape or (1,)
    return _scan(call, array, axis, exclusive, reverse, shape, requested, out)


def cumsum_grad(
    out_grad: ArrayLike,
    axis: int | None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    x_shape: ShapeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`cumsum`."""
    call = Call("cumsum_grad", out_grad, out)
    grad = call.array("out_grad", out_grad)
    if x_shape is not None:
        shape = check_shape(call.op, "x_shape", x_shape)
        scanned = (math.prod(shape),) if axis is None else shape or (1,)
        check_same_shape(call.op, f"out_grad (for x_shape {shape})", grad.shape or (1,), scanned)
    elif axis is None:
        raise ValueError(f"{call.op}: axis is None, so x_shape is needed to undo the flattening")
    else:
        shape = grad.shape or (1,)
    return _scan(call, grad, axis, exclusive, not reverse, shape, dtypes.NATIVE[grad.dtype], out)
