"""Copies that cast or divide."""

from gradops._core.backend import DType
from gradops._opencl import plan, walks
from gradops._opencl.array import View
from gradops._opencl.defines import describe, initialiser, kind_and_size, real_defines
from gradops._opencl.plan import VECTOR_BYTES, Launch, Limits, Program, ceil_div
from gradops._opencl.stream import Stream

BATCH = 4
VECTORS_OF_A_QUOTIENT = 4  # that a lane fills, so that its division costs nothing


def _program(limits: Limits, capacity: int, extent: int, *known: DType) -> Program:
    constants = [f"(dtype_t){initialiser(kind_and_size(dtype))}" for dtype in known]
    source, result = constants or ("from", "to")
    return plan.program(
        "convert dtypes cast",
        AXES=capacity,
        BATCH=BATCH,
        FROM=source,
        TO=result,
        index_t=limits.index_type(extent),
        **real_defines(limits),
    )


@plan.planner
def _plan_cast(
    layout: walks.CopyLayout, source: DType, result: DType, divisor: int, limits: Limits
) -> Launch:
    axes = walks.merge_axes(walks.copy_axes(layout))
    size = walks.size_of(axes)
    capacity = walks.walk_capacity(len(axes), size >= limits.small)
    known = (source, result) if size >= limits.huge else ()
    program = _program(limits, capacity, walks.extent(axes), *known)
    scalars = (walks.walk(axes, capacity), size, describe(source), describe(result), divisor)
    return Launch(program, "cast", ceil_div(size, limits.group * BATCH), scalars)


def cast(stream: Stream, src: View, dst: View, divisor: int) -> None:
    layout = (dst.shape, src.shape, src.strides, dst.strides)
    stream.launch(_plan_cast(layout, src.dtype, dst.dtype, divisor, stream.limits), src, dst)


@plan.planner
def _plan_fill(size: int, dtype: DType, divisor: int, limits: Limits) -> Launch:
    size *= dtype.itemsize
    share = limits.group * VECTORS_OF_A_QUOTIENT * VECTOR_BYTES
    program = _program(limits, walks.walk_capacity(1, large=False), 0)  # that of small casts
    scalars = (size, share, describe(dtype), divisor)
    return Launch(program, "fill_with_quotient", ceil_div(size, share), scalars)


def fill_with_quotient(stream: Stream, src: View, dst: View, divisor: int) -> None:
    """``src`` has one element, and ``dst`` starts at a multiple of ``VECTOR_BYTES``."""
    stream.launch(_plan_fill(dst.size, dst.dtype, divisor, stream.limits), src, dst)
