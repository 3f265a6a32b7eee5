"""Checking an index, and gathering by it."""

import math

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl import plan
from gradops._opencl.array import View, alignment_of
from gradops._opencl.copy import copy
from gradops._opencl.defines import BITS
from gradops._opencl.plan import VECTOR_BYTES, Launch, Limits, ceil_div
from gradops._opencl.slabs import plan_slabs
from gradops._opencl.stream import Stream

_NARROW = np.dtype(np.uint32)
RESOLVE_BATCH = 4


@plan.planner
def _plan_resolve(count: int, length: int, dtype: DType, limits: Limits) -> tuple[Launch, DType]:
    position = _NARROW if max(count, length) <= limits.narrow else dtypes.UINT64
    share = plan.round_up(ceil_div(count, limits.resident_groups), limits.group * RESOLVE_BATCH)
    program = plan.program("positions", position_t=BITS[position.itemsize], BATCH=RESOLVE_BATCH)
    scalars = (count, share, length, *plan.ints(dtype.itemsize, dtype.kind == "i"))
    return Launch(program, "resolve", ceil_div(count, share), scalars), position


def resolve_index(stream: Stream, index: View, length: int) -> tuple[View, int | None]:
    launch, dtype = _plan_resolve(index.size, length, index.dtype, stream.limits)
    positions = stream.scratch(index.shape, dtype)
    verdicts = stream.scratch((launch.groups,), dtypes.INT64)
    stream.launch(launch, index, positions, verdicts)
    found = stream.answer(verdicts)
    first_bad = found.item(found.argmin())
    if first_bad == index.size:
        return positions, None
    return positions, stream.download(index.part(first_bad, ())).item()


@plan.planner
def _plan_gather(
    shape: Shape, count: int, itemsize: int, position: DType, alignment: int, limits: Limits
) -> tuple[Launch, bool]:
    """The launch, and whether it can duplicate the source for less than a launch costs."""
    outer, length, inner = shape
    large = outer * count * inner >= limits.small
    word = math.gcd(VECTOR_BYTES if large else itemsize, alignment, inner * itemsize)
    inner, batch = inner * itemsize // word, plan.batch_for(word)
    slabs = plan_slabs((outer, length, inner), count * inner, word, batch, alignment, limits)
    program = plan.program(
        "slabs gather",
        item_t=BITS[word],
        position_t=BITS[position.itemsize],
        index_t=limits.index_type(outer * max(length, count) * inner),
        BATCH=batch,
        **slabs.defines,
    )
    scalars = (outer, length, plan.divisor(count), plan.divisor(inner), *slabs.scalars)
    duplicates = bool(slabs.defines["STAGE"]) or (not large and length <= count)
    return Launch(program, "gather", slabs.groups, scalars), duplicates


def gather(stream: Stream, src: View, positions: View, dst: View, duplicate: View | None) -> None:
    alignment = alignment_of(src.address, dst.address, duplicate.address if duplicate else 0)
    launch, duplicates = _plan_gather(
        src.shape, positions.size, src.dtype.itemsize, positions.dtype, alignment, stream.limits
    )
    stream.launch(launch, src, positions, dst, duplicate if duplicates else None)
    if duplicate is not None and not duplicates:
        copy(stream, src, duplicate)
