"""The softmax and the log-sum-exp of segments."""

import math
import sys
from typing import Any

from numpy.typing import ArrayLike

from gradops._core.backend import Softmax
from gradops._core.call import Call, like, like_x
from gradops._core.checks import check_axis, check_same_shape
from gradops._core.layout import splice
from gradops._core.operation import operation
from gradops._core.view import View
from gradops._ops.indexing import Indexing, pack_taken
from gradops._ops.segmenting import (
    check_form,
    count_segments,
    read_beside,
    read_segments,
    segments_of,
)
from gradops._rules import segments
from gradops._rules.batched_segments import segmented


def _read(call: Call, x: View, index: Any, num_segments: Any, offsets: Any, axis: int) -> Indexing:
    check_form(call.op, index, offsets)
    count = count_segments(call.op, "index", index, num_segments, offsets)
    axis = check_axis(call.op, axis, x.ndim)
    if count > sys.maxsize:
        raise ValueError(f"{call.op}: num_segments is {count}, which does not fit in 64 bits")
    return read_segments(call, index, offsets, splice(x.shape, axis, count), axis, x.shape[axis])


def _run(
    call: Call, kind: Softmax, x: View, grad: View | None, indexing: Indexing, out: Any
) -> Any:
    dst, groups = call.result(out), indexing.groups()
    if groups and dst.size:
        if grad and kind == "logsumexp_grad":
            grad, groups = pack_taken(call, grad, groups, indexing.axis)
        elif grad:
            grad = call.packed(grad)
        values = call.packed(x).reshape(indexing.taken_folded)
        call.backend.softmax(values, grad, groups, dst, kind)
    elif dst.size:
        call.backend.fill(dst, call.scalar("the result", -math.inf, dst.dtype))
    return call.finish(dst)


@operation(like("x"), segments.SOFTMAX, segmented("x"))
def segment_softmax(
    call: Call,
    x: ArrayLike,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    out: Any = None,
) -> Any:
    """Return the softmax of the slices of ``x`` within each segment.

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
    y : array
        Shaped like ``x``, in its dtype. Nothing overflows, and no epsilon is added. An entry of
        -inf gives 0, even if its whole segment is -inf, and entries of +inf share the weight
        equally. A NaN stays within its segment.

    See Also
    --------
    segment_softmax_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_softmax([1000.0, 5.0, 1000.0], [0, 1, 0], 2)
    array([0.5, 1. , 0.5])
    """
    array = call.reals("x", x)
    indexing = _read(call, array, index, num_segments, offsets, axis)
    return _run(call, "softmax", array, None, indexing, out)


@operation(like("out_grad"), segments.SOFTMAX_GRAD, segmented("out_grad", "y"))
def segment_softmax_grad(
    call: Call,
    out_grad: ArrayLike,
    y: ArrayLike,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`segment_softmax`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    y : array_like
        The forward's result.
    index, num_segments, offsets, axis
        The forward's.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Shaped like ``out_grad``, in its dtype. Where ``y`` is 0 so is this, and ``out_grad`` there
        takes no part.

    See Also
    --------
    segment_softmax : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_softmax_grad([1.0, 7.0, 0.0], [0.5, 1.0, 0.5], [0, 1, 0], 2)
    array([ 0.25,  0.  , -0.25])
    """
    grad, array = call.reals("out_grad", out_grad), call.reals("y", y)
    check_same_shape(call.op, "out_grad", grad.shape, array.shape)
    indexing = _read(call, array, index, num_segments, offsets, axis)
    return _run(call, "softmax_grad", array, grad, indexing, out)


@operation(segments_of, segments.LOGSUMEXP, segmented("x", reduces=True))
def segment_logsumexp(
    call: Call,
    x: ArrayLike,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    out: Any = None,
) -> Any:
    """Return ``log(sum(exp(x)))`` of the slices of ``x`` in each segment, without overflow.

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
        In the dtype of ``x``. An empty segment gives -inf.

    See Also
    --------
    segment_logsumexp_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_logsumexp([1000.0, 5.0, 1000.0], [0, 2, 0], 3).round(3)
    array([1000.693,     -inf,    5.   ])
    """
    array = call.reals("x", x)
    indexing = _read(call, array, index, num_segments, offsets, axis)
    return _run(call, "logsumexp", array, None, indexing, out)


@operation(like_x, segments.LOGSUMEXP_GRAD, segmented("x", table="out_grad"))
def segment_logsumexp_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    index: ArrayLike | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`segment_logsumexp`.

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
        Shaped like ``x``, in the dtype of ``out_grad``. An entry of -inf gets 0.

    See Also
    --------
    segment_logsumexp : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.segment_logsumexp_grad([4.0, 1.0, 3.0], [1000.0, 5.0, 1000.0], [0, 2, 0])
    array([2., 3., 2.])
    """
    grad, array = call.reals("out_grad", out_grad), call.reals("x", x)
    indexing = read_beside(call, grad, array.shape, index, offsets, axis)
    return _run(call, "logsumexp_grad", array, grad, indexing, out)
