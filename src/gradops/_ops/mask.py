"""Selection by a mask."""

from typing import Any

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.call import Call, of_x_shape
from gradops._core.checks import ShapeLike
from gradops._core.operation import operation
from gradops._ops import sparse_mask
from gradops._ops.selecting import compress, read_mask, selected, spread
from gradops._rules import batched_indexing
from gradops._rules.linear import linear


@operation(selected, linear("x", "masked_select_grad"), batched_indexing.masked_select)
def masked_select(
    call: Call,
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
    array = call.array("x", x)
    flags, shape = read_mask(call, mask, array.shape)
    if not sparse_mask.is_large_view(array, flags, shape):
        return compress(call, x, mask, size, fill_value, out)
    padding = call.scalar("fill_value", fill_value, dtypes.NATIVE[array.dtype])
    arguments = array, flags, shape, size, padding, out and out.buffer.given
    return call.plan.run(sparse_mask.select_from_view, *arguments)


@operation(
    of_x_shape,
    linear("out_grad", "masked_select", lambda saved: {"size": saved["out_grad_shape"][0]}),
    batched_indexing.masked_select_grad,
)
def masked_select_grad(
    call: Call,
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
    grad = call.array("out_grad", out_grad)
    flags, shape = read_mask(call, mask, call.declared().shape)
    if grad.ndim != 1:
        raise ValueError(f"{call.op}: out_grad has shape {grad.shape}, expected one axis")
    if size is not None and size != grad.size:
        raise ValueError(f"{call.op}: out_grad has {grad.size} elements, but size is {size}")
    is_new = out is None and not call.backend.is_remote and shape == x_shape
    if is_new and sparse_mask.may_leave_pages(grad, flags, shape):
        return call.plan.run(sparse_mask.spread_into_zeros, grad, flags, shape, size)
    return spread(call, out_grad, mask, x_shape, size, out)
