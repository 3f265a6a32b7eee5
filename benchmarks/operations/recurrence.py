"""linear_recurrence and its gradient, with a factor for each element, or fewer that broadcast."""

import importlib
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import Case
from ..data import Draw
from .description import Arguments, Idiom, Operation, When, anywhere, numba_loop
from .scan import WIDE_SLICE, suits_triton, triton_scan

DISCOUNT = 0.95
DISCOUNTS = (0.9, 1)
LONGEST_GPU_LOOP = 2**14  # each step is a launch

# From (xp, a, b, reverse) to the states from zero, all with time on axis 0. `a` may be a float.
Solver = Callable[[Any, Any, Any, bool], Any]


def _is_scalar(a: Any) -> bool:
    return isinstance(a, float)


def _loop(xp: Any, a: Any, b: Any, reverse: bool) -> Any:
    """One vector operation a step, on contiguous slices."""
    is_torch = xp.__name__ == "torch"
    pack = (lambda x: x.contiguous()) if is_torch else xp.ascontiguousarray
    a, b = a if _is_scalar(a) else pack(a), pack(b)
    h, steps = xp.empty_like(b), range(len(b))[:: -1 if reverse else 1]
    h[steps[0]] = b[steps[0]]
    for before, t in itertools.pairwise(steps):
        if not is_torch:
            xp.add(xp.multiply(a if _is_scalar(a) else a[t], h[before], out=h[t]), b[t], out=h[t])
        elif _is_scalar(a):
            xp.add(b[t], h[before], alpha=a, out=h[t])
        else:
            xp.addcmul(b[t], a[t], h[before], out=h[t])
    return h


def _blocked(xp: Any, a: Any, b: Any, reverse: bool) -> Any:
    """For narrow arrays: a loop within all blocks at once, then one from block to block."""
    length, rest, order = len(b), b.shape[1:], slice(None, None, -1 if reverse else 1)
    size = math.isqrt(length)

    def blocks(x: Any) -> Any:
        padded = xp.pad(x[order], [(0, -length % size), *[(0, 0)] * len(rest)])
        return xp.ascontiguousarray(padded.reshape(-1, size, *rest).swapaxes(0, 1))

    factors = blocks(xp.broadcast_to(xp.asarray(a, b.dtype), b.shape))
    h, gains = _loop(xp, factors, blocks(b), False), factors.cumprod(0)
    ends = _loop(xp, gains[-1][:, None], h[-1][:, None], False)[:, 0]
    h[:, 1:] += gains[:, 1:] * ends[:-1]
    return h.swapaxes(0, 1).reshape(-1, *rest)[:length][order]


def _lfilter(xp: Any, a: Any, b: Any, reverse: bool) -> Any:
    order = slice(None, None, -1 if reverse else 1)
    coefficients = xp.array([1], b.dtype), xp.array([1, -a], b.dtype)
    lfilter = importlib.import_module("scipy.signal").lfilter
    if b.ndim == 1 or b.strides[0] > b.itemsize:
        return lfilter(*coefficients, b[order], 0)[order]
    return lfilter(*coefficients, b[order].T, -1).T[order]  # its result is in C order


def _doubling(xp: Any, a: Any, b: Any, reverse: bool) -> Any:
    """Hillis and Steele's scan. A discount stops it early, once its power is negligible."""
    h, distance = b.clone(), 1
    a = a if _is_scalar(a) else a.clone()
    while distance < len(b) and not (_is_scalar(a) and a < 1e-9):
        early, late = slice(-distance), slice(distance, None)
        source, target = (late, early) if reverse else (early, late)
        h[target] += (a if _is_scalar(a) else a[target]) * h[source]
        if _is_scalar(a):
            a *= a
        else:
            a[target] = a[target] * a[source]
        distance *= 2
    return h


def _jax_scan(xp: Any, a: Any, b: Any, reverse: bool) -> Any:
    def step(h: Any, pair: Any) -> Any:
        return ((a if _is_scalar(a) else pair[0]) * h + pair[1],) * 2

    pairs = (None if _is_scalar(a) else a, b)
    return xp.lax.scan(step, xp.numpy.zeros_like(b[0]), pairs, reverse=reverse)[1]


def _jax_associative(xp: Any, a: Any, b: Any, reverse: bool) -> Any:
    def combine(early: Any, late: Any) -> Any:
        return early[0] * late[0], late[0] * early[1] + late[1]

    if _is_scalar(a):
        a = xp.numpy.full((len(b), *[1] * (b.ndim - 1)), a, b.dtype)
    return xp.lax.associative_scan(combine, (a, b), reverse)[1]


