"""Copies between any strides: plain, transposing, casting, and to or from the pieces of a stack."""

import math
from collections.abc import Sequence

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl import plan
from gradops._opencl.array import MAX_ALIGNMENT, View, alignment_of
from gradops._opencl.defines import BITS, Defines, real_parts
from gradops._opencl.plan import VECTOR_BYTES, Axis, Launch, Limits, ceil_div
from gradops._opencl.stream import Stream

# As in sides.cl: the pieces that one launch takes, and the stride in items that steps among them.
PIECES = 16
PIECE_STRIDE = 1 << 48

# A pack that crosses the end of a row goes item by item, so rows must hold this many to gain.
PACKS_IN_A_ROW = 8
# A transposition whose tiles would be emptier than one in this many is left to the cache.
SPARSEST_TILE = 8
WARP = 32  # tile sides are multiples of this where they can be, so that accesses stay aligned
# Quotients are taken once and then copied if they are at most one in this many of the results.
REPEATS = 32
CAST_BATCH = 4
_BFLOAT_KIND = 5  # cast.cl's, after those of dtypes.KIND


def _axes(shape: Shape, src_shape: Shape, src_strides: Shape, dst_strides: Shape) -> list[Axis]:
    """With the source broadcast, from the destination's largest stride to its smallest."""
    steps = [step if n > 1 else 0 for n, step in zip(src_shape, src_strides, strict=True)]
    steps = [0] * (len(shape) - len(steps)) + steps
    return sorted(map(Axis, shape, steps, dst_strides), key=lambda axis: -abs(axis.dst))


