"""Joining arrays along an axis and cutting one apart, each the other's gradient."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core.call import Call, Result, zero
from gradops._core.checks import ShapeLike, check_axis, check_rank, check_same_shape
from gradops._core.layout import fold, splice
from gradops._core.operation import operation
from gradops._core.view import Buffer, HostArray, Pieces, Shape, View
from gradops._ops.stack import (
    common_dtype,
    join,
    make_ready,
    places_of,
    read_pieces,
    refuse_missing,
)
from gradops._rules import batched_axes
from gradops._rules.linear import CONCAT, SPLIT


def _lengths(op: str, pieces: Pieces, axis: int) -> Shape:
    like = cast(View, pieces.distinct[0])
    for i, each in zip(places_of(pieces), pieces.distinct, strict=True):
        check_rank(op, f"xs[{i}]", cast(View, each).shape, len(like.shape))
    return tuple([each.shape[axis] for each in pieces.distinct if each])


def _concatenated(a: Any) -> Result:
    shape = a.xs.distinct[0].shape
    axis = check_axis(a.op, a.axis, len(shape))
    length = shape[axis] * a.xs.count if a.xs.memory else sum(_lengths(a.op, a.xs, axis))
    return Result(splice(shape, axis, length), common_dtype(a.op, "xs", a.xs))


def _rejoined(a: Any) -> Result:
    if not (like := next(filter(None, a.out_grads.distinct), None)):
        if a.x_shape is None or a.dtype is None:
            raise ValueError(f"{a.op}: out_grads holds no array, so x_shape and dtype are needed")
        return Result(a.x_shape, a.dtype)
    shape = splice(like.shape, check_axis(a.op, a.axis, len(like.shape)), sum(a.sizes))
    return Result(shape, a.dtype or common_dtype(a.op, "out_grads", a.out_grads))


def _parts(a: Any, x: Any) -> list[Result]:
    axis = check_axis(a.op, a.axis, len(x.shape))
    return [Result(splice(x.shape, axis, size), x.dtype) for size in a.sizes]


def _check_total(op: str, sizes: Shape, shape: Shape, axis: int) -> None:
    if (total := sum(sizes)) != shape[axis]:
        raise ValueError(
            f"{op}: sizes add up to {total}, expected {shape[axis]}, the length of axis {axis}"
        )


def _windows(whole: View, axis: int, sizes: Shape) -> Iterator[View]:
    return (whole.window(axis, *bounds) for bounds in pairwise(accumulate(sizes, initial=0)))


def _as_stack(whole: View, axis: int, count: int) -> View:
    outer, length, inner = fold(whole.shape, axis)
    return whole.reshape((outer, count, length // count * inner))


def _move_parts(call: Call, whole: View, axis: int, parts: Sequence[View], joins: bool) -> None:
    outer, length, inner = fold(whole.shape, axis)
    matrix = whole.reshape((outer, length * inner))
    call.backend.move_parts(matrix, [each for each in parts if each.size], joins)


def _concat(
    call: Call, name: str, pieces: Pieces, arrays: Any, sizes: Shape, axis: int, out: Any
) -> Any:
    """``sizes`` are those of the ``arrays``."""
    dst = call.result(out)
    for i, each, size in zip(places_of(pieces), arrays, sizes, strict=True):
        if each:
            check_same_shape(call.op, f"{name}[{i}]", each.shape, splice(dst.shape, axis, size))
    if pieces.memory or (sizes and all(size == sizes[0] for size in sizes)):
        by_value = name == "out_grads"
        join(call, name, pieces, arrays, by_value, _as_stack(dst, axis, pieces.count), axis)
    elif dst.size and all(x and x.dtype == dst.dtype and call.is_packed(x) for x in arrays):
        _move_parts(call, dst, axis, arrays, True)
    elif dst.size:
        for each, window in zip(arrays, _windows(dst, axis, sizes), strict=True):
            if window.size:
                call.copy(each or View(Buffer(zero(dst.dtype), True), (), dst.dtype), window)
    return call.finish(dst)


def _join_unlike(op: str, arrays: Any, given: Any, sizes: Shape, axis: int, dst: HostArray) -> None:
    """Where all that are not ``None`` have one shape, a plan does not know which those are."""
    arrays = make_ready(op, "out_grads", arrays, given, dst.dtype)
    windows = np.split(dst, list(accumulate(sizes[:-1])), axis)
    for i, (each, window) in enumerate(zip(arrays, windows, strict=True)):
        if each is not None:
            check_same_shape(op, f"out_grads[{i}]", each.shape, window.shape)
    for each, window in zip(arrays, windows, strict=True):
        window[...] = 0 if each is None else each


def _split(call: Call, x: View, sizes: Any, axis: int, out: Any) -> tuple[Any, ...]:
    axis = check_axis(call.op, axis, x.ndim)
    _check_total(call.op, sizes, x.shape, axis)
    dsts = call.results(out, call.declared())
    if x.size and x.is_packed and all(size == sizes[0] for size in sizes):
        call.backend.split(_as_stack(call.packed(x), axis, len(sizes)), dsts)
    elif x.size and x.is_packed:
        _move_parts(call, call.packed(x), axis, dsts, False)
    elif x.size:
        for window, dst in zip(_windows(call.backend.load(x), axis, sizes), dsts, strict=True):
            if dst.size:
                call.backend.copy(window, dst)
    return tuple(map(call.finish, dsts))


@operation(_concatenated, CONCAT, batched_axes.stack)
def concat(call: Call, xs: Sequence[ArrayLike], axis: int = 0, *, out: Any = None) -> Any:
    """Return the arrays ``xs`` joined along an axis that they have.

    Parameters
    ----------
    xs : sequence of array_like
        At least one. Their shapes differ only along the axis.
    axis : int, default 0
        The axis to join them along.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    joined : array
        In the dtype that NumPy would promote theirs to.

    See Also
    --------
    concat_grad : Its gradient.
    stack : Joins along a new axis.

    Examples
    --------
    >>> import gradops
    >>> gradops.concat([[1, 2], [3]])
    array([1, 2, 3])
    """
    pieces = cast(Pieces, xs)
    refuse_missing(call.op, pieces)
    arrays = read_pieces(call, "xs", pieces, None)
    axis = check_axis(call.op, axis, len(call.declared().shape))
    return _concat(call, "xs", pieces, arrays, _lengths(call.op, pieces, axis), axis, out)


@operation(lambda a: _parts(a, a.out_grad))
def concat_grad(
    call: Call,
    out_grad: ArrayLike,
    sizes: ShapeLike,
    axis: int = 0,
    *,
    out: Sequence[Any] | None = None,
) -> tuple[Any, ...]:
    """Return the gradients of :func:`concat`: a :func:`split`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    sizes : sequence of int
        The lengths of the forward's arrays along the axis.
    axis : int, default 0
        The forward's axis.
    out : sequence of arrays, optional
        Receives the results. An entry that is ``None`` is allocated.

    Returns
    -------
    grads : tuple of arrays
        One for each of them, in the dtype of ``out_grad``.

    See Also
    --------
    concat : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.concat_grad([1.0, 2.0, 3.0], [2, 1])
    (array([1., 2.]), array([3.]))
    """
    return _split(call, call.array("out_grad", out_grad), sizes, axis, out)


@operation(lambda a: _parts(a, a.x), SPLIT, batched_axes.unstack)
def split(
    call: Call, x: ArrayLike, sizes: ShapeLike, axis: int = 0, *, out: Sequence[Any] | None = None
) -> tuple[Any, ...]:
    """Return copies of consecutive parts of ``x`` along an axis.

    Parameters
    ----------
    x : array_like
        The array to cut.
    sizes : sequence of int
        The lengths of the parts, which add up to that of the axis. They are not the places of the
        cuts, which ``numpy.split`` takes.
    axis : int, default 0
        The axis to cut along.
    out : sequence of arrays, optional
        Receives the results. An entry that is ``None`` is allocated.

    Returns
    -------
    parts : tuple of arrays
        Each is contiguous, and has memory of its own.

    See Also
    --------
    split_grad : Its gradient.

    Examples
    --------
    >>> import gradops
    >>> gradops.split([1, 2, 3], [2, 1])
    (array([1, 2]), array([3]))
    """
    return _split(call, call.array("x", x), sizes, axis, out)


@operation(_rejoined)
def split_grad(
    call: Call,
    out_grads: Sequence[ArrayLike | None],
    sizes: ShapeLike,
    axis: int = 0,
    *,
    x_shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`split`: a :func:`concat`.

    Parameters
    ----------
    out_grads : sequence of array_like or None
        The gradient with respect to each part. ``None`` counts as zeros.
    sizes, axis
        The forward's.
    x_shape : tuple of int, optional
        The shape of the forward's ``x``.
    dtype : dtype, optional
        The result's dtype. It and ``x_shape`` are needed if every gradient is ``None``.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        By default in the dtype that NumPy would promote those of the gradients to.

    See Also
    --------
    split : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.split_grad([None, [3.0]], [2, 1])
    array([0., 0., 3.])
    """
    grads, lengths = cast(Pieces, out_grads), cast(Shape, sizes)
    if grads.count != len(lengths):
        raise ValueError(f"{call.op}: out_grads has {grads.count} entries, expected {len(lengths)}")
    arrays, shape = read_pieces(call, "out_grads", grads, dtype), call.declared().shape
    axis = check_axis(call.op, axis, len(shape))
    _check_total(call.op, lengths, shape, axis)
    if x_shape is not None and x_shape != shape:
        raise ValueError(f"{call.op}: x_shape is {x_shape}, but out_grads join to {shape}")
    if grads.memory and any(size != lengths[0] for size in lengths):
        dst = call.result(out)
        call.plan.run(_join_unlike, call.op, grads.memory, grads.given, lengths, axis, dst)
        return call.finish(dst)
    return _concat(call, "out_grads", grads, arrays, lengths[: len(arrays)], axis, out)
