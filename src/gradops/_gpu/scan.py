"""Cumulative sums, whose order keeps them monotone, and extremes. The rest is in recurrence.py."""

from functools import partial
from typing import NamedTuple, cast

from gradops._core.backend import Scan
from gradops._core.dtypes import real_parts
from gradops._core.layout import (
    ceil_div,
)
from gradops._core.view import DType, Shape, View
from gradops._gpu import recurrence
from gradops._gpu.branch import Branch
from gradops._gpu.defines import BITS, UINT32, Adding, Defines, initialiser
from gradops._gpu.launch import (
    SECTOR_BYTES,
    WARP,
    Int32,
    Launch,
    Limits,
    ceil_power_of_two,
    divisor_of,
    ints,
    longs,
    planner,
    program_of,
)
from gradops._gpu.offsets import Offsets, count_slots, list_slots
from gradops._gpu.one_pass import OnePass, plan_one_pass
from gradops._gpu.stream import Stream
from gradops._gpu.tiling import BLOCK_2, BLOCK_3, RUN, Style, Tile, Tiling, choose_tiling

SHORT_ITEMS_OF_A_LANE = 16
COLUMNS = 16  # of a work-group, in a first pass by columns
# On a unit, for columns and for lines. NVRTC would otherwise take registers for fewer.
RESIDENT_LANES = 1024, 768  # lines in a known tile need no more than columns
STAGED_RUN_BYTES = 64  # lanes that write vectors this far apart take twice as long
# Short segments split for nothing, and long ones take two passes in any case.
_SEGMENTED = Style(steps=16, lanes=128, line_lanes=WARP, longest_pass=0)


class Passes(NamedTuple):
    """``before`` is empty, or takes the totals of blocks and turns them into carries."""

    scan: Launch
    before: tuple[Launch, ...] = ()
    level_3: Shape = ()
    level_4: Shape = ()


def _plan_short(shape: Shape, flags: Shape, arithmetic: Defines, limits: Limits) -> Launch:
    outer, length, inner = shape
    run = max(2, ceil_power_of_two(length))
    batch = SHORT_ITEMS_OF_A_LANE // run
    index_t = limits.index_type(outer * length * inner)
    program = program_of("scan/cumsum_short", RUN=run, BATCH=batch, index_t=index_t, **arithmetic)
    scalars = (outer * inner, divisor_of(inner), *ints(length, *flags))
    return Launch(program, "scan_short", ceil_div(outer * inner, limits.group * batch), scalars)


def _plan_columns(shape: Shape, reverse: bool, arithmetic: Defines, limits: Limits) -> Launch:
    outer, length, inner = shape
    program = program_of(
        "scan/cumsum_columns",
        index_t=limits.index_type(2 * outer * length * inner),
        RUN=RUN,
        WIDTH=COLUMNS,
        **arithmetic,
    )
    blocks = ceil_div(length, BLOCK_2)
    size = outer * blocks * inner
    scalars = (size, length, divisor_of(blocks), divisor_of(inner), Int32(reverse))
    return Launch(program, "total_columns", ceil_div(size, COLUMNS), scalars)


def _carry_defines(adding: Adding, limits: Limits) -> Defines:
    return adding._replace(reads_wide=True, writes_wide=True).defines(limits)


def _adding(source: DType, result: DType, operator: str) -> Adding:
    return Adding(real_parts(source)[0], real_parts(result)[0], operator=operator)


def _is_staged(inner: int, result: DType, tile: Tile) -> bool:
    """Lanes that write parts of sectors side by side make memory write each several times."""
    ragged = inner < WARP and inner * result.itemsize % SECTOR_BYTES != 0
    return ragged and inner == tile.width


def _known_tile(tiling: Tiling, length: int, is_huge: bool) -> Defines:
    """Constants spare a third of the instructions. Only a few tiles fill a work-group."""
    rows, depth, width = tiling.tile
    if is_huge and rows * depth * width == tiling.lanes:
        return {"DEPTH": depth, "WIDTH": width, "WHOLE": depth * RUN >= length}
    return {"DEPTH": 0, "WHOLE": False}


