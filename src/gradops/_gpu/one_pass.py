"""Planning cumsum_one_pass.cl, for an axis that many work-groups share."""

from typing import NamedTuple

from gradops._core.layout import ceil_div
from gradops._core.view import Shape
from gradops._gpu.defines import Adding, Defines
from gradops._gpu.launch import (
    SECTOR_BYTES,
    Launch,
    Limits,
    ceil_power_of_two,
    divisor_of,
    ints,
    program_of,
)
from gradops._gpu.tiling import BLOCK_2, BLOCK_3, RUN

LANES = BLOCK_2 // RUN
NOTES = BLOCK_3 // BLOCK_2 + 2  # as in look_back.cl
MOST_RUNS = 8  # in a lane's registers
LANE_BYTES = 128  # of terms, unless a sector's columns take more
REACH = 32  # for one column
RESIDENT = {128: 1024, 256: 512}  # lanes on a unit, by the bytes of their terms


class OnePass(NamedTuple):
    launch: Launch
    board: Shape  # in words


def plan_one_pass(
    shape: Shape, adding: Adding, moving: Defines, flags: Shape, limits: Limits
) -> OnePass | None:
    """``moving`` is for thread_io.cl. ``None`` if the device or the dtype does not suit."""
    (outer, length, inner), itemsize = shape, adding.source.itemsize
    width = min(ceil_power_of_two(inner), SECTOR_BYTES // itemsize, MOST_RUNS)
    held = itemsize if moving["VECTOR"] else max(itemsize, 4)  # in registers
    runs = max(width, min(MOST_RUNS, LANE_BYTES // (RUN * held)))
    blocks, reach = runs // width, max(2, REACH // inner)
    is_staged = bool(moving["STAGED"]) and inner <= width
    sums = runs * (LANES + 16) + width * (16 + NOTES + reach)
    stage = is_staged * (BLOCK_2 + BLOCK_2 // 32) * adding.result.itemsize
    fits = limits.group >= LANES and sums * adding.wide.itemsize + stage <= limits.local_bytes
    if not (limits.looks and fits):
        return None
    board = outer, ceil_div(length, BLOCK_3), NOTES, inner, adding.wide.itemsize // 4 + 1
    program = program_of(
        "scan/cumsum_one_pass",
        index_t=limits.index_type((outer * length + BLOCK_3) * (inner + width)),
        BLOCKS=blocks,
        WIDTH=width,
        REACH=reach,
        RESIDENT_LANES=0 if adding.is_paired else RESIDENT.get(runs * RUN * held, 0),
        **moving | {"STAGED": is_staged},
        **adding.defines(limits),
    )
    column_tiles, spans = ceil_div(inner, width), ceil_div(length, blocks * BLOCK_2)
    tiles = divisor_of(column_tiles), divisor_of(spans)
    scalars = (length, inner, *tiles, *ints(*flags, limits.looks))
    launch = Launch(program, "scan_in_one_pass", outer * spans * column_tiles, scalars, LANES)
    return OnePass(launch, board)
