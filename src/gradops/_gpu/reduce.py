"""Sums and extremes over any axes: how lanes and work-groups share the outputs and their terms."""

import math
from typing import Any, NamedTuple

from gradops._core.dtypes import real_parts
from gradops._core.layout import Axis, ceil_div, merge_axes, size_of
from gradops._core.sum_stages import plan_stages
from gradops._core.view import DType, Shape, View, packed_strides
from gradops._gpu import walks
from gradops._gpu.defines import BITS, Adding
from gradops._gpu.launch import (
    LOADS_IN_FLIGHT,
    VECTOR_BYTES,
    WARP,
    Launch,
    Limits,
    alignment_of,
    ceil_power_of_two,
    floor_power_of_two,
    ints,
    planner,
    program_of,
)
from gradops._gpu.stream import Stream

LARGEST_PACK = 8  # each output in a pack takes registers and local memory
MOST_SUMS = 32  # that a lane keeps
FEW_TERMS = 32  # so few lie close enough together for the cache to serve a lane alone
BYTES_IN_FLIGHT, MOST_PACKS_IN_FLIGHT = 64, 16  # for each lane
_FEW_CHAINS, _MANY_CHAINS, _LINKS = 8, 32, 32  # of the order


class Terms(NamedTuple):
    """What is summed: the file that defines it for sum_kernel.cl, and what that needs."""

    file: str
    pack_bytes: int  # the widest pack that it can deliver
    defines: tuple[tuple[str, str | int], ...] = ()
    scalars: tuple[Any, ...] = ()
    capacity: int = 0  # AXES, if a walk among the scalars decides it
    batch: int = 0  # the packs that a lane loads at once, unless their size decides


class Step(NamedTuple):
    launch: Launch
    sums: int  # the wide ones that it leaves for the next


_WIDE_TERMS = Terms("reduce/sum", 1)


def _packed(axes: list[Axis]) -> list[Axis]:
    return [axis._replace(dst=size_of(axes[k + 1 :])) for k, axis in enumerate(axes)]


