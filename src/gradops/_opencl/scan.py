"""Cumulative sums: the choice of kernel and tile, and of one pass or two."""

from typing import NamedTuple

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl import plan
from gradops._opencl.array import View
from gradops._opencl.defines import BITS, Defines, real_parts, sum_defines, wide_dtype
from gradops._opencl.plan import WARP, Launch, Limits, ceil_div
from gradops._opencl.stream import Stream

# The order of additions, as in scan.cl.
RUN = 8
BLOCK_2 = RUN * 16 * 16
BLOCK_3 = BLOCK_2 * 32

# A work-group loads its next tile while it finishes one, so it gets up to this many...
STEPS = 4
WAVES = 4  # ...as long as there are work-groups to fill the device this often.
# With fewer work-groups for each compute unit, one pass is slower than reading everything twice.
GROUPS_FOR_ONE_PASS = 2
# Up to this many steps, though, one pass costs less than the launches of two.
STEPS_OF_A_LAUNCH = 32
LONGEST_PASS = 1 << 30  # a work-group counts its positions in 32 bits
# Each lane chains all the level-1 blocks of its track, of which a single column has many.
LINE_GROUP = 128
SHORT_ITEMS_OF_A_LANE = 16


class Tile(NamedTuple):
    rows: int
    depth: int  # runs
    width: int


class Tiling(NamedTuple):
    """How the work-groups of scan.cl share ``(outer, length, inner)``, whatever they compute."""

    tile: Tile
    steps: int
    column_tiles: int
    spans: int  # work-groups along the axis; more than one need two passes
    groups: int


class Passes(NamedTuple):
    """``before`` is empty, or takes the totals of blocks and turns them into carries."""

    scan: Launch
    before: tuple[Launch, ...] = ()
    level_3: Shape = ()
    level_4: Shape = ()


