"""Counting a mask, and moving values to or from its true positions."""

import math
from typing import NamedTuple

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import DType, HostArray, Shape
from gradops._opencl import plan, walks
from gradops._opencl.array import MAX_ALIGNMENT, View, packed_strides
from gradops._opencl.defines import BITS, real_parts
from gradops._opencl.plan import VECTOR_BYTES, Launch, Limits, ceil_div
from gradops._opencl.reduce import Sum, Terms, plan_sum, run_sum
from gradops._opencl.stream import Stream
from gradops._opencl.walks import Axis

# As in flags.cl and mask_count.cl.
CHUNK = 32
TILE = 8192
RANK_SPACING = {False: 2 * CHUNK, True: 4 * CHUNK}  # by whether the flags are packed
ENDS_OF_A_LANE = 8

ENDS_GROUPS = 32  # each reads the counts of all those before it, so they are kept few
# Few lanes rank a tile with less work, which pays once there are tiles to fill the device.
COUNT_GROUP = 128
LONG_ROW = 64  # if a mask is broadcast along this many positions, they are counted at once
TERM_PACKS_IN_FLIGHT, TERM_GROUPS_OF_A_UNIT = 1, 5  # finding a pack of terms takes many registers
_FLAGS, _RANK = np.dtype(np.uint32), np.dtype(np.uint16)


class Layout(NamedTuple):
    """All that plans depend on: a mask, and the ``full`` shape that it is broadcast to."""

    shape: Shape
    full: Shape
    form: str  # the define for flags.cl: DENSE, PACKED, or STRIDED for neither
    limits: Limits

    @property
    def size(self) -> int:
        return math.prod(self.full)

    def capacity(self, rank: int) -> int:
        return walks.walk_capacity(rank, self.size >= self.limits.small)

    def walk(self, shape: Shape, capacity: int) -> plan.Walk:
        """Through a packed array of ``shape`` that is broadcast like the mask."""
        strides = (n > 1 and step for n, step in zip(shape, packed_strides(shape, 1), strict=True))
        return walks.walk(walks.merge_axes(list(map(Axis, self.full, strides))), capacity)

    def flags_defines(self) -> dict[str, int]:
        return {"DENSE": self.form == "DENSE", "PACKED": self.form == "PACKED"}

    def launch(
        self, file: str, kernel: str, lanes: int, longest: int = 0, **defines: str | int
    ) -> Launch:
        """A work-group for each tile of the mask, or of a list that may be ``longest``."""
        capacity, longest = self.capacity(len(self.full)), max(self.size, longest)
        defines |= {"index_t": self.limits.index_type(longest), "AXES": capacity}
        program = plan.program(f"flags mask_tile {file}", **self.flags_defines(), **defines)
        scalars = (self.walk(self.shape, capacity), self.size)
        tiles = ceil_div(longest, TILE)
        group = min(lanes, self.limits.group) if tiles >= self.limits.resident_groups else 0
        return Launch(program, kernel, tiles, scalars, group)


class Counting(NamedTuple):
    tiles: Launch
    rows: Launch | None  # the same counts sooner, where no tables are wanted
    ends: Launch | None


@plan.planner
def _plan_count(layout: Layout) -> Counting:
    count, group = layout.launch("mask_count", "count_tiles", COUNT_GROUP), layout.limits.group
    program, tiles = count.program, count.groups
    if tiles == 1:
        return Counting(count, None, None)
    rows = Launch(program, "count_rows", ceil_div(tiles, group), count.scalars)
    has_rows = layout.shape[-1] == 1 and layout.full[-1] >= LONG_ROW
    share = plan.round_up(ceil_div(tiles, ENDS_GROUPS), group * ENDS_OF_A_LANE)
    ends = Launch(program, "find_ends", ceil_div(tiles, share), (tiles, share))
    return Counting(count, rows if has_rows else None, ends)


