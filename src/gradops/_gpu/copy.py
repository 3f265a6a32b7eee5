"""Copies between any strides: plain, transposing, and to or from the pieces of a stack."""

import math
from collections.abc import Sequence

from gradops._core.layout import (
    Axis,
    ceil_div,
    copy_axes,
    fold_axes,
    merge_axes,
    size_of,
)
from gradops._core.view import Shape, View, packed_strides
from gradops._gpu import walks
from gradops._gpu.cast import cast, fill_with_quotient
from gradops._gpu.defines import BITS, Defines
from gradops._gpu.launch import (
    LINE_BYTES,
    LOADS_IN_FLIGHT,
    VECTOR_BYTES,
    WARP,
    Launch,
    Limits,
    Walk,
    divisor_of,
    floor_power_of_two,
    is_affordable,
    longs,
    planner,
    program_of,
    round_up,
)
from gradops._gpu.stream import Stream
from gradops._gpu.walks import PIECE_STRIDE

# That one launch takes, as in copy_operands.cl. Every argument slows it.
FEW_PIECES, PIECES, MANY_PIECES = 4, 16, 64
MANY_ARGUMENT_BYTES = 2048

BYTES_OF_A_LANE = 32
# A pack that crosses the end of a row goes item by item, so rows must hold this many to gain.
PACKS_IN_A_ROW = 8
# A transposition whose tiles would be emptier than one in this many is left to the cache.
SPARSEST_TILE = 8
TILE_AXES = 3  # the most along one side of a tile, since each costs a division
TILE_BYTES_OF_A_LANE, TILE_ITEMS_OF_A_LANE = 64, 16  # the most, since they wait in registers
# Quotients are taken once and then copied if they are at most one in this many of the results.
REPEATS = 4


