"""Putting values where take_along_axis would read them, with or without a reduction."""

from collections.abc import Sequence
from typing import Any, cast

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.backend import Extreme
from gradops._core.call import Call, Result, like, zero
from gradops._core.checks import check_broadcasts, check_choice, check_same_shape, check_sequence
from gradops._core.layout import permute
from gradops._core.operation import operation
from gradops._core.view import View
from gradops._ops.putting import Putting
from gradops._ops.take import AlongAxis
from gradops._rules import batched_indexing, piecewise

_REDUCTIONS = "assign", "sum", "mean", "max", "min"


def _gradients(a: Any) -> list[Result | None]:
    both = zip((a.x, a.value), check_sequence(a.op, "needs", a.needs, 2), strict=True)
    return [Result(each.shape, a.out_grad.dtype) if needed else None for each, needed in both]


def _read(
    call: Call, x: Any, index: Any, value: Any, axis: int | None, reduce: str
) -> tuple[View, View, AlongAxis]:
    check_choice(call.op, "reduce", reduce, _REDUCTIONS)
    array = call.array("x", x) if reduce in ("assign", "sum") else call.reals("x", x)
    indexing = AlongAxis(call, index, array.shape, axis)
    values = call.array("value", value, dtypes.NATIVE[array.dtype])
    check_broadcasts(call.op, "value of shape", values.shape, indexing.taken_shape)
    return array, values, indexing


def _begin(call: Call, indexing: AlongAxis, include_self: bool) -> Putting | None:
    """``None`` if nothing arrives."""
    positions = indexing.positions()
    if positions and 0 not in indexing.taken_shape:
        return Putting(call, indexing, positions, include_self)
    return None


def _reduce(call: Call, putting: Putting, x: View, value: View, dst: View, reduce: str) -> None:
    values, backend = putting.spread(value, dst.dtype), call.backend
    if reduce in ("max", "min"):
        putting.find_extremes(x, values, dst, cast(Extreme, reduce))
        return
    if reduce == "mean":
        values = call.packed(values, dtypes.FLOAT64)
    # A sum may yet run out of memory.
    sums = putting.targets(values.dtype) if reduce == "mean" or call.plan.has_out else dst
    call.copy(x, sums.reshape(x.shape))
    putting.add(values, sums)
    if reduce == "mean":
        backend.divide_by_counts(sums, putting.count(), sums)
    if sums is not dst:
        backend.copy(sums, dst)


@operation(like("x"), piecewise.PUT, batched_indexing.put)
def put_along_axis(
    call: Call,
    x: ArrayLike,
    index: ArrayLike,
    value: ArrayLike,
    axis: int | None = -1,
    *,
    reduce: str = "assign",
    include_self: bool = True,
    out: Any = None,
) -> Any:
    """Return a copy of ``x`` with ``value`` put where :func:`take_along_axis` would read.

    Parameters
    ----------
    x : array_like
        The array to put values into. For "mean", "max" and "min", it has a real floating dtype.
    index : array_like of int
        Positions along the axis, as for :func:`take_along_axis`.
    value : array_like
        It broadcasts to what that would return, and is cast to the dtype of ``x``.
    axis : int or None, default -1
        ``None`` is the one axis of the flattened ``x``.
    reduce : {"assign", "sum", "mean", "max", "min"}, default "assign"
        What becomes of the values that arrive at one place. With "assign", the last wins.
    include_self : bool, default True
        Whether ``x`` takes part in the reduction. If not, it stays only where nothing arrives.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        Shaped like ``x``, in its dtype.

    Raises
    ------
    IndexError
        If an index is out of bounds. Nothing has been written.

    See Also
    --------
    put_along_axis_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.put_along_axis([1.0, 1.0, 1.0], [0, 2, 2], [4.0, 9.0, 5.0])
    array([4., 1., 5.])
    >>> gradops.put_along_axis([1.0, 1.0, 1.0], [0, 2, 2], [4.0, 9.0, 5.0], reduce="mean")
    array([2.5, 1. , 5. ])
    """
    array, values, indexing = _read(call, x, index, value, axis, reduce)
    dst = call.result(out, array)
    putting = _begin(call, indexing, include_self)
    if putting and reduce != "assign":
        _reduce(call, putting, array, values, dst.reshape(indexing.folded), reduce)
        return call.finish(dst)
    entries = putting and putting.spread(values, dst.dtype)
    if dst.size and not call.is_in_place(array, dst):
        call.copy(array, dst)
    if putting:
        putting.assign(entries, dst.reshape(indexing.folded))
    return call.finish(dst)


