"""The primitives on the host: each picks a kernel, merges its axes, and picks a way of storing."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from gradops._core import dtypes, layout
from gradops._core.backend import Adjoint, Check, Constant, Recurrence, Reduction, Scan, spare_bytes
from gradops._core.groups import Groups, grouped_by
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
from gradops._cpu import extremes, grouping, host, sums
from gradops._cpu.host import Host, along, constant, streams
from gradops._cpu.kernels import at_level, number
from gradops._cpu.reserve import Reserve
from gradops._ext.common import cache
from gradops._ext.dispatch.plan import ROWS
from gradops._ext.index import gather_strided
from gradops._ext.index.grouping import REPEAT
from gradops._ext.index.put import PUT
from gradops._ext.index.take import TAKE
from gradops._ext.scan.partition import CHECK_OFFSETS

cache.set_cap(512 << 20 if CACHE_BYTES is None else CACHE_BYTES)

# Quotients that are broadcast afterwards are computed this many bytes at a time.
_QUOTIENT_BYTES = 8 << 20
_COUNTED_BLOCK = 512  # as in mask/selection.pxd
# A gather also duplicates a source whose rows it does not cut, and whose slabs stay in cache.
_LONGEST_ROW, _CACHED_SLAB = 64 << 10, 512 << 10
# A scatter's table suits rows of so few reals that it is a few words a destination, and short ones
# while it fits in cache. Wider rows repay a sort.
_NARROW_ROW, _SHORT_ROW, _MOST_SUMS = 4, 16, 1 << 20
_SPARSE = 8  # destinations to an entry, beyond which a table costs more than visiting each
# A table for a strip of columns: those that fill it, its length, and destinations to an entry.
_FEWEST_COLUMNS, _LONGEST_COLUMN, _SPARSE_COLUMN = 48, 4096, 24
_SHORT_SLAB = 256  # values, of which a table takes several slabs at once
# An index that leaves the cache is checked as it is used. That has no prefetch, so the slab must be
# one that the last cache is likely to hold.
_LONG_INDEX, _NEAR_SLAB = 1 << 17, 4 << 20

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
        mask, x = along(layout.merge_axes(map(Axis, self.shape, *strides)), self.mask, x)
        return mask, self.counts, x


def _halves(src: View, dst: View) -> list[tuple[View, View]]:
    if src.nbytes <= _QUOTIENT_BYTES:
        return [(src, dst)]
    axis = next(k for k, length in enumerate(src.shape) if length > 1)
    bounds = pairwise((0, src.shape[axis] // 2, src.shape[axis]))
    return [part for b in bounds for part in _halves(src.window(axis, *b), dst.window(axis, *b))]


def _suits_strips(positions: View, dst: View, is_in_place: bool) -> bool:
    (_, count, columns), length = positions.shape, dst.shape[1]
    is_dense = length <= (_SPARSE if is_in_place else _SPARSE_COLUMN) * count
    is_usual = positions.dtype == grouping.UINT32 and dst.dtype.kind != "c"
    return is_usual and is_dense and columns >= _FEWEST_COLUMNS and length <= _LONGEST_COLUMN


def _swap_bytes(array: HostArray) -> None:
    array.byteswap(inplace=True)


def _lay_end_to_end(rows: HostArray, length: int, dst: HostArray) -> None:
    np.add(rows, np.arange(0, len(rows) * length, length, dtype=dst.dtype)[:, None], out=dst)


def _place_slices(x: HostArray, axis: int, positions: HostArray, origin: int) -> HostArray:
    places = np.array(origin, np.int64)
    for k, (length, stride) in enumerate(zip(x.shape, x.strides, strict=True)):
        own = positions.astype(np.int64) if k == axis else np.arange(length)
        places = places[..., None] + own * (stride // x.itemsize)
    return places.ravel()


class CpuBackend(Host):
    """See ``Backend`` for what each method does."""

    is_remote = can_fail_late = False

    choose, find_extremes = extremes.choose, extremes.find_extremes
    divide_by_counts = grouping.divide_by_counts
    sort, bound, label = grouping.sort, grouping.bound, grouping.label
    pool, dot_rows, softmax = grouping.pool, grouping.dot_rows, grouping.softmax

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._reserve = Reserve(plan)

    def reserving(self) -> AbstractContextManager[None]:
        return self._reserve.taken_first()

    def _run_typed(self, module: str, kernel: str, dtype: DType, *arguments: Value) -> None:
        self.run(getattr(at_level(module), f"{kernel}_for")[number(dtype)](None), *arguments)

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
        return self.run(ROWS, result, result.buffer.memory, result.dtype)

    def commit(self, out: View) -> None:
        """Nothing is left in flight on the CPU."""

    await_readers = commit

    def store(self, src: View, out: View) -> None:
        self.copy(src, out)

    def fill(self, dst: View, value: Constant) -> None:
        self.copy(constant(value), dst)

    def divide(self, src: View, dst: View, divisor: int) -> None:
        if src.size == dst.size:
            self._run_typed("reduce.sum", "divide", src.dtype, src, dst, divisor)
            return
        for own, target in self.plan.sharing_scratch(_halves(src, dst)):
            quotients = self.empty(own.shape, src.dtype)
            self.divide(own, quotients, divisor)
            self.copy(quotients, target)

    def split(self, src: View, pieces: Sequence[View] | Pieces) -> None:
        self._move_stack(src, pieces, False)

    def join(self, pieces: Sequence[View | None] | Pieces, dst: View) -> None:
        self._move_stack(dst, pieces, True)

    def _move_stack(self, whole: View, pieces: Sequence[View | None] | Pieces, joins: bool) -> None:
        arrays = pieces.memory if isinstance(pieces, Pieces) else pieces
        self.run(at_level("copy.copy").MOVE_STACK, whole, arrays, joins, streams(whole))

    def move_parts(self, whole: View, parts: Sequence[View], joins: bool) -> None:
        rows, column = whole.shape[0], 0
        for part in parts:
            own = part.reshape((rows, part.size // rows))
            window = whole.window(1, column, column := column + own.shape[1])
            self.copy(*((own, window) if joins else (window, own)))

    def resolve_offsets(self, offsets: View, length: int, refusal: Refusal) -> View:
        bounds = self.empty(offsets.shape, dtypes.INT64)  # which no other thread can make invalid
        self.copy(offsets, bounds)
        self.run(*refusal, offsets, unless=(self.run(CHECK_OFFSETS, bounds, length), False))
        return bounds

    resolve_bounds = resolve_offsets

    def scan(self, src: View, dst: View, how: Scan) -> None:
        if how.operator in ("max", "min"):
            extremes.scan(self, src, dst, how)
            return
        if how.operator != "sum":
            self.scan_grad(None, src, dst, how)
            return
        if src.shape[1] == 1 and src.dtype in dtypes.INEXACT and not how.exclusive:
            if src is not dst:
                self.copy(src, dst)
            return
        options = how.offsets, how.exclusive, how.reverse, streams(dst, src)
        self._run_typed("scan.cumsum", "cumsum", src.dtype, src, dst, *options)

    def scan_grad(self, grad: View | None, src: View, dst: View, how: Scan) -> None:
        """Without ``grad``, the scan itself."""
        options = how.offsets, how.operator == "product", how.exclusive, how.reverse
        kernel = at_level("recurrence.recurrence").SCAN
        self.run(kernel, src, grad, dst, *options, spare_bytes(src), streams(dst, src))

    def recur(self, b: View, dst: View, how: Recurrence) -> None:
        self.run(at_level("recurrence.recurrence").RECUR, b, dst, *how, streams(dst, b))

    def recur_grad(self, grad: View, h: View, how: Recurrence, wanted: Adjoint) -> None:
        kernel = at_level("recurrence.recurrence").RECUR_GRAD
        self._reserve.run(kernel, grad, h, *how, *wanted, streams(grad))

    def reduce(self, src: View, dst: View, divisor: int) -> None:
        sums.add_up(self, self._reserve, src, dst, divisor)

    def resolve_index(self, index: View, length: int, wrap: bool, refusal: Refusal | None) -> View:
        positions = self.empty(index.shape, grouping.position_dtype(index.size, length))
        kernel = at_level("index.resolve").resolve_for[f"{index.dtype.name}_t"](None)
        is_bad = self.run(kernel, index, positions, length, wrap)
        if refusal:
            self.run(*refusal, index, unless=(is_bad, 0))
        return positions

    def place_slices(self, x: View, axis: int, positions: View) -> View:
        (origin, length), size = span_of(x), x.size // x.shape[axis] * positions.size
        places = Buffer(self.run(_place_slices, x, axis, positions, origin), True)
        return self.resolve_index(View(places, (size,), dtypes.INT64), length, False, None)

    def checks_late(self, entries: int, results: int) -> bool:
        return entries == results and entries >= _LONG_INDEX

    def gather(
        self,
        src: View,
        positions: View,
        dst: View,
        duplicate: View | None,
        check: Check | None = None,
    ) -> None:
        if check:
            self._gather_unchecked(src, positions, dst, duplicate, check)
            return
        if not src.is_packed:
            groups = layout.fold_axes(src.shape, src.strides, dst.shape[0], dst.shape[2])
            sides = [along(layout.merge_axes(axes), src)[0] for axes in groups]
            self.run(gather_strided.GATHER, *sides, positions, dst)
            if not src.dtype.isnative:
                real, parts = dtypes.real_parts(dst.dtype)
                unsigned = np.dtype(f"u{real.itemsize}")
                self.run(_swap_bytes, View(dst.buffer, (dst.size * parts,), unsigned, dst.start))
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
        self.run(at_level("index.gather").GATHER, src, positions, dst, at_once, streams(dst))
        if duplicate and not at_once:
            self.copy(src, duplicate)

    def _gather_unchecked(
        self, src: View, index: View, dst: View, duplicate: View | None, check: Check
    ) -> None:
        (wraps, refusal), (outer, length, _) = check, src.shape
        flat = index.reshape((index.size,))
        is_usual = index.dtype.kind == "i" and index.dtype.itemsize >= 4
        if not is_usual or duplicate or src.nbytes > outer * _NEAR_SLAB:
            positions = self.resolve_index(flat, length, *check)
            self.gather(src, positions.reshape(index.shape), dst, duplicate)
            return
        self.run(*refusal, flat, unless=(self.run(TAKE, src, flat, dst, wraps), 0))

    def repeat_rows(self, src: View, groups: Groups, dst: View) -> None:
        if dst.size == groups.entries and dst.dtype.itemsize == dst.dtype.alignment in (4, 8):
            self.run(REPEAT, groups.bounds, dst, src)
        else:
            self.gather(src, cast(View, self.label(groups).positions), dst, None)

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
            self.run(at_level("index.resolve").JOIN_COLUMNS, positions)
            arrays = tuple(
                [x.reshape((x.shape[0], n, 1)) for x, n in zip(arrays, slabs, strict=True)]
            )
        rows, count = positions.shape[0], math.prod(positions.shape[1:])
        return [positions.reshape((rows, count) if rows > 1 else (count,)), *arrays]

    def scatter(
        self,
        base: View | None,
        groups: Groups,
        values: View,
        dst: View,
        reduction: Reduction,
        fill: Constant | None,
    ) -> None:
        if groups.positions and groups.positions.ndim == 3:
            if _suits_strips(groups.positions, dst, base is not None):
                start = base if fill is None else constant(fill)
                arrays = values, start, groups.positions, dst
                options = _REDUCTIONS.index(reduction), streams(dst, base)
                self._run_typed("index.scatter_columns", "scatter", dst.dtype, *arrays, *options)
                return
            positions, dst, values = self._by_slab(groups.positions, dst, values)
            base, groups = base and dst, Groups(values.shape[1], dst.shape[1], positions)
        if not groups.positions and reduction in ("max", "min"):
            extremes.of_stretches(self, values, groups.bounds, dst, reduction, fill)
            return
        is_long = values.shape[0] == 1 or math.prod(values.shape[1:]) > _SHORT_SLAB
        if not groups.positions and dst.dtype in dtypes.INEXACT and base is None and is_long:
            grouping.add_stretches(self, values, groups, dst, reduction)
            return
        self._scatter(
            values, base if fill is None else constant(fill), groups, dst, reduction, False
        )

    def scatter_grad(
        self, grad: View, groups: Groups, values: View | None, dst: View, reduction: Reduction
    ) -> None:
        is_little = grad.shape[2] <= _SHORT_ROW or grad.strides[0] <= spare_bytes(dst)
        if reduction == "mean" and is_little and groups.length <= _SPARSE * groups.entries:
            self._share_evenly(grad, groups, dst)
        else:
            self._scatter(values or dst, grad, groups, dst, reduction, True)

    def _share_evenly(self, grad: View, groups: Groups, dst: View) -> None:
        """Divides for each group, a few outer indices at a time, and then gathers."""
        counts, (outer, _, inner) = grouping.count(self, groups), grad.shape
        windows = [(grad, dst)]
        if outer > 1 and grad.nbytes > spare_bytes(dst):
            step, groups = max(1, spare_bytes(dst) // grad.strides[0]), self.label(groups)
            bounds = pairwise([*range(0, outer, step), outer])
            windows = [(grad.window(0, *each), dst.window(0, *each)) for each in bounds]
        for own, target in self.plan.sharing_scratch(windows):
            self.divide_by_counts(own, counts, shares := self.empty(own.shape, own.dtype), inner)
            if groups.positions:
                self.gather(shares, groups.positions, target, None)
            else:
                self.repeat_rows(shares, groups, target)

    def _scatter(
        self,
        values: View,
        start: View | None,
        groups: Groups,
        dst: View,
        reduction: Reduction,
        is_grad: bool,
    ) -> None:
        """See ``open_scatter`` in index/scatter.pxd for ``start``."""
        groups = self.label(groups)
        positions, length = cast(View, groups.positions), groups.length
        (outer, count, inner), (real, parts) = values.shape, dtypes.real_parts(values.dtype)
        row, method, stream = inner * parts, "sorted", streams(dst, start)
        is_small = row <= _NARROW_ROW or (row <= _SHORT_ROW and length * row <= _MOST_SUMS)
        if is_small and length <= _SPARSE * count:
            method = "table"
        elif positions.ndim == 2:  # one index serves all outer indices, laid end to end
            rows = positions
            positions = self.empty(rows.shape, grouping.position_dtype(values.size, dst.size))
            self.run(_lay_end_to_end, rows, length, positions)
            count, length = outer * count, outer * length
            positions = positions.reshape((count,))
            values, dst = values.reshape((1, count, inner)), dst.reshape((1, length, inner))
            groups = grouped_by(positions, length)
        if row <= _SHORT_ROW and _SPARSE * count < length and not is_grad:
            has_room = row * real.itemsize != 2 or count <= 1 << 16  # for an entry's number
            method = "sparse" if has_room and positions.dtype == grouping.UINT32 else method
        beside = None  # the order of a sort, or the counts of a mean
        if method == "sorted":
            groups = self.sort(groups)
            positions, beside = cast(View, groups.keys), groups.order
        elif method == "table" and reduction == "mean":
            beside = grouping.count_for_mean(self, values, groups)
        options = _REDUCTIONS.index(reduction), is_grad, stream, beside
        arrays = values, start, positions, dst
        self._run_typed(f"index.scatter_{method}", "scatter", values.dtype, *arrays, *options)

    def put(self, positions: View, values: Any, dst: View, takes: bool) -> None:
        shape = positions.shape if positions.ndim == 3 else (1, positions.size, 1)
        if not isinstance(values, View):
            values = constant(values).restride((dst.shape[0], shape[1], dst.shape[2]), (0, 0, 0))
        self.run(PUT, positions.reshape(shape), values, dst, takes)

    def select(self, mask: View, shape: Shape, largest: int) -> CountedMask:
        counts = self.empty((layout.ceil_div(mask.size, _COUNTED_BLOCK) + 1,), dtypes.INT64)
        repeats = math.prod(shape) // mask.size
        count = self.run(at_level("mask.compress").COUNT, mask, counts, repeats)
        return CountedMask(mask, counts, shape, count)

    def check_count(self, selection: CountedMask, count: int, refusal: Refusal) -> None:
        self.run(*refusal, selection.count, unless=(selection.count, count))

    def compress(
        self, src: View, selection: CountedMask, dst: View, padding: Constant | None
    ) -> None:
        self.run(at_level("mask.compress").MOVE, *selection.beside(src), dst, False, streams(dst))
        if padding is not None:
            repeated = constant(padding).restride(dst.shape, (0,))
            self.run(at_level("copy.copy").PAD, repeated, dst, selection.count, host.STREAM_BYTES)

    def compress_all(self, src: View, selection: CountedMask) -> Value:
        kernel = at_level("mask.compress").COMPRESS_ALL
        return self.run(
            kernel,
            *selection.beside(src),
            selection.count,
            dtypes.NATIVE[src.dtype],
            host.STREAM_BYTES,
        )

    def spread(self, values: View, selection: CountedMask, shape: Shape, dst: View) -> None:
        if dst.shape != shape:
            mask, counts, _ = selection.beside(selection.mask)
            places = mask.restride(shape, packed_strides(shape, 1))
            sums.add_up(self, self._reserve, places, dst, 1, (mask, counts, values))
            return
        arrays = selection.beside(dst.reshape(selection.shape))
        self.run(at_level("mask.compress").MOVE, *arrays, values, True, streams(dst))
