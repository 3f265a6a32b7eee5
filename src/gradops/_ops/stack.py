"""Stacking and unstacking, each the other's gradient."""

import sys
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import dtypes, overlap
from gradops._core.call import Call, Result
from gradops._core.checks import ShapeLike, check_axis, check_same_shape, check_sequence
from gradops._core.derivatives import linear
from gradops._core.layout import fold, splice
from gradops._core.operation import operation
from gradops._core.view import DType, HostArray, Pieces, View

_PIECE_BYTES = 128  # the object that stands for a piece, even an empty one


def _slices(a: Any, x: Any) -> Result:
    axis = check_axis(a.op, a.axis, len(x.shape))
    return Result(splice(x.shape, axis), x.dtype, x.shape[axis])


def _stacked(a: Any, name: str, dtype: DType | None = None) -> Result:
    pieces = getattr(a, name)
    if not (arrays := [each for each in pieces.distinct if each]):
        return Result(a.x_shape, a.dtype)
    shape, present = arrays[0].shape, list(dict.fromkeys([each.dtype for each in arrays]))
    axis = check_axis(a.op, a.axis, len(shape) + 1)
    try:
        dtype = dtype or (present[0] if len(present) == 1 else np.result_type(*present))
    except TypeError as error:
        listed = ", ".join(map(str, present))
        raise TypeError(f"{a.op}: the dtypes in {name} ({listed}) have no common type") from error
    return Result((*shape[:axis], pieces.count, *shape[axis:]), dtype)


def _assign_rows(outs: Sequence[HostArray], block: HostArray) -> None:
    for out, row in zip(outs, block, strict=True):
        out[...] = row


def _unstack_into_uniform(call: Call, x: View, moved: View, axis: int, out: Any) -> None:
    """In a time and with a plan that hardly grow with the number of pieces."""
    first = call.check_out("out[0]", out.distinct[0], moved.shape[1:], dtypes.NATIVE[x.dtype])
    is_apart = not x.buffer.relation
    if is_apart and out.spacing is not None:
        block = first.restride(moved.shape, (out.spacing, *first.strides))
        if overlap.is_nested(block):
            call.copy(moved, block)
            return
    call.keep_apart(out)
    if is_apart and first.is_packed:
        call.backend.split(call.packed(x).reshape(fold(x.shape, axis)), out)
    else:
        call.plan.run(_assign_rows, out.memory, _copy(call, moved))


def _copy(call: Call, x: View) -> View:
    block = call.empty(x.shape, dtypes.NATIVE[x.dtype], is_result=True)
    if block.size:
        call.copy(x, block)
    return block


def _unstack(call: Call, x: View, axis: int, out: Any) -> Any:
    piece, axis = call.declared(), check_axis(call.op, axis, x.ndim)
    moved = x.transpose((axis, *range(axis), *range(axis + 1, x.ndim)))
    if out is None:
        if not x.size:  # refuses at once more pieces than memory could hold
            call.plan.run(np.empty, min(piece.copies * _PIECE_BYTES, sys.maxsize), np.uint8)
        return call.backend.export_rows(_copy(call, moved))
    if out.count != piece.copies:
        raise ValueError(f"{call.op}: out has {out.count} entries, expected {piece.copies}")
    if out.memory and x.size and not call.backend.is_remote:
        _unstack_into_uniform(call, x, moved, axis, out)
        return out.given
    pieces = call.results(out, [piece] * int(out.count))
    if x.size:
        call.backend.split(call.packed(x).reshape(fold(x.shape, axis)), pieces)
    return tuple([call.finish(each) for each in pieces])


def _stack(call: Call, name: str, pieces: Any, axis: int, dtype: Any, out: Any) -> Any:
    first = pieces.memory and pieces.distinct[0]
    is_ready = first and call.is_packed(first) and (dtype is None or dtype == first.dtype)
    entries = pieces.distinct if is_ready else pieces.entries()
    arrays = [each and call.array(f"{name}[{i}]", each, dtype) for i, each in enumerate(entries)]
    present = [(i, each) for i, each in enumerate(arrays) if each]
    for i, array in present:
        check_same_shape(call.op, f"{name}[{i}]", array.shape, present[0][1].shape)
    dst = call.result(out)
    if dst.size:
        ready = pieces if is_ready else [each and call.readable(each, dst.dtype) for each in arrays]
        call.backend.join(ready, dst.reshape(fold(dst.shape, check_axis(call.op, axis, dst.ndim))))
    return call.finish(dst)


@operation(lambda a: _slices(a, a.x), linear("x", "stack"))
def unstack(
    call: Call,
    x: ArrayLike,
    axis: int = 0,
    *,
    num: int | None = None,
    out: Sequence[Any] | None = None,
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
    array = call.array("x", x)
    if num is not None and num != (count := call.declared().copies):
        axis %= array.ndim
        raise ValueError(f"unstack: num is {num}, expected {count}, the length of axis {axis}")
    pieces: tuple[Any, ...] = _unstack(call, array, axis, out)
    return pieces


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
    if not any(grads.distinct):
        if x_shape is None or dtype is None:
            raise ValueError(f"{op}: out_grads holds no array, so x_shape and dtype are needed")
        shape = call.declared().shape
        check_sequence(op, "out_grads", grads.distinct, shape[check_axis(op, axis, len(shape))])
    elif x_shape is not None and x_shape != (shape := call.declared().shape):
        raise ValueError(f"{op}: x_shape is {x_shape}, but out_grads stack to {shape}")
    return _stack(call, "out_grads", grads, axis, dtype, out)


@operation(lambda a: _stacked(a, "xs"), linear("xs", "unstack"))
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
    if not (entries := cast(Pieces, xs).distinct):
        raise ValueError("stack: xs is empty, expected at least one array")
    if None in entries:
        raise TypeError(f"stack: xs[{entries.index(None)}] is None, expected an array")
    return _stack(call, "xs", xs, axis, None, out)


@operation(lambda a: _slices(a, a.out_grad))
def stack_grad(
    call: Call, out_grad: ArrayLike, axis: int = 0, *, out: Sequence[Any] | None = None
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
    pieces: tuple[Any, ...] = _unstack(call, call.array("out_grad", out_grad), axis, out)
    return pieces
