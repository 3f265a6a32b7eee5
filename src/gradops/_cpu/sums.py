"""Sums on the host: a call of the kernel for each stage, and again if float64 overflowed."""

from typing import Any

from gradops._core import dtypes
from gradops._core.backend import Backend
from gradops._core.layout import Axis, merge_axes, size_of
from gradops._core.sum_stages import Stage, plan_stages
from gradops._core.view import DType, View
from gradops._cpu.kernels import at_level, kind_of, number
from gradops._cpu.reserve import Reserve

_PLAIN, _WATCHED, _SHRINKS, _MENDS = 0, 1, 2, 4  # as in reduce/sum.pyx


def _along(array: View, axes: list[Axis]) -> View:
    shape, strides, _ = zip(*merge_axes([Axis(*axis[:2]) for axis in axes]), strict=True)
    return array.restride(shape, strides)


def _step(
    src: View, stage: Stage, dst: View, divisor: int, selected: tuple[View, ...]
) -> tuple[Any, ...]:
    """The kernel and its arguments, up to the mode."""
    dtype = selected[-1].dtype if selected else src.dtype
    terms = _along(src, [*stage.outer, *stage.summed, *stage.inner])
    arrays = (terms, None) if terms.is_packed and not selected else (None, terms)
    sums = dst.reshape((size_of(stage.outer), size_of(stage.inner)))
    options = size_of(stage.summed), kind_of(dst.dtype), dtype.kind == "u", divisor
    kernel = at_level("reduce.sum").reduce_for[number(dtype)](None)
    return kernel, *arrays, sums, *options, *(selected or (None,) * 3)


def _wide(result: DType) -> DType:
    if result not in dtypes.INEXACT:
        return dtypes.INT64
    return dtypes.complex_if(result.kind == "c", dtypes.FLOAT64)


def _run_watched(reserve: Reserve, steps: list[tuple[Any, ...]]) -> None:
    with reserve.taken_first():
        for step in steps:
            is_lost = reserve.run(*step, _WATCHED if step is steps[-1] else _PLAIN)
        for step in steps:
            mode = _SHRINKS * (step is steps[0]) | _MENDS * (step is steps[-1])
            reserve.run(*step, mode, unless=(is_lost, False))


def add_up(
    host: Backend,
    reserve: Reserve,
    src: View,
    dst: View,
    divisor: int,
    selected: tuple[View, ...] = (),
) -> None:
    """If the terms are ``selected`` (a mask, its counts, and values), ``src`` has their places."""
    wide = _wide(dst.dtype)
    is_float64 = (selected[-1] if selected else src).dtype in (dtypes.FLOAT64, dtypes.COMPLEX128)
    *earlier, last = plan_stages(src.shape, src.strides, dst.shape, wide.itemsize)
    steps = []
    for stage in earlier:
        sums = host.empty((size_of(stage.outer + stage.inner),), wide)
        steps.append(_step(src, stage, sums, 1, selected))
        src, selected = sums, ()
    size = dst.dtype.itemsize
    unordered = _along(dst, [Axis(n, step * size) for n, _, step in last.outer + last.inner])
    target = dst if unordered.is_contiguous else host.empty(unordered.shape, dst.dtype)
    steps.append(_step(src, last, target, divisor, selected))

    if not is_float64:
        for step in steps:
            reserve.run(*step, _PLAIN)
    else:
        _run_watched(reserve, steps)
    if target is not dst:
        host.copy(target, unordered)
