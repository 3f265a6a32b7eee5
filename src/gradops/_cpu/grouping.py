"""Groups on the host: sorting them, and reducing them in the order of pieces."""

from typing import cast, get_args

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import Pooling, PoolMode, Softmax, spare_bytes
from gradops._core.groups import PIECE, Groups
from gradops._core.view import Buffer, DType, Shape, View
from gradops._cpu.host import Host, streams
from gradops._cpu.kernels import at_level
from gradops._ext.index.grouping import FIND_BOUNDS, FIND_BOUNDS_IF_SORTED, REPEAT
from gradops._ext.index.radix_sort import SORT

UINT32 = np.dtype(np.uint32)
# A softmax by a table: the bytes of a cell for one column, and the shapes for which that pays.
_CELL_BYTES, _WIDEST_TABLE, _SPARSEST_TABLE, _LONG_SLAB = 24, 8, 4, 1 << 10
_CACHED_COUNTS, _FEWEST_SHARING = 1 << 20, 8  # groups; outer indices


def position_dtype(entries: int, length: int) -> DType:
    return UINT32 if length < 1 << 32 and entries < 1 << 32 else dtypes.UINT64


def sort(host: Host, groups: Groups) -> Groups:
    if groups.is_sorted:
        return groups
    positions = cast(View, groups.positions)
    pairs, size = Buffer(host.run(SORT, positions, groups.length), True), positions.dtype.itemsize
    keys, order = [
        View(pairs, positions.shape, positions.dtype, at, (2 * size,)) for at in (0, size)
    ]
    return groups._replace(keys=keys, order=order)


def bound(host: Host, groups: Groups) -> Groups:
    if groups.bounds:
        return groups
    groups, bounds = sort(host, groups), host.empty((groups.length + 1,), dtypes.INT64)
    host.run(FIND_BOUNDS, groups.keys, bounds, False)
    return groups._replace(bounds=bounds)


def _bound_occupied(host: Host, groups: Groups) -> Groups:
    """Those with entries are renumbered, so there are as many as entries."""
    groups, bounds = sort(host, groups), host.empty((groups.entries + 1,), dtypes.INT64)
    host.run(FIND_BOUNDS, groups.keys, bounds, True)
    return Groups(groups.entries, groups.entries, None, None, groups.order, bounds)


def label(host: Host, groups: Groups) -> Groups:
    if groups.positions:
        return groups
    keys = host.empty((groups.entries,), position_dtype(*groups[:2]))
    host.run(REPEAT, groups.bounds, keys, None)
    return groups._replace(positions=keys, keys=keys)


def divide_by_counts(host: Host, src: View, counts: View, dst: View, inner: int = 1) -> None:
    """Each count serves ``inner`` elements in a row. After the last, they start over."""
    host.run(at_level("segment.counts").DIVIDE, src, counts, dst, inner)


def count(host: Host, groups: Groups) -> View:
    counts = host.empty((groups.length,), dtypes.INT64)
    host.run(at_level("segment.counts").COUNT, counts, groups.positions, groups.bounds)
    return counts


def count_for_mean(host: Host, values: View, groups: Groups) -> View | None:
    """``None`` where a count beside every sum is faster than a pass of its own."""
    outer, _, inner = values.shape
    if outer < _FEWEST_SHARING:
        is_cheap = groups.bounds or groups.length <= _CACHED_COUNTS
        return count(host, groups) if inner > 2 and is_cheap else None
    counts = count(host, groups)
    if inner == 1:
        return counts
    repeated = host.empty((groups.length, inner), counts.dtype)
    host.copy(counts.reshape((groups.length, 1)), repeated)
    return repeated


def _pool(host: Host, src: View, groups: Groups, dst: View, mode: str, *how: object) -> None:
    arrays, number = (src, dst, groups.bounds, groups.order), get_args(PoolMode).index(mode)
    host.run(at_level("segment.pool").POOL, *arrays, number, *how, streams(dst))


def add_stretches(host: Host, src: View, groups: Groups, dst: View, mode: str) -> None:
    """A scatter's sum or mean of floats, for offsets."""
    _pool(host, src, groups, dst, mode, None, None, None, None, -1, -1)


def pool(host: Host, src: View, groups: Groups, dst: View, how: Pooling) -> None:
    shape: Shape = (1, src.shape[0], src.shape[-1])
    _pool(host, src.restride(shape, (0, src.strides[0], 0)), bound(host, groups), dst, *how)


def dot_rows(host: Host, table: View, grad: View, labels: View, dst: View, how: Pooling) -> None:
    options = how.mode == "tied", how.rows, how.weights, how.divisors, how.skipped_row
    host.run(at_level("segment.dot_rows").DOT_ROWS, table, grad, labels, dst, *options)


def _suits_table(x: View, groups: Groups) -> bool:
    """It takes no more room than a sort, or little."""
    (outer, entries, inner), pieces = x.shape, groups.length + groups.entries // PIECE
    if not groups.positions or groups.positions.dtype != UINT32 or pieces * PIECE >= 1 << 32:
        return False
    is_small = pieces * _CELL_BYTES * inner <= 16 * entries + spare_bytes(x)
    is_dense = groups.length <= _SPARSEST_TABLE * entries
    is_narrow = (inner if entries >= _LONG_SLAB else outer * inner) <= _WIDEST_TABLE
    return is_small and is_dense and is_narrow


def softmax(
    host: Host, x: View, grad: View | None, groups: Groups, dst: View, kind: Softmax
) -> None:
    number, in_order = get_args(Softmax).index(kind), at_level("segment.softmax").KERNEL
    if _suits_table(x, groups):
        bounds = host.empty((groups.length + 1,), dtypes.INT64)
        is_sorted = host.run(FIND_BOUNDS_IF_SORTED, groups.positions, bounds)
        host.plan.run(in_order, x, grad, dst, bounds, None, number, unless=(is_sorted, False))
        table = at_level("segment.softmax_table").KERNEL, x, grad, dst, groups.positions
        host.plan.run(*table, groups.length, number, spare_bytes(x), unless=(is_sorted, True))
        return
    is_sparse = kind.startswith("softmax") and groups.is_sparse
    groups = _bound_occupied(host, groups) if is_sparse else bound(host, groups)
    host.run(in_order, x, grad, dst, groups.bounds, groups.order, number)
