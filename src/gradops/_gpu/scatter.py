"""Scatters: sort the index, list its segments, and reduce each in order; or do without the sort."""

import math
from typing import NamedTuple, cast

import numpy as np

from gradops._core.backend import Reduction
from gradops._core.dtypes import real_parts
from gradops._core.groups import Groups, grouped_by
from gradops._core.layout import ceil_div
from gradops._core.view import DType, HostArray, View
from gradops._gpu import atomic_scatter
from gradops._gpu.copy import copy
from gradops._gpu.defines import BITS, Adding, Defines, bits_of
from gradops._gpu.index import flatten, position_dtype
from gradops._gpu.launch import (
    LINE_BYTES,
    VECTOR_BYTES,
    Int32,
    Launch,
    Limits,
    alignment_of,
    ceil_power_of_two,
    divisor_of,
    longs,
    planner,
    program_of,
)
from gradops._gpu.local_staging import STAGE_BYTES, plan_slabs
from gradops._gpu.sort import label, list_segments, sort
from gradops._gpu.stream import Stream

# A lane waits for memory every few terms, so segments of about this length get a work-group. The
# second is for where few can have that length. There, all lanes would wait for the longest...
LONG_SEGMENT, RARE_SEGMENT = 512, 256
# ...with this many columns, as many as its other lanes can supply while one lane adds.
LONG_WIDTH = 8
# Shorter ones get a work-group too, if even at worst those would fill the device only so often.
SHORTEST_LONG_SEGMENT, LONG_WAVES = 64, 16
LONG_FETCH, LONG_LOCAL_BYTES = 16, 48 << 10  # terms of a lane in each round, and room for them
GUESSES = 4
ROW_GROUP = 128  # a work-group holds its unit until its longest segment is done
LARGEST_PACK = 8  # each column of a pack takes a wide sum in registers
# To keep memory busy a lane works on several segments at once, and on several terms of each.
FEW_TERMS = 2  # for each destination, on average
WITH_MANY_TERMS = (1, 4)  # (segments, terms)
WITH_FEW_TERMS = (2, 2)
WITH_FEW_STAGED = (4, 2)  # where a large stage leaves a unit few lanes, and so many registers
WITH_FEW_VECTORS = (1, 1)  # which gains more from the registers that it saves...
BRIEF_LAUNCHES = 2  # ...unless the values move in the time of so many launches
# To look through all entries for each result beats a sort up to this many of them, if each value
# has its own index: along the last axis, and along any. Otherwise only a brief call gains.
DIRECT_LINE_ENTRIES, DIRECT_ENTRIES = 256, 64
DIRECT_BATCH = 8


class Scatter(NamedTuple):
    short: Launch
    long: Launch | None


class Arithmetic(NamedTuple):
    """What scatter_op.cl computes with."""

    defines: Defines
    divides: Int32


class Work(NamedTuple):
    """A scatter of ``entries`` slices of reals into ``(outer, length, inner)``."""

    outer: int
    length: int
    inner: int
    entries: int
    sparse: bool
    ordered: bool  # the entries are in order already

    @property
    def slots(self) -> int:
        return self.entries if self.sparse else self.length

    def long_segment(self, limits: Limits) -> int:
        most = RARE_SEGMENT if 4 * self.entries <= RARE_SEGMENT * self.length else LONG_SEGMENT
        tiles = ceil_div(self.outer * self.inner, LONG_WIDTH)
        affordable = ceil_div(self.entries * tiles, LONG_WAVES * limits.resident_groups)
        least = most if self.entries <= most else SHORTEST_LONG_SEGMENT
        return min(most, max(least, ceil_power_of_two(affordable)))


