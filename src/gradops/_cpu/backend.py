"""The primitives on the host: each picks a kernel, merges its axes, and picks a way of storing."""

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np

from gradops._core import dtypes, layout
from gradops._core.backend import Adjoint, Check, Constant, Recurrence, Reduction, Scan, spare_bytes
from gradops._core.layout import Axis
from gradops._core.plan import Plan, Refusal
from gradops._core.settings import CACHE_BYTES
from gradops._core.view import (
    Buffer,
    DType,
    HostArray,
    Pieces,
    Shape,
    Value,
    View,
    packed_strides,
    span_of,
)
from gradops._cpu import sums
from gradops._cpu.kernels import at_level, number
from gradops._cpu.reserve import Reserve
from gradops._ext.common import cache, machine
from gradops._ext.dispatch.plan import EMPTY, ROWS, SCRATCH
from gradops._ext.index import gather_strided
from gradops._ext.scan.partition import CHECK_OFFSETS

cache.set_cap(512 << 20 if CACHE_BYTES is None else CACHE_BYTES)

# A result this large would not stay in cache anyway, so it is written past it.
STREAM_BYTES = 32 << 20 if machine.STREAMS_WELL else sys.maxsize
# Quotients that are broadcast afterwards are computed this many bytes at a time.
_QUOTIENT_BYTES = 8 << 20
_COUNTED_BLOCK = 512  # as in mask/selection.pxd
# A gather also duplicates a source whose rows it does not cut, and whose slabs stay in cache.
_LONGEST_ROW, _CACHED_SLAB = 64 << 10, 512 << 10
# A scatter's table suits rows of so few reals that it is a few words a destination, and short ones
# while it fits in cache. Wider rows repay a sort.
_NARROW_ROW, _SHORT_ROW, _CACHED_SUMS = 4, 16, 1 << 16
_SPARSE = 8  # destinations to an entry, beyond which a table costs more than visiting each

_UINT32 = np.dtype(np.uint32)
_REDUCTIONS = get_args(Reduction)


class CountedMask(NamedTuple):
    mask: View
    counts: View
    shape: Shape
    count: Value

    def beside(self, x: View) -> tuple[View, View, View]:
        """As kernels take them: the mask, its counts and a packed ``x``, broadcast alike."""
        rank = len(self.shape)
        strides = [layout.spread_strides(each.shape, each.strides, rank) for each in (self.mask, x)]
        mask, x = _along(layout.merge_axes(map(Axis, self.shape, *strides)), self.mask, x)
        return mask, self.counts, x


def _along(axes: Sequence[Axis], *arrays: View) -> list[View]:
    """A source and maybe a destination, on these axes."""
    shape, *strides = zip(*axes, strict=True)
    return [each.restride(shape, own) for each, own in zip(arrays, strides, strict=False)]


def _constant(value: Constant) -> View:
    return value if isinstance(value, View) else View(Buffer(value, True), (), value.dtype)


def _streams(dst: View, src: View | None = None) -> bool:
    """In place, the lines are in cache already."""
    return dst is not src and dst.nbytes >= STREAM_BYTES


