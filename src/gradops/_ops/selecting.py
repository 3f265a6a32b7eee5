"""What a selection and its gradient share: the checked mask, and the calls of the primitives."""

from typing import Any

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.call import Call, Result, is_literal, zero
from gradops._core.checks import (
    ShapeLike,
    check_addressable,
    check_mask_dtype,
    check_mask_shape,
    check_same_shape,
)
from gradops._core.layout import merge_broadcast, pad_rank
from gradops._core.plan import HopelessError
from gradops._core.view import Shape, View


def selected(a: Any) -> Result:
    return Result((a.size,), a.x.dtype)


def read_mask(call: Call, mask: Any, x_shape: Shape) -> tuple[View, Shape]:
    """The mask, and the shape that it and ``x`` broadcast to."""
    array = call.array("mask", mask)
    if not (is_literal(array) and not array.size):
        check_mask_dtype(call.op, array.dtype)
    shape = check_mask_shape(call.op, array.shape, x_shape)
    check_addressable(call.op, shape, 1)
    return array, shape


def select(call: Call, mask: View, shape: Shape, x_shape: Shape, largest: int) -> tuple[Any, Shape]:
    """The selection (``None`` if ``shape`` is empty), and the shape of ``x`` that goes with it."""
    if 0 in shape:
        return None, x_shape
    own: Shape
    mask, rank = call.packed(mask.unbroadcast()), len(shape)
    if mask.shape == x_shape == shape:
        shape = own = x_shape = (mask.size,)
    else:
        shape, own, x_shape = merge_broadcast(
            shape, pad_rank(mask.shape, rank), pad_rank(x_shape, rank)
        )
    return call.backend.select(mask.reshape(own), shape, largest), x_shape


def refuse_out(op: str, name: str, shape: Shape, count: int) -> None:
    check_same_shape(op, name, shape, (count,))


def refuse_count(op: str, size: int, count: int) -> None:
    raise ValueError(f"{op}: out_grad has {size} elements, but mask selects {count}")


def compress(
    call: Call, x: ArrayLike, mask: ArrayLike, size: int | None, fill_value: Any, out: Any
) -> Any:
    array = call.array("x", x)
    flags, shape = read_mask(call, mask, array.shape)
    padding = call.scalar("fill_value", fill_value, dtypes.NATIVE[array.dtype])
    array, length = array.unbroadcast(), size or 0
    selection, x_shape = select(call, flags, shape, array.shape, array.nbytes)
    if selection and size is None:
        if out is None:
            return call.backend.compress_all(call.packed(array).reshape(x_shape), selection)
        length = out.size if out.ndim == 1 else -1
        call.backend.check_count(selection, length, (refuse_out, call.op, "out", out.shape))
        if length < 0:
            raise HopelessError
    dst = call.result(out, shape=(length,))
    if length and not selection:
        call.backend.fill(dst, padding)
    elif length:
        src = call.packed(array).reshape(x_shape)
        call.backend.compress(src, selection, dst, None if size is None else padding)
    return call.finish(dst)


def spread(
    call: Call, out_grad: ArrayLike, mask: ArrayLike, x_shape: ShapeLike, size: int | None, out: Any
) -> Any:
    grad, own = call.array("out_grad", out_grad), call.declared().shape
    flags, shape = read_mask(call, mask, own)
    dst = call.result(out)
    selection, _ = select(call, flags, shape, own, max(grad.nbytes, dst.nbytes))
    if size is None and selection:
        call.backend.check_count(selection, grad.size, (refuse_count, call.op, grad.size))
    elif size is None and grad.size:
        refuse_count(call.op, grad.size, 0)
    if selection and grad.size:
        target = dst.reshape(pad_rank(own, len(shape)))
        call.backend.spread(call.packed(grad), selection, shape, target)
    elif dst.size:
        call.backend.fill(dst, zero(dst.dtype))
    return call.finish(dst)
