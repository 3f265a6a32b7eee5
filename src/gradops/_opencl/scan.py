"""Cumulative sums: the choice of tile, and of one pass or two."""

from typing import NamedTuple

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl import plan
from gradops._opencl.array import View
from gradops._opencl.defines import BITS, real_parts, sum_defines, wide_dtype
from gradops._opencl.plan import Launch, Limits, ceil_div
from gradops._opencl.stream import Stream

# The order of additions, as in scan.cl.
RUN = 8
BLOCK_2 = RUN * 16 * 16
BLOCK_3 = BLOCK_2 * 32

WIDEST_TILE = 32  # columns, where the axis is long: a warp's worth
# A work-group loads its next tile while it finishes one, so it gets several if there are enough.
STEPS = 4
# With fewer work-groups for each compute unit, one pass is slower than reading everything twice.
GROUPS_FOR_ONE_PASS = 2
# Up to this many steps, though, one pass costs less than the launches of two.
STEPS_OF_A_LAUNCH = 16


class Tile(NamedTuple):
    rows: int
    depth: int  # runs
    width: int


class Passes(NamedTuple):
    """``before`` is empty, or takes the totals of blocks and turns them into carries."""

    before: tuple[Launch, ...]
    scan: Launch
    level_3: Shape = ()
    level_4: Shape = ()


def _choose_tile(runs: int, inner: int, group: int) -> Tile:
    if runs * inner <= group:
        return Tile(group // (runs * inner), runs, inner)
    widest = max(min(WIDEST_TILE, group), group // runs)
    if widest > WIDEST_TILE:
        widest -= widest % WIDEST_TILE
    width = ceil_div(inner, ceil_div(inner, widest))
    if inner % RUN == 0:  # whole sectors
        width = min(widest, ceil_div(width, RUN) * RUN)
    depth = group // width
    return Tile(1, runs if runs <= depth else plan.floor_power_of_two(depth), width)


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
    outer, length, inner = shape[0], shape[1], shape[2] * parts
    runs = ceil_div(length, RUN)
    tile = _choose_tile(runs, inner, limits.group)
    column_tiles = ceil_div(inner, tile.width)
    tiles = ceil_div(outer, tile.rows) * column_tiles
    resident = limits.units * plan.RESIDENT_GROUPS

    steps, spans = ceil_div(runs, tile.depth), 1
    if steps == 1:
        steps = max(1, min(STEPS, tiles // resident))
        tiles = ceil_div(outer, tile.rows * steps) * column_tiles
    elif steps > STEPS_OF_A_LAUNCH and tiles < limits.units * GROUPS_FOR_ONE_PASS:
        steps_of_a_block = BLOCK_2 // (RUN * tile.depth)
        wanted = min(STEPS, tiles * steps // resident)
        span = steps_of_a_block * max(1, wanted // steps_of_a_block)
        steps, spans = span, ceil_div(steps, span)

    large = outer * length * inner >= limits.small
    vector = large and aligned and inner == 1 and length % RUN == 0
    # Lanes that write less than a line side by side leave sectors half written.
    staged = large and not vector and inner == tile.width and inner < WIDEST_TILE
    arithmetic = sum_defines(source, result, limits)

    def scan_pass(totals: bool) -> Launch:
        program = plan.program(
            "convert sum scan",
            source_run_t=BITS[RUN * source.itemsize],
            result_run_t=BITS[RUN * result.itemsize],
            TOTALS=totals,
            VECTOR=vector,
            STAGED=staged and not totals,
            **arithmetic,
        )
        scalars = (
            outer,
            length,
            inner,
            *plan.ints(*tile, steps, column_tiles, spans, exclusive, reverse),
        )
        return Launch(program, "scan", tiles * spans, scalars)

    if spans == 1:
        return Passes((), scan_pass(False))
    wide = wide_dtype(result, limits) if result.kind != "b" else result
    carries = plan.program("convert sum scan_carries", **sum_defines(wide, wide, limits))
    blocks, tops = ceil_div(length, BLOCK_2), ceil_div(length, BLOCK_3)
    groups = ceil_div(outer * tops * inner, limits.group)
    before = [
        scan_pass(True),
        Launch(carries, "chain_level_3", groups, (outer, blocks, tops, inner)),
    ]
    if tops > 1:
        before.append(Launch(carries, "chain_level_4", outer * inner, (tops, inner)))
    return Passes(tuple(before), scan_pass(False), (outer, blocks, inner), (outer, tops, inner))


def scan(stream: Stream, src: View, dst: View, exclusive: bool, reverse: bool) -> None:
    aligned = not (
        src.address % (RUN * src.dtype.itemsize) or dst.address % (RUN * dst.dtype.itemsize)
    )
    passes = _plan(src.shape, src.dtype, dst.dtype, aligned, exclusive, reverse, stream.limits)
    level_3 = level_4 = None
    if passes.before:
        totals, chain_3, *chain_4 = passes.before
        level_3 = stream.scratch(passes.level_3, dtypes.UINT64)  # no sum or tally is wider
        level_4 = stream.scratch(passes.level_4, dtypes.UINT64)
        stream.launch(totals, src, None, level_3, None)
        stream.launch(chain_3, level_3, level_4)
        for launch in chain_4:
            stream.launch(launch, level_4)
    stream.launch(passes.scan, src, dst, level_3, level_4)
