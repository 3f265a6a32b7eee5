"""Reductions over the slices that an index puts in the same segment."""

from typing import Any, cast

from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.backend import Array, HostArray, Reduction, Shape
from gradops._core.call import Call
from gradops._core.checks import check_axis, check_count, check_rank, check_same_shape
from gradops._core.operation import operation
from gradops._ext import small
from gradops._ops.indexing import (
    Indexing,
    gather,
    gather_on_host,
    is_unpacked_on_host,
    leaves_pages_untouched,
    renumber,
    scatter_into_zeros,
)


def _reduce_few(
    call: Call, reduction: Reduction, x: Array, indexing: Indexing, shape: Shape, zero: HostArray
) -> HostArray:
    """Only the segments that have entries are reduced and written."""
    (outer, _, inner), dst = indexing.folded, call.zeros(shape, zero.dtype)
    rows, places = renumber(call, cast(Array, indexing.positions()))
    values = call.packed(x).reshape(indexing.taken_folded)
    results = call.empty((outer, len(rows), inner), dst.dtype)
    call.backend.scatter(None, places, values, results, reduction, zero)
    dst.reshape(indexing.folded)[:, rows] = results
    return dst


def _reduce(
    reduction: Reduction,
    x: ArrayLike,
    index: ArrayLike,
    num_segments: int,
    axis: int,
    fill_value: Any,
    out: Any,
    sum_dtype: DTypeLike | None = None,
) -> Any:
    call = Call(f"segment_{reduction}", x, index, out)
    wanted = call.dtype(sum_dtype)
    array = call.array("x", x, wanted) if reduction == "sum" else call.reals("x", x)
    dtype, axis = dtypes.NATIVE[array.dtype], check_axis(call.op, axis, array.ndim)
    segments = check_count(call.op, "num_segments", num_segments)
    shape = (*array.shape[:axis], segments, *array.shape[axis + 1 :])
    indexing = Indexing(call, index, shape, axis, wrap=False)
    check_same_shape(call.op, "index", indexing.index.shape, (array.shape[axis],))
    if reduction == "sum":
        result = dtypes.SUM_DTYPE[dtype] if wanted is None else wanted
        return scatter_into_zeros(call, indexing, array, shape, result, out)
    fill = call.scalar("fill_value", fill_value, dtype)
    is_new = out is None and not call.backend.is_remote and array.size
    if is_new and not any(fill.tobytes()) and leaves_pages_untouched(indexing, dtype):
        return _reduce_few(call, reduction, array, indexing, shape, fill)
    dst = call.result(out, shape, dtype)
    positions = indexing.positions()
    if array.size:
        values = call.packed(array).reshape(indexing.taken_folded)
        call.backend.scatter(None, positions, values, dst.reshape(indexing.folded), reduction, fill)
    elif dst.size:
        call.backend.fill(dst, fill)
    return call.finish(dst)


def _reduce_grad(
    reduction: Reduction,
    out_grad: ArrayLike,
    x: ArrayLike | None,
    index: ArrayLike,
    axis: int,
    out: Any,
) -> Any:
    call = Call(f"segment_{reduction}_grad", out_grad, x, index, out)
    read = call.array if reduction == "sum" else call.reals
    grad = read("out_grad", out_grad)
    axis = check_axis(call.op, axis, grad.ndim)
    indexing = Indexing(call, index, grad.shape, axis, wrap=False)
    check_rank(call.op, "index", indexing.index.shape, 1)
    values = read("x", x) if reduction in ("max", "min") else None
    if values is not None:
        name = f"x (for out_grad of shape {grad.shape} and index of shape {indexing.index.shape})"
        check_same_shape(call.op, name, values.shape, indexing.taken_shape)
    dst = call.result(out, indexing.taken_shape, dtypes.NATIVE[grad.dtype])
    if reduction == "sum":
        gather(call, grad, indexing, dst, None)
        return call.finish(dst)
    positions, taken = indexing.positions(), indexing.taken_folded
    if dst.size:
        if positions is not None and is_unpacked_on_host(grad) and dst.size < grad.size:
            rows, positions = renumber(call, positions)
            view, grad = grad, call.empty((taken[0], len(rows), taken[2]), dst.dtype)
            gather_on_host(call, view, rows, grad)
        else:
            grad = call.packed(grad).reshape(indexing.folded)
        values = None if values is None else call.packed(values).reshape(taken)
        call.backend.scatter_grad(grad, positions, values, dst.reshape(taken), reduction)
    return call.finish(dst)


