"""Running maxima and minima."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradops._core.backend import Adjoint, Extreme, Recurrence
from gradops._core.call import Call, like_x, zero
from gradops._core.checks import check_same_shape
from gradops._core.layout import scanned_shape
from gradops._core.operation import operation
from gradops._ops.scanning import Scanning, scanned
from gradops._rules import batched_scans, piecewise


def _carry_back(
    call: Call,
    which: Extreme,
    out_grad: Any,
    x: Any,
    axis: int | None,
    reverse: bool,
    offsets: Any,
    out: Any,
) -> Any:
    """The result is a recurrence, whose factor is 0 where ``x`` sets a record, and else 1."""
    grad, array = call.reals("out_grad", out_grad), call.ordered("x", x)
    check_same_shape(call.op, "out_grad", grad.shape or (1,), scanned_shape(array.shape, axis))
    scanning = Scanning(call, array.shape, axis, which, False, reverse, offsets)
    dst, backend, shape = call.result(out), call.backend, scanning.folded
    if dst.size:
        grad, array = [call.packed(each).reshape(shape) for each in (grad, array)]
        best, nothing, target = call.empty(shape, array.dtype), zero(dst.dtype), dst.reshape(shape)
        factors = best if best.dtype == dst.dtype else call.empty(shape, dst.dtype)
        backend.scan(array, best, scanning.how)
        backend.choose(array, best, nothing, np.ones((), dst.dtype), factors)
        how = Recurrence(factors, None, 1, reverse, scanning.how.offsets)
        backend.recur_grad(grad, grad, how, Adjoint(target))
        backend.choose(factors, nothing, target, nothing, target)
    return call.finish(dst)


@operation(scanned, piecewise.CUMMAX, batched_scans.scan)
def cummax(
    call: Call,
    x: ArrayLike,
    axis: int | None = None,
    *,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the largest element of ``x`` so far, along an axis.

    Parameters
    ----------
    x : array_like
        The values, in any dtype that is not complex.
    axis, reverse, offsets
        As for :func:`cumsum`.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        In the dtype of ``x``. From a NaN on, it is NaN. -0 counts as less than +0.

    See Also
    --------
    cummax_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.cummax([3, 5, 1, 4])
    array([3, 5, 5, 5])
    """
    array = call.ordered("x", x)
    return Scanning(call, array.shape, axis, "max", False, reverse, offsets).run(array, out)


@operation(like_x, piecewise.CUMMAX_GRAD, batched_scans.scan)
def cummax_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    axis: int | None,
    *,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`cummax`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x, axis, reverse, offsets
        The forward's.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Shaped like ``x``, in the dtype of ``out_grad``. Of equal values, and of NaNs, the latest so
        far gets the gradient.

    See Also
    --------
    cummax : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.cummax_grad([1.0, 1.0, 1.0, 1.0], [3.0, 3.0, 1.0, 4.0], 0)
    array([1., 2., 0., 1.])
    """
    return _carry_back(call, "max", out_grad, x, axis, reverse, offsets, out)


@operation(scanned, piecewise.CUMMIN, batched_scans.scan)
def cummin(
    call: Call,
    x: ArrayLike,
    axis: int | None = None,
    *,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the smallest element of ``x`` so far, along an axis.

    Parameters
    ----------
    x : array_like
        The values, in any dtype that is not complex.
    axis, reverse, offsets
        As for :func:`cumsum`.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        In the dtype of ``x``. From a NaN on, it is NaN. -0 counts as less than +0.

    See Also
    --------
    cummin_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.cummin([3, 5, 1, 4])
    array([3, 3, 1, 1])
    """
    array = call.ordered("x", x)
    return Scanning(call, array.shape, axis, "min", False, reverse, offsets).run(array, out)


@operation(like_x, piecewise.CUMMIN_GRAD, batched_scans.scan)
def cummin_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    axis: int | None,
    *,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`cummin`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x, axis, reverse, offsets
        The forward's.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Shaped like ``x``, in the dtype of ``out_grad``. Of equal values, and of NaNs, the latest so
        far gets the gradient.

    See Also
    --------
    cummin : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.cummin_grad([1.0, 1.0, 1.0, 1.0], [3.0, 3.0, 1.0, 4.0], 0)
    array([1., 1., 2., 0.])
    """
    return _carry_back(call, "min", out_grad, x, axis, reverse, offsets, out)
