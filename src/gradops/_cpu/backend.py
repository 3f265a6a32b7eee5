"""The primitives on NumPy arrays: each picks a kernel and a way of storing."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import Gradients, HostArray, Recurrence, Reduction, Scan, Shape
from gradops._core.layout import window
from gradops._core.settings import CACHE_BYTES
from gradops._core.windows import pull_back_in_windows, spare_bytes
from gradops._cpu import kernels
from gradops._ext import cache, gather_strided, machine, sort

cache.set_cap(512 << 20 if CACHE_BYTES is None else CACHE_BYTES)

# A result this large would not stay in cache anyway, so it is written past it.
STREAM_BYTES = 32 << 20 if machine.STREAMS_WELL else math.inf
# Quotients that are broadcast afterwards are computed this many bytes at a time.
_QUOTIENT_BYTES = 8 << 20
# A window of a recurrence's gradient leaves room for this many tasks to keep sums of their own.
_SUMMING_TASKS = 8

_UINT32 = np.dtype(np.uint32)
_INT32 = np.dtype(np.int32)


class CountedMask(NamedTuple):
    mask: HostArray
    counts: HostArray
    shape: Shape
    count: int  # type: ignore[assignment]


def _reals(array: HostArray) -> HostArray:
    """As a kernel's memoryview takes it. A complex array's last axis doubles."""
    storage = kernels.STORAGE[array.dtype]
    return array if storage is array.dtype else array.view(storage)


def _streams(dst: HostArray, src: HostArray | None = None) -> bool:
    """In place, the lines are in cache already."""
    return dst.nbytes >= STREAM_BYTES and dst is not src


def _sum(
    terms: HostArray, shape: Shape, dst: HostArray, divisor: int, selection: CountedMask | None
) -> None:
    """``terms`` is the whole of ``shape``, or with a ``selection`` just its selected elements."""
    dtype, kept = terms.dtype, dst.shape
    if dtype.kind == "c":
        shape, kept = (*shape, 2), (*kept, 2)
    is_packed = CpuBackend.is_packed(terms)
    kernels.reduce_for[dtype](
        _reals(terms.ravel() if is_packed else np.zeros(1, dtype)),
        shape,
        kept,
        dst,
        dst.dtype != dtype,
        dst.dtype.kind == "f",
        dtype.kind == "u",
        divisor,
        selection and (selection, terms),
        None if is_packed else terms,
    )


def _roomy(positions: HostArray, *arrays: HostArray) -> HostArray:
    """Wide enough to count the elements of the arrays."""
    fits = max(array.size for array in arrays) < 1 << 32
    return positions if fits else positions.astype(dtypes.UINT64)


def _by_slab(
    positions: HostArray, indexed: HostArray, taken: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """3-D positions as one row for each outer index, or one for all, with the arrays to match."""
    if positions.shape[2] > 1:
        positions = _roomy(positions, indexed[0], taken[0])
        kernels.resolve.join_columns(positions)
        indexed, taken = indexed.reshape(len(indexed), -1, 1), taken.reshape(len(taken), -1, 1)
    rows = positions.reshape(len(positions), -1)
    return rows if len(rows) > 1 else rows[0], indexed, taken


def _scatter(
    values: HostArray,
    start: HostArray | None,
    positions: HostArray,
    dst: HostArray,
    length: int,
    reduction: Reduction,
    is_grad: bool,
) -> None:
    """See ``open_scatter`` in scatter_plan.pxd for ``start``."""
    reals, stream = _reals(values), _streams(dst, start)
    outer, count, row = reals.shape
    if kernels.scatter_direct.suits(length, count, row):
        scatter = kernels.scatter_direct_for[values.dtype]
        scatter(reals, start, positions, dst, reduction, is_grad, stream)
        return
    if positions.ndim == 2:  # one index serves all outer indices, laid end to end
        positions = _roomy(positions, values, dst)
        positions += np.arange(0, outer * length, length, dtype=positions.dtype)[:, None]
        positions, length = positions.ravel(), outer * length
        reals, dst = reals.reshape(1, -1, row), dst.reshape(1, length, -1)
    is_sparse = kernels.scatter_sparse.suits(length, len(positions), row, reals.itemsize)
    if is_sparse and not is_grad and positions.dtype == _UINT32:
        kernels.scatter_sparse_for[values.dtype](reals, start, positions, dst, reduction)
    else:
        scatter = kernels.scatter_grouped_for[values.dtype]
        scatter(reals, start, sort.sort(positions, length), dst, reduction, is_grad, stream)


class CpuBackend:
    """See ``Backend`` for what each method does."""

    is_remote = can_fail_late = False
    wide = dtypes.FLOAT64
    empty = empty_result = staticmethod(cache.empty)

    def load(self, array: HostArray) -> HostArray:
        if array.dtype.isnative:
            return array
        swapped = cache.empty(array.shape, dtypes.NATIVE[array.dtype])
        np.copyto(swapped, array)
        return swapped

    @staticmethod
    def is_packed(array: HostArray) -> bool:
        flags = array.flags
        return flags.c_contiguous and flags.aligned and array.dtype.isnative

    def store(self, src: HostArray, out: HostArray) -> None:
        self.copy(src, out)

    def export(self, result: HostArray) -> HostArray:
        return result

    def export_rows(self, result: HostArray) -> tuple[HostArray, ...]:
        if result.ndim > 1:
            return tuple(result)
        return tuple([result[i, ...] for i in range(len(result))])

    def commit(self, out: Any) -> None:
        """Nothing is left in flight on the CPU."""

    def copy(self, src: HostArray, dst: HostArray) -> None:
        if src.dtype != dst.dtype:
            dtypes.cast_into(src, dst)
        else:
            kernels.copy.copy(src, dst, _streams(dst))

    def fill(self, dst: HostArray, value: HostArray) -> None:
        self.copy(value, dst)

    def divide(self, src: HostArray, dst: HostArray, divisor: int) -> None:
        if src.size < dst.size and src.nbytes > _QUOTIENT_BYTES:
            axis = next(k for k, length in enumerate(src.shape) if length > 1)
            length = src.shape[axis]
            for half in ((0, length // 2), (length // 2, length)):
                self.divide(window(src, axis, *half), window(dst, axis, *half), divisor)
            return
        quotients = dst if src.size == dst.size else cache.empty(src.shape, src.dtype)
        kernels.divide_for[src.dtype](_reals(src.ravel()), quotients, divisor)
        if quotients is not dst:
            self.copy(quotients, dst)

    def split(self, src: HostArray, pieces: Sequence[HostArray]) -> None:
        kernels.copy.move_stack(src, pieces, False, _streams(src))

    def join(self, pieces: Sequence[HostArray | None], dst: HostArray) -> None:
        kernels.copy.move_stack(dst, pieces, True, _streams(dst))

    def resolve_offsets(self, offsets: HostArray, length: int) -> HostArray | None:
        bounds = offsets.astype(dtypes.INT64)  # a copy, which no other thread can make invalid
        valid = bounds[0] == 0 and bounds[-1] == length and (bounds[:-1] <= bounds[1:]).all()
        return bounds if valid else None

    def scan(self, src: HostArray, dst: HostArray, how: Scan[HostArray]) -> None:
        operator, exclusive, reverse, offsets = how
        if operator != "sum":
            self.scan_grad(None, src, dst, how)
            return
        reals, stream = _reals(src), _streams(dst, src)
        item_size = dst.nbytes // reals.size
        kernels.scan_for[src.dtype](reals, dst, item_size, offsets, exclusive, reverse, stream)

    def scan_grad(
        self, grad: HostArray | None, src: HostArray, dst: HostArray, how: Scan[HostArray]
    ) -> None:
        """Without ``grad``, the scan itself."""
        is_product, stream = how.operator == "product", _streams(dst, src)
        kernels.recurrence.scan(src, grad, dst, is_product, *how[1:], spare_bytes(src), stream)

    def recur(self, b: HostArray, dst: HostArray, how: Recurrence[HostArray]) -> None:
        kernels.recurrence.recur(b, dst, *how, _streams(dst, b))

    def recur_grad(
        self, grad: HostArray, h: HostArray, how: Recurrence[HostArray], grads: Gradients[HostArray]
    ) -> None:
        pull_back = partial(kernels.recurrence.recur_grad, {}, spare_bytes(grad), _streams(grad))

        def step_bytes(grad: HostArray, a_grad: HostArray) -> int:
            sums: int = a_grad.size + _SUMMING_TASKS * a_grad[0].size
            return sums // int(a_grad.shape[how.axis]) * self.wide.itemsize

        def new_state(shape: Shape) -> HostArray:
            return cache.empty(shape, self.wide)

        pull_back_in_windows(pull_back, new_state, step_bytes, grad, h, how, grads)

    def reduce(self, src: HostArray, dst: HostArray, divisor: int) -> None:
        _sum(src, src.shape, dst, divisor, None)

    def resolve_index(
        self, index: HostArray, length: int, wrap: bool
    ) -> tuple[HostArray, int | None]:
        if index.itemsize < 4:
            index = index.astype(_INT32)
        dtype = _UINT32 if max(length, index.size) < 1 << 32 else dtypes.UINT64
        positions = cache.empty(index.shape, dtype)
        resolve = kernels.resolve_for[index.dtype]
        lowest = -length if wrap else 0
        if resolve(index, positions, length, wrap):
            return positions, None
        return positions, int(index[np.argmax((index < lowest) | (index >= length))])

    def gather(
        self, src: HostArray, positions: HostArray, dst: HostArray, duplicate: HostArray | None
    ) -> None:
        if not self.is_packed(src):
            gather_strided.gather(src, positions, dst)
            if not src.dtype.isnative:
                _reals(dst).byteswap(inplace=True)
            return
        if positions.ndim == 3:
            positions, src, dst = _by_slab(positions, src, dst)
        duplicated = kernels.gather.gather(src, positions, dst, duplicate, _streams(dst))
        if duplicate is not None and not duplicated:
            self.copy(src, duplicate)

    def scatter(
        self,
        base: HostArray | None,
        positions: HostArray,
        values: HostArray,
        dst: HostArray,
        reduction: Reduction,
        fill: HostArray | None,
    ) -> None:
        if positions.ndim == 3:
            positions, dst, values = _by_slab(positions, dst, values)
            base = None if base is None else dst
        start = base if reduction == "sum" else fill
        _scatter(values, start, positions, dst, dst.shape[1], reduction, False)

    def scatter_grad(
        self,
        grad: HostArray,
        positions: HostArray,
        values: HostArray | None,
        dst: HostArray,
        reduction: Reduction,
    ) -> None:
        shaped = dst if values is None else values
        _scatter(shaped, grad, positions, dst, grad.shape[1], reduction, True)

    def select(self, mask: HostArray, shape: Shape, largest: int) -> CountedMask:
        counts, count = kernels.mask.count(mask)
        return CountedMask(mask, counts, shape, count * (math.prod(shape) // mask.size))

    def compress(
        self, src: HostArray, selection: CountedMask, dst: HostArray, padding: HostArray | None
    ) -> None:
        if selection.count:
            kernels.mask.compress(src, selection, dst, _streams(dst))
        if padding is not None and selection.count < dst.size:
            self.fill(dst[selection.count :], padding)

    def spread(self, values: HostArray, selection: CountedMask, dst: HostArray) -> None:
        if dst.shape != selection.shape:
            _sum(values, selection.shape, dst, 1, selection)
        else:
            kernels.mask.spread(values, selection, dst, _streams(dst))
