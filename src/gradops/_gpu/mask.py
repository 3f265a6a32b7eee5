"""Counting a mask, and moving values to or from its true positions."""

import math
from typing import Any, NamedTuple

import numpy as np

from gradops._core import dtypes
from gradops._core.dtypes import real_parts
from gradops._core.layout import (
    Axis,
    ceil_div,
    merge_axes,
    spread_strides,
)
from gradops._core.plan import Refusal
from gradops._core.view import DType, HostArray, Shape, Value, View, packed_strides
from gradops._gpu import walks
from gradops._gpu.branch import Branch
from gradops._gpu.defines import BITS
from gradops._gpu.index import resolve
from gradops._gpu.launch import (
    LOADS_IN_FLIGHT,
    MAX_ALIGNMENT,
    MAX_GROUP,
    VECTOR_BYTES,
    Launch,
    Limits,
    Walk,
    is_affordable,
    longs,
    planner,
    program_of,
    round_up,
)
from gradops._gpu.reduce import Terms, add_up
from gradops._gpu.stream import Stream

# As in mask_bits.cl and count.cl.
CHUNK = 32
TILE = 8192
RANK_SPACING = {False: 2 * CHUNK, True: 4 * CHUNK}  # by whether the flags are packed
ENDS_OF_A_LANE = 8

ENDS_GROUPS = 32  # each reads the counts of all those before it, so they are kept few
# Few lanes rank a tile with less work, which pays once there are tiles to fill the device.
COUNT_GROUP = 128
LONG_ROW = 64  # if a mask is broadcast along this many positions, they are counted at once
TERM_PACKS_IN_FLIGHT = 1  # finding a pack of terms takes many registers
_FLAGS, _RANK = np.dtype(np.uint32), np.dtype(np.uint16)


class Layout(NamedTuple):
    """All that plans depend on: a mask, and the ``full`` shape that it is broadcast to."""

    shape: Shape
    full: Shape
    form: str  # the define for mask_bits.cl: DENSE, PACKED, or STRIDED for neither
    limits: Limits

    @property
    def size(self) -> int:
        return math.prod(self.full)

    def capacity(self, rank: int) -> int:
        return walks.walk_capacity(rank, self.size >= self.limits.small)

    def walk(self, shape: Shape, capacity: int) -> Walk:
        """Through a packed array of ``shape`` that is broadcast like the mask."""
        strides = spread_strides(shape, packed_strides(shape, 1), len(shape))
        return walks.walk(merge_axes(list(map(Axis, self.full, strides))), capacity)

    def flags_defines(self) -> dict[str, int]:
        return {"DENSE": self.form == "DENSE", "PACKED": self.form == "PACKED"}

    def launch(
        self, file: str, kernel: str, lanes: int, longest: int = 0, **defines: str | int
    ) -> Launch:
        """A work-group for each tile of the mask, or of a list that may be ``longest``."""
        capacity, longest = self.capacity(len(self.full)), max(self.size, longest)
        defines |= {"index_t": self.limits.index_type(longest), "AXES": capacity}
        program = program_of(f"mask/{file}", **self.flags_defines(), **defines)
        scalars = (self.walk(self.shape, capacity), self.size)
        tiles = ceil_div(longest, TILE)
        group = min(lanes, self.limits.group) if tiles >= self.limits.resident_groups else 0
        return Launch(program, kernel, tiles, scalars, group)


class Counting(NamedTuple):
    tiles: Launch
    rows: Launch | None  # the same counts sooner, where no tables are wanted
    ends: Launch | None


