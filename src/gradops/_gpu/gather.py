"""Gathering by an index, which a gather may check as it goes."""

import math
from typing import NamedTuple

from gradops._core.backend import Check
from gradops._core.layout import (
    Axis,
    fold_axes,
    merge_axes,
)
from gradops._core.view import DType, Shape, View, packed_strides
from gradops._gpu import walks
from gradops._gpu.copy import copy, packed
from gradops._gpu.defines import BITS, integer_type
from gradops._gpu.launch import (
    SECTOR_BYTES,
    VECTOR_BYTES,
    Launch,
    Limits,
    alignment_of,
    batch_for,
    divisor_of,
    ints,
    longs,
    planner,
    program_of,
)
from gradops._gpu.local_staging import plan_slabs
from gradops._gpu.stream import Stream

# A gather that checks its own index saves a pass, but reads the wider index for every result.
RESULTS_OF_AN_ENTRY = 2


class Source(NamedTuple):
    """What a gather reads: ``(outer, length, inner)``, with strides in bytes."""

    shape: Shape
    strides: Shape | None  # unless it is packed
    itemsize: int


@planner
def _plan_gather(
    source: Source, taken: Shape, position: DType, checks: bool, alignment: int, limits: Limits
) -> tuple[Launch, bool]:
    """The launch, and whether it can duplicate the source for less than a launch costs."""
    (outer, length, inner), itemsize = source.shape, source.itemsize
    row, line, column = source.strides or packed_strides(source.shape, itemsize)
    rows, count, columns = taken if len(taken) == 3 else (1, *taken, 1)
    large = outer * count * inner >= limits.small
    widest = VECTOR_BYTES if large and columns == 1 and column == itemsize else itemsize
    word = math.gcd(widest, alignment, inner * itemsize, row, line)
    inner, batch = inner * itemsize // word, batch_for(word)
    strides = (row // word, line // word, column // itemsize)
    staging = limits._replace(local_bytes=0) if source.strides else limits
    slabs = plan_slabs((outer, length, inner), count * inner, word, batch, alignment, staging)
    reach = walks.extent(list(map(Axis, (outer, length, inner), strides))) if source.strides else 0
    small = checks and not large
    program = program_of(
        "index/gather",
        item_t=BITS[word],
        position_t="uchar" if small else integer_type(position),
        index_t=limits.index_type(outer * max(length, count) * inner, reach),
        OWN=len(taken) == 3 or not large,
        CHECKS=checks,
        SMALL=small,
        BATCH=batch,
        **slabs.defines,
    )
    steps = longs(count * columns if rows > 1 else 0, columns, columns > 1)
    sizes = (outer, length, divisor_of(count), divisor_of(inner), *slabs.scalars)
    duplicates = bool(slabs.defines["STAGE"]) or (not large and length <= count)
    launch = Launch(program, "gather", slabs.groups, (*sizes, longs(*strides), steps))
    return launch, duplicates


def _strides_in_place(src: View, dst: View, launch_bytes: int) -> Shape | None:
    """The three strides of ``src``, if it has three and packing it would take longer."""
    (outer, count, inner), itemsize = dst.shape, src.dtype.itemsize
    sides = [merge_axes(axes) for axes in fold_axes(src.shape, src.strides, outer, inner)]
    row, line, column = (axes[0].src for axes in sides)
    if max(map(len, sides)) > 1 or math.gcd(src.address, row, line, column) % itemsize:
        return None
    in_place = outer * count * max(SECTOR_BYTES, inner * min(abs(column), SECTOR_BYTES))
    packing = (2 * src.size + dst.size) * itemsize + launch_bytes
    return (row, line, column) if in_place <= packing else None


def gather(
    stream: Stream,
    src: View,
    positions: View,
    dst: View,
    duplicate: View | None,
    check: Check | None = None,
) -> None:
    wrap, refusal = check or (False, None)
    (outer, _, inner), checks, limits = dst.shape, refusal is not None, stream.limits
    length, strides = src.size // (outer * inner), None
    if not src.is_packed and not (strides := _strides_in_place(src, dst, limits.launch_bytes)):
        src = packed(stream, src)
    alignment = alignment_of(src.address, dst.address, duplicate.address if duplicate else 0)
    source, dtype = Source((outer, length, inner), strides, src.dtype.itemsize), positions.dtype
    launch, duplicates = _plan_gather(source, positions.shape, dtype, checks, alignment, limits)

    fault, ticket = stream.watch(refusal) if refusal else (None, 0)
    is_signed = dtype.kind == "i"
    lowest = -length if wrap and is_signed else 0
    launch = launch.and_then(lowest, *ints(dtype.itemsize, is_signed, ticket))
    stream.launch(launch, src, positions, dst, duplicate if duplicates else None, fault)
    if fault and refusal:
        stream.expect_no_fault(fault, refusal, positions)
    if duplicate is not None and not duplicates:
        copy(stream, src, duplicate)


def checks_late(stream: Stream, entries: int, results: int) -> bool:
    """That saves a small gather a launch, and one with a huge index a pass over it."""
    limits = stream.limits
    is_brief = results < max(limits.small, limits.launch_bytes // 8)
    return is_brief or entries >= max(limits.huge, results // RESULTS_OF_AN_ENTRY)
