"""First-order linear recurrences."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradops._core import dtypes, inputs
from gradops._core.backend import Array, Gradients, Recurrence, Shape
from gradops._core.call import Call, out_entries, zero
from gradops._core.checks import check_axis, check_broadcasts, check_same_shape, check_sequence
from gradops._core.layout import merge_broadcast, pad_rank, unbroadcast
from gradops._core.operation import operation


def _read_coefficient(call: Call, name: str, value: Any, target: Shape) -> Array:
    array: Array
    if isinstance(value, (float, *inputs.PYTHON_VALUES)):  # no dtype of its own
        wide = call.backend.wide
        array = dtypes.cast(np.asarray(call.reals(name, value, wide)), wide)
    else:
        array = call.reals(name, value)
    check_broadcasts(call.op, f"{name} of shape", array.shape, target)
    return array


def _read_coefficients(
    call: Call, a: Any, initial: Any, shape: Shape, axis: int
) -> tuple[Array, Array | None]:
    factors, state = _read_coefficient(call, "a", a, shape), shape[:axis] + shape[axis + 1 :]
    return factors, None if initial is None else _read_coefficient(call, "initial", initial, state)


@lru_cache(maxsize=256)
def _merge(
    shape: Shape, axis: int, like_a: tuple[Shape, ...], like_initial: tuple[Shape, ...]
) -> tuple[int, list[Shape]]:
    """The axis and all the shapes again, with as few axes as their broadcasts allow."""
    states = [pad_rank(own, len(shape) - 1) for own in like_initial]
    shapes = [shape, *[pad_rank(own, len(shape)) for own in like_a]]
    shapes += [(*own[:axis], 1, *own[axis:]) for own in states]
    before = merge_broadcast(*[own[:axis] for own in shapes])
    after = merge_broadcast(*[own[axis + 1 :] for own in shapes])
    sides = zip(before, shapes, after, strict=True)
    return len(before[0]), [(*outer, own[axis], *inner) for outer, own, inner in sides]


def _arrange(
    call: Call,
    shape: Shape,
    axis: int,
    reverse: bool,
    like_a: Sequence[Array | None],
    like_initial: Sequence[Array | None],
) -> tuple[Shape, Recurrence[Array], Array | None, Array | None]:
    """The states' shape, the coefficients and their gradients, as the primitives take them.

    Each pair is a coefficient and the destination of its gradient.
    """
    arrays: list[Any] = []
    for coefficient, dst in (like_a, like_initial):
        arrays += [None if coefficient is None else call.packed(unbroadcast(coefficient)), dst]
    own = tuple([() if each is None else each.shape for each in arrays])
    axis, (shape, *merged) = _merge(shape, axis, own[:2], own[2:])
    a, a_grad, initial, initial_grad = [
        None if each is None else each.reshape(new)
        for each, new in zip(arrays, merged, strict=True)
    ]
    assert a is not None
    return shape, Recurrence(a, initial, axis, bool(reverse)), a_grad, initial_grad


@operation
def linear_recurrence(
    a: ArrayLike,
    b: ArrayLike,
    axis: int,
    *,
    initial: ArrayLike | None = None,
    reverse: bool = False,
    out: Any = None,
) -> Any:
    """Return the states ``h[t] = a[t] * h[t - 1] + b[t]`` along an axis.

    Parameters
    ----------
    a : array_like
        The factors. They broadcast to ``b``, so one discount may be a scalar.
    b : array_like
        The terms, in a real floating dtype.
    axis : int
        The axis of ``b`` along which ``t`` runs.
    initial : array_like, optional
        The state before the first step, 0 by default. It broadcasts to ``b`` without the axis.
    reverse : bool, default False
        Run from the last element to the first: ``h[t] = a[t] * h[t + 1] + b[t]``.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.
        It may be ``b`` itself.

    Returns
    -------
    h : array
        In the shape and dtype of ``b``.

    See Also
    --------
    linear_recurrence_grad : Its gradient.

    Notes
    -----
    The state is carried in float64. ``a`` and ``initial`` are Python numbers or have any real
    floating dtype; they are widened too, and never rounded to the dtype of ``b``.

    Examples
    --------
    Discounted returns, and a moving average that starts from 8:

    >>> import gradops
    >>> gradops.linear_recurrence(0.5, [1.0, 1.0, 1.0], 0, reverse=True)
    array([1.75, 1.5 , 1.  ])
    >>> gradops.linear_recurrence(0.5, [0.0, 0.0, 1.0], 0, initial=8)
    array([4., 2., 2.])
    """
    call = Call("linear_recurrence", a, b, initial, out)
    terms = call.reals("b", b)
    axis = check_axis(call.op, axis, terms.ndim)
    factors, start = _read_coefficients(call, a, initial, terms.shape, axis)
    dst = call.result(out, terms.shape, dtypes.NATIVE[terms.dtype], terms)
    if dst.size:
        shape, how, _, _ = _arrange(call, dst.shape, axis, reverse, (factors, None), (start, None))
        src, target = call.staged(terms, dst), dst.reshape(shape)
        call.backend.recur(target if src is dst else src.reshape(shape), target, how)
    return call.finish(dst)


@operation
def linear_recurrence_grad(
    out_grad: ArrayLike,
    a: ArrayLike,
    h: ArrayLike,
    axis: int,
    *,
    initial: ArrayLike | None = None,
    reverse: bool = False,
    needs: Sequence[bool] = (True, True, True),
    out: Sequence[Any] | None = None,
) -> tuple[Any, Any, Any]:
    """Return the gradients of :func:`linear_recurrence`.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    a : array_like
        The forward's factors.
    h : array_like
        The forward's result.
    axis : int
        The forward's axis.
    initial : array_like, optional
        The forward's initial state.
    reverse : bool, default False
        The forward's flag, unchanged.
    needs : three bools, default (True, True, True)
        Whether ``a_grad``, ``b_grad`` and ``initial_grad`` are wanted.
    out : three arrays or None, optional
        Receives the results. A ``None`` entry is allocated as usual; the entry of a result that is
        not needed must be ``None``.

    Returns
    -------
    a_grad, b_grad, initial_grad : array or None
        Each in the shape of its input, summed over the axes on which that was broadcast, and in
        the dtype of ``out_grad``. ``initial_grad`` is ``None`` without ``initial``.

    See Also
    --------
    linear_recurrence : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> h = gradops.linear_recurrence(0.5, [1.0, 1.0, 1.0], 0, initial=0.0)
    >>> gradops.linear_recurrence_grad([0.0, 0.0, 1.0], 0.5, h, 0, initial=0.0)
    (array(2.), array([0.25, 0.5 , 1.  ]), array(0.125))
    """
    op = "linear_recurrence_grad"
    outs = (None,) * 3 if out is None else check_sequence(op, "out", out_entries(op, out), 3)
    call = Call(op, out_grad, a, h, initial, *outs)
    grad, states = call.reals("out_grad", out_grad), call.reals("h", h)
    check_same_shape(op, "out_grad", grad.shape, states.shape)
    axis = check_axis(op, axis, grad.ndim)
    factors, start = _read_coefficients(call, a, initial, grad.shape, axis)
    wanted = zip(check_sequence(op, "needs", needs, 3), (factors, grad, start), strict=True)
    shapes = [each.shape if needed and each is not None else None for needed, each in wanted]
    dsts = call.results(outs, shapes, dtypes.NATIVE[grad.dtype])
    if not grad.size:
        for dst in dsts:
            if dst is not None and dst.size:
                call.backend.fill(dst, zero(dst.dtype))
    elif shapes != [None] * 3:
        pairs = (factors, dsts[0]), (start, dsts[2])
        shape, how, a_grad, initial_grad = _arrange(call, grad.shape, axis, reverse, *pairs)
        grads = Gradients(a_grad, None if dsts[1] is None else dsts[1].reshape(shape), initial_grad)
        grad, states = call.packed(grad).reshape(shape), call.packed(states).reshape(shape)
        call.backend.recur_grad(grad, states, how, grads)
    finished = [None if dst is None else call.finish(dst) for dst in dsts]
    return finished[0], finished[1], finished[2]
