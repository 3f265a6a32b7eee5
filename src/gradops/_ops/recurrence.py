"""First-order linear recurrences."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.backend import Recurrence
from gradops._core.call import Call, Result, is_literal, zero
from gradops._core.checks import check_axis, check_broadcasts, check_same_shape, check_sequence
from gradops._core.layout import pad_rank, splice
from gradops._core.operation import operation
from gradops._core.view import Shape, View
from gradops._ops.recurring import Gradients, merged, pull_back
from gradops._ops.scanning import resolve_offsets
from gradops._rules import batched_scans
from gradops._rules.recurrence import RECURRENCE, RECURRENCE_GRAD


def _has_complex(*arrays: Any) -> bool:
    return any(each and each.dtype.kind == "c" for each in arrays)


def _read_coefficient(call: Call, name: str, value: Any, target: Shape) -> View:
    wide = None
    if value is not None and is_literal(value):
        wide = dtypes.complex_if(value.dtype.kind == "c", dtypes.FLOAT64)
    array = call.floats(name, value, wide)
    check_broadcasts(call.op, f"{name} of shape", array.shape, target)
    return array if wide is None else call.on_host().packed(array, wide)


def _state_shape(own: Shape, rank: int, axis: int, offsets: View | None) -> Shape:
    """That of an initial state, with all the axes."""
    if offsets:
        return pad_rank(own, rank)
    own = pad_rank(own, rank - 1)
    return (*own[:axis], 1, *own[axis:])


def _read_recurrence(
    call: Call, shape: Shape, axis: int, a: Any, initial: Any, reverse: bool, offsets: Any
) -> Recurrence:
    axis = check_axis(call.op, axis, len(shape))
    factors = _read_coefficient(call, "a", a, shape)
    bounds = offsets and resolve_offsets(call, offsets, shape[axis])
    states = splice(shape, axis, offsets.size - 1) if bounds else splice(shape, axis)
    start = initial and _read_coefficient(call, "initial", initial, states)
    return Recurrence(factors, start, axis, reverse, bounds)


def _packed(call: Call, how: Recurrence, like: View) -> Recurrence:
    """With coefficients of the rank of ``like``, and complex if that is."""

    def packed(array: View) -> View:
        return call.packed(array.unbroadcast(), dtypes.complex_if(_has_complex(like), array.dtype))

    a, initial = packed(how.a), how.initial and packed(how.initial)
    if initial:
        initial = initial.reshape(_state_shape(initial.shape, like.ndim, how.axis, how.offsets))
    return how._replace(a=a.reshape(pad_rank(a.shape, like.ndim)), initial=initial)


def _states(a: Any) -> Result:
    is_complex = _has_complex(a.a, a.initial) and dtypes.NATIVE.get(a.b.dtype) in dtypes.REAL
    return Result(a.b.shape, dtypes.complex_if(True, a.b.dtype) if is_complex else a.b.dtype)


def _gradients(a: Any) -> list[Result | None]:
    wanted = zip(check_sequence(a.op, "needs", a.needs, 3), (a.a, a.h, a.initial), strict=True)
    dtype = a.out_grad.dtype
    if _has_complex(a.out_grad, a.a, a.h, a.initial):
        dtype = dtypes.complex_if(True, dtype)
    real = dtypes.real_parts(dtype)[0]
    return [
        Result(x.shape, dtype if i == 1 or _has_complex(x) else real) if needed and x else None
        for i, (needed, x) in enumerate(wanted)
    ]


@operation(_states, RECURRENCE, batched_scans.recurrence)
def linear_recurrence(
    call: Call,
    a: ArrayLike,
    b: ArrayLike,
    axis: int,
    *,
    initial: ArrayLike | None = None,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Return the states ``h[t] = a[t] * h[t - 1] + b[t]`` along an axis.

    Parameters
    ----------
    a : array_like
        The factors. They broadcast to ``b``, so one discount may be a scalar.
    b : array_like
        The terms, in a floating or complex dtype.
    axis : int
        The axis of ``b`` along which ``t`` runs.
    initial : array_like, optional
        The state before the first step, 0 by default. It broadcasts to ``b`` without the axis,
        or with ``offsets`` to ``b`` with the axis as long as the number of segments.
    reverse : bool, default False
        Run from the last element to the first: ``h[t] = a[t] * h[t + 1] + b[t]``.
    offsets : 1-D array_like of int, optional
        The bounds of segments, each of which starts from its own initial state. See :func:`cumsum`.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.
        It may be ``b`` itself.

    Returns
    -------
    h : array
        In the shape and dtype of ``b``, made complex if ``a`` or ``initial`` is.

    See Also
    --------
    linear_recurrence_grad : Its gradient.

    Notes
    -----
    The state is carried in float64. ``a`` and ``initial`` are Python numbers or have any
    floating or complex dtype; they are widened too, and never rounded to the dtype of ``b``.

    Where ``a[t]`` is 0, ``h[t]`` is ``b[t]``, even after a NaN. Where factors exceed 1 in
    magnitude, the steps are taken :ref:`one after another <run-order>`, which is slower.

    Examples
    --------
    Discounted returns, and a moving average that starts from 8:

    >>> import gradops
    >>> gradops.linear_recurrence(0.5, [1.0, 1.0, 1.0], 0, reverse=True)
    array([1.75, 1.5 , 1.  ])
    >>> gradops.linear_recurrence(0.5, [0.0, 0.0, 1.0], 0, initial=8)
    array([4., 2., 2.])

    Two packed sequences, each with its own start, and a quarter turn at every step:

    >>> gradops.linear_recurrence(0.5, [0.0, 0.0, 0.0], 0, initial=[8, 2], offsets=[0, 2, 3])
    array([4., 2., 1.])
    >>> gradops.linear_recurrence(1j, [1.0, 0.0, 0.0], 0)
    array([ 1.+0.j,  0.+1.j, -1.+0.j])
    """
    terms = call.floats("b", b)
    how = _read_recurrence(call, terms.shape, axis, a, initial, reverse, offsets)
    dst = call.result(out, terms)
    if dst.size:
        recurrence, (target,) = merged(_packed(call, how, dst), dst)
        src = call.staged(terms, dst)
        call.backend.recur(target if src is dst else src.reshape(target.shape), target, recurrence)
    return call.finish(dst)


