"""Sums and means, and the broadcasts that are their gradients."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.backend import Array, DType, Shape
from gradops._core.call import Call, zero
from gradops._core.checks import (
    ShapeLike,
    check_axes,
    check_broadcasts,
    check_integers,
    check_same_shape,
    check_shape,
)
from gradops._core.layout import memory_order, merge_broadcast, permute
from gradops._core.operation import operation
from gradops._ext import small

Axes = ShapeLike | None
# Only a broadcast view has more terms. It is refused for want of memory, not summed for hours.
_MOST_UNPACKED = 1 << 40


def _reduced_shapes(
    op: str, shape: Shape, axis: Axes, keepdims: bool, average: bool
) -> tuple[Shape, Shape, int]:
    """The result's shape with the reduced axes kept, its real shape, and the terms in each sum."""
    if axis is None:
        kept = (1,) * len(shape)
        return kept, kept if keepdims else (), math.prod(shape)
    if not shape and not average and not isinstance(axis, tuple | list):
        check_axes(op, axis, 1)  # NumPy's sum, unlike its mean, lets a scalar have one axis
        return (), (), 1
    axes = check_axes(op, axis, len(shape))
    kept = tuple([1 if i in axes else n for i, n in enumerate(shape)])
    dropped = kept if keepdims else tuple([n for i, n in enumerate(shape) if i not in axes])
    return kept, dropped, math.prod(permute(shape, axes))


def sum_into(call: Call, x: Array, kept: Shape, dst: Array, divisor: int) -> None:
    """Sum ``x`` down to the shape ``kept``, which has its rank and ``dst``'s elements."""
    if not x.size:
        if dst.size:
            nan = complex("nan+nanj") if dst.dtype.kind == "c" else math.nan
            call.backend.fill(dst, zero(dst.dtype) if divisor else np.array(nan, dst.dtype))
        return
    target = dst
    if not call.backend.is_packed(x):
        # Summing in the order of memory spares a transposed input its packing copy.
        order = memory_order(x)
        unordered = dst.reshape(kept).transpose(order)
        x, kept = x.transpose(order), unordered.shape
        if not call.backend.is_packed(unordered):
            target = call.empty(kept, dst.dtype)
    same = x.dtype == dst.dtype or dtypes.adds_as(x.dtype, dst.dtype)
    must_move = isinstance(x, np.ndarray) and (call.backend.is_remote or not x.dtype.isnative)
    if not same or must_move or x.size > _MOST_UNPACKED or call.backend.is_packed(x):
        shape, kept = ((x.size,), (1,)) if dst.size == 1 else merge_broadcast(x.shape, kept)
        x = call.packed(x, None if same else dst.dtype).reshape(shape)
    call.backend.reduce(x, target.reshape(kept), divisor)
    if target is not dst:
        call.backend.copy(target, unordered)


def _reduce(
    op: str,
    x: ArrayLike,
    axis: Axes,
    keepdims: bool,
    dtype: DTypeLike | None,
    out: Any,
    average: bool,
) -> Any:
    if dtype is None and (quick := small.reduce(x, axis, keepdims, average, out)) is not None:
        return quick
    call = Call(op, x, out)
    result: DType | None = call.dtype(dtype)
    if average and result is not None:
        dtypes.check_inexact(op, "dtype", result)
    array = call.array("x", x, result)
    if result is None:
        result = dtypes.SUM_DTYPE[dtypes.NATIVE[array.dtype]]
        if average and dtypes.KIND[result] < dtypes.FLOAT:
            result = dtypes.FLOAT64
    kept, shape, terms = _reduced_shapes(op, array.shape, axis, keepdims, average)
    dst = call.result(out, shape, result)
    sum_into(call, array, kept, dst, terms if average else 1)
    return call.finish(dst)


def _broadcast_grad(
    call: Call, grad: Array, kept: Shape, shape: Shape, divisor: int | None, out: Any
) -> Any:
    dtype = dtypes.NATIVE[grad.dtype]
    if divisor is not None:
        dtypes.check_inexact(call.op, "out_grad", dtype)
    dst = call.result(out, shape, dtype)
    if dst.size:
        src = call.packed(grad).reshape(kept)
        if divisor is None:
            call.backend.copy(src, dst)
        else:
            call.backend.divide(src, dst, divisor)
    return call.finish(dst)


