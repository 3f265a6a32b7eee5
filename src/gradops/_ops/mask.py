"""Selection by a mask."""

import math
from typing import Any

from numpy.typing import ArrayLike

from gradops._core import dtypes, inputs
from gradops._core.backend import Array, Selection, Shape
from gradops._core.call import Call, zero
from gradops._core.checks import ShapeLike, check_addressable, check_count, check_shape
from gradops._core.layout import merge_broadcast, pad_rank, unbroadcast
from gradops._core.operation import operation
from gradops._ext import small
from gradops._ops import sparse_mask
from gradops._ops.indexing import is_unpacked_on_host


def _read_mask(call: Call, mask: Any, x_shape: Shape) -> tuple[Array, Shape]:
    """The mask, and the shape that it and ``x`` broadcast to."""
    array = call.array("mask", mask)
    is_empty_list = not array.size and isinstance(mask, inputs.PYTHON_VALUES)
    if array.dtype.itemsize != 1 and not is_empty_list:
        raise TypeError(f"{call.op}: mask has dtype {array.dtype}, expected bool, int8 or uint8")
    if array.shape == x_shape:
        return array, x_shape
    rank = max(array.ndim, len(x_shape))
    pairs = list(zip(pad_rank(x_shape, rank), pad_rank(array.shape, rank), strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise ValueError(
            f"{call.op}: mask of shape {array.shape} does not broadcast against "
            f"x of shape {x_shape}"
        )
    shape = tuple([b if a == 1 else a for a, b in pairs])
    check_addressable(call.op, shape, 1)
    return array, shape


def _select(
    call: Call, mask: Array, shape: Shape, x_shape: Shape, largest: int
) -> tuple[Selection | None, Shape]:
    """The selection (``None`` if ``shape`` is empty), and the shape of ``x`` that goes with it."""
    if 0 in shape:
        return None, x_shape
    mask = call.packed(unbroadcast(mask))
    mask_shape: Shape
    if mask.shape == x_shape == shape:
        shape = mask_shape = x_shape = (mask.size,)
    else:
        shape, mask_shape, x_shape = merge_broadcast(
            shape, pad_rank(mask.shape, len(shape)), pad_rank(x_shape, len(shape))
        )
    return call.backend.select(mask.reshape(mask_shape), shape, largest), x_shape


@operation
def masked_select(
    x: ArrayLike,
    mask: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Any = 0,
    out: Any = None,
) -> Any:
    """Return the elements of ``x`` where ``mask`` is true, in C order.

    Parameters
    ----------
    x : array_like
        The array to select from.
    mask : array_like of bool, int8 or uint8
        Every non-zero byte is true. ``x`` and ``mask`` broadcast against each other, aligned on the
        right, whereas ``x[mask]`` aligns them on the left.
    size : int, optional
        Fixes the result's length, by cutting or padding the selection. A device then need not
        report a count, so the call does not wait for it.
    fill_value : scalar, default 0
        The padding.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    selected : array
        1-D, in the dtype of ``x``.

    See Also
    --------
    masked_select_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> x = [[1, 2, 3], [4, 5, 6]]
    >>> gradops.masked_select(x, [True, False, True])
    array([1, 3, 4, 6])
    >>> gradops.masked_select(x, [[False], [True]], size=5, fill_value=-1)
    array([ 4,  5,  6, -1, -1])
    """
    plain = size is None and type(fill_value) is int and fill_value == 0
    if plain and (quick := small.masked_select(x, mask, out)) is not None:
        return quick
    call = Call("masked_select", x, mask, out)
    array = call.array("x", x)
    dtype = dtypes.NATIVE[array.dtype]
    flags, shape = _read_mask(call, mask, array.shape)
    length = None if size is None else check_count(call.op, "size", size)
    padding = call.scalar("fill_value", fill_value, dtype)
    is_view = is_unpacked_on_host(array) and array.size == math.prod(shape)
    slices = sparse_mask.few_slices(flags, shape) if is_view else None
    if slices and (length is None or math.prod(slices.shape) <= length):
        dst = call.result(out, (math.prod(slices.shape) if length is None else length,), dtype)
        sparse_mask.select_slices(call, array, slices, dst, padding)
        return call.finish(dst)
    if is_view:
        view = array.reshape(shape)
        selected = sparse_mask.select_in_windows(
            call.op, view, flags, length, padding, masked_select
        )
        if selected is not None and out is None:
            return selected
        if selected is not None:
            dst = call.result(out, selected.shape, dtype)
            if dst.size:
                call.copy(selected, dst)
            return call.finish(dst)
    array = unbroadcast(array)
    selection, x_shape = _select(call, flags, shape, array.shape, array.size * dtype.itemsize)
    if length is None:
        length = 0 if selection is None else selection.count
    dst = call.result(out, (length,), dtype)
    if length and selection is None:
        call.backend.fill(dst, padding)
    elif length:
        src = call.packed(array).reshape(x_shape)
        call.backend.compress(src, selection, dst, None if size is None else padding)
    return call.finish(dst)


@operation
def masked_select_grad(
    out_grad: ArrayLike,
    mask: ArrayLike,
    x_shape: ShapeLike,
    *,
    size: int | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`masked_select`: ``out_grad`` put back at the true positions.

    The other positions get zero, and the axes on which ``x`` was broadcast are summed.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result, which is 1-D.
    mask : array_like of bool, int8 or uint8
        The forward's mask.
    x_shape : tuple of int
        The shape of the forward's ``x``.
    size : int, optional
        The forward's size. The padding's gradient is ignored, and elements that were cut get zero.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of shape ``x_shape``, in the dtype of ``out_grad``.

    Raises
    ------
    ValueError
        If the length of ``out_grad`` is not ``size`` or, without it, the number of elements
        selected.

    See Also
    --------
    masked_select : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.masked_select_grad([1.0, 2.0], [True, False, True], (3,))
    array([1., 0., 2.])

    Here ``x`` was broadcast over the mask's two rows:

    >>> mask = [[True, False, True], [True, False, False]]
    >>> gradops.masked_select_grad([1.0, 2.0, 3.0], mask, (3,))
    array([4., 0., 2.])
    """
    if (
        size is None
        and (quick := small.masked_select_grad(out_grad, mask, x_shape, out)) is not None
    ):
        return quick
    call = Call("masked_select_grad", out_grad, mask, out)
    grad = call.array("out_grad", out_grad)
    result_shape = check_shape(call.op, "x_shape", x_shape)
    flags, shape = _read_mask(call, mask, result_shape)
    if grad.ndim != 1:
        raise ValueError(f"{call.op}: out_grad has shape {grad.shape}, expected one axis")
    if size is not None and check_count(call.op, "size", size) != grad.size:
        raise ValueError(f"{call.op}: out_grad has {grad.size} elements, but size is {size}")
    is_new = out is None and not call.backend.is_remote and shape == result_shape
    if is_new and (few := sparse_mask.spread_slices(call, grad, flags, shape)) is not None:
        return few
    dst = call.result(out, result_shape, dtypes.NATIVE[grad.dtype])
    largest = max(grad.size, dst.size) * dst.dtype.itemsize
    selection, merged = _select(call, flags, shape, result_shape, largest)
    if size is None and (count := 0 if selection is None else selection.count) != grad.size:
        raise ValueError(f"{call.op}: out_grad has {grad.size} elements, but mask selects {count}")
    if selection is not None and grad.size:
        call.backend.spread(call.packed(grad), selection, dst.reshape(merged))
    elif dst.size:
        call.backend.fill(dst, zero(dst.dtype))
    return call.finish(dst)
