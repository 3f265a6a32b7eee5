"""The gradients of segment means and extremes: count who shares, divide, and hand out."""

import math
from typing import cast

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import Reduction
from gradops._core.dtypes import infinity
from gradops._core.groups import Groups
from gradops._core.layout import ceil_div
from gradops._core.view import Shape, View
from gradops._gpu.atomic_scatter import entry_defines, groups_for, scatter_shape, suits
from gradops._gpu.defines import BITS, UINT32, describe, real_defines
from gradops._gpu.gather import gather
from gradops._gpu.launch import (
    IDLE_BATCH,
    SECTOR_BYTES,
    Int32,
    Launch,
    Program,
    ceil_power_of_two,
    divisor_of,
    is_affordable,
    longs,
    program_of,
)
from gradops._gpu.reduce import reduce
from gradops._gpu.scatter import scatter
from gradops._gpu.sort import label, list_segments, sort
from gradops._gpu.stream import Stream

# Counters are copied until there are this many, if each would otherwise take a crowd of entries.
ENOUGH_COUNTERS = 1 << 16
CROWD = 1 << 12
PIECE = 256  # entries of a long segment that one lane walks


def _count(
    stream: Stream,
    program: Program,
    shape: Shape,
    segments: int,
    positions: View,
    values: View | None = None,
    extremes: View | None = None,
) -> View:
    """How many values of ``shape`` tie with each extreme, or else arrive at each place."""
    (outer, count, inner), limits = shape, stream.limits
    size = outer * segments * inner
    spread = min(ENOUGH_COUNTERS // size, count // CROWD)
    copies = ceil_power_of_two(max(spread, ceil_div(count, 1 << 31)))
    counts = stream.zeros((copies, size), UINT32)
    scalars = (
        scatter_shape(shape, segments),
        infinity(values.dtype) if values else 0,
        copies,
        size,
    )
    launch = Launch(program, "count_ties", groups_for(math.prod(shape), limits), scalars)
    stream.launch(launch, values, positions, extremes, counts)
    if copies == 1:
        return counts
    totals = stream.scratch((1, size), dtypes.UINT64)
    reduce(stream, counts, totals, 1)
    return totals


def _divide(
    stream: Stream,
    program: Program,
    grad: View,
    counts: View,
    stretch: int,
    dst: View | None = None,
) -> View:
    shares = dst or stream.scratch(grad.shape, grad.dtype)
    sizes = (grad.size, divisor_of(stretch), divisor_of(counts.size))
    scalars = (*sizes, describe(grad.dtype), Int32(counts.dtype.itemsize))
    launch = Launch(program, "divide_by_counts", groups_for(grad.size, stream.limits), scalars)
    stream.launch(launch, grad, counts, shares)
    return shares


def divide_by_counts(stream: Stream, src: View, counts: View, dst: View) -> None:
    defines = entry_defines(counts, counts, dst, stream.limits) | real_defines(stream.limits)
    _divide(stream, program_of("segment/segment_grad", **defines), src, counts, 1, dst)


def _share_sorted(
    stream: Stream, grad: View, groups: Groups, values: View | None, dst: View, is_min: bool
) -> None:
    groups = sort(stream, groups)
    positions = cast(View, groups.keys)
    (outer, length, inner), count, limits = grad.shape, positions.size, stream.limits
    defines = entry_defines(values or dst, positions, grad, limits) | real_defines(limits)
    defines |= {"result_t": BITS[dst.dtype.itemsize], "TIES": values is not None, "PIECE": PIECE}
    pieces, dtype = count // PIECE, (values or dst).dtype
    if limits.leaves_idle(outer * max(min(length, count), pieces) * inner, dst.size):
        defines["BATCH"] = IDLE_BATCH
    field = np.dtype(f"u{max(dtype.itemsize, positions.dtype.itemsize)}")
    defines["field_t"] = BITS[field.itemsize]
    program = program_of("segment/segment_grad_sorted", **defines)
    how = longs(outer, length, count, pieces, infinity(dtype), is_min, groups.is_sparse)
    segments = list_segments(stream, groups)
    leads = stream.scratch((outer, pieces, inner, 2), field)

    for given, listed in [(None, None), (grad, segments), (grad, None)]:
        if slots := listed.size - 1 if listed else pieces:
            lanes = outer * slots * inner
            scalars = (how + describe(grad.dtype), divisor_of(inner), divisor_of(slots))
            launch = Launch(program, "share_in_segments", ceil_div(lanes, limits.group), scalars)
            stream.launch(launch, given, values, dst, groups.keys, groups.order, listed, leads)


def scatter_grad(
    stream: Stream,
    grad: View,
    groups: Groups,
    values: View | None,
    dst: View,
    reduction: Reduction,
) -> None:
    groups = label(stream, groups)
    positions = cast(View, groups.positions)
    (_, segments, inner), limits = grad.shape, stream.limits
    # A walk that writes parts of sectors takes twice as long, which only sparing three tables of
    # the gradient's size is worth.
    itemsize = dst.dtype.itemsize
    wasteful = values and not is_affordable(3 * grad.size * itemsize, dst.size * itemsize)
    if (inner * itemsize >= SECTOR_BYTES or wasteful) and not suits(dst.shape, segments, limits):
        _share_sorted(stream, grad, groups, values, dst, reduction == "min")
        return
    defines = entry_defines(values or dst, positions, grad, limits) | real_defines(limits)
    program = program_of("segment/segment_grad", **defines)
    if values is None:
        counts = _count(stream, program, (1, positions.size, 1), segments, positions)
        gather(stream, _divide(stream, program, grad, counts, inner), positions, dst, None)
        return
    extremes = stream.scratch(grad.shape, values.dtype)
    scatter(stream, None, groups, values, extremes, reduction, None)
    counts = _count(stream, program, values.shape, segments, positions, values, extremes)
    shares = _divide(stream, program, grad, counts, 1)
    scalars = (
        scatter_shape(dst.shape, segments),
        infinity(values.dtype),
        Int32(dst.dtype.itemsize),
    )
    launch = Launch(program, "share_among_ties", groups_for(dst.size, limits), scalars)
    stream.launch(launch, values, positions, extremes, shares, dst)