def _halves(src: View, dst: View) -> list[tuple[View, View]]:
    if src.nbytes <= _QUOTIENT_BYTES:
        return [(src, dst)]
    axis = next(k for k, length in enumerate(src.shape) if length > 1)
    bounds = pairwise((0, src.shape[axis] // 2, src.shape[axis]))
    return [part for b in bounds for part in _halves(src.window(axis, *b), dst.window(axis, *b))]


def _swap_bytes(array: HostArray) -> None:
    array.byteswap(inplace=True)


def _lay_end_to_end(positions: HostArray, length: int) -> None:
    positions += np.arange(0, len(positions) * length, length, dtype=positions.dtype)[:, None]


def _place_slices(x: HostArray, axis: int, positions: HostArray, origin: int) -> HostArray:
    places = np.array(origin, np.int64)
    for k, (length, stride) in enumerate(zip(x.shape, x.strides, strict=True)):
        own = positions.astype(np.int64) if k == axis else np.arange(length)
        places = places[..., None] + own * (stride // x.itemsize)
    return places.ravel()


class CpuBackend:
    """See ``Backend`` for what each method does."""

    is_remote = can_fail_late = False

    def __init__(self, plan: Plan) -> None:
        self._plan, self._run, self._reserve = plan, plan.run, Reserve(plan)

    def reserving(self) -> AbstractContextManager[None]:
        return self._reserve.taken_first()

    def _run_typed(self, module: str, kernel: str, dtype: DType, *arguments: Value) -> None:
        self._run(getattr(at_level(module), f"{kernel}_for")[number(dtype)](None), *arguments)

    def empty(self, shape: Shape, dtype: DType, is_result: bool = False) -> View:
        like = View(Buffer(None, True), shape, dtype)
        step = (EMPTY, like, dtype) if is_result else (SCRATCH, like.nbytes)
        return View(self._plan.allocate(True, like.nbytes, not is_result, *step), shape, dtype)

    def load(self, array: View) -> View:
        if array.dtype.isnative:
            return array
        swapped = self.empty(array.shape, dtypes.NATIVE[array.dtype])
        self.copy(array, swapped)
        return swapped

    def on_host(self, array: View) -> View:
        return array

    def export(self, result: View) -> Value:
        return result.buffer.memory

    def export_rows(self, result: View) -> Value:
        return self._run(ROWS, result, result.buffer.memory, result.dtype)

    def commit(self, out: View) -> None:
        """Nothing is left in flight on the CPU."""

    await_readers = commit

    def copy(self, src: View, dst: View) -> None:
        if src.dtype != dst.dtype:
            self._run(dtypes.cast_into, src, dst)
            return
        axes = layout.merge_axes(layout.copy_axes(dst.shape, src.shape, src.strides, dst.strides))
        self._run(at_level("copy.copy").COPY, *_along(axes, src, dst), _streams(dst))

    def store(self, src: View, out: View) -> None:
        self.copy(src, out)

    def fill(self, dst: View, value: Constant) -> None:
        self.copy(_constant(value), dst)

    def divide(self, src: View, dst: View, divisor: int) -> None:
        if src.size == dst.size:
            self._run_typed("reduce.sum", "divide", src.dtype, src, dst, divisor)
            return
        for own, target in self._plan.sharing_scratch(_halves(src, dst)):
            quotients = self.empty(own.shape, src.dtype)
            self.divide(own, quotients, divisor)
            self.copy(quotients, target)

    def split(self, src: View, pieces: Sequence[View] | Pieces) -> None:
        self._move_stack(src, pieces, False)

    def join(self, pieces: Sequence[View | None] | Pieces, dst: View) -> None:
        self._move_stack(dst, pieces, True)

    def _move_stack(self, whole: View, pieces: Sequence[View | None] | Pieces, joins: bool) -> None:
        arrays = pieces.memory if isinstance(pieces, Pieces) else pieces
        self._run(at_level("copy.copy").MOVE_STACK, whole, arrays, joins, _streams(whole))

    def resolve_offsets(self, offsets: View, length: int, refusal: Refusal) -> View:
        bounds = self.empty(offsets.shape, dtypes.INT64)  # which no other thread can make invalid
        self.copy(offsets, bounds)
        self._run(*refusal, offsets, unless=(self._run(CHECK_OFFSETS, bounds, length), False))
        return bounds

    def scan(self, src: View, dst: View, how: Scan) -> None:
        if how.operator != "sum":
            self.scan_grad(None, src, dst, how)
            return
        options = how.offsets, how.exclusive, how.reverse, _streams(dst, src)
        self._run_typed("scan.cumsum", "cumsum", src.dtype, src, dst, *options)

    def scan_grad(self, grad: View | None, src: View, dst: View, how: Scan) -> None:
        """Without ``grad``, the scan itself."""
        options = how.offsets, how.operator == "product", how.exclusive, how.reverse
        kernel = at_level("recurrence.recurrence").SCAN
        self._run(kernel, src, grad, dst, *options, spare_bytes(src), _streams(dst, src))

    def recur(self, b: View, dst: View, how: Recurrence) -> None:
        self._run(at_level("recurrence.recurrence").RECUR, b, dst, *how, _streams(dst, b))

    def recur_grad(self, grad: View, h: View, how: Recurrence, wanted: Adjoint) -> None:
        kernel = at_level("recurrence.recurrence").RECUR_GRAD
        self._reserve.run(kernel, grad, h, *how, *wanted, _streams(grad))

    def reduce(self, src: View, dst: View, divisor: int) -> None:
        sums.add_up(self, self._reserve, src, dst, divisor)

    def resolve_index(self, index: View, length: int, wrap: bool, refusal: Refusal | None) -> View:
        is_short = length < 1 << 32 and index.size < 1 << 32
        positions = self.empty(index.shape, _UINT32 if is_short else dtypes.UINT64)
        kernel = at_level("index.resolve").resolve_for[f"{index.dtype.name}_t"](None)
        is_bad = self._run(kernel, index, positions, length, wrap)
        if refusal:
            self._run(*refusal, index, unless=(is_bad, 0))
        return positions

    def place_slices(self, x: View, axis: int, positions: View) -> View:
        (origin, length), size = span_of(x), x.size // x.shape[axis] * positions.size
        places = Buffer(self._run(_place_slices, x, axis, positions, origin), True)
        return self.resolve_index(View(places, (size,), dtypes.INT64), length, False, None)

    def checks_late(self, entries: int, results: int) -> bool:
        return False

    def gather(
        self,
        src: View,
        positions: View,
        dst: View,
        duplicate: View | None,
        check: Check | None = None,
    ) -> None:
        if not src.is_packed:
            groups = layout.fold_axes(src.shape, src.strides, dst.shape[0], dst.shape[2])
            sides = [_along(layout.merge_axes(axes), src)[0] for axes in groups]
            self._run(gather_strided.GATHER, *sides, positions, dst)
            if not src.dtype.isnative:
                real, parts = dtypes.real_parts(dst.dtype)
                unsigned = np.dtype(f"u{real.itemsize}")
                self._run(_swap_bytes, View(dst.buffer, (dst.size * parts,), unsigned, dst.start))
            return
        if positions.ndim == 3:
            positions, src, dst = self._by_slab(positions, src, dst)
        _, length, inner = src.shape
        row = inner * src.dtype.itemsize
        at_once = (
            duplicate
            if duplicate and row <= _LONGEST_ROW and length * row <= _CACHED_SLAB
            else None
        )
        self._run(at_level("index.gather").GATHER, src, positions, dst, at_once, _streams(dst))
        if duplicate and not at_once:
            self.copy(src, duplicate)

    def _roomy(self, positions: View, *sizes: int) -> View:
        """Wide enough to count so many elements."""
        if all(size < 1 << 32 for size in sizes):
            return positions
        wide = self.empty(positions.shape, dtypes.UINT64)
        self.copy(positions, wide)
        return wide

    def _by_slab(self, positions: View, *arrays: View) -> list[View]:
        """3-D positions as one row for each outer index, or one for all, with arrays to match."""
        if positions.shape[2] > 1:
            slabs = [math.prod(each.shape[1:]) for each in arrays]
            positions = self._roomy(positions, *slabs)
            self._run(at_level("index.resolve").JOIN_COLUMNS, positions)
            arrays = tuple(
                [x.reshape((x.shape[0], n, 1)) for x, n in zip(arrays, slabs, strict=True)]
            )
        rows, count = positions.shape[0], math.prod(positions.shape[1:])
        return [positions.reshape((rows, count) if rows > 1 else (count,)), *arrays]

    def scatter(
        self,
        base: View | None,
        positions: View,
        values: View,
        dst: View,
        reduction: Reduction,
        fill: Constant | None,
    ) -> None:
        if positions.ndim == 3:
            positions, dst, values = self._by_slab(positions, dst, values)
            base = base and dst
        start = base if fill is None else _constant(fill)
        self._scatter(values, start, positions, dst, dst.shape[1], reduction, False)

    def scatter_grad(
        self, grad: View, positions: View, values: View | None, dst: View, reduction: Reduction
    ) -> None:
        self._scatter(values or dst, grad, positions, dst, grad.shape[1], reduction, True)

    def _scatter(
        self,
        values: View,
        start: View | None,
        positions: View,
        dst: View,
        length: int,
        reduction: Reduction,
        is_grad: bool,
    ) -> None:
        """See ``open_scatter`` in index/scatter.pxd for ``start``."""
        (outer, count, inner), (real, parts) = values.shape, dtypes.real_parts(values.dtype)
        row, method, stream = inner * parts, "sorted", _streams(dst, start)
        is_small = row <= _NARROW_ROW or (row <= _SHORT_ROW and length * row <= _CACHED_SUMS)
        if is_small and length <= _SPARSE * count:
            method = "table"
        elif positions.ndim == 2:  # one index serves all outer indices, laid end to end
            positions = self._roomy(positions, values.size, dst.size)
            self._run(_lay_end_to_end, positions, length)
            count, length = outer * count, outer * length
            positions = positions.reshape((count,))
            values, dst = values.reshape((1, count, inner)), dst.reshape((1, length, inner))
        if row <= _SHORT_ROW and _SPARSE * count < length and not is_grad:
            has_room = row * real.itemsize != 2 or count <= 1 << 16  # for an entry's number
            method = "sparse" if has_room and positions.dtype == _UINT32 else method
        arrays, options = (
            (values, start, positions, dst),
            (_REDUCTIONS.index(reduction), is_grad, stream),
        )
        self._run_typed(f"index.scatter_{method}", "scatter", values.dtype, *arrays, *options)

    def select(self, mask: View, shape: Shape, largest: int) -> CountedMask:
        counts = self.empty((layout.ceil_div(mask.size, _COUNTED_BLOCK) + 1,), dtypes.INT64)
        repeats = math.prod(shape) // mask.size
        count = self._run(at_level("mask.compress").COUNT, mask, counts, repeats)
        return CountedMask(mask, counts, shape, count)

    def check_count(self, selection: CountedMask, count: int, refusal: Refusal) -> None:
        self._run(*refusal, selection.count, unless=(selection.count, count))

    def compress(
        self, src: View, selection: CountedMask, dst: View, padding: Constant | None
    ) -> None:
        self._run(at_level("mask.compress").MOVE, *selection.beside(src), dst, False, _streams(dst))
        if padding is not None:
            repeated = _constant(padding).restride(dst.shape, (0,))
            self._run(at_level("copy.copy").PAD, repeated, dst, selection.count, STREAM_BYTES)

    def compress_all(self, src: View, selection: CountedMask) -> Value:
        kernel = at_level("mask.compress").COMPRESS_ALL
        return self._run(
            kernel, *selection.beside(src), selection.count, dtypes.NATIVE[src.dtype], STREAM_BYTES
        )

    def spread(self, values: View, selection: CountedMask, shape: Shape, dst: View) -> None:
        if dst.shape != shape:
            mask, counts, _ = selection.beside(selection.mask)
            places = mask.restride(shape, packed_strides(shape, 1))
            sums.add_up(self, self._reserve, places, dst, 1, (mask, counts, values))
            return
        arrays = selection.beside(dst.reshape(selection.shape))
        self._run(at_level("mask.compress").MOVE, *arrays, values, True, _streams(dst))
