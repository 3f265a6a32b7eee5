"""Planning cumsum_one_pass.cl, for an axis that many work-groups share."""

from typing import NamedTuple

from gradops._core.layout import ceil_div
from gradops._core.view import Shape
from gradops._gpu.defines import BITS, Adding, Defines
from gradops._gpu.launch import (
    SECTOR_BYTES,
    WARP,
    Launch,
    Limits,
    ceil_power_of_two,
    divisor_of,
    ints,
    program_of,
)
from gradops._gpu.tiling import BLOCK_2, BLOCK_3, RUN

BLOCK_RUNS = BLOCK_2 // RUN
NOTES = BLOCK_3 // BLOCK_2 + 2  # as in look_back.cl
RUNS, MOST_RUNS = 4, 8  # in a lane's registers
REACH = 12  # for one column


class OnePass(NamedTuple):
    launch: Launch
    board: Shape  # in words


def _resident_lanes(runs: int, held: int, is_line: bool) -> int:
    """As many as have registers for so many runs of so many bytes a term."""
    return 512 if runs * held > 16 else 1024 if is_line and runs == RUNS else 768


def plan_one_pass(
    shape: Shape, adding: Adding, moving: Defines, flags: Shape, limits: Limits
) -> OnePass | None:
    """``moving`` is for thread_io.cl. ``None`` if the device or the dtype does not suit."""
    (outer, length, inner), itemsize = shape, adding.source.itemsize
    width, lanes = min(ceil_power_of_two(inner), SECTOR_BYTES // itemsize), limits.group
    held = itemsize if moving["VECTOR"] else max(itemsize, 4)  # in registers
    runs = max(width * BLOCK_RUNS // lanes, RUNS if held >= 4 else MOST_RUNS)
    blocks, reach = runs * lanes // (width * BLOCK_RUNS), max(2, REACH // inner)
    is_staged = bool(moving["STAGED"]) and inner <= width
    is_halved = bool(moving["VECTOR"]) and adding.result.itemsize == 4
    sums = blocks * width * (BLOCK_RUNS + 16) + width * (16 + NOTES + reach)
    stage = (is_staged + 2 * is_halved) * (lanes + WARP) * RUN * adding.result.itemsize
    fits = runs <= MOST_RUNS and sums * adding.wide.itemsize + stage <= limits.local_bytes
    if not (limits.looks and fits):
        return None
    board = outer, ceil_div(length, BLOCK_3), NOTES, inner, adding.wide.itemsize // 4 + 1
    program = program_of(
        "scan/cumsum_one_pass",
        index_t=limits.index_type((outer * length + BLOCK_3) * (inner + width)),
        source_bits_t=BITS[itemsize],
        RUNS=runs,
        BLOCKS=blocks,
        WIDTH=width,
        REACH=reach,
        HALVED=is_halved,
        RESIDENT_LANES=_resident_lanes(runs, held, inner == 1),
        **moving | {"STAGED": is_staged},
        **adding.defines(limits),
    )
    column_tiles, spans = ceil_div(inner, width), ceil_div(length, blocks * BLOCK_2)
    tiles = divisor_of(column_tiles), divisor_of(spans)
    scalars = (length, inner, *tiles, *ints(*flags, limits.looks))
    launch = Launch(program, "scan_in_one_pass", outer * spans * column_tiles, scalars)
    return OnePass(launch, board)