@planner
def _plan_count(layout: Layout) -> Counting:
    count, group = layout.launch("count", "count_tiles", COUNT_GROUP), layout.limits.group
    program, tiles = count.program, count.groups
    if tiles == 1:
        return Counting(count, None, None)
    rows = Launch(program, "count_rows", ceil_div(tiles, group), count.scalars)
    has_rows = layout.shape[-1] == 1 and layout.full[-1] >= LONG_ROW
    share = round_up(ceil_div(tiles, ENDS_GROUPS), group * ENDS_OF_A_LANE)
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
        affordable = is_affordable(tables, max(largest, mask.size))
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
    def count(self) -> View:
        return self.ends.part(self.ends.size - 1, ())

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
    batch = min(LOADS_IN_FLIGHT, CHUNK // pack)
    return layout.launch("compress", kernel, MAX_GROUP, longest, PACK=pack, BATCH=batch, **types)


@planner
def _plan_compress(layout: Layout, src_shape: Shape, itemsize: int, longest: int) -> Launch:
    src_walk = layout.walk(src_shape, layout.capacity(len(layout.full)))
    return _plan_move(layout, "compress", itemsize, 1, longest).and_then(src_walk)


def _refuse_count(refusal: Refusal, count: HostArray) -> None:
    refusal[0](*refusal[1:], count.item())


def check_count(stream: Stream, selection: Selection, count: int, refusal: Refusal) -> None:
    found, refusal = selection.count, (_refuse_count, refusal)
    if stream.runtime.defers_checks and count >= 0:
        resolve(stream, found, count, count + 1, refusal)
    else:
        stream.expect(found, longs(count), refusal, found)


def _compress(stream: Stream, layout: Layout, pattern: bytes, *arrays: View) -> None:
    src, dst, *_ = arrays
    launch = _plan_compress(layout, src.shape, dst.dtype.itemsize, max(layout.size, dst.size))
    stream.launch(launch.and_then(dst.size, pattern), *arrays)


def compress(
    stream: Stream, src: View, selection: Selection, dst: View, padding: HostArray | None
) -> None:
    pattern = bytes(dst.dtype.itemsize) if padding is None else padding.tobytes()
    _compress(stream, selection.layout, pattern, src, dst, selection.mask, selection.ends)


def compress_all(stream: Stream, src: View, selection: Selection) -> Value:
    layout, count, arrays = selection.layout, selection.count, (src, selection.mask, selection.ends)

    def rest(stream: Any, length: int, src: View, *tables: View) -> Value:
        dst = stream.scratch((length,), dtypes.NATIVE[src.dtype], is_result=True)
        if length:
            own = layout._replace(limits=stream.limits)
            _compress(stream, own, bytes(src.dtype.itemsize), src, dst, *tables)
        return stream.export(dst)

    where, buffers = (count.buffer.memory, count.start), [each.buffer.memory for each in arrays]
    return stream.run(Branch(stream, rest, *arrays).run_ahead, *where, stream.is_busy, *buffers)


@planner
def _plan_spread(layout: Layout, itemsize: int, aligned: bool) -> Launch:
    pack = VECTOR_BYTES // itemsize if aligned and layout.size >= layout.limits.small else 1
    return _plan_move(layout, "spread", itemsize, pack, 0)


def spread(stream: Stream, values: View, selection: Selection, shape: Shape, dst: View) -> None:
    layout, mask, ends = selection.layout, selection.mask, selection.ends
    limit = min(values.size, layout.size)
    if dst.shape == shape:
        launch = _plan_spread(layout, dst.dtype.itemsize, dst.address % VECTOR_BYTES == 0)
        stream.launch(launch.and_then(limit), values, dst, mask, ends)
        return
    capacity = layout.capacity(len(shape) + (dst.dtype.kind == "c"))
    defines = (*layout.flags_defines().items(), ("PARTS", real_parts(dst.dtype)[1]))
    scalars = (layout.walk(layout.shape, capacity), layout.size, limit)
    terms = Terms(
        "mask/masked_sum", MAX_ALIGNMENT, defines, scalars, capacity, TERM_PACKS_IN_FLIGHT
    )
    add_up(stream, terms, (shape, None, dst.dtype), dst, 1, values, mask, ends, selection.ranks())