def _plan_short(
    work: Work, spacing: int, itemsize: int, alignment: int, how: Arithmetic, limits: Limits
) -> Launch:
    outer, length, inner, count, *_ = work
    large = outer * max(work.slots, count) * inner >= limits.small
    terms = outer * count * inner
    is_brief = terms * itemsize <= BRIEF_LAUNCHES * limits.launch_bytes
    widest = math.gcd(VECTOR_BYTES, alignment) // itemsize if large else 1
    pack = math.gcd(LARGEST_PACK, inner, widest)
    word, packs = pack * itemsize, inner // pack
    jobs, batch = WITH_MANY_TERMS
    if large and count <= length * FEW_TERMS and (word < VECTOR_BYTES or not is_brief):
        jobs, batch = WITH_FEW_VECTORS if word == VECTOR_BYTES else WITH_FEW_TERMS
    if large and packs * word >= LINE_BYTES:
        limits = limits._replace(group=min(limits.group, ROW_GROUP))
    slabs = plan_slabs((outer, count, packs), work.slots * packs, word, jobs, alignment, limits)
    if int(slabs.defines["STAGE"]) > STAGE_BYTES and (jobs, batch) == WITH_FEW_TERMS:
        jobs, batch = WITH_FEW_STAGED
    is_huge = terms >= limits.huge
    program = program_of(
        "index/scatter",
        index_t=limits.index_type(outer * max(length, count) * packs),
        pack_t=BITS[word],
        SPARSE=work.sparse if is_huge else "sparse",
        ORDERED=work.ordered if is_huge else "!order",
        PACK=pack,
        JOBS=jobs,
        BATCH=batch,
        **how.defines,
        **slabs.defines,
    )
    sizes = (outer, length, count, divisor_of(work.slots), divisor_of(packs), spacing)
    scalars = (*sizes, Int32(work.sparse), *slabs.scalars, how.divides)
    return Launch(program, "scatter_short", slabs.groups, scalars, limits.group)


def _plan_long(work: Work, how: Arithmetic, limits: Limits) -> Launch | None:
    outer, length, inner, count, *_ = work
    columns, samples = outer * inner, (count - 1) // (spacing := work.long_segment(limits))
    # With a column for every lane of the device, even a single segment is parallel enough.
    if not samples or columns >= limits.units * limits.group:
        return None
    width = min(LONG_WIDTH, limits.group, ceil_power_of_two(columns))
    tiles = ceil_div(columns, width)
    tasks = samples * tiles
    scalars = (outer, length, count, inner, spacing, tasks, divisor_of(tiles))
    guesses = 0 if how.defines["source_t"] == "real_t" else GUESSES
    has_room = limits.local_bytes >= LONG_LOCAL_BYTES
    program = program_of(
        "index/scatter_long",
        index_t=limits.index_type(count * columns, length),
        FETCH=LONG_FETCH if guesses and has_room else LONG_FETCH // 2,
        GUESSES=guesses,
        **how.defines,
    )
    # An odd number, so that tasks at any stride of a power of two reach all work-groups.
    groups = min(tasks, limits.resident_groups + 1)
    return Launch(program, "scatter_long", groups, (*scalars, Int32(width), how.divides))


def _arithmetic(reduction: Reduction, dtype: DType, size: int, limits: Limits) -> Arithmetic:
    divides = Int32(reduction == "mean")
    if reduction in ("max", "min"):
        defines = Adding(dtype, dtype, operator=reduction).defines(limits)
        return Arithmetic(defines | {"DIVIDES": False}, divides)
    defines = Adding(dtype, dtype, in_order=True).defines(limits)
    shared = defines["FLOATING"] and size < limits.huge
    return Arithmetic(defines | {"DIVIDES": "divides" if shared else divides}, divides)


@planner
def _plan(
    work: Work, dtype: DType, position: DType, alignment: int, reduction: Reduction, limits: Limits
) -> Scatter:
    count = work.entries
    how = _arithmetic(reduction, dtype, work.outer * count * work.inner, limits)
    how.defines["position_t"] = BITS[position.itemsize]
    long = _plan_long(work, how, limits)
    spacing = work.long_segment(limits) if long else ceil_power_of_two(count)
    short = _plan_short(work, spacing, dtype.itemsize, alignment, how, limits)
    return Scatter(short, long)


def _with_flat_positions(
    stream: Stream, positions: View, values: View, dst: View
) -> tuple[View, View, View]:
    """The same scatter with 1-D positions: the axes on which they vary join the middle one."""
    (rows, _, columns), (outer, length, inner) = positions.shape, dst.shape
    outer, inner = outer // rows, inner // columns
    return (
        flatten(stream, positions, length),
        values.reshape((outer, positions.size, inner)),
        dst.reshape((outer, rows * length * columns, inner)),
    )


