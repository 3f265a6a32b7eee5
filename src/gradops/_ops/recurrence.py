"""First-order linear recurrences."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from gradops._core.backend import Gradients, Recurrence
from gradops._core.call import Call, Result, is_literal, like, zero
from gradops._core.checks import check_axis, check_broadcasts, check_same_shape, check_sequence
from gradops._core.derivatives import last, through
from gradops._core.layout import merge_broadcast, pad_rank, splice
from gradops._core.operation import operation
from gradops._core.view import Shape, View


def _read_coefficient(call: Call, name: str, value: Any, target: Shape) -> View:
    wide = call.backend.wide if value is not None and is_literal(value) else None
    array = call.reals(name, value, wide)
    check_broadcasts(call.op, f"{name} of shape", array.shape, target)
    return array if wide is None else call.on_host().packed(array, wide)


def _read_coefficients(
    call: Call, a: Any, initial: Any, shape: Shape, axis: int
) -> tuple[View, View | None]:
    factors = _read_coefficient(call, "a", a, shape)
    return factors, initial and _read_coefficient(call, "initial", initial, splice(shape, axis))


def _arrange(
    call: Call,
    shape: Shape,
    axis: int,
    reverse: bool,
    like_a: Sequence[Any],
    like_initial: Sequence[Any],
) -> tuple[Shape, Recurrence, View | None, View | None]:
    """The states' shape, the coefficients and their gradients, with as few axes as their broadcasts
    allow. Each pair is a coefficient and the destination of its gradient."""
    arrays: list[Any] = []
    for coefficient, dst in (like_a, like_initial):
        arrays += [coefficient and call.packed(coefficient.unbroadcast()), dst]
    own = [each.shape if each else () for each in arrays]
    states = [pad_rank(each, len(shape) - 1) for each in own[2:]]
    shapes = [shape, *[pad_rank(each, len(shape)) for each in own[:2]]]
    shapes += [(*each[:axis], 1, *each[axis:]) for each in states]
    before = merge_broadcast(*[each[:axis] for each in shapes])
    after = merge_broadcast(*[each[axis + 1 :] for each in shapes])
    sides = zip(before, shapes, after, strict=True)
    shape, *merged = [(*outer, each[axis], *inner) for outer, each, inner in sides]
    a, a_grad, initial, initial_grad = [
        each and each.reshape(new) for each, new in zip(arrays, merged, strict=True)
    ]
    return shape, Recurrence(a, initial, len(before[0]), reverse), a_grad, initial_grad


def _gradients(a: Any) -> list[Result | None]:
    wanted = zip(check_sequence(a.op, "needs", a.needs, 3), (a.a, a.h, a.initial), strict=True)
    return [Result(x.shape, a.out_grad.dtype) if needed and x else None for needed, x in wanted]


_DERIVATIVE = through("linear_recurrence_grad", "a", "b", "initial", keeps=("a", "h", "initial"))


@operation(like("b"), _DERIVATIVE)
def linear_recurrence(
    call: Call,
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
    terms = call.reals("b", b)
    axis = check_axis(call.op, axis, terms.ndim)
    factors, start = _read_coefficients(call, a, initial, terms.shape, axis)
    dst = call.result(out, terms)
    if dst.size:
        shape, how, _, _ = _arrange(call, dst.shape, axis, reverse, (factors, None), (start, None))
        src, target = call.staged(terms, dst), dst.reshape(shape)
        call.backend.recur(target if src is dst else src.reshape(shape), target, how)
    return call.finish(dst)


@operation(_gradients, last("linear_recurrence", "h", "a", "initial"))
def linear_recurrence_grad(
    call: Call,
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
    grad, states = call.reals("out_grad", out_grad), call.reals("h", h)
    check_same_shape(call.op, "out_grad", grad.shape, states.shape)
    axis = check_axis(call.op, axis, grad.ndim)
    factors, start = _read_coefficients(call, a, initial, grad.shape, axis)
    dsts = call.results(out, call.declared())
    if not grad.size:
        for dst in dsts:
            if dst and dst.size:
                call.backend.fill(dst, zero(dst.dtype))
    elif any(dsts):
        pairs = (factors, dsts[0]), (start, dsts[2])
        shape, how, a_grad, initial_grad = _arrange(call, grad.shape, axis, reverse, *pairs)
        grads = Gradients(a_grad, dsts[1] and dsts[1].reshape(shape), initial_grad)
        grad, states = call.packed(grad).reshape(shape), call.packed(states).reshape(shape)
        call.backend.recur_grad(grad, states, how, grads)
    return tuple([dst and call.finish(dst) for dst in dsts])
