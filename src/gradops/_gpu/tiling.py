"""How work-groups share a scan (tile.cl): the tile, and whether one pass will do."""

import struct
from typing import NamedTuple

from gradops._core.layout import (
    ceil_div,
)
from gradops._core.view import Shape
from gradops._gpu.launch import (
    MAX_GROUP,
    WARP,
    Limits,
    floor_power_of_two,
    round_up,
)

# The order of additions, as in cumsum_order.cl.
RUN = 8
BLOCK_2 = RUN * 16 * 16
BLOCK_3 = BLOCK_2 * 32

WAVES = 4  # work-groups get more steps only while there are enough to fill the device this often
# With fewer work-groups for each compute unit, one pass is slower than reading everything twice.
GROUPS_FOR_ONE_PASS = 2
# Up to this many steps, though, one pass costs less than the launches of two.
STEPS_OF_A_LAUNCH = 32
ROW_STEPS = 8  # more only pay along an axis, where they leave fewer spans to join
SMALL_GROUP = 128  # these counts of work-groups hold from this size up, and grow below it


class Style(NamedTuple):
    """What a kernel prefers."""

    steps: int = 4  # it loads its next tile while it finishes one, so it gets up to this many
    lanes: int = MAX_GROUP
    line_lanes: int = 128  # if ``inner`` is 1, when all of them wait for the same chain
    width: int = WARP  # the fewest columns of a tile, if there are more
    longest_pass: int = 1 << 30  # a work-group counts its positions in 32 bits


class Tile(NamedTuple):
    rows: int
    depth: int  # runs
    width: int


class Tiling(NamedTuple):
    """How the work-groups of a scan share ``(outer, length, inner)``, whatever it computes."""

    tile: Tile
    steps: int
    column_tiles: int
    spans: int  # work-groups along the axis; more than one need two passes
    groups: int
    lanes: int

    @property
    def argument(self) -> bytes:
        """A ``tiling_t``."""
        return struct.pack("6i", *self.tile, self.steps, self.column_tiles, self.spans)


def choose_width(inner: int, widest: int) -> int:
    width = ceil_div(inner, ceil_div(inner, widest))
    return min(widest, round_up(width, RUN)) if inner % RUN == 0 else width  # whole sectors


def _choose_tile(runs: int, inner: int, group: int, narrowest: int) -> Tile:
    if runs * inner <= group:
        return Tile(group // (runs * inner), runs, inner)
    widest = max(min(narrowest, group), group // runs)
    if widest > WARP:
        widest -= widest % WARP
    width = choose_width(inner, widest)
    depth = group // width
    return Tile(1, runs if runs <= depth else floor_power_of_two(depth), width)


def choose_tiling(shape: Shape, limits: Limits, style: Style, large: bool) -> Tiling:
    """Unless it is ``large``, a scan has full work-groups, so that small ones share programs."""
    outer, length, inner = shape
    preferred = style.line_lanes if inner == 1 else style.lanes
    lanes = min(limits.group, preferred) if large else limits.group
    if large:
        limits = limits._replace(units=limits.units * ceil_div(SMALL_GROUP, preferred))
    runs = ceil_div(length, RUN)
    tile = _choose_tile(runs, inner, lanes, style.width)
    column_tiles = ceil_div(inner, tile.width)
    tiles, steps = ceil_div(outer, tile.rows) * column_tiles, ceil_div(runs, tile.depth)
    wanted = max(1, min(style.steps, tiles * steps // (limits.resident_groups * WAVES)))
    if steps == 1:
        wanted = min(wanted, ROW_STEPS)
        groups = ceil_div(outer, tile.rows * wanted) * column_tiles
        return Tiling(tile, wanted, column_tiles, 1, groups, lanes)
    fills_device = tiles >= limits.units * GROUPS_FOR_ONE_PASS
    if steps <= STEPS_OF_A_LAUNCH or (fills_device and length <= style.longest_pass):
        return Tiling(tile, steps, column_tiles, 1, tiles, lanes)
    span = round_up(wanted, BLOCK_2 // (RUN * tile.depth))
    spans = ceil_div(steps, span)
    return Tiling(tile, span, column_tiles, spans, tiles * spans, lanes)
