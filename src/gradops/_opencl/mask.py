"""Counting a mask, and moving values to or from its true positions."""

import math
from functools import cached_property

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import DType, HostArray, Shape
from gradops._opencl import plan
from gradops._opencl.array import View, packed_strides
from gradops._opencl.defines import BITS, real_parts
from gradops._opencl.plan import VECTOR_BYTES, Axis, Launch, Limits, ceil_div
from gradops._opencl.reduce import Sum, Terms, plan_sum, run_sum
from gradops._opencl.scan import scan
from gradops._opencl.stream import Stream

# As in flags.cl.
CHUNK = 16
TILE = 4096

TILES_COUNTED_TOGETHER = 4  # a lane loads one vector for each

# A mask's shape, the shape that it is broadcast to, and whether flags.cl may take it as DENSE.
Layout = tuple[Shape, Shape, bool]


def _broadcast_walk(shape: Shape, full: Shape) -> bytes:
    strides = [
        step if n > 1 else 0 for n, step in zip(shape, packed_strides(shape, 1), strict=True)
    ]
    return plan.walk(plan.merge_axes(list(map(Axis, full, strides))), _capacity(full))


def _capacity(full: Shape) -> int:
    return plan.walk_capacity([Axis(n, 0) for n in (*full, 2)])  # complex parts are one axis more


def _mask_launch(
    layout: Layout, file: str, kernel: str, groups: int, *scalars: object, **defines: str | int
) -> Launch:
    shape, full, dense = layout
    program = plan.program(f"flags {file}", DENSE=dense, AXES=_capacity(full), **defines)
    return Launch(
        program, kernel, groups, (_broadcast_walk(shape, full), math.prod(full), *scalars)
    )


@plan.planner
def _plan_count(layout: Layout, kernel: str, groups: int) -> Launch:
    return _mask_launch(layout, "mask_count", kernel, groups, BATCH=TILES_COUNTED_TOGETHER)


class Selection:
    """A mask, and the number of true positions up to the end of each of its tiles."""

    def __init__(self, stream: Stream, mask: View, shape: Shape) -> None:
        self._stream = stream
        self.mask = mask
        self.size = math.prod(shape)
        dense = mask.size == self.size >= stream.limits.small and mask.address % CHUNK == 0
        self.layout = (mask.shape, shape, dense)
        self.tiles = tiles = ceil_div(self.size, TILE)
        self.ends = ends = stream.scratch((1, tiles, 1), dtypes.INT64)
        groups = ceil_div(tiles, TILES_COUNTED_TOGETHER)
        stream.launch(_plan_count(self.layout, "count_tiles", groups), mask, ends)
        if tiles > 1:
            scan(stream, ends, ends, False, False)

    @cached_property
    def count(self) -> int:
        last = self.ends.reshape(()).shifted((self.tiles - 1) * self.ends.dtype.itemsize)
        return int(self._stream.download(last))


def select(stream: Stream, mask: View, shape: Shape) -> Selection:
    return Selection(stream, mask, shape)


@plan.planner
def _plan_move(layout: Layout, kernel: str, itemsize: int, pack: int, groups: int) -> Launch:
    types = {"item_t": BITS[itemsize], "pack_t": BITS[itemsize * pack]}
    batch = min(plan.batch_for(itemsize * pack), CHUNK // pack)
    return _mask_launch(layout, "mask", kernel, groups, PACK=pack, BATCH=batch, **types)


def _with(launch: Launch, *scalars: object) -> Launch:
    """Adds the arguments that depend on the data, which would only churn the cache of plans."""
    return Launch(launch.program, launch.kernel, launch.groups, launch.scalars + scalars)


_source_walk = plan.planner(_broadcast_walk)


def compress(
    stream: Stream, src: View, selection: Selection, dst: View, padding: HostArray | None
) -> None:
    itemsize, layout = dst.dtype.itemsize, selection.layout
    groups = max(selection.tiles, ceil_div(dst.size, TILE))
    launch = _plan_move(layout, "compress", itemsize, 1, groups)
    pattern = bytes(itemsize) if padding is None else padding.tobytes()
    launch = _with(launch, dst.size, _source_walk(src.shape, layout[1]), pattern)
    stream.launch(launch, src, dst, selection.mask, selection.ends)


@plan.planner
def _plan_summed_spread(layout: Layout, kept: Shape, dtype: DType, limits: Limits) -> Sum:
    shape, full, dense = layout
    defines = (("DENSE", dense), ("PARTS", real_parts(dtype)[1]))
    scalars = (_broadcast_walk(shape, full), math.prod(full))
    terms = Terms("flags mask_terms", VECTOR_BYTES, defines, scalars, _capacity(full))
    return plan_sum(terms, full, kept, dtype, dtype, 1, limits)


def spread(stream: Stream, values: View, selection: Selection, dst: View) -> None:
    layout, mask, ends = selection.layout, selection.mask, selection.ends
    if dst.size == selection.size:
        itemsize = dst.dtype.itemsize
        vectors = dst.size >= stream.limits.small and dst.address % VECTOR_BYTES == 0
        pack = VECTOR_BYTES // itemsize if vectors else 1
        launch = _plan_move(layout, "spread", itemsize, pack, selection.tiles)
        stream.launch(_with(launch, values.size), values, dst, mask, ends)
        return
    ranks = stream.scratch((ceil_div(selection.size, 2 * CHUNK),), np.dtype(np.uint16))
    stream.launch(_plan_count(layout, "rank_pairs", selection.tiles), mask, ranks)
    launch, partials = _plan_summed_spread(layout, dst.shape, dst.dtype, stream.limits)
    run_sum(stream, Sum(_with(launch, values.size), partials), dst, 1, values, mask, ends, ranks)