def _reduce_grad(
    op: str,
    out_grad: ArrayLike,
    x_shape: ShapeLike,
    axis: Axes,
    keepdims: bool,
    out: Any,
    average: bool,
) -> Any:
    if (quick := small.reduce_grad(out_grad, x_shape, axis, keepdims, average, out)) is not None:
        return quick
    call = Call(op, out_grad, out)
    grad = call.array("out_grad", out_grad)
    shape = check_shape(op, "x_shape", x_shape)
    kept, reduced, terms = _reduced_shapes(op, shape, axis, keepdims, average)
    check_same_shape(op, "out_grad", grad.shape, reduced)
    return _broadcast_grad(call, grad, kept, shape, terms if average else None, out)


@operation
def sum(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the sum over the given axes.

    Parameters
    ----------
    x : array_like
        The terms.
    axis : int or tuple of int, optional
        The axes to reduce. By default, all.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    dtype : dtype, optional
        The result's dtype, to which ``x`` is first cast under the ``same_kind`` rule. By default
        that of ``x``, except that bools and integers widen to 64 bits.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    sums : array
        A 0-d array, not a scalar, if no axis is left. Floating sums are carried in float64 and
        rounded once.

    See Also
    --------
    sum_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.sum([[1, 2, 3], [4, 5, 6]])
    array(21)
    >>> gradops.sum([[1, 2, 3], [4, 5, 6]], 0, keepdims=True)
    array([[5, 7, 9]])
    """
    return _reduce("sum", x, axis, keepdims, dtype, out, False)


@operation
def sum_grad(
    out_grad: ArrayLike,
    x_shape: ShapeLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`sum`: ``out_grad`` repeated along the reduced axes.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result, in exactly its shape.
    x_shape : tuple of int
        The shape of the forward's ``x``.
    axis : int or tuple of int, optional
        The forward's axes.
    keepdims : bool, default False
        The forward's flag.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of shape ``x_shape``, in the dtype of ``out_grad``.

    See Also
    --------
    sum : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.sum_grad([1.0, 2.0], (2, 3), 1)
    array([[1., 1., 1.],
           [2., 2., 2.]])
    """
    return _reduce_grad("sum_grad", out_grad, x_shape, axis, keepdims, out, False)


@operation
def mean(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the mean over the given axes.

    Parameters
    ----------
    x : array_like
        The terms.
    axis : int or tuple of int, optional
        The axes to reduce. By default, all.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    dtype : floating or complex dtype, optional
        The result's dtype, to which ``x`` is first cast under the ``same_kind`` rule. By default
        that of ``x``, or float64 for bools and integers.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    means : array
        A 0-d array, not a scalar, if no axis is left. The mean of no terms is NaN.

    See Also
    --------
    mean_grad : Its gradient.
    mean_all : The mean of all elements.

    Examples
    --------
    >>> import numpy as np
    >>> import gradops
    >>> gradops.mean([[1, 2, 3], [4, 5, 6]], 1)
    array([2., 5.])

    The sum is carried and divided in float64, along any axis:

    >>> gradops.mean(np.full((10**6, 2), 0.1, np.float32), 0)
    array([0.1, 0.1], dtype=float32)
    """
    return _reduce("mean", x, axis, keepdims, dtype, out, True)


@operation
def mean_grad(
    out_grad: ArrayLike,
    x_shape: ShapeLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`mean`: ``out_grad / n`` repeated along the reduced axes.

    ``n`` is the number of terms in each mean. The division is done in float64.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result, in exactly its shape.
    x_shape : tuple of int
        The shape of the forward's ``x``.
    axis : int or tuple of int, optional
        The forward's axes.
    keepdims : bool, default False
        The forward's flag.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of shape ``x_shape``, in the dtype of ``out_grad``.

    Raises
    ------
    TypeError
        If ``out_grad`` is integer or bool.

    See Also
    --------
    mean : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.mean_grad([1.0, 2.0], (2, 4), 1)
    array([[0.25, 0.25, 0.25, 0.25],
           [0.5 , 0.5 , 0.5 , 0.5 ]])
    """
    return _reduce_grad("mean_grad", out_grad, x_shape, axis, keepdims, out, True)


@operation
def mean_all(x: ArrayLike, *, out: Any = None) -> Any:
    """Return the mean of all elements.

    Parameters
    ----------
    x : array_like
        The terms.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    mean : array
        0-d, in the dtype of ``x``, or float64 for bools and integers. It is NaN if ``x`` is empty.

    See Also
    --------
    mean_all_grad : Its gradient.
    mean : The mean over some axes.

    Examples
    --------
    >>> import numpy as np
    >>> import gradops
    >>> gradops.mean_all([[1, 2], [3, 4]])
    array(2.5)

    The sum is carried in float64, so it does not overflow here:

    >>> gradops.mean_all(np.array([3e38, 3e38], np.float32))
    array(3.e+38, dtype=float32)
    """
    return _reduce("mean_all", x, None, False, None, out, True)


@operation
def mean_all_grad(out_grad: ArrayLike, x_shape: ShapeLike, *, out: Any = None) -> Any:
    """Return the gradient of :func:`mean_all`: an array filled with ``out_grad / n``.

    ``n`` is the exact number of elements in ``x_shape``. The division is done in float64, so it is
    right even where ``n`` does not fit in the result's dtype.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result: one element, in any shape.
    x_shape : tuple of int
        The shape of the forward's ``x``.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of shape ``x_shape``, in the dtype of ``out_grad``.

    Raises
    ------
    TypeError
        If ``out_grad`` is integer or bool.

    See Also
    --------
    mean_all : The forward operation.

    Examples
    --------
    >>> import numpy as np
    >>> import gradops
    >>> gradops.mean_all_grad(np.float32(1), (2, 2))
    array([[0.25, 0.25],
           [0.25, 0.25]], dtype=float32)
    """
    if (quick := small.reduce_grad(out_grad, x_shape, None, False, True, out)) is not None:
        return quick
    call = Call("mean_all_grad", out_grad, out)
    grad = call.array("out_grad", out_grad)
    shape = check_shape(call.op, "x_shape", x_shape)
    if grad.size != 1:
        raise ValueError(f"{call.op}: out_grad has shape {grad.shape}, expected one element")
    return _broadcast_grad(call, grad, (1,) * len(shape), shape, math.prod(shape), out)


@operation
def expand(x: ArrayLike, shape: ShapeLike, *, out: Any = None) -> Any:
    """Return a copy of ``x`` broadcast to a shape.

    Parameters
    ----------
    x : array_like
        The array to repeat.
    shape : tuple of int
        The result's shape, aligned with that of ``x`` on the right. -1 keeps the length of an axis
        that ``x`` has.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    expanded : array
        A contiguous, writable copy, not a view.

    See Also
    --------
    expand_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.expand([[1], [2]], (-1, 3))
    array([[1, 1, 1],
           [2, 2, 2]])
    """
    if (quick := small.expand(x, shape, out)) is not None:
        return quick
    call = Call("expand", x, out)
    array = call.array("x", x)
    target = check_integers(call.op, "shape", shape)
    new = len(target) - array.ndim
    if -1 in target:
        target = tuple(
            [array.shape[i - new] if n == -1 and i >= new else n for i, n in enumerate(target)]
        )
    target = check_shape(call.op, "shape", target)
    check_broadcasts(call.op, "x of shape", array.shape, target)
    dst = call.result(out, target, dtypes.NATIVE[array.dtype])
    if dst.size:
        call.copy(array, dst)
    return call.finish(dst)


@operation
def expand_grad(out_grad: ArrayLike, x_shape: ShapeLike, *, out: Any = None) -> Any:
    """Return the gradient of :func:`expand`: the sum over the new and the stretched axes.

    It also undoes the broadcasting of any elementwise operation, as for the gradient of a bias.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x_shape : tuple of int
        The shape of the forward's ``x``. It must broadcast to the shape of ``out_grad``.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of shape ``x_shape``, in the dtype of ``out_grad``.

    See Also
    --------
    expand : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> out_grad = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]
    >>> gradops.expand_grad(out_grad, (3,))
    array([5., 7., 9.])
    >>> gradops.expand_grad(out_grad, (2, 1))
    array([[ 6.],
           [15.]])
    """
    if (quick := small.expand_grad(out_grad, x_shape, out)) is not None:
        return quick
    call = Call("expand_grad", out_grad, out)
    grad = call.array("out_grad", out_grad)
    shape = check_shape(call.op, "x_shape", x_shape)
    kept = check_broadcasts(call.op, "x_shape", shape, grad.shape)
    dst = call.result(out, shape, dtypes.NATIVE[grad.dtype])
    sum_into(call, grad, kept, dst, 1)
    return call.finish(dst)
