"""Unstacking, which is also the gradient of stacking."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradops._core import dtypes, overlap
from gradops._core.call import Call, Result
from gradops._core.checks import check_axis
from gradops._core.layout import fold, splice
from gradops._core.operation import operation
from gradops._core.view import HostArray, View
from gradops._rules import batched_axes
from gradops._rules.linear import linear

_PIECE_BYTES = 128  # the object that stands for a piece, even an empty one


def _slices(a: Any, x: Any) -> Result:
    axis = check_axis(a.op, a.axis, len(x.shape))
    return Result(splice(x.shape, axis), x.dtype, x.shape[axis])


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
    if out.memory and x.size:
        _unstack_into_uniform(call, x, moved, axis, out)
        return out.given
    pieces = call.results(out, [piece] * int(out.count))
    if x.size:
        call.backend.split(call.packed(x).reshape(fold(x.shape, axis)), pieces)
    return tuple([call.finish(each) for each in pieces])


@operation(lambda a: _slices(a, a.x), linear("x", "stack"), batched_axes.unstack)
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