def _in_words(axes: list[Axis], itemsize: int, address: int, small: int) -> tuple[list[Axis], int]:
    """Axes in bytes, restated in the widest word that every contiguous stretch is made of."""
    *outer, run = plan.merge_axes([*axes, Axis(itemsize, 1, 1)])
    if run[1:] != (1, 1):
        outer, run = [*outer, run], Axis(1, 1, 1)
    widest = itemsize if math.prod(axis.length for axis in axes) < small else VECTOR_BYTES
    word = math.gcd(widest, address, run.length, *(step for axis in outer for step in axis[1:]))
    scaled = [Axis(length, src // word, dst // word) for length, src, dst in outer]
    return [*scaled, Axis(run.length // word, 1, 1)], word


def _plan_transpose(axes: list[Axis], word: int, sides: str, limits: Limits) -> Launch | None:
    """``axes`` ends with the run that is contiguous on both sides."""
    *others, (run, _, _) = axes
    if len(others) < 2 or run * word >= plan.LINE_BYTES:
        return None
    down = others.pop()
    across = min(others, key=lambda axis: abs(axis.src) or math.inf)
    batch = min(16, max(32 // word, 4))
    cells = limits.group * batch // run
    if not cells or not 0 < abs(across.src) < abs(down.src):
        return None
    if across.length * down.length * SPARSEST_TILE < cells:
        return None
    others.remove(across)

    def side(length: int, most: int) -> int:
        return length if length <= most else most - most % WARP or most

    width = min(across.length, plan.floor_power_of_two(math.isqrt(cells)))
    height = side(down.length, cells // width)
    width = side(across.length, cells // height)
    tiled, groups = [], math.prod(axis.length for axis in others)
    for axis, tile in ((across, width), (down, height)):
        tiles = ceil_div(axis.length, tile)
        tiled.append(plan.longs(axis.length, tile, tiles, axis.src, axis.dst))
        groups *= tiles
    others = plan.merge_axes(others)
    capacity = plan.walk_capacity(others)
    defines: Defines = {"item_t": BITS[word], "BATCH": batch, "AXES": capacity, sides: 1}
    program = plan.program("sides transpose", **defines)
    return Launch(
        program, "transpose", groups, (plan.walk(others, capacity), *tiled, plan.Int32(run))
    )


def _plan_move(axes: list[Axis], word: int, sides: str, address: int, limits: Limits) -> Launch:
    """``address`` is the destination's."""
    size = math.prod(axis.length for axis in axes)
    large = size * word >= limits.small
    if large and (launch := _plan_transpose(axes, word, sides, limits)):
        return launch
    axes = plan.merge_axes(axes)
    pack, row = VECTOR_BYTES // word, axes[-1].length
    packed = all(
        axis.dst == math.prod(a.length for a in axes[i + 1 :]) for i, axis in enumerate(axes)
    )
    fits = (row % pack == 0 or row >= PACKS_IN_A_ROW * pack) and address % VECTOR_BYTES == 0
    if not (large and packed and fits and sides == "WHOLE"):
        pack = 1
    batch, capacity = min(plan.batch_for(word * pack), 32 // pack), plan.walk_capacity(axes)
    defines: Defines = {
        "item_t": BITS[word],
        "pack_t": BITS[word * pack],
        "AXES": capacity,
        sides: 1,
    }
    program = plan.program("sides copy", PACK=pack, BATCH=batch, **defines)
    groups = ceil_div(size, limits.group * batch * pack)
    return Launch(program, "copy", groups, (plan.walk(axes, capacity), size))


@plan.planner
def _plan_copy(
    layout: tuple[Shape, Shape, Shape, Shape], itemsize: int, src: int, dst: int, limits: Limits
) -> Launch:
    axes, word = _in_words(_axes(*layout), itemsize, src | dst, limits.small)
    return _plan_move(axes, word, "WHOLE", dst, limits)


def _describe(dtype: DType) -> bytes:
    kind = _BFLOAT_KIND if dtype == dtypes.BFLOAT16 else dtypes.KIND[dtype]
    return plan.longs(kind, real_parts(dtype)[0].itemsize)


@plan.planner
def _plan_cast(
    layout: tuple[Shape, Shape, Shape, Shape],
    source: DType,
    result: DType,
    divisor: int,
    limits: Limits,
) -> Launch:
    axes, size = plan.merge_axes(_axes(*layout)), math.prod(layout[0])
    capacity = plan.walk_capacity(axes)
    program = plan.program(
        "convert cast",
        AXES=capacity,
        BATCH=CAST_BATCH,
        FLOAT64=limits.float64,
        real_t="double" if limits.float64 else "float",
    )
    scalars = (plan.walk(axes, capacity), size, _describe(source), _describe(result), divisor)
    return Launch(program, "cast", ceil_div(size, limits.group * CAST_BATCH), scalars)


def _cast(stream: Stream, src: View, dst: View, divisor: int) -> None:
    layout = (dst.shape, src.shape, src.strides, dst.strides)
    stream.launch(_plan_cast(layout, src.dtype, dst.dtype, divisor, stream.limits), src, dst)


def copy(stream: Stream, src: View, dst: View) -> None:
    if src.dtype != dst.dtype:
        _cast(stream, src, dst, 1)
        return
    layout = (dst.shape, src.shape, src.strides, dst.strides)
    addresses = src.address % MAX_ALIGNMENT, dst.address % MAX_ALIGNMENT
    stream.launch(_plan_copy(layout, dst.dtype.itemsize, *addresses, stream.limits), src, dst)


def divide(stream: Stream, src: View, dst: View, divisor: int) -> None:
    if dst.size < max(stream.limits.small, src.size * REPEATS):
        _cast(stream, src, dst, divisor)
        return
    quotients = stream.scratch(src.shape, src.dtype)
    _cast(stream, src, quotients, divisor)
    copy(stream, quotients, dst)


@plan.planner
def _plan_pieces(
    shape: Shape, taken: int, itemsize: int, alignment: int, sides: str, limits: Limits
) -> Launch:
    """For ``taken`` neighbouring pieces of a stack of this ``shape``."""
    outer, count, inner = shape
    run = inner * itemsize
    large = math.prod(shape) >= limits.small
    word = math.gcd(VECTOR_BYTES if large else itemsize, alignment, run)
    run //= word
    if sides == "SPLIT":
        axes = [Axis(taken, run, PIECE_STRIDE), Axis(outer, count * run, run)]
    else:
        # Among pieces no stride is small, so it is along `outer` that the source is densest.
        axes = [Axis(outer, run, count * run), Axis(taken, PIECE_STRIDE, run)]
    axes = [axis for axis in axes if axis.length > 1]
    return _plan_move([*axes, Axis(run, 1, 1)], word, sides, 0, limits)


def _move_pieces(stream: Stream, stack: View, pieces: Sequence[View | None], sides: str) -> None:
    for first in range(0, len(pieces), PIECES):
        some = pieces[first : first + PIECES]
        part = stack.shifted(first * stack.strides[1])
        alignment = alignment_of(part.address, *[each.address for each in some if each is not None])
        itemsize = stack.dtype.itemsize
        launch = _plan_pieces(stack.shape, len(some), itemsize, alignment, sides, stream.limits)
        stream.launch(launch, part, *some, *[None] * (PIECES - len(some)))


def split(stream: Stream, src: View, pieces: Sequence[View]) -> None:
    _move_pieces(stream, src, pieces, "SPLIT")


def join(stream: Stream, pieces: Sequence[View | None], dst: View) -> None:
    _move_pieces(stream, dst, pieces, "JOIN")
