"""Sums over any axes: how lanes and work-groups share the outputs and their terms."""

import math
from typing import Any, NamedTuple

from gradops._core.dtypes import real_parts
from gradops._core.layout import (
    Axis,
    ceil_div,
    merge_axes,
    size_of,
)
from gradops._core.view import DType, Shape, View, packed_strides
from gradops._gpu import walks
from gradops._gpu.defines import BITS, sum_defines, wide_dtype
from gradops._gpu.launch import (
    LOADS_IN_FLIGHT,
    RESIDENT_GROUPS,
    VECTOR_BYTES,
    WARP,
    Launch,
    Limits,
    alignment_of,
    ceil_power_of_two,
    ints,
    planner,
    program_of,
)
from gradops._gpu.stream import Stream

LARGEST_PACK = 8  # each output in a pack takes registers and local memory
# The fewest rounds of loads for which a lane of a further work-group is worth a second launch.
ROUNDS_OF_A_PART = 4
# Lanes share an output only to fill the device, or so that they read this much side by side.
STRETCH_BYTES = 256
FEW_TERMS = 32  # so few lie close enough together for the cache to serve a lane alone
BYTES_IN_FLIGHT, MOST_PACKS_IN_FLIGHT = 64, 16  # for each lane


class Terms(NamedTuple):
    """What is summed: the file that defines it for sum_kernel.cl, and what that needs."""

    file: str
    pack_bytes: int  # the widest pack that it can deliver
    defines: tuple[tuple[str, str | int], ...] = ()
    scalars: tuple[Any, ...] = ()
    capacity: int = 0  # AXES, if a walk among the scalars or a fixed shape decides it
    batch: int = 0  # the packs that a lane loads at once, unless their size decides
    strides: Shape | None = None  # in bytes, unless the terms are packed
    resident_groups: int = RESIDENT_GROUPS  # of a unit: fewer if it takes many registers


class Sum(NamedTuple):
    launch: Launch
    partials: Shape = ()  # if the launch leaves partial sums: (parts, outputs)


@planner
def plan_sum(
    terms: Terms,
    shape: Shape,
    kept_shape: Shape,
    source: DType,
    result: DType,
    divisor: int,
    limits: Limits,
    may_split: bool = True,
) -> Sum:
    strides = terms.strides or packed_strides(shape, source.itemsize)
    (source, _), (result, parts) = real_parts(source), real_parts(result)
    strides = tuple([step // source.itemsize for step in strides])
    if parts > 1:
        shape, kept_shape, strides = (*shape, parts), (*kept_shape, parts), (*strides, 1)
    axes = list(map(Axis, shape, strides))
    kept = merge_axes([axis for axis, n in zip(axes, kept_shape, strict=True) if n > 1])
    summed = merge_axes([axis for axis, n in zip(axes, kept_shape, strict=True) if n == 1])

    fold = kept[-1].length == 1 or 0 < abs(summed[-1].src) < abs(kept[-1].src)
    innermost = summed if fold else kept
    large = math.prod(shape) >= limits.small
    widest = max(1, terms.pack_bytes // source.itemsize) if large and innermost[-1].src == 1 else 1
    steps = [axis.src for axis in (*kept, *summed) if axis is not innermost[-1]]
    pack = math.gcd(LARGEST_PACK, widest, innermost[-1].length, *steps)
    innermost[-1] = Axis(innermost[-1].length // pack, innermost[-1].src * pack)
    outputs, count = size_of(kept), size_of(summed)

    most = MOST_PACKS_IN_FLIGHT if large else LOADS_IN_FLIGHT
    batch = terms.batch or min(most, BYTES_IN_FLIGHT // (pack * source.itemsize))
    width = 1 if fold else min(kept[-1].length, WARP, limits.group)
    to_fill = ceil_div(limits.resident_groups * limits.group // 2, outputs)  # half is enough
    to_stretch = STRETCH_BYTES // (width * pack * source.itemsize) if width < WARP else 1
    depth = ceil_power_of_two(max(to_fill, to_stretch if count > FEW_TERMS else 1))
    depth = min(depth, limits.group // width, ceil_div(count, batch))
    alone = large and depth == 1
    if alone:
        width = 1
    rows = limits.group // (width * depth)
    tiles = ceil_div(outputs, rows * width)
    # No more parts than the device holds at once, or the last few would have it to themselves.
    wanted = limits.units * terms.resident_groups // tiles if may_split else 1
    rounds = ceil_div(count, depth * batch)
    share = depth * batch * ceil_div(rounds, max(1, min(wanted, rounds // ROUNDS_OF_A_PART)))
    splits = ceil_div(count, share)

    arithmetic = sum_defines(source, result, limits)
    if splits > 1:
        arithmetic |= {"result_t": arithmetic["wide_t"], "ENCODE": "as_is"}
    capacity = terms.capacity or walks.walk_capacity(max(len(kept), len(summed)), large)
    program = program_of(
        terms.file,
        pack_t=BITS[pack * source.itemsize],
        index_t=limits.index_type(walks.extent(axes)),
        PACK=pack,
        FOLD=fold and pack > 1,
        BATCH=batch,
        ALONE=alone,
        AXES=capacity,
        SUMMED=len(summed) if large else capacity,
        **arithmetic,
        **dict(terms.defines),
    )
    both_walks = walks.walk(kept, capacity), walks.walk(summed, capacity)
    sizes = (
        outputs,
        count,
        share,
        divisor if splits == 1 else 1,
        *ints(rows, depth, width, tiles),
    )
    launch = Launch(program, "reduce", tiles * splits, (*both_walks, *sizes, *terms.scalars))
    return Sum(launch, (splits, math.prod(kept_shape)) if splits > 1 else ())


_PARTIALS = Terms("reduce/sum", 1, capacity=1)


def run_sum(stream: Stream, planned: Sum, dst: View, divisor: int, *sources: View) -> None:
    if not planned.partials:
        stream.launch(planned.launch, dst, *sources)
        return
    result, shape = real_parts(dst.dtype)[0], planned.partials
    wide = wide_dtype(result, stream.limits)
    partials = stream.scratch(shape, wide)
    stream.launch(planned.launch, partials, *sources)
    final = plan_sum(_PARTIALS, shape, (1, shape[1]), wide, result, divisor, stream.limits, False)
    stream.launch(final.launch, dst, partials)


def reduce(stream: Stream, src: View, dst: View, divisor: int) -> None:
    terms = Terms("reduce/sum", alignment_of(src.address, VECTOR_BYTES), strides=src.strides)
    planned = plan_sum(terms, src.shape, dst.shape, src.dtype, dst.dtype, divisor, stream.limits)
    run_sum(stream, planned, dst, divisor, src)