def _choose_tile(runs: int, inner: int, group: int) -> Tile:
    if runs * inner <= group:
        return Tile(group // (runs * inner), runs, inner)
    widest = max(min(WARP, group), group // runs)
    if widest > WARP:
        widest -= widest % WARP
    width = ceil_div(inner, ceil_div(inner, widest))
    if inner % RUN == 0:  # whole sectors
        width = min(widest, plan.round_up(width, RUN))
    depth = group // width
    return Tile(1, runs if runs <= depth else plan.floor_power_of_two(depth), width)


def choose_tiling(shape: Shape, limits: Limits) -> Tiling:
    outer, length, inner = shape
    runs = ceil_div(length, RUN)
    tile = _choose_tile(runs, inner, limits.group)
    column_tiles = ceil_div(inner, tile.width)
    tiles, steps = ceil_div(outer, tile.rows) * column_tiles, ceil_div(runs, tile.depth)
    wanted = max(1, min(STEPS, tiles * steps // (limits.resident_groups * WAVES)))
    if steps == 1:
        groups = ceil_div(outer, tile.rows * wanted) * column_tiles
        return Tiling(tile, wanted, column_tiles, 1, groups)
    fills_device = tiles >= limits.units * GROUPS_FOR_ONE_PASS
    if steps <= STEPS_OF_A_LAUNCH or (fills_device and length <= LONGEST_PASS):
        return Tiling(tile, steps, column_tiles, 1, tiles)
    span = plan.round_up(wanted, BLOCK_2 // (RUN * tile.depth))
    spans = ceil_div(steps, span)
    return Tiling(tile, span, column_tiles, spans, tiles * spans)


def _plan_short(shape: Shape, flags: Shape, arithmetic: Defines, limits: Limits) -> Launch:
    outer, length, inner = shape
    run = max(2, plan.ceil_power_of_two(length))
    batch = SHORT_ITEMS_OF_A_LANE // run
    index_t = limits.index_type(outer * length * inner)
    program = plan.program(
        "convert sum scan_run scan_short", RUN=run, BATCH=batch, index_t=index_t, **arithmetic
    )
    scalars = (outer * inner, plan.divisor(inner), *plan.ints(length, *flags))
    return Launch(program, "scan_short", ceil_div(outer * inner, limits.group * batch), scalars)


def _plan_carries(shape: Shape, wide: DType, limits: Limits) -> tuple[list[Launch], Shape, Shape]:
    outer, length, inner = shape
    program = plan.program("convert sum scan_carries", **sum_defines(wide, wide, limits))
    blocks, tops = ceil_div(length, BLOCK_2), ceil_div(length, BLOCK_3)
    group = min(WARP, limits.group)  # there are few lanes, so this spreads them over more units
    groups = ceil_div(outer * tops * inner, group)
    launches = [Launch(program, "chain_level_3", groups, (outer, blocks, tops, inner), group)]
    if tops > 1:
        launches.append(Launch(program, "chain_level_4", outer * inner, (tops, inner)))
    return launches, (outer, blocks, inner), (outer, tops, inner)


@plan.planner
def _plan(
    shape: Shape,
    source: DType,
    result: DType,
    aligned: bool,
    exclusive: bool,
    reverse: bool,
    limits: Limits,
) -> Passes:
    (source, parts), (result, _) = real_parts(source), real_parts(result)
    shape = outer, length, inner = shape[0], shape[1], shape[2] * parts
    arithmetic = sum_defines(source, result, limits)
    large = outer * length * inner >= limits.small
    lines = large and inner == 1
    vector = lines and aligned and length % RUN == 0
    if large and length <= RUN and not vector and (inner > 1 or length <= RUN // 2):
        return Passes(_plan_short(shape, (exclusive, reverse), arithmetic, limits))

    group = min(limits.group, LINE_GROUP) if lines else limits.group
    tile, steps, column_tiles, spans, groups = choose_tiling(shape, limits._replace(group=group))
    # Lanes that write parts of sectors side by side make memory write each several times.
    ragged = inner < WARP and inner * result.itemsize % plan.SECTOR_BYTES != 0
    staged = large and ragged and not vector and inner == tile.width
    scalars = (*shape, *plan.ints(*tile, steps, column_tiles, spans, exclusive, reverse))

    def scan_pass(totals: bool) -> Launch:
        program = plan.program(
            "convert sum scan_run scan",
            index_t=limits.index_type(2 * outer * length * inner),  # it looks a tile ahead
            RUN=RUN,
            source_run_t=BITS[RUN * source.itemsize],
            result_run_t=BITS[RUN * result.itemsize],
            TOTALS=totals,
            VECTOR=vector,
            LINES=lines,
            FLIPPED=lines and reverse,
            STAGED=staged and not totals,
            **arithmetic,
        )
        return Launch(program, "scan", groups, scalars, group)

    if spans == 1:
        return Passes(scan_pass(False))
    wide = result if result.kind == "b" else wide_dtype(result, limits)
    chains, level_3, level_4 = _plan_carries(shape, wide, limits)
    return Passes(scan_pass(False), (scan_pass(True), *chains), level_3, level_4)


def scan(stream: Stream, src: View, dst: View, exclusive: bool, reverse: bool) -> None:
    aligned = not (
        src.address % (RUN * src.dtype.itemsize) or dst.address % (RUN * dst.dtype.itemsize)
    )
    passes = _plan(src.shape, src.dtype, dst.dtype, aligned, exclusive, reverse, stream.limits)
    level_3 = level_4 = None
    if passes.before:
        totals, chain_3, *chain_4 = passes.before
        level_3 = stream.scratch(passes.level_3, dtypes.UINT64)  # no sum or tally is wider
        stream.launch(totals, src, None, level_3, None)
        level_4 = stream.scratch(passes.level_4, dtypes.UINT64)
        stream.launch(chain_3, level_3, level_4)
        for launch in chain_4:
            stream.launch(launch, level_4)
    stream.launch(passes.scan, src, dst, level_3, level_4)
