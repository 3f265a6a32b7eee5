"""Stacking and unstacking, each the other's gradient."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes
from gradops._core.backend import Array, DType, Shape
from gradops._core.call import Call, out_entries
from gradops._core.checks import (
    ShapeLike,
    check_axis,
    check_integer,
    check_same_shape,
    check_sequence,
    check_shape,
)
from gradops._core.layout import fold
from gradops._core.operation import operation
from gradops._ext import small

_PIECE_BYTES = 128  # the object that stands for a piece, even an empty one


def _unstack(
    op: str, name: str, x: ArrayLike, axis: int, num: int | None, out: Any
) -> tuple[Any, ...]:
    is_implied = num is None or (
        type(out) in (list, tuple) and type(num) is int and num == len(out)
    )
    if is_implied and (quick := small.unstack(x, axis, out)) is not None:
        return quick
    outs = out_entries(op, out)
    call = Call(op, x, *outs)
    array = call.array(name, x)
    axis = check_axis(op, axis, array.ndim)
    count = array.shape[axis]
    if num is not None and check_integer(op, "num", num) != count:
        raise ValueError(f"{op}: num is {num}, expected {count}, the length of axis {axis}")
    shape = array.shape[:axis] + array.shape[axis + 1 :]
    dtype = dtypes.NATIVE[array.dtype]
    if out is None:
        block = call.empty((count, *shape), dtype, is_result=True)
        if block.size:
            others = (*range(axis), *range(axis + 1, array.ndim))
            call.copy(array.transpose((axis, *others)) if axis else array, block)
        else:  # refuses at once more pieces than memory could hold
            np.empty(min(count * _PIECE_BYTES, sys.maxsize), np.uint8)
        return call.backend.export_rows(block)
    pieces = call.results(check_sequence(op, "out", outs, count), [shape] * count, dtype)
    if array.size:
        call.backend.split(call.packed(array).reshape(fold(array.shape, axis)), pieces)
    return tuple([call.finish(piece) for piece in pieces])


def _stacked_shape(op: str, name: str, arrays: Sequence[Array | None], axis: int) -> Shape | None:
    """The shape of the stack, or ``None`` if there is no array to tell it."""
    shape = None
    for i, array in enumerate(arrays):
        if array is None:
            continue
        if shape is None:
            shape = array.shape
        elif array.shape != shape:
            check_same_shape(op, f"{name}[{i}]", array.shape, shape)
    if shape is None:
        return None
    axis = check_axis(op, axis, len(shape) + 1)
    return (*shape[:axis], len(arrays), *shape[axis:])


def _common_dtype(op: str, name: str, arrays: Sequence[Array | None]) -> DType:
    present = list(dict.fromkeys([array.dtype for array in arrays if array is not None]))
    try:
        return dtypes.NATIVE[present[0] if len(present) == 1 else np.result_type(*present)]
    except TypeError as error:
        listed = ", ".join(map(str, present))
        raise TypeError(f"{op}: the dtypes in {name} ({listed}) have no common type") from error


def _stack(
    call: Call, arrays: Sequence[Array | None], axis: int, shape: Shape, dtype: DType, out: Any
) -> Any:
    folded = fold(shape, check_axis(call.op, axis, len(shape)))
    dst = call.result(out, shape, dtype)
    if dst.size:
        pieces = [None if array is None else call.readable(array, dtype) for array in arrays]
        call.backend.join(pieces, dst.reshape(folded))
    return call.finish(dst)


@operation
def unstack(
    x: ArrayLike, axis: int = 0, *, num: int | None = None, out: Sequence[Any] | None = None
) -> tuple[Any, ...]:
    """Split an array into its slices along an axis.

    Parameters
    ----------
    x : array_like
        An array of one or more axes.
    axis : int, default 0
        The axis to remove.
    num : int, optional
        The number of pieces that the caller expects.
    out : sequence of arrays or None, optional
        Receives the pieces, one entry each. A ``None`` entry is allocated as usual.

    Returns
    -------
    pieces : tuple of arrays
        Contiguous copies, not views of ``x``. They do not overlap, but may share one allocation,
        which lives for as long as any of them does.

    Raises
    ------
    ValueError
        If ``num`` is not the length of the axis.

    See Also
    --------
    unstack_grad : Its gradient.
    stack : Its inverse.

    Examples
    --------
    >>> import gradops
    >>> gradops.unstack([[1, 2, 3], [4, 5, 6]], 1)
    (array([1, 4]), array([2, 5]), array([3, 6]))
    """
    return _unstack("unstack", "x", x, axis, num, out)


@operation
def unstack_grad(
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
    op = "unstack_grad"
    grads = check_sequence(op, "out_grads", out_grads)
    if x_shape is None and dtype is None and (quick := small.stack(grads, axis, out)) is not None:
        return quick
    call = Call(op, *grads, out)
    result = call.dtype(dtype)
    arrays = [
        None if grad is None else call.array(f"out_grads[{i}]", grad, result)
        for i, grad in enumerate(grads)
    ]
    shape = _stacked_shape(op, "out_grads", arrays, axis)
    if shape is None:
        if x_shape is None or result is None:
            raise ValueError(f"{op}: out_grads holds no array, so x_shape and dtype are needed")
        shape = check_shape(op, "x_shape", x_shape)
        check_sequence(op, "out_grads", grads, shape[check_axis(op, axis, len(shape))])
    elif x_shape is not None and (expected := check_shape(op, "x_shape", x_shape)) != shape:
        raise ValueError(f"{op}: x_shape is {expected}, but out_grads stack to {shape}")
    if result is None:
        result = _common_dtype(op, "out_grads", arrays)
    return _stack(call, arrays, axis, shape, result, out)


@operation
def stack(xs: Sequence[ArrayLike], axis: int = 0, *, out: Any = None) -> Any:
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
    entries = check_sequence("stack", "xs", xs)
    if (quick := small.stack(entries, axis, out)) is not None:
        return quick
    call = Call("stack", *entries, out)
    arrays = [call.array(f"xs[{i}]", x) for i, x in enumerate(entries)]
    shape = _stacked_shape(call.op, "xs", arrays, axis)
    if shape is None:
        raise ValueError("stack: xs is empty, expected at least one array")
    return _stack(call, arrays, axis, shape, _common_dtype(call.op, "xs", arrays), out)


@operation
def stack_grad(
    out_grad: ArrayLike, axis: int = 0, *, out: Sequence[Any] | None = None
) -> tuple[Any, ...]:
    """Return the gradients of :func:`stack`: the slices of ``out_grad``.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    axis : int, default 0
        The forward's axis.
    out : sequence of arrays or None, optional
        Receives the pieces, one entry each. A ``None`` entry is allocated as usual.

    Returns
    -------
    x_grads : tuple of arrays
        One for each stacked array. They are contiguous copies, as from :func:`unstack`.

    See Also
    --------
    stack : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.stack_grad([[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]], 1)
    (array([1., 2., 3.]), array([4., 5., 6.]))
    """
    return _unstack("stack_grad", "out_grad", out_grad, axis, None, out)
