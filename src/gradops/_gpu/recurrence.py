"""Linear recurrences as sweeps, and the sums that their broadcast coefficients' gradients are."""

import math
from functools import partial

from gradops._core import dtypes
from gradops._core.backend import Gradients, Recurrence
from gradops._core.chunked_grad import Window, cut_into_windows
from gradops._core.layout import (
    Axis,
    fold,
    merge_axes,
    splice,
    spread_strides,
)
from gradops._core.view import Shape, View
from gradops._gpu import walks
from gradops._gpu.copy import copy
from gradops._gpu.defines import describe
from gradops._gpu.generic_scan import AFFINE, STYLE, Options, Sweep, Task, plan_sweep, run_sweep
from gradops._gpu.launch import Walk, longs
from gradops._gpu.reduce import reduce
from gradops._gpu.stream import Stream


def _steps(array: View | None, rank: int) -> Shape:
    """The strides in elements, as broadcast."""
    if array is None:
        return (0,) * rank
    strides = spread_strides(array.shape, array.strides, rank)
    return tuple([step // array.dtype.itemsize for step in strides])


def _plan(
    stream: Stream, terms: View, how: Recurrence, options: Options, leaving: View | None
) -> tuple[Sweep, bytes]:
    """The sweep and its ``layouts_t``."""
    (a, initial, axis, _), limits = how, stream.limits
    axes = list(map(Axis, terms.shape, _steps(a, terms.ndim), _steps(initial, terms.ndim)))
    stride = axes.pop(axis).src
    axes = merge_axes(axes)
    capacity = walks.walk_capacity(len(axes), terms.size >= limits.huge)
    task = Task("linear_recurrence", options.state is not None, AFFINE, STYLE, axes=capacity)
    pitch = max(terms.strides[axis - 1] // terms.dtype.itemsize, 1)
    types = [describe(each.dtype if each else dtypes.FLOAT32) for each in (initial, leaving)]
    layouts = Walk(b"".join([walks.walk(axes, capacity), longs(stride), *types]))
    options = options._replace(steady=not stride)
    return plan_sweep(task, fold(terms.shape, axis), pitch, options, limits), layouts


def recur(stream: Stream, b: View, dst: View, how: Recurrence) -> None:
    sweep, layouts = _plan(stream, b, how, Options(how.reverse, how.a.dtype, b.dtype), None)
    run_sweep(stream, sweep, dst, [how.a, b, None, None, how.initial, None, None], layouts)


def _pull_back(stream: Stream, window: Window) -> None:
    grad, h, how, grads, entering = window
    (a_grad, b_grad, initial_grad), axis, wide = grads, how.axis, stream.limits.wide
    leaving, tracks = initial_grad, splice(grad.shape, axis, 1)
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


def recur_grad(stream: Stream, grad: View, h: View, how: Recurrence, grads: Gradients) -> None:
    wide = stream.limits.wide

    def step_bytes(grad: View, a_grad: View) -> int:
        held = grad.size * wide.itemsize
        if math.prod(a_grad.shape[: how.axis]) > 1:  # then its windows are not packed
            held += a_grad.size * a_grad.dtype.itemsize
        return held // grad.shape[how.axis]

    whole, new_state = Window(grad, h, how, grads), partial(stream.scratch, dtype=wide)
    windows = cut_into_windows(whole, new_state, step_bytes) or [whole]
    for window in stream.plan.sharing_scratch(windows):
        _pull_back(stream, window)
