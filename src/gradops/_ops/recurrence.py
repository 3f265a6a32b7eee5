"""First-order linear recurrences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradops._core import dtypes, inputs
from gradops._core.backend import Array, Recurrence, Shape
from gradops._core.call import Call, out_entries, zero
from gradops._core.checks import check_axis, check_broadcasts, check_same_shape, check_sequence
from gradops._core.layout import fold, pad_rank, unbroadcast
from gradops._core.operation import operation
from gradops._ops.reduce import sum_into


def _stretchable(own: Shape, full: Shape) -> Shape:
    """The least that ``own`` must be broadcast to for each element to serve one run of ``full``."""
    kept = max([k + 1 for k, length in enumerate(own) if length != 1], default=0)
    return full[:kept] + own[kept:]


class _Coefficient:
    """``a`` or ``initial``: an input that broadcasts to the states."""

    __slots__ = ("_array", "_axis", "_call", "_has_axis", "_padded", "_states", "shape")

    def __init__(self, call: Call, name: str, value: Any, states: Shape, axis: int) -> None:
        self._call, self._states, self._axis = call, states, axis
        if isinstance(value, (float, *inputs.PYTHON_VALUES)):  # no dtype of its own
            wide = call.backend.wide
            self._array: Array = dtypes.cast(np.asarray(call.reals(name, value, wide)), wide)
        else:
            self._array = call.reals(name, value)
        self.shape, self._has_axis = self._array.shape, name == "a"
        target = states if self._has_axis else states[:axis] + states[axis + 1 :]
        check_broadcasts(call.op, f"{name} of shape", self.shape, target)
        self._padded = self._pad(self.shape)

    def _pad(self, shape: Shape) -> Shape:
        """To the rank of the states."""
        if self._has_axis:
            return pad_rank(shape, len(self._states))
        padded = pad_rank(shape, len(self._states) - 1)
        return (*padded[: self._axis], 1, *padded[self._axis :])

    def _stretchable(self, own: Shape) -> Shape:
        axis, states = self._axis, self._states
        before = _stretchable(own[:axis], states[:axis])
        return (*before, own[axis], *_stretchable(own[axis + 1 :], states[axis + 1 :]))

    def folded(self, has_grad: bool) -> Array:
        """As a ``Recurrence`` holds it. A zero stride broadcasts, unless a gradient is due."""
        call, array = self._call, self._array if has_grad else unbroadcast(self._array)
        own = self._pad(array.shape)
        array, shape = call.packed(array).reshape(own), self._stretchable(own)
        return call.expanded(array, shape).reshape(fold(shape, self._axis))

    def grad_target(self, dst: Array) -> Array:
        """Where the primitive puts the gradient: ``dst``, unless it must be summed further."""
        shape = self._stretchable(self._padded)
        target = dst if shape == self._padded else self._call.empty(shape, self._call.backend.wide)
        return target.reshape(fold(shape, self._axis))

    def settle_grad(self, target: Array, dst: Array) -> None:
        if target.size != dst.size:
            call, terms = self._call, target.reshape(self._stretchable(self._padded))
            sums = call.empty(self.shape, target.dtype)
            sum_into(call, terms, self._padded, sums, 1)
            call.backend.copy(sums, dst)


def _read_coefficients(
    call: Call, a: Any, initial: Any, states: Shape, axis: int
) -> tuple[_Coefficient, _Coefficient | None]:
    factors = _Coefficient(call, "a", a, states, axis)
    return factors, None if initial is None else _Coefficient(
        call, "initial", initial, states, axis
    )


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
        first = None if start is None else start.folded(False)
        how = Recurrence(factors.folded(False), first, bool(reverse))
        src, target = call.staged(terms, dst), dst.reshape(fold(dst.shape, axis))
        call.backend.recur(target if src is dst else src.reshape(target.shape), target, how)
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
        folded = fold(grad.shape, axis)
        grad, states = call.packed(grad).reshape(folded), call.packed(states).reshape(folded)
        _differentiate(call, grad, states, factors, start, bool(reverse), dsts)
    a_grad, b_grad, initial_grad = [None if dst is None else call.finish(dst) for dst in dsts]
    return a_grad, b_grad, initial_grad


def _differentiate(
    call: Call,
    grad: Array,
    states: Array,
    factors: _Coefficient,
    start: _Coefficient | None,
    reverse: bool,
    dsts: Sequence[Array | None],
) -> None:
    a_grad, b_grad, initial_grad = dsts
    initial = None if start is None else start.folded(initial_grad is not None)
    how = Recurrence(factors.folded(a_grad is not None), initial, reverse)
    pairs = [(factors, a_grad), (start, initial_grad)]
    targets = [
        None if each is None or dst is None else each.grad_target(dst) for each, dst in pairs
    ]
    b_target = None if b_grad is None else b_grad.reshape(grad.shape)
    call.backend.recur_grad(grad, states, how, targets[0], b_target, targets[1])
    for (each, dst), target in zip(pairs, targets, strict=True):
        if each is not None and dst is not None and target is not None:
            each.settle_grad(target, dst)