def _in_words(axes: list[Axis], itemsize: int, address: int, small: int) -> tuple[list[Axis], int]:
    """Axes in bytes, restated in the widest word that every contiguous stretch is made of."""
    *outer, run = merge_axes([*axes, Axis(itemsize, 1, 1)])
    if run[1:] != (1, 1):
        outer, run = [*outer, run], Axis(1, 1, 1)
    widest = itemsize if size_of(axes) < small else VECTOR_BYTES
    word = math.gcd(widest, address, run.length, *(step for axis in outer for step in axis[1:]))

    def in_words(step: int) -> int:
        return step if step == PIECE_STRIDE else step // word

    scaled = [Axis(length, in_words(src), in_words(dst)) for length, src, dst in outer]
    return [*scaled, Axis(run.length // word, 1, 1)], word


def _tile_side(length: int, most: int) -> int:
    """Tiles of equal size, in whole warps where they can be, so that accesses stay aligned."""
    if length <= most:
        return length
    step = WARP if most >= WARP else 1
    return round_up(ceil_div(length, ceil_div(length, most - most % step)), step)


def _tile_axes(others: list[Axis], cell_bytes: int) -> tuple[list[Axis], list[Axis]] | None:
    """Takes from ``others`` the axes on which the source is densest, and the destination's: enough
    of them that a row and a column of a tile each cover a line."""

    def densest() -> Axis:
        return min(others, key=lambda axis: abs(axis.src) or math.inf)

    def is_short(side: list[Axis]) -> bool:
        return size_of(side) * cell_bytes < LINE_BYTES and len(side) < TILE_AXES

    down = [others.pop()]
    across = [others.pop(others.index(densest()))]
    if not 0 < abs(across[0].src) < abs(down[0].src):
        return None
    while others:
        if is_short(down) and others[-1].dst == down[0].dst * down[0].length:
            down.insert(0, others.pop())
        elif is_short(across) and densest().src == across[0].src * across[0].length:
            across.insert(0, others.pop(others.index(densest())))
        else:
            break
    return across, down


def _plan_transpose(axes: list[Axis], word: int, defines: Defines, limits: Limits) -> Launch | None:
    """``axes`` ends with the run that is contiguous on both sides."""
    *others, (run, _, _) = axes
    batch = min(TILE_ITEMS_OF_A_LANE, TILE_BYTES_OF_A_LANE // word)
    cells = limits.group * batch // run
    if len(others) < 2 or run * word >= LINE_BYTES or not cells:
        return None
    if not (sides := _tile_axes(others, run * word)):
        return None
    columns, rows = map(size_of, sides)
    if columns * rows * SPARSEST_TILE < cells:
        return None

    width = min(columns, floor_power_of_two(math.isqrt(cells)))
    height = _tile_side(rows, cells // width)
    width = _tile_side(columns, cells // height)
    others = merge_axes(others)
    capacity = max(map(len, (others, *sides)))
    tiled, groups = [], size_of(others)
    for side, length, tile in zip(sides, (columns, rows), (width, height), strict=True):
        tiles = ceil_div(length, tile)
        sizes = divisor_of(tiles) + divisor_of(tile) + longs(length)
        tiled.append(Walk(sizes + walks.walk(side, capacity)))
        groups *= tiles
    ranks = {"AXES": capacity, "ACROSS": len(sides[0]), "DOWN": len(sides[1])}
    program = program_of("copy/transpose", BATCH=batch, RUNS=run > 1, **ranks, **defines)
    scalars = (walks.walk(others, capacity), *tiled, divisor_of(run))
    return Launch(program, "transpose", groups, scalars)


def _plan_move(
    axes: list[Axis], word: int, sides: Defines, aligned: bool, limits: Limits
) -> Launch:
    """``sides`` is for copy_operands.cl. If ``aligned``, the destination can take vectors."""
    size = size_of(axes)
    large = size * word >= limits.small
    index_t = limits.index_type(walks.extent(axes))
    defines: Defines = {"item_t": BITS[word], "index_t": index_t, **sides}
    if large and (launch := _plan_transpose(axes, word, defines, limits)):
        return launch
    axes = merge_axes(axes)
    pack, row = VECTOR_BYTES // word, axes[-1].length
    dense = all(axis.dst == size_of(axes[i + 1 :]) for i, axis in enumerate(axes))
    fits = (row % pack == 0 or row >= PACKS_IN_A_ROW * pack) and aligned
    if not (large and dense and fits) or axes[-1].src == PIECE_STRIDE:
        pack = 1
    repeats = pack > 1 and axes[-1].src == 0
    # So light a kernel fills the device with lanes, and those keep memory busy with few loads each.
    streams = word == VECTOR_BYTES and all(axis.src for axis in axes)
    batch = 1 if streams else min(LOADS_IN_FLIGHT, BYTES_OF_A_LANE // (word * pack))
    capacity = walks.walk_capacity(len(axes), large)
    defines |= {"pack_t": BITS[word * pack], "PACK": pack, "REPEATS": repeats, "BATCH": batch}
    program = program_of("copy/copy", AXES=capacity, **defines)
    groups = ceil_div(size, limits.group * batch * pack)
    return Launch(program, "copy", groups, (walks.walk(axes, capacity), size))


@planner
def _plan_copy(
    layout: walks.CopyLayout, itemsize: int, src_alignment: int, dst_alignment: int, limits: Limits
) -> Launch:
    alignment = min(src_alignment, dst_alignment)
    axes, word = _in_words(copy_axes(*layout), itemsize, alignment, limits.small)
    return _plan_move(axes, word, {}, dst_alignment == VECTOR_BYTES, limits)


def copy(stream: Stream, src: View, dst: View) -> None:
    if src.dtype != dst.dtype:
        cast(stream, src, dst, 1)
        return
    layout = (dst.shape, src.shape, src.strides, dst.strides)
    alignments = math.gcd(VECTOR_BYTES, src.address), math.gcd(VECTOR_BYTES, dst.address)
    stream.launch(_plan_copy(layout, dst.dtype.itemsize, *alignments, stream.limits), src, dst)


def packed(stream: Stream, src: View) -> View:
    if src.is_packed:
        return src
    dst = stream.scratch(src.shape, src.dtype)
    copy(stream, src, dst)
    return dst


def divide(stream: Stream, src: View, dst: View, divisor: int) -> None:
    repeated = dst.size >= max(stream.limits.small, src.size * REPEATS)
    itemsize = src.dtype.itemsize
    if src.size == 1 and dst.address % VECTOR_BYTES == 0:
        fill_with_quotient(stream, src, dst, divisor)
    elif not (repeated and is_affordable(src.size * itemsize, dst.size * itemsize)):
        cast(stream, src, dst, divisor)
    else:
        quotients = stream.scratch(src.shape, src.dtype)
        cast(stream, src, quotients, divisor)
        copy(stream, quotients, dst)


def room_for(pieces: int) -> int:
    return next(room for room in (FEW_PIECES, PIECES, MANY_PIECES) if room >= pieces)


def pieces_at_once(whole: View, count: int, limits: Limits) -> int:
    """64, if moving 16 would take less time than a launch."""
    is_brief = whole.nbytes * PIECES <= limits.launch_bytes * count
    return MANY_PIECES if is_brief and limits.argument_bytes >= MANY_ARGUMENT_BYTES else PIECES


@planner
def _plan_pieces(
    shape: Shape,
    layout: tuple[Shape, Shape],
    taken: int,
    itemsize: int,
    alignments: tuple[int, int],
    sides: str,
    limits: Limits,
) -> Launch:
    """For ``taken`` neighbouring pieces of a stack of this ``shape``. ``layout`` is the shape and
    the strides of a piece, and ``alignments`` are the stack's and the least of all."""
    outer, count, inner = shape
    before, _, after = fold_axes(*layout, outer, inner)
    own = [*before, Axis(count, PIECE_STRIDE), *after]
    in_stack = packed_strides(tuple([axis.length for axis in own]), itemsize)
    axes = [axis._replace(dst=step) for axis, step in zip(own, in_stack, strict=True)]
    across = axes.pop(len(before))._replace(length=taken)
    if sides == "SPLIT":
        axes = [Axis(length, dst, src) for length, src, dst in (across, *axes)]
    else:
        axes.insert(len(before), across)
    axes, word = _in_words(axes, itemsize, alignments[1], limits.small)
    defines: Defines = {sides: 1, "PIECES": room_for(taken)}
    return _plan_move(
        axes, word, defines, sides == "JOIN" and alignments[0] == VECTOR_BYTES, limits
    )


def _move_pieces(stream: Stream, stack: View, pieces: Sequence[View | None], sides: str) -> None:
    """The pieces have the same strides."""
    (outer, _, inner), itemsize = stack.shape, stack.dtype.itemsize
    sample = next(filter(None, pieces), None) or stack.part(0, (outer, inner))
    layout = (sample.shape, sample.strides)
    most = pieces_at_once(stack, len(pieces), stream.limits)
    for first in range(0, len(pieces), most):
        some, part = pieces[first : first + most], stack.part(first * inner, ())
        alignment = math.gcd(VECTOR_BYTES, part.address)
        alignments = alignment, math.gcd(alignment, *[each.address for each in some if each])
        launch = _plan_pieces(
            stack.shape, layout, len(some), itemsize, alignments, sides, stream.limits
        )
        stream.launch(launch, part, *some, *[None] * (room_for(len(some)) - len(some)))


def split(stream: Stream, src: View, pieces: Sequence[View]) -> None:
    _move_pieces(stream, src, pieces, "SPLIT")


def join(stream: Stream, pieces: Sequence[View | None], dst: View) -> None:
    if len({piece.strides for piece in pieces if piece}) > 1:
        pieces = [piece and packed(stream, piece) for piece in pieces]
    _move_pieces(stream, dst, pieces, "JOIN")
