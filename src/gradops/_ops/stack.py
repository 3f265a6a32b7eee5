"""Stacking, which is also the gradient of unstacking."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import context, inputs
from gradops._core.call import Call, Result, holds_python_integers
from gradops._core.checks import ShapeLike, check_axis, check_same_shape, check_sequence
from gradops._core.layout import fold
from gradops._core.operation import dispatcher, operation
from gradops._core.view import DType, HostArray, Pieces, View
from gradops._rules import batched_axes
from gradops._rules.linear import linear

_LONG_ROW = 256  # bytes; pieces that leave shorter ones are packed, and then interleaved


def common_dtype(op: str, name: str, pieces: Pieces) -> DType:
    present = list(dict.fromkeys([each.dtype for each in pieces.distinct if each]))
    try:
        return present[0] if len(present) == 1 else np.result_type(*present)
    except TypeError as error:
        listed = ", ".join(map(str, present))
        raise TypeError(f"{op}: the dtypes in {name} ({listed}) have no common type") from error


def _stacked(a: Any, name: str, dtype: DType | None = None) -> Result:
    pieces = getattr(a, name)
    if not (arrays := [each for each in pieces.distinct if each]):
        return Result(a.x_shape, a.dtype)
    shape, axis = arrays[0].shape, check_axis(a.op, a.axis, len(arrays[0].shape) + 1)
    dtype = dtype or common_dtype(a.op, name, pieces)
    return Result((*shape[:axis], pieces.count, *shape[axis:]), dtype)


def _plan_packing(call: Call, x: ArrayLike, dtype: DTypeLike) -> Any:
    dst = call.result(None)
    call.copy(call.array("x", x), dst)
    return call.finish(dst)


_pack = dispatcher("stack", _plan_packing, lambda a: Result(a.x.shape, a.dtype))


def _plan_copying(call: Call, x: ArrayLike, target: ArrayLike) -> None:
    call.copy(call.array("x", x), call.array("target", target))


_copy = dispatcher("stack", _plan_copying, lambda a: None)


def _copy_each(arrays: Any, targets: HostArray) -> None:
    for pair in zip(arrays, targets, strict=True):
        _copy(pair, {}, context.host)


def make_ready(op: str, name: str, arrays: Any, given: Any, dtype: DType) -> tuple[Any, ...]:
    """With ``given``, Python's integers are cast by value."""
    ready = list(arrays)
    for i, array in enumerate(arrays):
        if (
            given
            and isinstance(given[i], inputs.PYTHON_VALUES)
            and inputs.are_integers(given[i], array)
        ):
            ready[i] = inputs.cast_by_value(op, f"{name}[{i}]", given[i], array, dtype)
        elif (
            array is not None
            and array.size
            and not (array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned)
        ):
            ready[i] = _pack((array, dtype), {}, context.host)
    return tuple(ready)


def places_of(pieces: Pieces) -> Sequence[int]:
    return pieces.places or range(pieces.count)


def read_pieces(call: Call, name: str, pieces: Pieces, dtype: Any) -> list[View | None]:
    return [
        call.array(f"{name}[{i}]", each, dtype)
        if each and not (pieces.memory and dtype is not None and holds_python_integers(each))
        else each
        for i, each in zip(places_of(pieces), pieces.distinct, strict=True)
    ]


def refuse_missing(op: str, pieces: Pieces) -> None:
    if not (entries := pieces.distinct):
        raise ValueError(f"{op}: xs is empty, expected at least one array")
    if None in entries:
        place = places_of(pieces)[entries.index(None)]
        raise TypeError(f"{op}: xs[{place}] is None, expected an array")


def _read_alike(call: Call, name: str, pieces: Pieces, dtype: Any) -> list[View | None]:
    arrays = read_pieces(call, name, pieces, dtype)
    like = next(filter(None, arrays), None)
    for i, each in zip(places_of(pieces), arrays, strict=True):
        if each and like:
            check_same_shape(call.op, f"{name}[{i}]", each.shape, like.shape)
    return arrays