def _plan_stage(
    terms: Terms,
    kept: list[Axis],
    summed: list[Axis],
    adding: Adding,
    divisor: int,
    limits: Limits,
    links: int = _LINKS,
) -> list[Step]:
    """Strides count reals. With one link, the terms are only added pairwise."""
    given, kept, summed = kept, merge_axes(kept), merge_axes(summed)
    length, extent = size_of(summed), walks.extent([*kept, *summed])
    interleaved = _MANY_CHAINS if length > _FEW_CHAINS * _LINKS else _FEW_CHAINS
    if links == 1 or length < _FEW_CHAINS:
        interleaved = 1
    size = (adding.wide if adding.reads_wide else adding.source).itemsize
    fold = kept[-1].length == 1 or 0 < abs(summed[-1].src) < abs(kept[-1].src)
    innermost, large = summed if fold else kept, size_of(kept) * length >= limits.small
    widest = max(1, terms.pack_bytes // size) if large and innermost[-1].src == 1 else 1
    steps = [axis.src for axis in (*kept, *summed) if axis is not innermost[-1]]
    pack = math.gcd(LARGEST_PACK, widest, innermost[-1].length, *steps, interleaved * fold)
    if fold:
        summed[-1], interleaved = (
            Axis(summed[-1].length // pack, summed[-1].src * pack),
            interleaved // pack,
        )
    outputs, count = size_of(kept) // (1 if fold else pack), size_of(summed)

    all_chains = ceil_div(count, interleaved * links) * interleaved
    chains = 1
    if links == 1:
        chains = MOST_PACKS_IN_FLIGHT
    elif large and length <= FEW_TERMS * (1 if fold else 2):
        chains = min(interleaved, MOST_SUMS // (pack << adding.is_paired))
    most = MOST_PACKS_IN_FLIGHT if large else LOADS_IN_FLIGHT
    in_flight = terms.batch or min(most, BYTES_IN_FLIGHT // (pack * size))
    batch = min(links, max(1, in_flight // chains))
    if large:
        batch = min(batch, ceil_power_of_two(ceil_div(count, interleaved)))
    width = 1 if fold else min(kept[-1].length // pack, WARP, limits.group)
    depth = min(
        floor_power_of_two(limits.group // width), ceil_power_of_two(ceil_div(all_chains, chains))
    )
    parts, alone = ceil_div(all_chains, depth * chains), large and depth == 1
    if alone:
        width = 1
    rows = limits.group // (width * depth)
    tiles = ceil_div(outputs, rows * width)

    later = []
    if parts > 1:
        kept = _packed(kept)
        own = [
            Axis(n, packed.dst, dst)
            for (n, _, dst), packed in zip(given, _packed(given), strict=True)
        ]
        of_parts = [Axis(parts, size_of(kept))]
        later = _plan_stage(
            _WIDE_TERMS, own, of_parts, adding._replace(reads_wide=True), divisor, limits, 1
        )
        adding, divisor = adding._replace(writes_wide=True), 1
    sums, dst_step = parts * size_of(kept), kept[-1].dst
    if not fold:
        kept[-1] = Axis(kept[-1].length // pack, kept[-1].src * pack, dst_step * pack)
    capacity = terms.capacity or walks.walk_capacity(max(len(kept), len(summed)), large)
    program = program_of(
        terms.file,
        pack_t="wide_t" if adding.reads_wide else BITS[pack * size],
        index_t=limits.index_type(extent),
        PACK=pack,
        FOLD=fold and pack > 1,
        CHAINS=chains,
        BATCH=batch,
        ALONE=alone,
        AXES=capacity,
        SUMMED=len(summed) if large else capacity,
        **adding.defines(limits),
        **dict(terms.defines),
    )
    both_walks = walks.walk(kept, capacity), walks.walk(summed, capacity)
    sizes = outputs, count, divisor, dst_step, *ints(interleaved, links, rows, depth, width, tiles)
    launch = Launch(program, "reduce", tiles * parts, (*both_walks, *sizes, *terms.scalars))
    return [Step(launch, sums), *later]


@planner
def _plan(
    terms: Terms,
    shape: Shape,
    strides: Shape,
    kept: Shape,
    adding: Adding,
    parts: int,
    divisor: int,
    limits: Limits,
) -> list[Step]:
    """``strides`` count reals, of which ``parts`` make a number."""
    steps: list[Step] = []
    stages = plan_stages(shape, strides, kept, parts)
    for stage in stages:
        is_last = stage is stages[-1]
        staying = [Axis(n, src, dst * parts) for n, src, dst in stage.outer + stage.inner]
        own = adding._replace(reads_wide=bool(steps), writes_wide=not is_last)
        steps += _plan_stage(
            _WIDE_TERMS if steps else terms,
            [*staying, Axis(parts, 1, 1)],
            stage.summed,
            own,
            divisor if is_last else 1,
            limits,
        )
    return steps


def add_up(
    stream: Stream,
    terms: Terms,
    like: tuple[Shape, Shape | None, DType],
    dst: View,
    divisor: int,
    *sources: View,
    operator: str = "sum",
) -> None:
    """``like`` is the terms' shape, their strides unless they are packed, and their dtype."""
    shape, strides, dtype = like
    source, (result, parts) = real_parts(dtype)[0], real_parts(dst.dtype)
    strides = strides or packed_strides(shape, dtype.itemsize)
    strides = tuple([step // source.itemsize for step in strides])
    adding = Adding(source, result, operator=operator)
    *earlier, last = _plan(terms, shape, strides, dst.shape, adding, parts, divisor, stream.limits)
    for launch, count in earlier:
        sums = stream.scratch((count,), adding.wide)
        stream.launch(launch, sums, *sources)
        sources = (sums,)
    stream.launch(last.launch, dst, *sources)


def reduce(stream: Stream, src: View, dst: View, divisor: int, operator: str = "sum") -> None:
    terms = Terms("reduce/sum", alignment_of(src.address, VECTOR_BYTES))
    add_up(stream, terms, (src.shape, src.strides, src.dtype), dst, divisor, src, operator=operator)


def find_extremes(stream: Stream, src: View, dst: View, which: str) -> None:
    reduce(stream, src, dst, 1, which)