def _plan_carries(
    shape: Shape, adding: Adding, limits: Limits
) -> tuple[list[Launch], Shape, Shape]:
    outer, length, inner = shape
    program = program_of("scan/cumsum_carries", **_carry_defines(adding, limits))
    blocks, tops = ceil_div(length, BLOCK_2), ceil_div(length, BLOCK_3)
    group = min(WARP, limits.group)  # there are few lanes, so this spreads them over more units
    groups = ceil_div(outer * tops * inner, group)
    launches = [Launch(program, "chain_level_3", groups, (outer, blocks, tops, inner), group)]
    if tops > 1:
        launches.append(Launch(program, "chain_level_4", outer * inner, (tops, inner)))
    return launches, (outer, blocks, inner), (outer, tops, inner)


@planner
def _plan(
    shape: Shape,
    source: DType,
    result: DType,
    aligned: bool,
    in_place: bool,
    exclusive: bool,
    reverse: bool,
    operator: str,
    limits: Limits,
) -> Passes | OnePass:
    adding, parts = _adding(source, result, operator), real_parts(source)[1]
    source, result = adding[:2]
    shape = outer, length, inner = shape[0], shape[1], shape[2] * parts
    arithmetic = adding.defines(limits)
    large = outer * length * inner >= limits.small
    lines = large and inner == 1
    ragged = length % RUN != 0
    vector = lines and aligned and (not ragged or (outer == 1 and not reverse))
    if large and length <= RUN and not vector and (inner > 1 or length <= RUN // 2):
        return Passes(_plan_short(shape, (exclusive, reverse), arithmetic, limits))

    tiling = choose_tiling(shape, limits, Style(), large)
    writes_vectors = vector and RUN * result.itemsize < STAGED_RUN_BYTES
    staged = large and not writes_vectors and _is_staged(inner, result, tiling.tile)
    scalars = (*shape, tiling.argument, *ints(exclusive, reverse))
    moving: Defines = {
        "RUN": RUN,
        "source_run_t": BITS[RUN * source.itemsize],
        "result_run_t": BITS[RUN * result.itemsize],
        "VECTOR": vector,
        "RAGGED": vector and ragged,
        "LINES": lines,
        "FLIPPED": lines and reverse,
        "STAGED": staged,
    }

    known = _known_tile(tiling, length, outer * length * inner >= limits.huge)

    def scan_pass(totals: bool) -> Launch:
        program = program_of(
            "scan/cumsum",
            index_t=limits.index_type(2 * outer * length * inner),  # it looks a tile ahead
            TOTALS=totals,
            RESIDENT_LANES=0 if adding.is_paired else RESIDENT_LANES[lines and not known["DEPTH"]],
            **moving | {"STAGED": staged and not totals},
            **known,
            **arithmetic,
        )
        return Launch(program, "scan", tiling.groups, scalars, tiling.lanes)

    if tiling.spans == 1:
        return Passes(scan_pass(False))
    flags = exclusive, reverse
    if large and not in_place and (once := plan_one_pass(shape, adding, moving, flags, limits)):
        return once
    chains, level_3, level_4 = _plan_carries(shape, adding, limits)
    by_columns = inner * source.itemsize >= SECTOR_BYTES
    totals = _plan_columns(shape, reverse, arithmetic, limits) if by_columns else scan_pass(True)
    return Passes(scan_pass(False), (totals, *chains), level_3, level_4)


@planner
def _plan_segmented(
    shape: Shape,
    segments: int,
    levels: int,
    source: DType,
    result: DType,
    exclusive: bool,
    reverse: bool,
    operator: str,
    limits: Limits,
) -> Passes:
    adding, parts = _adding(source, result, operator), real_parts(source)[1]
    source, result = adding[:2]
    shape = outer, length, inner = shape[0], shape[1], shape[2] * parts
    padded = RUN * count_slots(length, segments, RUN)
    huge = outer * length * inner >= limits.huge
    tiling = choose_tiling((outer, padded, inner), limits, _SEGMENTED, huge)

    def scan_pass(totals: bool) -> Launch:
        flags = (exclusive, reverse, totals, levels > 0)
        program = program_of(
            "scan/segmented_cumsum",
            index_t=limits.index_type(2 * outer * length * inner, padded),
            RUN=RUN,
            LINES=huge and inner == 1,
            STAGED=huge and not totals and _is_staged(inner, result, tiling.tile),
            OPTIONS=initialiser(flags) if huge else "given",
            **adding.defines(limits),
        )
        scalars = (*shape, segments, tiling.argument, longs(*flags))
        return Launch(program, "scan_segments", tiling.groups, scalars, tiling.lanes)

    if not levels:
        return Passes(scan_pass(False))
    defines = _carry_defines(adding, limits)
    program = program_of("scan/segmented_carries", RUN=RUN, **defines)
    sizes = [(outer * (length // block) * inner,) for block in (BLOCK_2, BLOCK_3)]
    chains = [
        Launch(
            program,
            "chain_segments",
            ceil_div(size, limits.group),
            (*shape, segments, *ints(reverse, is_top)),
        )
        for is_top, (size,) in enumerate(sizes[:levels])
    ]
    return Passes(scan_pass(False), (scan_pass(True), *chains), *sizes)


def _sum_segments(
    stream: Stream, levels: int, src: View, dst: View, offsets: View, how: Scan
) -> None:
    segments, options = (offsets.size - 1, levels), (how.exclusive, how.reverse, how.operator)
    passes = _plan_segmented(src.shape, *segments, src.dtype, dst.dtype, *options, stream.limits)
    directory = list_slots(stream, offsets, src.shape[1], how.reverse, RUN)
    wide = _adding(src.dtype, dst.dtype, how.operator).wide
    level_3 = level_4 = None
    if passes.before:
        totals, *chains = passes.before
        level_3 = stream.scratch(passes.level_3, wide)
        level_4 = stream.scratch(passes.level_4, wide)
        stream.launch(totals, src, None, level_3, None, offsets, directory)
        for launch in chains:
            stream.launch(launch, level_3, level_4, offsets)
    stream.launch(passes.scan, src, dst, level_3, level_4, offsets, directory)


def _sum(stream: Stream, src: View, dst: View, how: Scan) -> None:
    aligned = not (
        src.address % (RUN * src.dtype.itemsize) or dst.address % (RUN * dst.dtype.itemsize)
    )
    options = aligned, src.buffer is dst.buffer, how.exclusive, how.reverse, how.operator
    passes = _plan(src.shape, src.dtype, dst.dtype, *options, stream.limits)
    if isinstance(passes, OnePass):
        stream.launch(passes.launch, src, dst, stream.zeros(passes.board, UINT32))
        return
    wide = _adding(src.dtype, dst.dtype, how.operator).wide
    level_3 = level_4 = None
    if passes.before:
        totals, chain_3, *chain_4 = passes.before
        level_3 = stream.scratch(passes.level_3, wide)
        stream.launch(totals, src, None, level_3, None)
        level_4 = stream.scratch(passes.level_4, wide)
        stream.launch(chain_3, level_3, level_4)
        for launch in chain_4:
            stream.launch(launch, level_4)
    stream.launch(passes.scan, src, dst, level_3, level_4)


def scan(stream: Stream, src: View, dst: View, how: Scan) -> None:
    if how.operator in ("product", "logsumexp"):
        recurrence.scan_grad(stream, None, src, dst, how)
    elif how.offsets is None:
        _sum(stream, src, dst, how)
    elif src.shape[1] <= BLOCK_2:
        _sum_segments(stream, 0, src, dst, how.offsets, how)
    else:
        rest = partial(_sum_segments, how=how._replace(offsets=None))
        arrays, levels = (src, dst, how.offsets), cast(Offsets, how.offsets).levels
        stream.run(Branch(stream, rest, *arrays).take, levels, *[x.buffer.memory for x in arrays])