def join(
    call: Call,
    name: str,
    pieces: Any,
    arrays: Sequence[Any],
    by_value: bool,
    dst: View,
    axis: int,
) -> None:
    """Pieces of one shape, into ``(outer, count, inner)``. The first ``axis`` axes are outer."""
    if not pieces.memory:
        pieces = [each and call.readable(each, dst.dtype) for each in arrays if dst.size]
    elif not all(each.is_packed and each.dtype == dst.dtype for each in arrays if each):
        is_plain = all(each and each.dtype == dst.dtype and each.ndim < 64 for each in arrays)
        # Each copy is a call of its own, which could fail after an `out` had been written.
        if is_plain and not call.plan.has_out and dst.size and dst.strides[1] >= _LONG_ROW:
            shape = arrays[0].shape
            whole = dst.reshape((*shape[:axis], pieces.count, *shape[axis:]))
            order = axis, *range(axis), *range(axis + 1, whole.ndim)
            call.plan.run(_copy_each, pieces.memory, whole.transpose(order))
            return
        arguments = call.op, name, pieces.memory, by_value and pieces.given, dst.dtype
        pieces = replace(pieces, memory=call.plan.run(make_ready, *arguments))
    if dst.size:
        call.backend.join(pieces, dst)


def _stack(
    call: Call, name: str, pieces: Any, arrays: Any, axis: int, by_value: bool, out: Any
) -> Any:
    dst = call.result(out)
    axis = check_axis(call.op, axis, dst.ndim)
    join(call, name, pieces, arrays, by_value, dst.reshape(fold(dst.shape, axis)), axis)
    return call.finish(dst)


@operation(lambda a: _stacked(a, "out_grads", a.dtype))
def unstack_grad(
    call: Call,
    out_grads: Sequence[ArrayLike | None],
    axis: int = 0,
    *,
    x_shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`unstack`: the pieces' gradients, stacked.

    Parameters
    ----------
    out_grads : sequence of array_like or None
        The gradient with respect to each piece. ``None``, for an unused piece, counts as zeros.
    axis : int, default 0
        The forward's axis.
    x_shape : tuple of int, optional
        The shape of the forward's ``x``. It is needed if ``out_grads`` holds no array, and checked
        otherwise.
    dtype : dtype, optional
        The result's dtype, to which the entries are cast under the ``same_kind`` rule. It is needed
        if ``out_grads`` holds no array. By default, the entries' common type.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of the shape of the forward's ``x``.

    See Also
    --------
    unstack : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.unstack_grad([[1.0, 2.0], None, [3.0, 4.0]], 1)
    array([[1., 0., 3.],
           [2., 0., 4.]])
    >>> gradops.unstack_grad([None, None], x_shape=(2,), dtype="float32")
    array([0., 0.], dtype=float32)
    """
    op, grads = call.op, cast(Pieces, out_grads)
    arrays = _read_alike(call, "out_grads", grads, dtype)
    if not any(arrays):
        if x_shape is None or dtype is None:
            raise ValueError(f"{op}: out_grads holds no array, so x_shape and dtype are needed")
        shape = call.declared().shape
        check_sequence(op, "out_grads", grads.distinct, shape[check_axis(op, axis, len(shape))])
    elif x_shape is not None and x_shape != (shape := call.declared().shape):
        raise ValueError(f"{op}: x_shape is {x_shape}, but out_grads stack to {shape}")
    return _stack(call, "out_grads", grads, arrays, axis, dtype is not None, out)


@operation(lambda a: _stacked(a, "xs"), linear("xs", "unstack"), batched_axes.stack)
def stack(call: Call, xs: Sequence[ArrayLike], axis: int = 0, *, out: Any = None) -> Any:
    """Join arrays of one shape along a new axis.

    Parameters
    ----------
    xs : sequence of array_like
        One or more arrays of the same shape.
    axis : int, default 0
        The place of the new axis in the result.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    stacked : array
        In the dtype that ``numpy.result_type`` gives for the arrays.

    See Also
    --------
    stack_grad : Its gradient.
    unstack : Its inverse.

    Examples
    --------
    >>> import gradops
    >>> gradops.stack([[1, 2, 3], [4, 5, 6]], 1)
    array([[1, 4],
           [2, 5],
           [3, 6]])
    """
    pieces = cast(Pieces, xs)
    refuse_missing(call.op, pieces)
    return _stack(call, "xs", xs, _read_alike(call, "xs", pieces, None), axis, False, out)