def _start_from(stream: Stream, base: View | None, fill: HostArray, dst: View) -> None:
    if base is None:
        stream.repeat(dst, fill)
    elif base is not dst:
        copy(stream, base, dst)


def _suits_direct(positions: View, values: View, limits: Limits) -> bool:
    _, count, inner = values.shape
    if positions.ndim == 3 and positions.size == values.size:
        return count <= (DIRECT_LINE_ENTRIES if inner == 1 else DIRECT_ENTRIES)
    return count <= DIRECT_ENTRIES and values.size * max(count, DIRECT_BATCH) <= limits.launch_bytes


def _scatter_directly(
    stream: Stream,
    base: View | None,
    positions: View,
    values: View,
    dst: View,
    reduction: Reduction,
    fill: HostArray,
) -> None:
    (outer, length, inner), count, limits = dst.shape, values.shape[1], stream.limits
    rows, _, columns = positions.shape if positions.ndim == 3 else (1, count, 1)
    real, parts = real_parts(dst.dtype)
    # Where most elements get nothing, a pass that only writes them repays its launch.
    is_large = dst.size * count > limits.launch_bytes
    if by_entry := length > count and (is_large or base is dst):
        _start_from(stream, base, fill, dst)
    slots = count if by_entry else length
    size, how = outer * slots * inner * parts, _arithmetic(reduction, real, values.size, limits)
    program = program_of(
        "index/scatter_direct",
        index_t=limits.index_type(parts * max(values.size, dst.size)),
        position_t=BITS[positions.dtype.itemsize],
        LINES=columns == 1,
        BATCH=DIRECT_BATCH,
        **how.defines,
    )
    steps = longs(count * columns if rows > 1 else 0, columns, parts - 1 if columns > 1 else 63)
    sizes = size, length, count, divisor_of(slots), divisor_of(inner * parts), steps
    scalars = *sizes, Int32(by_entry), how.divides, bits_of(fill)
    launch = Launch(program, "scatter_direct", ceil_div(size, limits.group), scalars)
    stream.launch(launch, base, values, dst, positions)


def scatter(
    stream: Stream,
    base: View | None,
    groups: Groups,
    values: View,
    dst: View,
    reduction: Reduction,
    fill: HostArray | None,
) -> None:
    if fill is None:
        fill = np.zeros((), dst.dtype)
    positions, limits = groups.positions, stream.limits
    if positions and not groups.is_sorted and _suits_direct(positions, values, limits):
        _scatter_directly(stream, base, positions, values, dst, reduction, fill)
        return
    if positions and positions.ndim == 3:
        positions, values, dst = _with_flat_positions(stream, positions, values, dst)
        groups, base = grouped_by(positions, dst.shape[1]), base and dst
    if atomic_scatter.suits(values.shape, dst.shape[1], limits):
        if reduction in ("max", "min"):
            positions = cast(View, label(stream, groups).positions)
            atomic_scatter.find_extremes(stream, positions, values, dst, reduction, fill)
            return
        is_unsorted_sum = reduction == "sum" and not groups.is_sorted
        if positions and is_unsorted_sum and atomic_scatter.adds(dst.dtype):
            _start_from(stream, base, fill, dst)
            atomic_scatter.add(stream, positions, values, dst)
            return
    groups, (real, parts) = sort(stream, groups), real_parts(dst.dtype)
    outer, length, inner = dst.shape
    work = Work(outer, length, inner * parts, groups.entries, groups.is_sparse, not groups.order)
    alignment = alignment_of(values.address, dst.address, base.address if base else 0)
    position = groups.keys.dtype if groups.keys else position_dtype(*groups[:2], limits)
    planned = _plan(work, real, position, alignment, reduction, limits)
    segments = list_segments(stream, groups)
    if work.sparse:
        _start_from(stream, base, fill, dst)
    arrays = base, values, dst, groups.keys, groups.order
    stream.launch(planned.short.and_then(bits_of(fill)), *arrays, segments)
    if planned.long:
        stream.launch(planned.long, *arrays, None if work.sparse else segments)
