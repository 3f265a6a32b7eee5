"""Linear recurrences as sweeps, and the sums that their broadcast coefficients' gradients are."""

import math
from functools import partial
from typing import Any

from gradops._core import dtypes
from gradops._core.backend import Gradients, Recurrence, Shape
from gradops._core.layout import fold
from gradops._core.windows import pull_back_in_windows, state_shape
from gradops._opencl import plan, walks
from gradops._opencl.array import View
from gradops._opencl.copy import copy
from gradops._opencl.defines import describe
from gradops._opencl.reduce import reduce
from gradops._opencl.reserve import Reserve
from gradops._opencl.stream import Stream
from gradops._opencl.sweep import AFFINE, STYLE, Options, Sweep, Task, plan_sweep, run_sweep


def _steps(array: View | None, rank: int) -> Shape:
    """The strides in elements, as broadcast."""
    if array is None:
        return (0,) * rank
    pairs = zip(array.shape, array.strides, strict=True)
    return tuple([step // array.dtype.itemsize if length > 1 else 0 for length, step in pairs])


def _plan(
    stream: Stream, terms: View, how: Recurrence[View], options: Options, leaving: View | None
) -> tuple[Sweep, bytes]:
    """The sweep and its ``layouts_t``."""
    (a, initial, axis, _), limits = how, stream.limits
    axes = list(map(walks.Axis, terms.shape, _steps(a, terms.ndim), _steps(initial, terms.ndim)))
    stride = axes.pop(axis).src
    axes = walks.merge_axes(axes)
    capacity = walks.walk_capacity(len(axes), terms.size >= limits.huge)
    task = Task("recurrence", options.state is not None, AFFINE, STYLE, axes=capacity)
    pitch = max(terms.strides[axis - 1] // terms.dtype.itemsize, 1)
    types = [describe(each.dtype if each else dtypes.FLOAT32) for each in (initial, leaving)]
    layouts = plan.Walk(b"".join([walks.walk(axes, capacity), plan.longs(stride), *types]))
    options = options._replace(steady=not stride)
    return plan_sweep(task, fold(terms.shape, axis), pitch, options, limits), layouts


def recur(stream: Stream, b: View, dst: View, how: Recurrence[View]) -> None:
    sweep, layouts = _plan(stream, b, how, Options(how.reverse, how.a.dtype, b.dtype), None)
    run_sweep(stream, sweep, dst, [how.a, b, None, None, how.initial, None, None], layouts)


def _pull_back(
    grad: View,
    h: View,
    how: Recurrence[View],
    grads: Gradients[View],
    entering: View | None,
    stream: Stream,
) -> None:
    (a_grad, b_grad, initial_grad), axis, wide = grads, how.axis, stream.limits.wide
    leaving, tracks = initial_grad, state_shape(grad.shape, axis)
    if initial_grad and initial_grad.size < math.prod(tracks):
        leaving = stream.scratch(tracks, wide)
    is_direct = a_grad is None or (a_grad.shape == grad.shape and a_grad.is_packed)
    sums = a_grad is not None and not is_direct and a_grad.shape[axis] == 1
    product = None if a_grad is None else (a_grad.dtype if is_direct else wide)
    options = Options(not how.reverse, how.a.dtype, grad.dtype, h.dtype, product, sums=sums)
    sweep, layouts = _plan(stream, grad, how, options, leaving)
    shape = (*tracks[:axis], sweep.spans, *tracks[axis + 1 :]) if sums else grad.shape
    products = a_grad if is_direct else stream.scratch(shape, wide)
    operands = [how.a, grad, entering, h, how.initial, leaving, products]
    run_sweep(stream, sweep, b_grad, operands, layouts)
    for terms, dst in [(products, a_grad), (leaving, initial_grad)]:
        if terms and dst and terms is not dst:
            totals = dst if dst.is_packed else stream.scratch(dst.shape, dst.dtype)
            reduce(stream, terms, totals, 1)
            if totals is not dst:
                copy(stream, totals, dst)


def recur_grad(
    stream: Stream, grad: View, h: View, how: Recurrence[View], grads: Gradients[View]
) -> None:
    wide = stream.limits.wide

    def step_bytes(grad: View, a_grad: View) -> int:
        held = grad.size * wide.itemsize
        if math.prod(a_grad.shape[: how.axis]) > 1:  # then its windows are not packed
            held += a_grad.size * a_grad.dtype.itemsize
        return held // grad.shape[how.axis]

    def pull_back(rehearses: bool, *window: Any) -> None:
        (reserve.rehearse if rehearses else reserve.perform)(partial(_pull_back, *window))

    reserve = Reserve(stream)
    new_state = partial(stream.scratch, dtype=wide)
    pull_back_in_windows(pull_back, new_state, step_bytes, grad, h, how, grads)
