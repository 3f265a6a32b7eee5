"""Reductions over the slices that an index, or offsets, put in the same segment."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.backend import Reduction
from gradops._core.call import Call, Result, like_x
from gradops._core.checks import ShapeLike, check_axis, check_rank
from gradops._core.layout import splice
from gradops._core.operation import OPERATIONS, operation
from gradops._core.view import HostArray, Shape, View
from gradops._ops.indexing import (
    Indexing,
    gather,
    leaves_pages_untouched,
    pack_taken,
    put_rows,
    renumber,
    scatter_into_zeros,
)
from gradops._ops.segmenting import check_form, read_beside, read_segments, segments_of
from gradops._rules import piecewise
from gradops._rules.batched_segments import segmented
from gradops._rules.linear import linear
from gradops._rules.segments import counting_segments

_REDUCING, _SPREADING = segmented("x", reduces=True), segmented(table="out_grad")
_SHARING = segmented("x", table="out_grad")


def _sums(a: Any) -> Result:
    return Result(segments_of(a).shape, a.dtype or dtypes.SUM_DTYPE[a.x.dtype])


def _entries(a: Any) -> Result:
    shape, axis = a.out_grad.shape, check_axis(a.op, a.axis, len(a.out_grad.shape))
    if a.x_shape is not None:
        return Result(a.x_shape, a.out_grad.dtype)
    return Result(
        splice(shape, axis, *[None] if a.index is None else a.index.shape), a.out_grad.dtype
    )


def _is_zero(fill: HostArray | View) -> bool:
    return isinstance(fill, np.ndarray) and not any(fill.tobytes())


def _read(call: Call, x: View, index: Any, offsets: Any, axis: int) -> Indexing:
    shape = call.declared().shape
    return read_segments(call, index, offsets, shape, axis, x.shape[axis])


def _reduce(
    call: Call, reduction: Reduction, x: Any, form: tuple[Any, Any, int], fill_value: Any, out: Any
) -> Any:
    array = call.reals("x", x)
    indexing, dtype = _read(call, array, *form), dtypes.NATIVE[array.dtype]
    fill = call.scalar("fill_value", fill_value, dtype)
    is_few = array.size and _is_zero(fill) and leaves_pages_untouched(call, indexing, dtype)
    dst = call.zeros(call.declared().shape, dtype) if is_few else call.result(out)
    groups, target = indexing.groups(), dst.reshape(indexing.folded)
    if groups and array.size:
        values = call.packed(array).reshape(indexing.taken_folded)
        if is_few:  # only the segments that have entries are reduced and written
            positions = cast(View, call.backend.label(groups).positions)
            owners, rows = renumber(call, positions), call.empty(values.shape, dtype)
            call.backend.scatter(None, owners, values, rows, reduction, fill)
            call.plan.run(put_rows, target, 1, positions, rows, owners.positions)
        else:
            call.backend.scatter(None, groups, values, target, reduction, fill)
    elif dst.size:
        call.backend.fill(dst, fill)
    return call.finish(dst)


def _share(
    call: Call, reduction: Reduction, grad: View, x: Any, indexing: Indexing, out: Any
) -> Any:
    dst = call.result(out, shape=indexing.taken_shape)
    groups, shape = indexing.groups(), indexing.taken_folded
    if groups and dst.size:
        grad, groups = pack_taken(call, grad, groups, indexing.axis)
        values = x and call.packed(x).reshape(shape)
        call.backend.scatter_grad(grad, groups, values, dst.reshape(shape), reduction)
    return call.finish(dst)


def _share_among_ties(
    call: Call, reduction: Reduction, out_grad: Any, x: Any, form: tuple[Any, Any, int], out: Any
) -> Any:
    grad, values = call.reals("out_grad", out_grad), call.reals("x", x)
    return _share(call, reduction, grad, values, read_beside(call, grad, values.shape, *form), out)


def _call_again(op: str, grad: Any, offsets: Any, axis: int, shape: Shape, last: Any) -> Any:
    x_shape = splice(shape, axis, max(0, int(last[0])))
    return OPERATIONS[op].run((grad,), {"offsets": offsets, "axis": axis, "x_shape": x_shape})


def _spread(
    call: Call, grad: View, index: Any, offsets: Any, axis: int, x_shape: Any, out: Any
) -> Any:
    """Only the last of the offsets tells the length of a result whose shape is not given."""
    check_form(call.op, index, offsets)
    if index is None and x_shape is None:
        axis = check_axis(call.op, axis, grad.ndim)
        check_rank(call.op, "offsets", offsets.shape, 1)
        if out is None and offsets.size and offsets.dtype.kind in "iu":
            last = offsets.window(0, offsets.size - 1, offsets.size)
            last = last if last.on_host else call.backend.on_host(last)
            given = grad.buffer.given, offsets.buffer.given
            return call.plan.run(_call_again, call.op, *given, axis, grad.shape, last)
        x_shape = splice(grad.shape, axis, out.shape[axis] if out and out.ndim > axis else 0)
    indexing = read_beside(call, grad, x_shape, index, offsets, axis)
    if call.op == "segment_mean_grad":
        return _share(call, "mean", grad, None, indexing, out)
    dst = call.result(out, shape=indexing.taken_shape)
    if offsets is None or not dst.size or (dst.size < grad.size and not call.is_packed(grad)):
        gather(call, grad, indexing, dst, None)
    elif groups := indexing.groups():
        src, target = call.packed(grad).reshape(indexing.folded), dst.reshape(indexing.taken_folded)
        call.backend.repeat_rows(src, groups, target)
    return call.finish(dst)


@operation(_sums, linear("x", "segment_sum_grad"), _REDUCING)
def segment_sum(
    call: Call,
    x: ArrayLike,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the sum of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in any dtype.
    index, num_segments, offsets
        The :ref:`segments <segments>`: the first two, or the last.
    axis : int, default 0
        The axis of ``x`` that they divide.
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
    >>> gradops.segment_sum([10, 20, 30], offsets=[0, 1, 1, 3])
    array([10,  0, 50])
    """
    array = call.array("x", x, dtype)
    return scatter_into_zeros(call, _read(call, array, index, offsets, axis), array, out)


