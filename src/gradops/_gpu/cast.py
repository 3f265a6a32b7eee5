"""Copies that cast or divide."""

from gradops._core.layout import ceil_div, copy_axes, merge_axes, size_of
from gradops._core.view import DType, View
from gradops._gpu import walks
from gradops._gpu.defines import describe, initialiser, kind_and_size, real_defines
from gradops._gpu.launch import VECTOR_BYTES, Launch, Limits, Program, planner, program_of
from gradops._gpu.stream import Stream

BATCH = 4
VECTORS_OF_A_QUOTIENT = 4  # that a lane fills, so that its division costs nothing


def _program(limits: Limits, capacity: int, extent: int, *known: DType) -> Program:
    constants = [f"NEW(dtype_t){initialiser(kind_and_size(dtype))}" for dtype in known]
    source, result = constants or ("from", "to")
    return program_of(
        "copy/cast",
        AXES=capacity,
        BATCH=BATCH,
        FROM=source,
        TO=result,
        index_t=limits.index_type(extent),
        **real_defines(limits),
    )


@planner
def _plan_cast(
    layout: walks.CopyLayout, source: DType, result: DType, divisor: int, limits: Limits
) -> Launch:
    axes = merge_axes(copy_axes(*layout))
    size = size_of(axes)
    capacity = walks.walk_capacity(len(axes), size >= limits.small)
    known = (source, result) if size >= limits.huge or limits.specialises else ()
    program = _program(limits, capacity, walks.extent(axes), *known)
    scalars = (walks.walk(axes, capacity), size, describe(source), describe(result), divisor)
    return Launch(program, "cast", ceil_div(size, limits.group * BATCH), scalars)


def cast(stream: Stream, src: View, dst: View, divisor: int) -> None:
    layout = (dst.shape, src.shape, src.strides, dst.strides)
    stream.launch(_plan_cast(layout, src.dtype, dst.dtype, divisor, stream.limits), src, dst)


@planner
def _plan_fill(size: int, dtype: DType, divisor: int, limits: Limits) -> Launch:
    size *= dtype.itemsize
    share = limits.group * VECTORS_OF_A_QUOTIENT * VECTOR_BYTES
    known = (dtype, dtype) if limits.specialises else ()
    program = _program(limits, walks.walk_capacity(1, large=False), 0, *known)  # as small casts
    scalars = (size, share, describe(dtype), divisor)
    return Launch(program, "fill_with_quotient", ceil_div(size, share), scalars)


def fill_with_quotient(stream: Stream, src: View, dst: View, divisor: int) -> None:
    """``src`` has one element, and ``dst`` starts at a multiple of ``VECTOR_BYTES``."""
    stream.launch(_plan_fill(dst.size, dst.dtype, divisor, stream.limits), src, dst)
