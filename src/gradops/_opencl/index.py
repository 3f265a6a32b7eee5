"""Checking an index, gathering by it, and scatter-adding by it."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl import plan
from gradops._opencl.array import View, alignment_of
from gradops._opencl.copy import copy
from gradops._opencl.defines import BITS, Defines, real_parts, sum_defines
from gradops._opencl.plan import VECTOR_BYTES, Launch, Limits, ceil_div
from gradops._opencl.sort import sort
from gradops._opencl.stream import Stream

_NARROW = np.dtype(np.uint32)

SECTOR_BYTES = 32  # the least that a GPU reads from memory
STAGE_BYTES = (
    16384  # short slabs are staged this much at a time, which leaves a unit fully occupied
)
RESERVED_LOCAL_BYTES = 1024  # drivers keep some local memory for themselves
# With more destinations than this for each entry, only those that are hit get lanes.
SPARSEST_INDEX = 2
# A lane waits for memory every four terms, so segments of about this length get a work-group...
LONG_SEGMENT = 512
# ...with this many columns, as many as its other lanes can supply while one lane adds.
LONG_WIDTH = 8
LARGEST_PACK = 8  # each column of a pack takes a wide sum in registers


@plan.planner
def _plan_resolve(count: int, length: int, dtype: DType, limits: Limits) -> tuple[Launch, DType]:
    position = _NARROW if max(count, length) <= limits.narrow_positions else dtypes.UINT64
    share = max(limits.group * 4, ceil_div(count, limits.units * plan.RESIDENT_GROUPS))
    program = plan.program("positions", position_t=BITS[position.itemsize])
    scalars = (count, share, length, *plan.ints(dtype.itemsize, dtype.kind == "i"))
    return Launch(program, "resolve", ceil_div(count, share), scalars), position


def resolve_index(stream: Stream, index: View, length: int) -> tuple[View, int | None]:
    launch, dtype = _plan_resolve(index.size, length, index.dtype, stream.limits)
    positions = stream.scratch(index.shape, dtype)
    verdicts = stream.scratch((launch.groups,), dtypes.INT64)
    stream.launch(launch, index, positions, verdicts)
    first_bad = min(stream.download(verdicts).tolist())
    if first_bad == index.size:
        return positions, None
    return positions, int(stream.download(index.reshape(()).shifted(first_bad * index.strides[0])))


class Slabs(NamedTuple):
    """How work-groups share the results of a kernel that uses slabs.cl."""

    groups: int
    defines: Defines
    scalars: tuple[Any, ...]


def _plan_slabs(
    shape: Shape, results: int, word: int, batch: int, alignment: int, limits: Limits
) -> Slabs:
    """Each slab of ``shape``, which counts words, is read for this many ``results``."""
    outer, length, inner = shape
    size = length * inner * word
    if (
        outer * results >= limits.small
        and inner * word < SECTOR_BYTES
        and size <= min(results * SECTOR_BYTES, limits.local_bytes - RESERVED_LOCAL_BYTES)
        and outer >= limits.units
    ):
        per_group = STAGE_BYTES // max(size, results * word)
        slabs = max(1, min(per_group, outer // (limits.units * plan.RESIDENT_GROUPS)))
        defines: Defines = {"STAGED": 1, "stage_t": BITS[math.gcd(VECTOR_BYTES, alignment, size)]}
        stage = cl.LocalMemory(slabs * size)
        return Slabs(ceil_div(outer, slabs), defines, (slabs * results, slabs, stage))
    share = limits.group * batch
    scalars = (share, 0, cl.LocalMemory(VECTOR_BYTES))
    return Slabs(ceil_div(outer * results, share), {"STAGED": 0, "stage_t": "uint"}, scalars)


@plan.planner
def _plan_gather(
    shape: Shape, count: int, itemsize: int, position: DType, alignment: int, limits: Limits
) -> tuple[Launch, bool]:
    """The launch, and whether it reads all of the source, and so can duplicate it."""
    outer, length, inner = shape
    large = outer * count * inner >= limits.small
    word = math.gcd(VECTOR_BYTES if large else itemsize, alignment, inner * itemsize)
    inner, batch = inner * itemsize // word, plan.batch_for(word)
    slabs = _plan_slabs((outer, length, inner), count * inner, word, batch, alignment, limits)
    types = {"item_t": BITS[word], "position_t": BITS[position.itemsize]}
    program = plan.program("slabs gather", BATCH=batch, **types, **slabs.defines)
    scalars = (outer, length, plan.divisor(count), plan.divisor(inner), *slabs.scalars)
    return Launch(program, "gather", slabs.groups, scalars), bool(slabs.defines["STAGED"])


def gather(stream: Stream, src: View, positions: View, dst: View, duplicate: View | None) -> None:
    alignment = alignment_of(src.address, dst.address, duplicate.address if duplicate else 0)
    launch, duplicates = _plan_gather(
        src.shape, positions.size, src.dtype.itemsize, positions.dtype, alignment, stream.limits
    )
    stream.launch(launch, src, positions, dst, duplicate)
    if duplicate is not None and not duplicates:
        copy(stream, src, duplicate)


class Scatter(NamedTuple):
    sparse: bool
    slots: int
    bounds: Launch
    short: Launch
    long: Launch | None


@plan.planner
def _plan_scatter(
    shape: Shape, count: int, dtype: DType, position: DType, alignment: int, limits: Limits
) -> Scatter:
    dtype, parts = real_parts(dtype)
    outer, length, inner = shape[0], shape[1], shape[2] * parts
    sparse = length > count * SPARSEST_INDEX
    slots = count if sparse else length
    position_t = BITS[position.itemsize]
    size = slots + (not sparse)
    segments = plan.program("segments", position_t=position_t)
    bounds = Launch(segments, "find_bounds", ceil_div(size, limits.group), (count, size, sparse))

    pack = math.gcd(LARGEST_PACK, inner, math.gcd(VECTOR_BYTES, alignment) // dtype.itemsize)
    if outer * max(slots, count) * inner < limits.small:
        pack = 1
    word, packs = pack * dtype.itemsize, inner // pack
    slabs = _plan_slabs((outer, count, packs), slots * packs, word, 1, alignment, limits)
    program = plan.program(
        "convert sum slabs segments scatter",
        position_t=position_t,
        pack_t=BITS[word],
        PACK=pack,
        **sum_defines(dtype, dtype, limits),
        **slabs.defines,
    )

    # With a column for every lane of the device, even a single segment is parallel enough.
    columns_suffice = outer * packs >= limits.units * limits.group
    samples = 0 if columns_suffice else (count - 1) // LONG_SEGMENT
    spacing = LONG_SEGMENT if samples else 1 << count.bit_length()
    divisors = plan.divisor(slots), plan.divisor(packs)
    scalars = (outer, length, count, *divisors, spacing, sparse, *slabs.scalars)
    short = Launch(program, "scatter_short", slabs.groups, scalars)
    if not samples:
        return Scatter(sparse, size, bounds, short, None)
    width = min(LONG_WIDTH, limits.group, 1 << (outer * inner - 1).bit_length())
    tiles = ceil_div(outer * inner, width)
    scalars = (outer, length, count, inner, spacing, *plan.ints(width, tiles))
    return Scatter(
        sparse, size, bounds, short, Launch(program, "scatter_long", samples * tiles, scalars)
    )


def scatter_add(
    stream: Stream, base: View | None, positions: View, values: View, dst: View
) -> None:
    alignment = alignment_of(values.address, dst.address, base.address if base else 0)
    planned = _plan_scatter(
        dst.shape, positions.size, dst.dtype, positions.dtype, alignment, stream.limits
    )
    if planned.long:
        stream.kernel(planned.long)  # built before ``base`` can have been overwritten
    if planned.sparse and base is None:
        stream.repeat(dst, np.zeros((), dst.dtype))
    elif planned.sparse and base is not None and base is not dst:
        copy(stream, base, dst)
    keys, order = sort(stream, positions, dst.shape[1])
    bounds = stream.scratch((planned.slots,), positions.dtype)
    stream.launch(planned.bounds, keys, bounds)
    stream.launch(planned.short, base, values, dst, keys, order, bounds)
    if planned.long:
        stream.launch(planned.long, base, values, dst, keys, order)
