"""Gathering and scatter-adding along an axis, each the other's gradient."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.call import Call, Result, like, of_x_shape
from gradops._core.checks import ShapeLike, check_same_shape, check_sequence
from gradops._core.operation import operation
from gradops._ops.indexing import Indexing, gather, scatter_add, scatter_into_zeros, taken
from gradops._ops.strided_add import add_into_view, is_few, is_view
from gradops._rules import batched_indexing
from gradops._rules.batched_indexing import indexed
from gradops._rules.linear import INDEX_ADD, linear


def _gradients(a: Any) -> list[Result | None]:
    needs = check_sequence(a.op, "needs", a.needs, 2)
    both = like("out_grad")(a), taken(a, a.out_grad)
    return [each if needed else None for each, needed in zip(both, needs, strict=True)]


@operation(like("x"), INDEX_ADD, indexed("x", "value", gathers=False))
def index_add(
    call: Call, x: ArrayLike, index: ArrayLike, value: ArrayLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return ``x`` with the slices of ``value`` added at ``index``.

    Parameters
    ----------
    x : array_like
        The starting values.
    index : array_like of int
        Positions along ``axis``, of any integer dtype and any rank, in ``[-n, n)`` for an axis of
        length ``n``. Negative ones count from the end. Duplicates accumulate.
    value : array_like
        What to add, in exactly the shape of ``index_select(x, index, axis=axis)``. It is cast to
        the dtype of ``x`` under the ``same_kind`` rule.
    axis : int, default 0
        The axis that ``index`` refers to.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.
        With a contiguous ``x`` as ``out``, the cost depends on ``index`` and ``value`` alone.

    Returns
    -------
    sums : array
        Of the shape and dtype of ``x``.

    Raises
    ------
    IndexError
        If an index is out of range. Nothing has been written.

    See Also
    --------
    index_add_grad : Its gradients.
    index_select_grad : The same sum, starting from zeros.

    Notes
    -----
    Each destination starts from ``x`` and receives its terms in the order of ``index``. Floating
    sums are carried in float64 and rounded once.

    Examples
    --------
    >>> import numpy as np
    >>> import gradops
    >>> gradops.index_add([10, 20, 30], [0, -1, 0], [1, 2, 3])
    array([14, 20, 32])

    In place, on columns:

    >>> x = np.zeros((2, 3))
    >>> _ = gradops.index_add(x, [2], [[1.0], [2.0]], axis=1, out=x)
    >>> x
    array([[0., 0., 1.],
           [0., 0., 2.]])
    """
    array = call.array("x", x)
    indexing = Indexing(call, index, array.shape, axis)
    values = call.array("value", value, dtypes.NATIVE[array.dtype])
    check_same_shape(call.op, "value", values.shape, indexing.taken_shape)
    if out is not None and is_few(array, values):
        values = call.apart_from_out(values)
        if is_view(array, values) and call.is_strided_in_place(out, array):
            add_into_view(call, out, indexing, values)
            return call.finish(out)
    dst = call.result(out, array)
    scatter_add(call, array, indexing, values, dst)
    return call.finish(dst)


@operation(_gradients)
def index_add_grad(
    call: Call,
    out_grad: ArrayLike,
    index: ArrayLike,
    *,
    axis: int = 0,
    needs: Sequence[bool] = (True, True),
    out: Sequence[Any] | None = None,
) -> tuple[Any, Any]:
    """Return the gradients of :func:`index_add`: a copy and a gather.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    index : array_like of int
        The forward's index.
    axis : int, default 0
        The forward's axis.
    needs : pair of bool, default (True, True)
        Whether ``x_grad`` and ``value_grad`` are wanted. One that is not costs nothing.
    out : pair of arrays or None, optional
        Receives the two results. A ``None`` entry is allocated as usual; the entry of a result that
        is not needed must be ``None``.

    Returns
    -------
    x_grad : array or None
        A copy of ``out_grad``.
    value_grad : array or None
        The slices of ``out_grad`` at ``index``.

    Raises
    ------
    IndexError
        If an index is out of range. Nothing has been written.

    See Also
    --------
    index_add : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.index_add_grad([1.0, 2.0, 3.0], [0, 2, 0])
    (array([1., 2., 3.]), array([1., 3., 1.]))
    >>> gradops.index_add_grad([1.0, 2.0, 3.0], [0, 2, 0], needs=(False, True))
    (None, array([1., 3., 1.]))
    """
    grad = call.array("out_grad", out_grad)
    indexing = Indexing(call, index, grad.shape, axis)
    x_grad, value_grad = call.results(out, call.declared())
    gather(call, grad, indexing, value_grad, x_grad)
    return x_grad and call.finish(x_grad), value_grad and call.finish(value_grad)


@operation(lambda a: taken(a, a.x), linear("x", "index_select_grad"), batched_indexing.index_select)
def index_select(
    call: Call, x: ArrayLike, index: ArrayLike, *, axis: int = 0, out: Any = None
) -> Any:
    """Return the slices of ``x`` at ``index``, as ``numpy.take`` does.

    Parameters
    ----------
    x : array_like
        The array to take from.
    index : array_like of int
        Positions along ``axis``, of any integer dtype and any rank, in ``[-n, n)`` for an axis of
        length ``n``. Negative ones count from the end.
    axis : int, default 0
        The axis that ``index`` refers to.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    slices : array
        Of the shape of ``x``, with the axes of ``index`` in the place of ``axis``.

    Raises
    ------
    IndexError
        If an index is out of range. Nothing has been written.

    See Also
    --------
    index_select_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> table = [[0, 1], [10, 11], [20, 21]]
    >>> gradops.index_select(table, [2, 0])
    array([[20, 21],
           [ 0,  1]])
    >>> gradops.index_select(table, [[0, 1, 1], [2, 2, -1]]).shape
    (2, 3, 2)
    """
    array = call.array("x", x)
    indexing = Indexing(call, index, array.shape, axis)
    dst = call.result(out)
    gather(call, array, indexing, dst, None)
    return call.finish(dst)


@operation(
    of_x_shape,
    linear("out_grad", "index_select"),
    indexed(None, "out_grad", gathers=False),
)
def index_select_grad(
    call: Call,
    out_grad: ArrayLike,
    index: ArrayLike,
    x_shape: ShapeLike,
    *,
    axis: int = 0,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`index_select`: ``out_grad`` added into zeros at ``index``.

    This is the gradient of an embedding table.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result, in exactly its shape.
    index : array_like of int
        The forward's index.
    x_shape : tuple of int
        The shape of the forward's ``x``.
    axis : int, default 0
        The forward's axis.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of shape ``x_shape``, in the dtype of ``out_grad``.

    Raises
    ------
    IndexError
        If an index is out of range. Nothing has been written.

    See Also
    --------
    index_select : The forward operation.
    index_add : The same sum, starting from an array.

    Examples
    --------
    >>> import gradops
    >>> gradops.index_select_grad([5.0, 7.0, 1.0], [-1, 0, 0], (4,))
    array([8., 0., 0., 5.])
    """
    grad = call.array("out_grad", out_grad)
    indexing = Indexing(call, index, call.declared().shape, axis)
    check_same_shape(call.op, "out_grad", grad.shape, indexing.taken_shape)
    return scatter_into_zeros(call, indexing, grad, out)