def _triton(xp: Any, a: Any, b: Any, reverse: bool) -> Any:
    """In the order of memory."""
    axis = sum(step > b.stride(0) for step in b.stride())
    return triton_scan(a.swapaxes(0, axis), b.swapaxes(0, axis), axis, reverse).swapaxes(0, axis)


def _is_wide(case: Case, on_gpu: bool) -> bool:
    is_wide = case.elements // case.length >= WIDE_SLICE
    return is_wide and not (on_gpu and case.length > LONGEST_GPU_LOOP)


def _solvers(scalar: bool) -> list[tuple[str, str, Solver, When]]:
    return [
        ("numpy", "scipy.signal.lfilter", _lfilter, lambda _, on_gpu: scalar and not on_gpu),
        ("numpy torch", "loop", _loop, _is_wide),
        ("numpy", "blocked loop", _blocked, lambda *where: not (scalar or _is_wide(*where))),
        ("torch", "doubling", _doubling, lambda _, on_gpu: on_gpu),
        ("torch", "Triton scan", _triton, lambda *where: not scalar and suits_triton(*where)),
        ("jax", "scan", _jax_scan, lambda case, on_gpu: not on_gpu or _is_wide(case, on_gpu)),
        ("jax", "associative_scan", _jax_associative, anywhere),
    ]


def _time_first(x: Any, axis: int) -> Any:
    return x if _is_scalar(x) else x.swapaxes(0, axis)


def _forward(solve: Solver, xp: Any, a: Any) -> Any:
    return solve(xp, _time_first(a.a, a.axis), _time_first(a.b, a.axis), False).swapaxes(0, a.axis)


def _backward(solve: Solver, xp: Any, a: Any) -> Any:
    np = getattr(xp, "numpy", xp)
    factors = a.a if _is_scalar(a.a) else np.roll(a.a.conj(), -1, a.axis)
    b_grad = solve(xp, _time_first(factors, a.axis), _time_first(a.out_grad, a.axis), True)
    b_grad = b_grad.swapaxes(0, a.axis)

    def part(x: Any, steps: slice) -> Any:
        return x[(*[slice(None)] * a.axis, steps)]

    terms = part(b_grad, slice(1, None)) * part(a.h, slice(-1)).conj()
    if _is_scalar(a.a):
        return terms.sum(), b_grad
    return np.concatenate([0 * part(b_grad, slice(1)), terms], a.axis), b_grad


def _operations(scalar: bool) -> list[Operation]:
    def operation(name: str, compute: Callable[[Solver, Any, Any], Any], *arrays: str) -> Operation:
        def arguments(case: Case, draw: Draw) -> Arguments:
            a = DISCOUNT if scalar else draw.values(case.shape, *DISCOUNTS)
            return {"a": a, **{each: draw.values(case.shape) for each in arrays}, "axis": case.axis}

        idioms = [
            Idiom(libraries, label, partial(compute, solve), when)
            for libraries, label, solve, when in _solvers(scalar)
        ]
        if compute is _forward and not scalar:
            idioms.append(numba_loop(lambda xp, a: xp.linear_recurrence(a.a, a.b, a.axis)))
        elif not scalar:
            idioms.append(
                numba_loop(lambda xp, a: xp.linear_recurrence_grad(a.out_grad, a.a, a.h, a.axis))
            )
        prefix = "discounted " if scalar else ""
        kinds = "f" if scalar and compute is _backward else "fc"  # all results have one dtype
        return Operation(name, arguments, idioms, rounds=True, kinds=kinds, prefix=prefix)

    return [
        operation("linear_recurrence", _forward, "b"),
        operation("linear_recurrence_grad", _backward, "out_grad", "h"),
    ]


def _broadcast(discounted: Operation) -> Operation:
    """For the memory suites, which have no peers. The factors lack the case's `shared` axes."""

    def arguments(case: Case, draw: Draw) -> Arguments:
        shape = tuple(1 if k in case.shared else n for k, n in enumerate(case.shape))
        return {**discounted.arguments(case, draw), "a": draw.values(shape, *DISCOUNTS)}

    return replace(discounted, arguments=arguments, idioms=[], prefix="broadcast ")


_DISCOUNTED = _operations(scalar=True)
OPERATIONS = [*_operations(scalar=False), *_DISCOUNTED, *map(_broadcast, _DISCOUNTED)]