def _pull_back(putting: Putting, grad: View, x: View, value: View, reduce: str, dsts: Any) -> None:
    backend, (x_grad, entries) = putting.backend, dsts
    if reduce in ("max", "min"):
        putting.share_among_ties(grad, x, value, cast(Extreme, reduce), dsts)
        return
    if reduce == "mean":
        backend.divide_by_counts(grad, putting.count(), grad := putting.targets(grad.dtype))
    if entries and reduce != "assign":
        putting.gather(grad, entries)
    x_grad = x_grad or (putting.targets(grad.dtype) if reduce == "assign" else None)
    if x_grad:
        backend.copy(grad, x_grad)
        if reduce == "assign":
            putting.assign(entries or zero(grad.dtype), x_grad, bool(entries))
        else:
            putting.exclude_self(x_grad, zero(grad.dtype))


def _pull_back_to_value(
    putting: Putting, grad: View, x: View, value: View, reduce: str, dsts: Any
) -> None:
    """The gradients of the entries are put in order, and summed over the broadcast of ``value``."""
    call, indexing, (x_grad, value_grad) = putting.call, putting.indexing, dsts
    shape, order = indexing.taken_shape, indexing.order
    kept = check_broadcasts(call.op, "value of shape", value.shape, shape)
    is_direct = (
        value_grad and kept == shape and value_grad.reshape(shape).transpose(order).is_packed
    )
    is_summed = value_grad and kept != shape
    has_shares = is_summed and reduce not in ("assign", "sum")
    if has_shares:  # which are not rounded before their sum
        grad = call.packed(grad, dtypes.FLOAT64)
    entries = value_grad and (value_grad if is_direct else putting.entries(grad.dtype))
    waits = x_grad and (has_shares or (is_summed and call.plan.has_out))  # a sum may lack memory
    targets = putting.targets(grad.dtype) if waits else x_grad and x_grad.reshape(indexing.folded)
    own = targets, entries and entries.reshape(indexing.taken_folded)
    _pull_back(putting, grad.reshape(indexing.folded), x, value, reduce, own)
    if entries and not is_direct:
        ordered = entries.reshape(permute(shape, order))
        terms = ordered.transpose(tuple(map(order.index, range(len(order)))))
        if kept == shape:
            call.backend.copy(terms, value_grad.reshape(shape))
        else:
            call.backend.reduce(terms, value_grad.reshape(kept), 1)
    if waits:
        call.backend.copy(targets, x_grad.reshape(indexing.folded))


@operation(_gradients, piecewise.PUT_GRAD, batched_indexing.put)
def put_along_axis_grad(
    call: Call,
    out_grad: ArrayLike,
    x: ArrayLike,
    index: ArrayLike,
    value: ArrayLike,
    axis: int | None = -1,
    *,
    reduce: str = "assign",
    include_self: bool = True,
    needs: Sequence[bool] = (True, True),
    out: Sequence[Any] | None = None,
) -> tuple[Any, Any]:
    """Return the gradients of :func:`put_along_axis`.

    With "assign", only the last of the values that arrive at a place gets its gradient. With "max"
    and "min", those that tie share it equally.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    x, index, value, axis, reduce, include_self
        The forward's.
    needs : pair of bool, default (True, True)
        Which gradients to compute. The others are ``None``.
    out : sequence of arrays, optional
        Receives the results. An entry that is ``None`` is allocated.

    Returns
    -------
    x_grad, value_grad : array or None
        Shaped like ``x`` and ``value``, in the dtype of ``out_grad``.

    See Also
    --------
    put_along_axis : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.put_along_axis_grad([1.0, 2.0, 3.0], [1.0, 1.0, 1.0], [0, 2, 2], [4.0, 9.0, 5.0])
    (array([0., 2., 0.]), array([1., 0., 3.]))
    """
    array, values, indexing = _read(call, x, index, value, axis, reduce)
    read = call.array if reduce in ("assign", "sum") else call.reals
    grad = read("out_grad", out_grad)
    check_same_shape(call.op, "out_grad", grad.shape, array.shape)
    x_grad, value_grad = dsts = call.results(out, call.declared())
    if putting := _begin(call, indexing, include_self):
        if any(dsts):
            _pull_back_to_value(putting, call.packed(grad), array, values, reduce, dsts)
    else:
        if x_grad and x_grad.size:
            call.copy(grad, x_grad)
        if value_grad and value_grad.size:
            call.backend.fill(value_grad, zero(value_grad.dtype))
    return x_grad and call.finish(x_grad), value_grad and call.finish(value_grad)
