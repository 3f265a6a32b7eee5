"""Maxima and minima along axes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.backend import Extreme
from gradops._core.call import Call, Result, like_x, zero
from gradops._core.checks import check_same_shape
from gradops._core.operation import operation
from gradops._core.view import Shape, View
from gradops._ops.reduce import Axes, reduced_shapes
from gradops._rules import batched_axes, piecewise

_MARKED = np.ones((), np.uint8)


def _extremes(a: Any) -> Result:
    return Result(reduced_shapes(a.op, a.x.shape, a.axis, a.keepdims)[1], a.x.dtype)


def _read(call: Call, x: Any, axis: Axes, keepdims: bool) -> tuple[View, Shape, Shape]:
    array = call.ordered("x", x)
    kept, reduced, terms = reduced_shapes(call.op, array.shape, axis, keepdims)
    if not terms:
        raise ValueError(
            f"{call.op}: x has shape {array.shape}, expected no empty axis among those reduced"
        )
    return array, kept, reduced


def _reduce(call: Call, which: Extreme, x: Any, axis: Axes, out: Any) -> Any:
    array, kept, _ = _read(call, x, axis, True)
    dst = call.result(out)
    if dst.size:
        distinct = call.backend.load(array.unbroadcast())
        own = tuple([m if n > 1 else 1 for m, n in zip(distinct.shape, kept, strict=True)])
        found = dst.reshape(kept) if own == kept else call.empty(own, dst.dtype)
        call.backend.find_extremes(distinct, found, which)
        if own != kept:
            call.backend.copy(found, dst.reshape(kept))
    return call.finish(dst)


def _share(
    call: Call, which: Extreme, out_grad: Any, x: Any, axis: Axes, keepdims: bool, out: Any
) -> Any:
    grad, (array, kept, reduced) = call.reals("out_grad", out_grad), _read(call, x, axis, keepdims)
    check_same_shape(call.op, "out_grad", grad.shape, reduced)
    dst, backend = call.result(out), call.backend
    if dst.size:
        array = call.packed(array)
        best, counts = call.empty(kept, array.dtype), call.empty(kept, dtypes.INT64)
        marks, shares = call.empty(array.shape, _MARKED.dtype), call.empty(kept, dst.dtype)
        backend.find_extremes(array, best, which)
        backend.choose(array, best, _MARKED, zero(marks.dtype), marks)
        backend.reduce(marks, counts, 1)
        backend.divide_by_counts(call.packed(grad), counts, shares)
        backend.choose(marks, _MARKED, shares, zero(dst.dtype), dst)
    return call.finish(dst)


@operation(_extremes, piecewise.MAX, batched_axes.reduction)
def max(
    call: Call, x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, out: Any = None
) -> Any:
    """Return the largest elements of ``x`` along some axes.

    Parameters
    ----------
    x : array_like
        The values, in any dtype that is not complex.
    axis : int or tuple of int, optional
        The axes to reduce, of which none is empty. By default all.
    keepdims : bool, default False
        Whether they stay, with length 1.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        In the dtype of ``x``. It is NaN if any of its values is, and -0 counts as less than +0.

    See Also
    --------
    max_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.max([[1, 5], [4, 2]], 1)
    array([5, 4])
    """
    return _reduce(call, "max", x, axis, out)


@operation(like_x, piecewise.MAX_GRAD, batched_axes.extreme_grad)
def max_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`max`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x, axis, keepdims
        The forward's.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Shaped like ``x``, in the dtype of ``out_grad``. Values that tie share the gradient equally
        (-0 ties with +0); where there is NaN, the NaNs share it.

    See Also
    --------
    max : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.max_grad(1.0, [2.0, 5.0, 5.0])
    array([0. , 0.5, 0.5])
    """
    return _share(call, "max", out_grad, x, axis, keepdims, out)


@operation(_extremes, piecewise.MIN, batched_axes.reduction)
def min(
    call: Call, x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, out: Any = None
) -> Any:
    """Return the smallest elements of ``x`` along some axes.

    Parameters
    ----------
    x : array_like
        The values, in any dtype that is not complex.
    axis : int or tuple of int, optional
        The axes to reduce, of which none is empty. By default all.
    keepdims : bool, default False
        Whether they stay, with length 1.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        In the dtype of ``x``. It is NaN if any of its values is, and -0 counts as less than +0.

    See Also
    --------
    min_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.min([[1, 5], [4, 2]], 1)
    array([1, 2])
    """
    return _reduce(call, "min", x, axis, out)


@operation(like_x, piecewise.MIN_GRAD, batched_axes.extreme_grad)
def min_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`min`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x, axis, keepdims
        The forward's.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Shaped like ``x``, in the dtype of ``out_grad``. Values that tie share the gradient equally
        (-0 ties with +0); where there is NaN, the NaNs share it.

    See Also
    --------
    min : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.min_grad(1.0, [2.0, 5.0, 5.0])
    array([1., 0., 0.])
    """
    return _share(call, "min", out_grad, x, axis, keepdims, out)