@operation(_gradients, RECURRENCE_GRAD, batched_scans.recurrence)
def linear_recurrence_grad(
    call: Call,
    out_grad: ArrayLike,
    a: ArrayLike,
    h: ArrayLike,
    axis: int,
    *,
    initial: ArrayLike | None = None,
    reverse: bool = False,
    offsets: ArrayLike | None = None,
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
    offsets : 1-D array_like of int, optional
        The forward's offsets.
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

    Notes
    -----
    Nothing flows back across a factor of 0.

    If any array is complex, so is ``b_grad``; for a real ``b``, take its real part. The gradient of
    a real ``a`` or ``initial`` is real. As in PyTorch, that of a complex input is the loss's
    derivative by its real part, plus ``1j`` times that by its imaginary part.

    Examples
    --------
    >>> import gradops
    >>> h = gradops.linear_recurrence(0.5, [1.0, 1.0, 1.0], 0, initial=0.0)
    >>> gradops.linear_recurrence_grad([0.0, 0.0, 1.0], 0.5, h, 0, initial=0.0)
    (array(2.), array([0.25, 0.5 , 1.  ]), array(0.125))
    """
    grad, states = call.floats("out_grad", out_grad), call.floats("h", h)
    check_same_shape(call.op, "out_grad", grad.shape, states.shape)
    how = _read_recurrence(call, grad.shape, axis, a, initial, reverse, offsets)
    dsts = a_grad, b_grad, initial_grad = call.results(out, call.declared())
    if not grad.size:
        for dst in dsts:
            if dst and dst.size:
                call.backend.fill(dst, zero(dst.dtype))
    elif any(dsts):
        is_complex, rank = _has_complex(grad, states, *how[:2]), grad.ndim
        grad, states = [
            call.packed(each, dtypes.complex_if(is_complex, each.dtype)) for each in (grad, states)
        ]
        grads = Gradients(
            a_grad and a_grad.reshape(pad_rank(a_grad.shape, rank)),
            b_grad,
            initial_grad
            and initial_grad.reshape(_state_shape(initial_grad.shape, rank, how.axis, how.offsets)),
        )
        how = _packed(call, how, grad)
        with call.backend.reserving():
            pull_back(call, grad, states, how, grads)
    return tuple([dst and call.finish(dst) for dst in dsts])