@operation
def segment_sum(
    x: ArrayLike,
    index: ArrayLike,
    num_segments: int,
    *,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the sum of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in any dtype.
    index : 1-D array_like of int
        The segment of each slice, in any order, within ``[0, num_segments)``.
    num_segments : int
        The length of the result along the axis.
    axis : int, default 0
        The axis of ``x`` that ``index`` labels.
    dtype : dtype, optional
        The result's dtype, to which ``x`` is cast first. By default that of :func:`sum`: bools and
        small integers widen to 64 bits.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        Each sum starts from +0 and adds in index order.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has been written.

    See Also
    --------
    segment_sum_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_sum([10, 20, 30], [0, 2, 2], 3)
    array([10,  0, 50])
    >>> gradops.segment_sum([True, True, True], [0, 2, 2], 3)
    array([1, 0, 2])
    """
    quick = small.segment_sum(x, index, num_segments, axis, out) if dtype is None else None
    if quick is not None:
        return quick
    return _reduce("sum", x, index, num_segments, axis, 0, out, dtype)


@operation
def segment_sum_grad(
    out_grad: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return the gradient of :func:`segment_sum`: a gather.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    index : 1-D array_like of int
        The forward's index.
    axis : int, default 0
        The forward's axis.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        In the shape of the forward's ``x`` and the dtype of ``out_grad``.

    See Also
    --------
    segment_sum : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_sum_grad([1.0, 2.0, 3.0], [0, 2, 2])
    array([1., 3., 3.])
    """
    return _reduce_grad("sum", out_grad, None, index, axis, out)


@operation
def segment_mean(
    x: ArrayLike, index: ArrayLike, num_segments: int, *, axis: int = 0, out: Any = None
) -> Any:
    """Return the mean of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in a real floating dtype.
    index : 1-D array_like of int
        The segment of each slice, in any order, within ``[0, num_segments)``.
    num_segments : int
        The length of the result along the axis.
    axis : int, default 0
        The axis of ``x`` that ``index`` labels.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        In the dtype of ``x``. An empty segment gives 0.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has been written.

    See Also
    --------
    segment_mean_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_mean([10.0, 20.0, 30.0], [0, 2, 2], 3)
    array([10.,  0., 25.])
    """
    return _reduce("mean", x, index, num_segments, axis, 0, out)


@operation
def segment_mean_grad(
    out_grad: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return the gradient of :func:`segment_mean`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    index : 1-D array_like of int
        The forward's index.
    axis : int, default 0
        The forward's axis.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        In the shape of the forward's ``x`` and the dtype of ``out_grad``.

    See Also
    --------
    segment_mean : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_mean_grad([1.0, 2.0, 3.0], [0, 2, 2])
    array([1. , 1.5, 1.5])
    """
    return _reduce_grad("mean", out_grad, None, index, axis, out)


@operation
def segment_max(
    x: ArrayLike,
    index: ArrayLike,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = 0,
    out: Any = None,
) -> Any:
    """Return the largest of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in a real floating dtype.
    index : 1-D array_like of int
        The segment of each slice, in any order, within ``[0, num_segments)``.
    num_segments : int
        The length of the result along the axis.
    axis : int, default 0
        The axis of ``x`` that ``index`` labels.
    fill_value : scalar, default 0
        The result of an empty segment. It takes no part in the others.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        In the dtype of ``x``. A segment that holds a NaN gives NaN.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has been written.

    See Also
    --------
    segment_max_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_max([-1.0, -2.0, -3.0], [0, 2, 2], 3, fill_value=9)
    array([-1.,  9., -2.])
    """
    return _reduce("max", x, index, num_segments, axis, fill_value, out)


@operation
def segment_max_grad(
    out_grad: ArrayLike, x: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return the gradient of :func:`segment_max`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x : array_like
        The forward's input.
    index : 1-D array_like of int
        The forward's index.
    axis : int, default 0
        The forward's axis.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        In the shape of the forward's ``x`` and the dtype of ``out_grad``. Values that tie share
        the gradient equally (-0 ties with +0); in a segment with NaN, the NaNs share it.

    See Also
    --------
    segment_max : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_max_grad([1.0, 1.0], [5.0, 5.0, 2.0, 3.0], [0, 0, 1, 1])
    array([0.5, 0.5, 0. , 1. ])
    """
    return _reduce_grad("max", out_grad, x, index, axis, out)


@operation
def segment_min(
    x: ArrayLike,
    index: ArrayLike,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = 0,
    out: Any = None,
) -> Any:
    """Return the smallest of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in a real floating dtype.
    index : 1-D array_like of int
        The segment of each slice, in any order, within ``[0, num_segments)``.
    num_segments : int
        The length of the result along the axis.
    axis : int, default 0
        The axis of ``x`` that ``index`` labels.
    fill_value : scalar, default 0
        The result of an empty segment. It takes no part in the others.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        In the dtype of ``x``. A segment that holds a NaN gives NaN.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has been written.

    See Also
    --------
    segment_min_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_min([1.0, 2.0, 3.0], [0, 2, 2], 3)
    array([1., 0., 2.])
    """
    return _reduce("min", x, index, num_segments, axis, fill_value, out)


@operation
def segment_min_grad(
    out_grad: ArrayLike, x: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return the gradient of :func:`segment_min`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x : array_like
        The forward's input.
    index : 1-D array_like of int
        The forward's index.
    axis : int, default 0
        The forward's axis.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        In the shape of the forward's ``x`` and the dtype of ``out_grad``. Values that tie share
        the gradient equally (-0 ties with +0); in a segment with NaN, the NaNs share it.

    See Also
    --------
    segment_min : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_min_grad([1.0, 1.0], [5.0, 5.0, 2.0, 3.0], [0, 0, 1, 1])
    array([0.5, 0.5, 1. , 0. ])
    """
    return _reduce_grad("min", out_grad, x, index, axis, out)
