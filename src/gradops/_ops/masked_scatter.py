"""Replacing the elements that a mask selects."""

from collections.abc import Sequence
from typing import Any, cast

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.call import Call, Result, like, zero
from gradops._core.checks import check_broadcasts, check_rank, check_sequence
from gradops._core.layout import pad_rank
from gradops._core.operation import operation
from gradops._core.plan import HopelessError
from gradops._core.view import Pieces, Shape, View
from gradops._ops.selecting import read_mask, refuse_out, select
from gradops._rules import batched_indexing
from gradops._rules.linear import MASKED_SCATTER


def _gradients(a: Any) -> list[Result | None]:
    both = zip((a.out_grad.shape, (None,)), check_sequence(a.op, "needs", a.needs, 2), strict=True)
    return [Result(shape, a.out_grad.dtype) if needed else None for shape, needed in both]


def _read_mask(call: Call, mask: Any, shape: Shape) -> View:
    flags = call.array("mask", mask)
    check_broadcasts(call.op, "mask of shape", flags.shape, shape)
    flags = read_mask(call, flags, shape)[0]
    return call.packed(flags.unbroadcast()) if 0 not in shape else flags


def _replace(call: Call, x: View, mask: View, selected: Any, dst: View) -> None:
    flags = mask.reshape(pad_rank(mask.shape, dst.ndim))
    call.backend.choose(flags, zero(flags.dtype), x, selected, dst)


def _refuse_count(op: str, size: int, count: int) -> None:
    raise ValueError(f"{op}: value has {size} elements, but mask selects {count}")


@operation(like("x"), MASKED_SCATTER, batched_indexing.masked_scatter)
def masked_scatter(
    call: Call, x: ArrayLike, mask: ArrayLike, value: ArrayLike, *, out: Any = None
) -> Any:
    """Return a copy of ``x`` with ``value`` in the places where ``mask`` is true, in C order.

    Parameters
    ----------
    x : array_like
        The array to replace elements of.
    mask : array_like of bool, int8 or uint8
        Every non-zero byte is true. It broadcasts to ``x``.
    value : 1-D array_like
        An element for each true place. It is cast to the dtype of ``x``.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    result : array
        Shaped like ``x``, in its dtype.

    Raises
    ------
    ValueError
        If ``value`` is not exactly as long as the selection. Nothing has been written.

    See Also
    --------
    masked_scatter_grad : Its gradient.
    masked_select : Reads the same places.

    Examples
    --------
    >>> import gradops
    >>> gradops.masked_scatter([1, 2, 3], [True, False, True], [8, 9])
    array([8, 2, 9])
    """
    array = call.array("x", x)
    flags, shape = _read_mask(call, mask, array.shape), array.shape
    values = call.array("value", value, dtypes.NATIVE[array.dtype])
    check_rank(call.op, "value", values.shape, 1)
    dst = call.result(out, array)
    if selection := select(call, flags, shape, shape, dst.nbytes)[0]:
        call.backend.check_count(selection, values.size, (_refuse_count, call.op, values.size))
        src = call.packed(array)
        spread: Any = zero(dst.dtype)
        if values.size:
            spread = call.empty(shape, dst.dtype) if call.is_in_place(array, dst) else dst
            call.backend.spread(call.packed(values, dst.dtype), selection, shape, spread)
        _replace(call, src, flags, spread, dst)
    elif values.size:
        _refuse_count(call.op, values.size, 0)
    return call.finish(dst)


def _check_out(call: Call, selection: Any, out: View) -> None:
    refusal = refuse_out, call.op, "out[1]", out.shape
    if not selection:
        refuse_out(*refusal[1:], 0)
        return
    call.backend.check_count(selection, out.size if out.ndim == 1 else -1, refusal)
    if out.ndim != 1:
        raise HopelessError


@operation(_gradients)
def masked_scatter_grad(
    call: Call,
    out_grad: ArrayLike,
    mask: ArrayLike,
    *,
    needs: Sequence[bool] = (True, True),
    out: Sequence[Any] | None = None,
) -> tuple[Any, Any]:
    """Return the gradients of :func:`masked_scatter`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    mask : array_like of bool, int8 or uint8
        The forward's mask.
    needs : pair of bool, default (True, True)
        Which gradients to compute. The others are ``None``.
    out : sequence of arrays, optional
        Receives the results. An entry that is ``None`` is allocated.

    Returns
    -------
    x_grad : array or None
        ``out_grad``, with zeros where ``mask`` is true.
    value_grad : array or None
        ``out_grad`` in those places.

    See Also
    --------
    masked_scatter : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.masked_scatter_grad([1.0, 2.0, 3.0], [True, False, True])
    (array([0., 2., 0.]), array([1., 3.]))
    """
    grad = call.array("out_grad", out_grad)
    flags, (declared, for_value) = _read_mask(call, mask, grad.shape), call.declared()
    entry = cast(Pieces, out).entries()[1] if out and cast(Pieces, out).count == 2 else None
    length, selection, shape = entry.size if entry else 0, None, grad.shape
    if for_value:
        selection, shape = select(call, flags, shape, shape, grad.nbytes)
        if entry:
            _check_out(call, selection, entry)
    is_open = selection and not entry  # only the running plan knows its length
    for_value = None if is_open else for_value and for_value._replace(shape=(length,))
    x_grad, value_grad = call.results(out, [declared, for_value])
    src = call.packed(grad) if grad.size else grad
    selected = call.backend.compress_all(src.reshape(shape), selection) if is_open else None
    if length and value_grad:
        call.backend.compress(src.reshape(shape), selection, value_grad, None)
    if x_grad and x_grad.size:
        _replace(call, src, flags, zero(src.dtype), x_grad)
    return x_grad and call.finish(x_grad), call.finish(value_grad) if value_grad else selected
