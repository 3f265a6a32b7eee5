"""Linear recurrences as sweeps, and the sums that their broadcast coefficients' gradients are."""

import math

from gradops._core import dtypes
from gradops._core.backend import DType, Recurrence, Shape
from gradops._opencl import plan
from gradops._opencl.array import View
from gradops._opencl.copy import copy
from gradops._opencl.defines import describe
from gradops._opencl.reduce import reduce
from gradops._opencl.stream import Stream
from gradops._opencl.sweep import AFFINE, STYLE, Options, Sweep, Task, plan_sweep, run_sweep

_FORWARD = Task("recurrence", False, AFFINE, STYLE)
_GRADIENT = _FORWARD._replace(gradient=True)
# Factors that rows or columns share get their gradient from a stretch of the axis at a time, whose
# wide products take this much and a part of the array's size.
PRODUCT_BYTES = 12 << 20
PRODUCT_PART = 32


def _window(array: View, start: int, stop: int) -> View:
    """``array[:, start:stop]``."""
    outer, _, inner = array.shape
    return array.part(start * inner, ()).restride((outer, stop - start, inner), array.strides)


def _stretch(array: View | None, shape: Shape) -> bytes:
    """A ``stretch_t``, for an array that stands for ``shape``."""
    if array is None:
        return 2 * plan.divisor(1) + plan.longs(0, 0) + describe(dtypes.FLOAT32)
    (rows, _, columns), (outer, _, inner) = array.shape, shape
    pitch = array.strides[0] // array.dtype.itemsize
    ratios = plan.divisor(outer // rows) + plan.divisor(inner // columns)
    return ratios + plan.longs(pitch, columns) + describe(array.dtype)


def _layouts(
    shape: Shape, a: View, entering: View | None, initial: View | None, leaving: DType
) -> bytes:
    """A ``layouts_t``."""
    return b"".join(_stretch(each, shape) for each in (a, entering, initial)) + describe(leaving)


def recur(stream: Stream, b: View, dst: View, how: Recurrence[View]) -> None:
    a, initial, reverse = how
    options = Options(reverse, a.dtype, b.dtype, steady=a.shape[1] == 1)
    sweep = plan_sweep(_FORWARD, b.shape, math.prod(b.shape[1:]), options, stream.limits)
    operands = [a, b, initial, None, None, None, None]
    run_sweep(stream, sweep, dst, operands, _layouts(b.shape, a, initial, None, b.dtype))


def _sum_stretches(stream: Stream, terms: View, dst: View) -> None:
    """Add up the terms that each element of ``dst`` stands for."""
    (outer, length, inner), (rows, steps, columns) = terms.shape, dst.shape
    terms = terms.reshape((rows, outer // rows, length, columns, inner // columns))
    sums = dst if dst.is_packed else stream.scratch(dst.shape, dst.dtype)
    reduce(stream, terms, sums.reshape((rows, 1, steps, columns, 1)), 1)
    if sums is not dst:
        copy(stream, sums, dst)


def _plan_grad(
    stream: Stream, grad: View, h: View, how: Recurrence[View], product: DType | None, sums: bool
) -> Sweep:
    steady = how.a.shape[1] == 1
    options = Options(
        not how.reverse, how.a.dtype, grad.dtype, h.dtype, product, steady=steady, sums=sums
    )
    pitch = max(grad.strides[0] // grad.dtype.itemsize, 1)
    return plan_sweep(_GRADIENT, grad.shape, pitch, options, stream.limits)


def _pull_back(
    stream: Stream,
    grad: View,
    h: View,
    how: Recurrence[View],
    a_grad: View | None,
    b_grad: View | None,
    entering: View | None,
    leaving: View | None,
) -> None:
    """The gradient passes from the state ``entering`` to ``leaving``, which are ``(outer, 1,
    inner)``. The other arrays may be windows."""
    (outer, length, inner), wide = grad.shape, stream.limits.wide
    is_direct = a_grad is None or (a_grad.shape == grad.shape and a_grad.is_packed)
    sums = not is_direct and how.a.shape[1] == 1
    product = None if a_grad is None else (a_grad.dtype if is_direct else wide)
    sweep = _plan_grad(stream, grad, h, how, product, sums)
    shape = (outer, sweep.spans if sums else length, inner)
    products = a_grad if is_direct else stream.scratch(shape, wide)
    layouts = _layouts(grad.shape, how.a, entering, how.initial, (leaving or grad).dtype)
    operands = [how.a, grad, entering, h, how.initial, leaving, products]
    run_sweep(stream, sweep, b_grad, operands, layouts)
    if a_grad and products and not is_direct:
        _sum_stretches(stream, products, a_grad)


def _pull_back_in_windows(
    stream: Stream,
    grad: View,
    h: View,
    how: Recurrence[View],
    a_grad: View,
    b_grad: View | None,
    leaving: View | None,
) -> None:
    (outer, length, inner), wide = grad.shape, stream.limits.wide
    room = PRODUCT_BYTES + grad.size * grad.dtype.itemsize // PRODUCT_PART
    size = plan.floor_power_of_two(max(1, room // (outer * inner * wide.itemsize)))
    starts = range(0, length, size)[:: 1 if how.reverse else -1]
    states = [stream.scratch((outer, 1, inner), wide) for _ in starts[1:3]]
    entering = None
    for turn, start in enumerate(starts):
        stop, is_last = min(start + size, length), start == starts[-1]
        before = stop if how.reverse else start - 1
        initial = how.initial if is_last else _window(h, before, before + 1)
        state = leaving if is_last else states[turn % 2]
        terms, own, a, own_a_grad = [
            _window(each, start, stop) for each in (grad, h, how.a, a_grad)
        ]
        own_b_grad = b_grad and _window(b_grad, start, stop)
        own_how = Recurrence(a, initial, how.reverse)
        _pull_back(stream, terms, own, own_how, own_a_grad, own_b_grad, entering, state)
        entering = state


def recur_grad(
    stream: Stream,
    grad: View,
    h: View,
    how: Recurrence[View],
    a_grad: View | None,
    b_grad: View | None,
    initial_grad: View | None,
) -> None:
    outer, _, inner = grad.shape
    leaving = initial_grad
    if initial_grad and initial_grad.size < outer * inner:
        leaving = stream.scratch((outer, 1, inner), stream.limits.wide)
    if a_grad and a_grad.shape[1] > 1 and a_grad.size < grad.size:
        _pull_back_in_windows(stream, grad, h, how, a_grad, b_grad, leaving)
    else:
        _pull_back(stream, grad, h, how, a_grad, b_grad, None, leaving)
    if initial_grad and leaving and leaving is not initial_grad:
        _sum_stretches(stream, leaving, initial_grad)