class Selection:
    """A mask, and the number of true positions up to the end of each of its tiles."""

    __slots__ = ("_form", "_ranks", "_shapes", "_stream", "ends", "mask")

    def __init__(self, stream: Stream, mask: View, shape: Shape, largest: int) -> None:
        whole = mask.shape == shape
        large = whole and mask.size >= stream.limits.small
        self._stream, self.mask, self._shapes = stream, mask, (mask.shape, shape)
        self._form = "DENSE" if large and mask.address % VECTOR_BYTES == 0 else "STRIDED"
        count, count_rows, find_ends = _plan_count(self.layout)
        # Axes of a whole mask stay apart only if x is broadcast, so a gradient will need ranks.
        ranked = whole and len(shape) > 1
        tables = mask.size // 8 + ranked * mask.size // RANK_SPACING[True] * _RANK.itemsize
        # Keeping a mask's bits spares reading it again.
        affordable = plan.is_affordable(tables, max(largest, mask.size))
        packed = self._table(_FLAGS, CHUNK) if large and affordable else None
        self._ranks = self._table(_RANK, RANK_SPACING[packed is not None]) if ranked else None

        self.ends = stream.scratch((count.groups,), dtypes.INT64)
        counts = stream.scratch(self.ends.shape, _RANK) if find_ends else None
        if count_rows:
            stream.launch(count_rows, mask, counts)
        else:
            stream.launch(count, mask, counts, None if counts else self.ends, packed, self._ranks)
        if find_ends:
            stream.launch(find_ends, counts, self.ends)
        if packed:
            self.mask, self._form = packed, "PACKED"

    @property
    def layout(self) -> Layout:
        return Layout(*self._shapes, self._form, self._stream.limits)

    @property
    def count(self) -> int:
        count: int = self._stream.answer(self.ends.part(self.ends.size - 1, ())).item()
        return count

    def ranks(self) -> View:
        """The true positions in its tile before every few chunks."""
        if self._ranks is None:
            self._ranks = self._table(_RANK, RANK_SPACING[self._form == "PACKED"])
            count = _plan_count(self.layout).tiles
            self._stream.launch(count, self.mask, None, None, None, self._ranks)
        return self._ranks

    def _table(self, dtype: DType, positions_of_an_entry: int) -> View:
        return self._stream.scratch(
            (ceil_div(math.prod(self._shapes[1]), positions_of_an_entry),), dtype
        )


def _plan_move(layout: Layout, kernel: str, itemsize: int, pack: int, longest: int) -> Launch:
    types = {"item_t": BITS[itemsize], "pack_t": BITS[itemsize * pack]}
    batch = min(plan.LOADS_IN_FLIGHT, CHUNK // pack)
    return layout.launch("mask", kernel, plan.MAX_GROUP, longest, PACK=pack, BATCH=batch, **types)


@plan.planner
def _plan_compress(layout: Layout, src_shape: Shape, itemsize: int, longest: int) -> Launch:
    src_walk = layout.walk(src_shape, layout.capacity(len(layout.full)))
    return _plan_move(layout, "compress", itemsize, 1, longest).and_then(src_walk)


def compress(
    stream: Stream, src: View, selection: Selection, dst: View, padding: HostArray | None
) -> None:
    itemsize, layout = dst.dtype.itemsize, selection.layout
    launch = _plan_compress(layout, src.shape, itemsize, max(layout.size, dst.size))
    pattern = bytes(itemsize) if padding is None else padding.tobytes()
    stream.launch(launch.and_then(dst.size, pattern), src, dst, selection.mask, selection.ends)


@plan.planner
def _plan_spread(layout: Layout, itemsize: int, aligned: bool) -> Launch:
    pack = VECTOR_BYTES // itemsize if aligned and layout.size >= layout.limits.small else 1
    return _plan_move(layout, "spread", itemsize, pack, 0)


@plan.planner
def _plan_summed_spread(layout: Layout, kept: Shape, dtype: DType) -> Sum:
    capacity = layout.capacity(len(layout.full))
    defines = (*layout.flags_defines().items(), ("PARTS", real_parts(dtype)[1]))
    scalars = (layout.walk(layout.shape, capacity), layout.size)
    terms = Terms(
        "flags mask_terms",
        MAX_ALIGNMENT,
        defines,
        scalars,
        capacity,
        TERM_PACKS_IN_FLIGHT,
        resident_groups=TERM_GROUPS_OF_A_UNIT,
    )
    return plan_sum(terms, layout.full, kept, dtype, dtype, 1, layout.limits)


def spread(stream: Stream, values: View, selection: Selection, dst: View) -> None:
    layout, mask, ends = selection.layout, selection.mask, selection.ends
    limit = min(values.size, layout.size)
    if dst.shape == layout.full:
        launch = _plan_spread(layout, dst.dtype.itemsize, dst.address % VECTOR_BYTES == 0)
        stream.launch(launch.and_then(limit), values, dst, mask, ends)
        return
    launch, partials = _plan_summed_spread(layout, dst.shape, dst.dtype)
    summed = Sum(launch.and_then(limit), partials)
    run_sum(stream, summed, dst, 1, values, mask, ends, selection.ranks())
