"""Assigning by an index, and choosing elementwise."""

from typing import Any

from gradops._core.call import zero
from gradops._core.dtypes import infinity
from gradops._core.layout import Axis, ceil_div, merge_axes, spread_strides
from gradops._core.view import View, packed_strides
from gradops._gpu import walks
from gradops._gpu.defines import BITS, UINT32, bits_of
from gradops._gpu.launch import Int32, Launch, batch_for, divisor_of, program_of
from gradops._gpu.stream import Stream
from gradops._gpu.tiling import choose_width

WINDOW = 1 << 32  # entries along the axis that can compete at once
SPARSEST_FILL = 8  # winners to an entry, beyond which only those in use are cleared
TILE_COLUMNS = 64
_CLEAR, _COMPETE, _MOVE, _TAKE = range(4)


def _array(operand: Any) -> View | None:
    return operand if isinstance(operand, View) else None


def _constant(operand: Any) -> int:
    return 0 if isinstance(operand, View) else bits_of(operand)


def put(stream: Stream, positions: View, values: Any, dst: View, takes: bool) -> None:
    (outer, length, inner), limits = dst.shape, stream.limits
    rows, count, columns = positions.shape if positions.ndim == 3 else (1, positions.size, 1)
    program = program_of(
        "index/put",
        item_t=BITS[dst.dtype.itemsize],
        position_t=BITS[positions.dtype.itemsize],
        index_t=limits.index_type(2 * outer * max(length, count) * inner),
    )
    winners = _array(values) and stream.scratch((rows * length * columns,), UINT32)

    def run(phase: int, first: int, stop: int) -> None:
        height, width = (outer, inner) if phase >= _MOVE else (rows, columns)
        tile = choose_width(width, TILE_COLUMNS) if columns > 1 else width
        tiles = ceil_div(width, tile)
        size, tiling = height * count * tiles * tile, (divisor_of(tiles), divisor_of(tile))
        sizes = size, divisor_of(count), width, *tiling, first, stop, Int32(phase)
        scalars = rows, columns, length, _constant(values), *sizes
        launch = Launch(program, "put", ceil_div(size, limits.group), scalars)
        stream.launch(launch, positions, _array(values), dst, winners)

    for first in range(0, count, WINDOW)[:: -1 if takes else 1]:
        window = first, min(count, first + WINDOW)
        if winners:
            if length > count * SPARSEST_FILL:
                run(_CLEAR, *window)
            else:
                stream.repeat(winners, zero(UINT32))
            run(_COMPETE, *window)
        run(_TAKE if takes else _MOVE, *window)


def choose(stream: Stream, x: View, y: Any, if_tied: Any, otherwise: Any, dst: View) -> None:
    arrays, limits = list(map(_array, (x, y, if_tied, otherwise))), stream.limits
    broadcast = [(i, each) for i, each in enumerate(arrays) if each and each.size < dst.size]
    walked, own = broadcast[0] if broadcast else (-1, dst)
    strides = spread_strides(own.shape, packed_strides(own.shape, 1), dst.ndim)
    axes, large = merge_axes(map(Axis, dst.shape, strides)), dst.size >= limits.small
    capacity, batch = walks.walk_capacity(len(axes), large), batch_for(dst.dtype.itemsize)
    program = program_of(
        "mask/choose",
        bits_t=BITS[x.dtype.itemsize],
        item_t=BITS[dst.dtype.itemsize],
        index_t=limits.index_type(dst.size),
        AXES=capacity,
        BATCH=batch,
    )
    constants = map(_constant, (y, if_tied, otherwise))
    scalars = walks.walk(axes, capacity), dst.size, infinity(x.dtype), *constants, Int32(walked)
    groups = ceil_div(dst.size, limits.group * batch)
    stream.launch(Launch(program, "choose", groups, scalars), *arrays, dst)
