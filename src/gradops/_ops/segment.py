"""Reductions over the slices that an index puts in the same segment."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.backend import Reduction
from gradops._core.call import Call, Result
from gradops._core.checks import check_axis, check_rank, check_same_shape
from gradops._core.layout import splice
from gradops._core.operation import operation
from gradops._core.rules import Arguments
from gradops._core.view import HostArray, View
from gradops._ops.indexing import (
    Indexing,
    gather,
    gather_on_host,
    is_unpacked_on_host,
    leaves_pages_untouched,
    put_rows,
    renumber,
    scatter_into_zeros,
    taken,
)
from gradops._rules import nonlinear
from gradops._rules.batched_indexing import indexed
from gradops._rules.linear import linear

_REDUCING = indexed(None, "x", gathers=False, wraps=False)
_SPREADING = indexed("out_grad", None, gathers=True, wraps=False)
_SHARING = indexed("out_grad", "x", gathers=True, wraps=False)


def _segments(a: Any) -> Result:
    axis = check_axis(a.op, a.axis, len(a.x.shape))
    return Result(splice(a.x.shape, axis, a.num_segments), a.x.dtype)


def _sums(a: Any) -> Result:
    return Result(_segments(a).shape, a.dtype or dtypes.SUM_DTYPE[a.x.dtype])


def _entries(a: Any) -> Result:
    return taken(a, a.out_grad)


def _count_segments(saved: Arguments) -> Arguments:
    return {"num_segments": saved["out_grad_shape"][saved["axis"]]}


def _is_zero(fill: HostArray | View) -> bool:
    return isinstance(fill, np.ndarray) and not any(fill.tobytes())


def _read_segments(call: Call, x: View, index: Any, axis: int) -> Indexing:
    indexing = Indexing(call, index, call.declared().shape, axis, wrap=False)
    check_same_shape(call.op, "index", indexing.index.shape, (x.shape[axis],))
    return indexing


def _reduce(
    call: Call, reduction: Reduction, x: Any, index: Any, axis: int, fill_value: Any, out: Any
) -> Any:
    array = call.reals("x", x)
    indexing, dtype = _read_segments(call, array, index, axis), dtypes.NATIVE[array.dtype]
    fill = call.scalar("fill_value", fill_value, dtype)
    is_few = array.size and _is_zero(fill) and leaves_pages_untouched(call, indexing, dtype)
    dst = call.zeros(call.declared().shape, dtype) if is_few else call.result(out)
    positions, target = indexing.positions(), dst.reshape(indexing.folded)
    if positions and array.size:
        values = call.packed(array).reshape(indexing.taken_folded)
        if is_few:  # only the segments that have entries are reduced and written
            owners, rows = renumber(call, positions), call.empty(values.shape, dtype)
            call.backend.scatter(None, owners, values, rows, reduction, fill)
            call.plan.run(put_rows, target, 1, positions, rows, owners)
        else:
            call.backend.scatter(None, positions, values, target, reduction, fill)
    elif dst.size:
        call.backend.fill(dst, fill)
    return call.finish(dst)


def _read_entries(call: Call, grad: View, index: Any, axis: int) -> Indexing:
    indexing = Indexing(call, index, grad.shape, check_axis(call.op, axis, grad.ndim), wrap=False)
    check_rank(call.op, "index", indexing.index.shape, 1)
    return indexing


def _reduce_grad(
    call: Call, reduction: Reduction, out_grad: Any, x: Any, index: Any, axis: int, out: Any
) -> Any:
    grad = call.reals("out_grad", out_grad)
    indexing = _read_entries(call, grad, index, axis)
    values = None if reduction == "mean" else call.reals("x", x)
    if values and values.shape != indexing.taken_shape:
        name = f"x (for out_grad of shape {grad.shape} and index of shape {indexing.index.shape})"
        check_same_shape(call.op, name, values.shape, indexing.taken_shape)
    dst = call.result(out)
    positions, shape = indexing.positions(), indexing.taken_folded
    if positions and dst.size:
        if is_unpacked_on_host(grad) and dst.size < grad.size:
            view, grad = grad, call.empty(shape, dst.dtype)
            gather_on_host(call, view, positions, grad)
            positions = renumber(call, positions)
        else:
            grad = call.packed(grad).reshape(indexing.folded)
        values = values and call.packed(values).reshape(shape)
        call.backend.scatter_grad(grad, positions, values, dst.reshape(shape), reduction)
    return call.finish(dst)


@operation(_sums, linear("x", "segment_sum_grad"), _REDUCING)
def segment_sum(
    call: Call,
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
    array = call.array("x", x, dtype)
    return scatter_into_zeros(call, _read_segments(call, array, index, axis), array, out)


@operation(_entries, linear("out_grad", "segment_sum", _count_segments), _SPREADING)
def segment_sum_grad(
    call: Call, out_grad: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None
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
    grad = call.array("out_grad", out_grad)
    indexing = _read_entries(call, grad, index, axis)
    dst = call.result(out)
    gather(call, grad, indexing, dst, None)
    return call.finish(dst)


@operation(_segments, linear("x", "segment_mean_grad"), _REDUCING)
def segment_mean(
    call: Call, x: ArrayLike, index: ArrayLike, num_segments: int, *, axis: int = 0, out: Any = None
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
    return _reduce(call, "mean", x, index, axis, 0, out)


@operation(_entries, linear("out_grad", "segment_mean", _count_segments), _SPREADING)
def segment_mean_grad(
    call: Call, out_grad: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None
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
    return _reduce_grad(call, "mean", out_grad, None, index, axis, out)


@operation(_segments, nonlinear.SEGMENT_MAX, _REDUCING)
def segment_max(
    call: Call,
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
    return _reduce(call, "max", x, index, axis, fill_value, out)


@operation(_entries, nonlinear.SEGMENT_MAX_GRAD, _SHARING)
def segment_max_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    out: Any = None,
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
    return _reduce_grad(call, "max", out_grad, x, index, axis, out)


@operation(_segments, nonlinear.SEGMENT_MIN, _REDUCING)
def segment_min(
    call: Call,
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
    return _reduce(call, "min", x, index, axis, fill_value, out)


@operation(_entries, nonlinear.SEGMENT_MIN_GRAD, _SHARING)
def segment_min_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    out: Any = None,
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
    return _reduce_grad(call, "min", out_grad, x, index, axis, out)
