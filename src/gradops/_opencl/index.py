"""Checking an index, and gathering by it."""

import math

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl import plan
from gradops._opencl.array import View, alignment_of
from gradops._opencl.copy import copy
from gradops._opencl.defines import BITS, UINT32
from gradops._opencl.plan import VECTOR_BYTES, Launch, Limits, Program, ceil_div
from gradops._opencl.slabs import plan_slabs
from gradops._opencl.stream import Stream

RESOLVE_BATCH = 4


def _position_dtype(count: int, length: int, limits: Limits) -> DType:
    return UINT32 if max(count, length) <= limits.narrow else dtypes.UINT64


def _program(position: DType) -> Program:
    return plan.program("index positions", position_t=BITS[position.itemsize], BATCH=RESOLVE_BATCH)


@plan.planner
def _plan_resolve(
    count: int, length: int, wrap: bool, dtype: DType, limits: Limits
) -> tuple[Launch, DType]:
    position = _position_dtype(count, length, limits)
    share = plan.round_up(ceil_div(count, limits.resident_groups), limits.group * RESOLVE_BATCH)
    bounds = (-length if wrap else 0, length)
    scalars = (count, share, *bounds, *plan.ints(dtype.itemsize, dtype.kind == "i"))
    return Launch(_program(position), "resolve", ceil_div(count, share), scalars), position


def resolve_index(stream: Stream, index: View, length: int, wrap: bool) -> tuple[View, int | None]:
    launch, dtype = _plan_resolve(index.size, length, wrap, index.dtype, stream.limits)
    positions = stream.scratch(index.shape, dtype)
    verdicts = stream.scratch((launch.groups,), dtypes.INT64)
    stream.launch(launch, index, positions, verdicts)
    found = stream.answer(verdicts)
    first_bad = found.item(found.argmin())
    if first_bad == index.size:
        return positions, None
    return positions, stream.download(index.part(first_bad, ())).item()


def flatten(stream: Stream, positions: View, length: int) -> View:
    """3-D positions along an axis of ``length``, as positions in the flattened array."""
    (outer, count, inner), total = positions.shape, positions.size
    dtype = _position_dtype(total, outer * length * inner, stream.limits)
    flat = stream.scratch((total,), dtype)
    sizes = (total, plan.divisor(count), plan.divisor(inner), length)
    groups = ceil_div(total, stream.limits.group * RESOLVE_BATCH)
    scalars = (*sizes, plan.Int32(positions.dtype.itemsize))
    stream.launch(Launch(_program(dtype), "flatten", groups, scalars), positions, flat)
    return flat


@plan.planner
def _plan_gather(
    shape: Shape, taken: Shape, itemsize: int, position: DType, alignment: int, limits: Limits
) -> tuple[Launch, bool]:
    """The launch, and whether it can duplicate the source for less than a launch costs."""
    outer, length, inner = shape
    rows, count, columns = taken if len(taken) == 3 else (1, *taken, 1)
    large = outer * count * inner >= limits.small
    widest = VECTOR_BYTES if large and columns == 1 else itemsize
    word = math.gcd(widest, alignment, inner * itemsize)
    inner, batch = inner * itemsize // word, plan.batch_for(word)
    slabs = plan_slabs((outer, length, inner), count * inner, word, batch, alignment, limits)
    program = plan.program(
        "slabs gather",
        item_t=BITS[word],
        position_t=BITS[position.itemsize],
        index_t=limits.index_type(outer * max(length, count) * inner),
        APART=len(taken) == 3 or not large,
        BATCH=batch,
        **slabs.defines,
    )
    steps = (count * columns if rows > 1 else 0, columns)
    scalars = (outer, length, plan.divisor(count), plan.divisor(inner), *slabs.scalars, *steps)
    duplicates = bool(slabs.defines["STAGE"]) or (not large and length <= count)
    return Launch(program, "gather", slabs.groups, scalars), duplicates


def gather(stream: Stream, src: View, positions: View, dst: View, duplicate: View | None) -> None:
    alignment = alignment_of(src.address, dst.address, duplicate.address if duplicate else 0)
    launch, duplicates = _plan_gather(
        src.shape, positions.shape, src.dtype.itemsize, positions.dtype, alignment, stream.limits
    )
    stream.launch(launch, src, positions, dst, duplicate if duplicates else None)
    if duplicate is not None and not duplicates:
        copy(stream, src, duplicate)
