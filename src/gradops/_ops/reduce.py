"""Sums and means, and the broadcasts that are their gradients."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.call import Call, Result, of_x_shape, zero
from gradops._core.checks import (
    ShapeLike,
    check_axes,
    check_broadcasts,
    check_same_shape,
    check_shape,
)
from gradops._core.layout import expanded_shape, memory_order, permute
from gradops._core.operation import operation
from gradops._core.view import DType, Shape, View
from gradops._rules import batched_axes
from gradops._rules.linear import linear

Axes = ShapeLike | None
# Only a broadcast view has more terms. It is refused for want of memory, not summed for hours.
_MOST_UNPACKED = 1 << 40
_PACKED_FIRST = 8 << 20  # bytes of a view that is worth packing before it is repeated


def reduced_shapes(op: str, shape: Shape, axis: Any, keepdims: bool) -> tuple[Shape, Shape, int]:
    """The result's shape with the reduced axes kept, its real shape, and the terms in each sum."""
    if not shape and not op.startswith("mean") and type(axis) is int:
        check_axes(op, axis, 1)  # NumPy lets a scalar have one axis, but not for a mean
        return (), (), 1
    axes = check_axes(op, axis, len(shape))
    kept = tuple([1 if i in axes else n for i, n in enumerate(shape)])
    dropped = kept if keepdims else tuple([n for i, n in enumerate(shape) if i not in axes])
    return kept, dropped, math.prod(permute(shape, axes))


def _sums(a: Any) -> Result:
    shape = reduced_shapes(a.op, a.x.shape, a.axis, a.keepdims)[1]
    return Result(shape, a.dtype or dtypes.SUM_DTYPE[a.x.dtype])


def _mean_dtype(dtype: DType) -> DType:
    return dtype if dtypes.NATIVE[dtype] in dtypes.INEXACT else dtypes.FLOAT64


def _means(a: Any) -> Result:
    shape, dtype, _ = _sums(a)
    return Result(shape, _mean_dtype(dtype))


def _expanded(a: Any) -> Result:
    return Result(expanded_shape(a.x.shape, a.shape), a.x.dtype)


def _sum_into(call: Call, x: View, kept: Shape, dst: View, divisor: int) -> Any:
    """Sum ``x`` down to the shape ``kept``, which has its rank and ``dst``'s elements."""
    if not x.size:
        if dst.size:
            nan = complex("nan+nanj") if dst.dtype.kind == "c" else math.nan
            call.backend.fill(dst, zero(dst.dtype) if divisor else np.array(nan, dst.dtype))
        return call.finish(dst)
    same = x.dtype == dst.dtype or dtypes.adds_as(x.dtype, dst.dtype)
    must_move = x.on_host and (call.backend.is_remote or not x.dtype.isnative)
    if not same or must_move or x.size > _MOST_UNPACKED:
        order = memory_order(x)  # in which a copy is fastest
        x = call.packed(x.transpose(order), None if same else dst.dtype)
        x = x.transpose(tuple(map(order.index, range(x.ndim))))
    call.backend.reduce(x, dst.reshape(kept), divisor)
    return call.finish(dst)


def _mean(call: Call, x: Any, axis: Axes, dtype: Any, out: Any) -> Any:
    if dtype is not None:
        dtypes.check_inexact(call.op, "dtype", dtype)
    array = call.array("x", x, dtype)
    kept, _, terms = reduced_shapes(call.op, array.shape, axis, True)
    return _sum_into(call, array, kept, call.result(out), terms)


def _broadcast_grad(call: Call, grad: View, kept: Shape, divisor: int | None, out: Any) -> Any:
    if divisor is not None:
        dtypes.check_inexact(call.op, "out_grad", dtypes.NATIVE[grad.dtype])
    dst = call.result(out)
    if dst.size:
        src = call.packed(grad).reshape(kept)
        if divisor is None:
            call.backend.copy(src, dst)
        else:
            call.backend.divide(src, dst, divisor)
    return call.finish(dst)


def _reduce_grad(
    call: Call, out_grad: Any, axis: Axes, keepdims: bool, average: bool, out: Any
) -> Any:
    grad = call.array("out_grad", out_grad)
    kept, reduced, terms = reduced_shapes(call.op, call.declared().shape, axis, keepdims)
    check_same_shape(call.op, "out_grad", grad.shape, reduced)
    return _broadcast_grad(call, grad, kept, terms if average else None, out)


@operation(_sums, linear("x", "sum_grad"), batched_axes.reduction)
def sum(
    call: Call,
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
    array = call.array("x", x, dtype)
    kept = reduced_shapes(call.op, array.shape, axis, True)[0]
    return _sum_into(call, array, kept, call.result(out), 1)


@operation(of_x_shape, linear("out_grad", "sum"), batched_axes.reduction_grad)
def sum_grad(
    call: Call,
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
    return _reduce_grad(call, out_grad, axis, keepdims, False, out)


@operation(_means, linear("x", "mean_grad"), batched_axes.reduction)
def mean(
    call: Call,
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
    return _mean(call, x, axis, dtype, out)


@operation(of_x_shape, linear("out_grad", "mean"), batched_axes.reduction_grad)
def mean_grad(
    call: Call,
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
    return _reduce_grad(call, out_grad, axis, keepdims, True, out)


@operation(
    lambda a: Result((), _mean_dtype(a.x.dtype)),
    linear("x", "mean_all_grad"),
    batched_axes.reduction,
)
def mean_all(call: Call, x: ArrayLike, *, out: Any = None) -> Any:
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
    return _mean(call, x, None, None, out)


@operation(of_x_shape, linear("out_grad", "mean_all"), batched_axes.reduction_grad)
def mean_all_grad(call: Call, out_grad: ArrayLike, x_shape: ShapeLike, *, out: Any = None) -> Any:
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
    grad = call.array("out_grad", out_grad)
    if grad.size != 1:
        raise ValueError(f"{call.op}: out_grad has shape {grad.shape}, expected one element")
    shape = call.declared().shape
    return _broadcast_grad(call, grad, (1,) * len(shape), math.prod(shape), out)


@operation(_expanded, linear("x", "expand_grad"), batched_axes.expand)
def expand(call: Call, x: ArrayLike, shape: ShapeLike, *, out: Any = None) -> Any:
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
    array = call.array("x", x)
    target = check_shape(call.op, "shape", call.declared().shape)
    check_broadcasts(call.op, "x of shape", array.shape, target)
    dst = call.result(out)
    if dst.size:
        is_repeated = array.on_host and 2 * array.size < dst.size and array.nbytes <= _PACKED_FIRST
        call.copy(call.readable(array.unbroadcast()) if is_repeated else array, dst)
    return call.finish(dst)


@operation(
    of_x_shape,
    linear("out_grad", "expand", lambda s: {"shape": s["out_grad_shape"]}),
    batched_axes.expand_grad,
)
def expand_grad(call: Call, out_grad: ArrayLike, x_shape: ShapeLike, *, out: Any = None) -> Any:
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
    grad = call.array("out_grad", out_grad)
    kept = check_broadcasts(call.op, "x_shape", call.declared().shape, grad.shape)
    return _sum_into(call, grad, kept, call.result(out), 1)
