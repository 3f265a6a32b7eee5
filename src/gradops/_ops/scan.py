"""Cumulative sums."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.call import Call, Result
from gradops._core.checks import ShapeLike, check_same_shape
from gradops._core.layout import scanned_shape
from gradops._core.operation import operation
from gradops._ops.scanning import Scanning
from gradops._rules import batched_scans
from gradops._rules.linear import linear


def _sums(a: Any) -> Result:
    return Result(scanned_shape(a.x.shape, a.axis), a.dtype or dtypes.SUM_DTYPE[a.x.dtype])


def _terms(a: Any) -> Result:
    return Result(a.out_grad.shape or (1,) if a.x_shape is None else a.x_shape, a.out_grad.dtype)


@operation(_sums, linear("x", "cumsum_grad"), batched_scans.scan)
def cumsum(
    call: Call,
    x: ArrayLike,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: DTypeLike | None = None,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the cumulative sum along an axis.

    Parameters
    ----------
    x : array_like
        The terms.
    axis : int, optional
        The axis to scan. By default ``x`` is flattened in C order.
    exclusive : bool, default False
        Leave each element out of its own sum: the result is shifted by one place, and starts at +0.
    reverse : bool, default False
        Scan from the last element to the first.
    dtype : dtype, optional
        The result's dtype, to which ``x`` is first cast under the ``same_kind`` rule. By default
        that of ``x``, except that bools and integers widen to 64 bits.
    offsets : 1-D array_like of int, optional
        The bounds of segments: non-decreasing, from 0 to the length of the axis, both included.
        The scan restarts in each segment, and gives the bits that the segment would have alone.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.
        It may be ``x`` itself.

    Returns
    -------
    sums : array
        Of the shape of ``x``, or 1-D if ``axis`` is ``None`` or ``x`` is 0-d.

    See Also
    --------
    cumsum_grad : Its gradient.

    Notes
    -----
    Floating sums are carried in float64, in :ref:`one fixed order <scan-order>`, and rounded once.
    Over non-negative values the result never decreases, and a zero leaves it unchanged.

    Examples
    --------
    >>> import numpy as np
    >>> import gradops
    >>> gradops.cumsum([1, 2, 3])
    array([1, 3, 6])
    >>> gradops.cumsum([[1, 2, 3], [4, 5, 6]], 1, exclusive=True, reverse=True)
    array([[ 5,  3,  0],
           [11,  6,  0]])
    >>> gradops.cumsum([1, 2, 3, 4, 5], offsets=[0, 2, 2, 5])
    array([ 1,  3,  3,  7, 12])

    A long float32 sum does not drift:

    >>> float(gradops.cumsum(np.full(10**6, 0.1, np.float32))[-1])
    100000.0
    """
    array = call.array("x", x, dtype)
    return Scanning(call, array.shape, axis, "sum", exclusive, reverse, offsets).run(array, out)


@operation(_terms, linear("out_grad", "cumsum"), batched_scans.scan)
def cumsum_grad(
    call: Call,
    out_grad: ArrayLike,
    axis: int | None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    x_shape: ShapeLike | None = None,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`cumsum`: the same scan in the other direction.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    axis : int or None
        The forward's axis. ``None`` needs ``x_shape``.
    exclusive, reverse : bool, default False
        The forward's flags, unchanged.
    x_shape : tuple of int, optional
        The shape of the forward's ``x``. It is checked against ``out_grad``, and the result has it.
    offsets : 1-D array_like of int, optional
        The forward's offsets.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.
        It may be ``out_grad`` itself.

    Returns
    -------
    x_grad : array
        In the dtype of ``out_grad``, and in its shape unless ``x_shape`` is given.

    See Also
    --------
    cumsum : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.cumsum_grad([1.0, 2.0, 3.0], 0)
    array([6., 5., 3.])
    >>> gradops.cumsum_grad([1.0, 2.0, 3.0], 0, exclusive=True)
    array([5., 3., 0.])
    >>> gradops.cumsum_grad([1.0, 1.0, 1.0, 1.0], None, x_shape=(2, 2))
    array([[4., 3.],
           [2., 1.]])
    """
    grad = call.array("out_grad", out_grad)
    if x_shape is None and axis is None:
        raise ValueError(f"{call.op}: axis is None, so x_shape is needed to undo the flattening")
    if (grad.shape or (1,)) != (scanned := scanned_shape(call.declared().shape, axis)):
        check_same_shape(call.op, f"out_grad (for x_shape {x_shape})", grad.shape or (1,), scanned)
    return Scanning(call, grad.shape, axis, "sum", exclusive, not reverse, offsets).run(grad, out)