@operation(_entries, linear("out_grad", "segment_sum", counting_segments), _SPREADING)
def segment_sum_grad(
    call: Call,
    out_grad: ArrayLike,
    index: ArrayLike | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    x_shape: ShapeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`segment_sum`: a gather.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    index, offsets, axis
        The forward's.
    x_shape : tuple of int, optional
        The shape of the forward's ``x``. With ``offsets``, it spares a wait for their device.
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
    return _spread(call, call.array("out_grad", out_grad), index, offsets, axis, x_shape, out)


@operation(segments_of, linear("x", "segment_mean_grad"), _REDUCING)
def segment_mean(
    call: Call,
    x: ArrayLike,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    out: Any = None,
) -> Any:
    """Return the mean of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in a real floating dtype.
    index, num_segments, offsets
        The :ref:`segments <segments>`: the first two, or the last.
    axis : int, default 0
        The axis of ``x`` that they divide.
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
    return _reduce(call, "mean", x, (index, offsets, axis), 0, out)


@operation(_entries, linear("out_grad", "segment_mean", counting_segments), _SPREADING)
def segment_mean_grad(
    call: Call,
    out_grad: ArrayLike,
    index: ArrayLike | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    x_shape: ShapeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`segment_mean`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    index, offsets, axis
        The forward's.
    x_shape : tuple of int, optional
        The shape of the forward's ``x``. With ``offsets``, it spares a wait for their device.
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
    return _spread(call, call.reals("out_grad", out_grad), index, offsets, axis, x_shape, out)


@operation(segments_of, piecewise.SEGMENT_MAX, _REDUCING)
def segment_max(
    call: Call,
    x: ArrayLike,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    fill_value: Any = 0,
    out: Any = None,
) -> Any:
    """Return the largest of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in a real floating dtype.
    index, num_segments, offsets
        The :ref:`segments <segments>`: the first two, or the last.
    axis : int, default 0
        The axis of ``x`` that they divide.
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
    return _reduce(call, "max", x, (index, offsets, axis), fill_value, out)


@operation(like_x, piecewise.SEGMENT_MAX_GRAD, _SHARING)
def segment_max_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    index: ArrayLike | None = None,
    *,
    offsets: ArrayLike | None = None,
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
    index, offsets, axis
        The forward's.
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
    return _share_among_ties(call, "max", out_grad, x, (index, offsets, axis), out)


@operation(segments_of, piecewise.SEGMENT_MIN, _REDUCING)
def segment_min(
    call: Call,
    x: ArrayLike,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    fill_value: Any = 0,
    out: Any = None,
) -> Any:
    """Return the smallest of the slices of ``x`` in each segment.

    Parameters
    ----------
    x : array_like
        The values, in a real floating dtype.
    index, num_segments, offsets
        The :ref:`segments <segments>`: the first two, or the last.
    axis : int, default 0
        The axis of ``x`` that they divide.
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
    return _reduce(call, "min", x, (index, offsets, axis), fill_value, out)


@operation(like_x, piecewise.SEGMENT_MIN_GRAD, _SHARING)
def segment_min_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    index: ArrayLike | None = None,
    *,
    offsets: ArrayLike | None = None,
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
    index, offsets, axis
        The forward's.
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
    return _share_among_ties(call, "min", out_grad, x, (index, offsets, axis), out)
