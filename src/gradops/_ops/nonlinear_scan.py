"""Cumulative products and log-sum-exps: the scans whose gradients need the input."""

from typing import Any

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.backend import Operator
from gradops._core.call import Call, Result
from gradops._core.checks import check_same_shape
from gradops._core.layout import scanned_shape
from gradops._core.operation import operation
from gradops._core.view import View
from gradops._ops.scanning import Scanning, scanned
from gradops._rules import batched_scans, nonlinear


def _like_x(a: Any) -> Result:
    dtype = a.out_grad.dtype
    return Result(a.x.shape, dtypes.complex_if(True, dtype) if a.x.dtype.kind == "c" else dtype)


def _read(call: Call, name: str, value: Any, operator: Operator) -> View:
    return call.floats(name, value) if operator == "product" else call.reals(name, value)


def _scan(call: Call, x: Any, out: Any, axis: int | None, operator: Operator, *how: Any) -> Any:
    array = _read(call, "x", x, operator)
    return Scanning(call, array.shape, axis, operator, *how).run(array, out)


def _scan_grad(
    call: Call, out_grad: Any, x: Any, out: Any, axis: int | None, operator: Operator, *how: Any
) -> Any:
    grad, array = _read(call, "out_grad", out_grad, operator), _read(call, "x", x, operator)
    check_same_shape(call.op, "out_grad", grad.shape or (1,), scanned_shape(array.shape, axis))
    scanning = Scanning(call, array.shape, axis, operator, *how)
    dst = call.result(out)
    if dst.size:
        folded, is_complex = scanning.folded, dst.dtype.kind == "c"
        grad, array = [
            call.packed(each, dtypes.complex_if(is_complex, each.dtype)).reshape(folded)
            for each in (grad, array)
        ]
        call.backend.scan_grad(grad, array, dst.reshape(folded), scanning.how)
    return call.finish(dst)


@operation(scanned, nonlinear.CUMPROD, batched_scans.scan)
def cumprod(
    call: Call,
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the cumulative product along an axis.

    Parameters
    ----------
    x : array_like
        The factors, in a floating or complex dtype.
    axis : int, optional
        The axis to scan. By default ``x`` is flattened in C order.
    exclusive : bool, default False
        Leave each element out of its own result: all is shifted by one place, and starts at 1.
    reverse : bool, default False
        Scan from the last element to the first.
    offsets : 1-D array_like of int, optional
        The bounds of segments, at each of which the scan restarts. See :func:`cumsum`.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.
        It may be ``x`` itself.

    Returns
    -------
    products : array
        In the dtype and shape of ``x``, or 1-D if ``axis`` is ``None`` or ``x`` is 0-d.

    See Also
    --------
    cumprod_grad : Its gradient.

    Notes
    -----
    The product is carried with float64's precision and no bound on its exponent, so it may leave
    the dtype's range and come back.

    Examples
    --------
    >>> import gradops
    >>> gradops.cumprod([2.0, 3.0, 4.0])
    array([ 2.,  6., 24.])

    The light that reaches each sample of two rays, of three and two samples:

    >>> gradops.cumprod([0.5, 0.5, 0.5, 0.1, 0.1], exclusive=True, offsets=[0, 3, 5])
    array([1.  , 0.5 , 0.25, 1.  , 0.1 ])
    """
    return _scan(call, x, out, axis, "product", exclusive, reverse, offsets)


@operation(_like_x, nonlinear.CUMPROD_GRAD, batched_scans.scan)
def cumprod_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    axis: int | None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`cumprod`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x : array_like
        The forward's input.
    axis : int or None
        The forward's axis.
    exclusive, reverse : bool, default False
        The forward's flags, unchanged.
    offsets : 1-D array_like of int, optional
        The forward's offsets.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        In the shape of ``x`` and the dtype of ``out_grad``, made complex if ``x`` is.

    See Also
    --------
    cumprod : The forward operation.

    Notes
    -----
    Nothing is divided by ``x``, so the gradient is right at zeros, and no partial product
    overflows or underflows. Zero times infinity counts as zero, but after both, where the forward's
    result is NaN, so is the gradient. Complex gradients follow PyTorch's convention: see
    :func:`linear_recurrence_grad`.

    Examples
    --------
    >>> import gradops
    >>> gradops.cumprod_grad([1.0, 1.0, 1.0], [2.0, 0.0, 3.0], 0)
    array([1., 8., 0.])
    """
    return _scan_grad(call, out_grad, x, out, axis, "product", exclusive, reverse, offsets)


@operation(scanned, nonlinear.LOGCUMSUMEXP, batched_scans.scan)
def logcumsumexp(
    call: Call,
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return ``log(cumsum(exp(x)))`` along an axis, without overflow.

    Parameters
    ----------
    x : array_like
        The logarithms of the terms, in a real floating dtype.
    axis : int, optional
        The axis to scan. By default ``x`` is flattened in C order.
    exclusive : bool, default False
        Leave each element out of its own result: all is shifted by one place, and starts at -inf.
    reverse : bool, default False
        Scan from the last element to the first.
    offsets : 1-D array_like of int, optional
        The bounds of segments, at each of which the scan restarts. See :func:`cumsum`.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.
        It may be ``x`` itself.

    Returns
    -------
    logarithms : array
        In the dtype and shape of ``x``, or 1-D if ``axis`` is ``None`` or ``x`` is 0-d.

    See Also
    --------
    logcumsumexp_grad : Its gradient.

    Notes
    -----
    Every result from a NaN onwards, to the end of its segment, is NaN.

    Examples
    --------
    >>> import gradops
    >>> gradops.logcumsumexp([1000.0, 1000.0, 0.0]).round(3)
    array([1000.   , 1000.693, 1000.693])
    >>> gradops.logcumsumexp([0.0, 0.0, 0.0], exclusive=True).round(3)
    array([ -inf, 0.   , 0.693])
    """
    return _scan(call, x, out, axis, "logsumexp", exclusive, reverse, offsets)


@operation(_like_x, nonlinear.LOGCUMSUMEXP_GRAD, batched_scans.scan)
def logcumsumexp_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    axis: int | None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`logcumsumexp`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x : array_like
        The forward's input.
    axis : int or None
        The forward's axis.
    exclusive, reverse : bool, default False
        The forward's flags, unchanged.
    offsets : 1-D array_like of int, optional
        The forward's offsets.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        In the shape of ``x`` and the dtype of ``out_grad``.

    See Also
    --------
    logcumsumexp : The forward operation.

    Notes
    -----
    An entry of -inf gets 0. Entries of +inf share the gradient of each result that includes them.

    Examples
    --------
    >>> import numpy as np
    >>> import gradops
    >>> gradops.logcumsumexp_grad([1.0, 1.0], [0.0, 0.0], 0)
    array([1.5, 0.5])
    >>> gradops.logcumsumexp_grad([0.0, 0.0, 1.0], [-np.inf, -np.inf, 0.0], 0)
    array([0., 0., 1.])
    """
    return _scan_grad(call, out_grad, x, out, axis, "logsumexp", exclusive, reverse, offsets)
