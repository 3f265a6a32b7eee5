"""What all indexing operations share: the checked index, and the calls of the primitives."""

import math
from typing import Any, cast

import numpy as np

from gradops._core import dtypes, inputs
from gradops._core.backend import spare_bytes
from gradops._core.call import Call, Result, holds_python_integers, zero
from gradops._core.checks import check_axis
from gradops._core.groups import CheckedIndex, Groups, grouped_by
from gradops._core.layout import fold, splice
from gradops._core.pages import stays_untouched
from gradops._core.plan import HopelessError
from gradops._core.view import DType, HostArray, Shape, View


def taken(a: Any, x: Any) -> Result:
    """The slices of ``x`` at a call's index."""
    shape = x.shape or (1,)  # as numpy.take treats a scalar
    return Result(splice(shape, check_axis(a.op, a.axis, len(shape)), *a.index.shape), x.dtype)


def check_index(op: str, axis: int, lowest: int, length: int, index: HostArray) -> None:
    if (bad := index[(index < lowest) | (index >= length)]).size:
        raise IndexError(
            f"{op}: index {bad[0]} is out of bounds for axis {axis} of length {length}, expected a "
            f"value in [{lowest}, {length})"
        )


def _refuse_index(op: str, axis: int, lowest: int, length: int, index: HostArray) -> None:
    check_index(op, axis, lowest, length, index)
    raise IndexError(f"{op}: index was out of bounds, and another thread has changed it since")


def _read_python_index(value: Any, read: HostArray, *bounds: Any) -> HostArray:
    check_index(*bounds, inputs.exact_integers(value, read))  # type: ignore[call-arg]
    return read.astype(np.int64)


def check_size(op: str, name: str, size: int, length: int) -> None:
    if size != length:
        raise ValueError(f"{op}: {name} is an Index of size {size}, expected {length}")


def _check_use(op: str, name: str, index: CheckedIndex, length: int, wrap: bool) -> None:
    check_size(op, name, index.groups.length, length)
    if index.has_negative and not wrap:
        raise IndexError(f"{op}: {name} holds a negative value, expected values in [0, {length})")


class Indexing:
    """An index into one axis of an array of a given shape."""

    shares_rows = True  # a position stands for a whole row of ``inner`` elements

    def __init__(
        self,
        call: Call,
        index: Any,
        shape: Shape,
        axis: int,
        wrap: bool = True,
        name: str = "index",
    ) -> None:
        shape = shape or (1,)
        self.call, self.wraps = call, wrap
        self.axis = axis = check_axis(call.op, axis, len(shape))
        self.folded = outer, length, inner = fold(shape, axis)
        self.refusal = _refuse_index, call.op, axis, -length if wrap else 0, length
        if index and holds_python_integers(index) and index.dtype.kind not in "iu":
            given = index.buffer.given, index, *self.refusal[1:]  # none at all, or beyond 64 bits
            index = call.computed(index.shape, dtypes.INT64, _read_python_index, *given)
        self.index = array = call.integers(name, index)
        self.needs_check = not isinstance(array, CheckedIndex)
        if isinstance(array, CheckedIndex):
            _check_use(call.op, name, array, length, wrap)
        self.taken_shape = splice(shape, axis, *array.shape)
        self.taken_folded = (outer, array.size, inner)

    def groups(self) -> Groups | None:
        """The entries by their positions, or ``None`` if there are none."""
        if isinstance(self.index, CheckedIndex) and self.call.is_packed(self.index):
            return self.index.groups if self.index.size else None
        return grouped_by(positions, self.folded[1]) if (positions := self.positions()) else None

    def positions(self, checked: bool = True) -> View | None:
        """The index as primitives take it, or ``None`` if it is empty."""
        call, index = self.call, self.index
        if not index.size:
            return None
        flat = call.packed(index).reshape((index.size,))
        if not self.folded[1]:
            call.plan.run(*self.refusal, call.backend.on_host(flat))
            raise HopelessError
        if not (checked and self.needs_check):
            return flat
        return call.backend.resolve_index(flat, self.folded[1], self.wraps, self.refusal)


def is_unpacked_on_host(x: View) -> bool:
    return x.on_host and not x.is_packed


def _find_owners(positions: HostArray) -> HostArray:
    rows, places = np.unique(positions, return_inverse=True)
    owners = np.empty(len(rows), positions.dtype)
    owners[places] = np.arange(len(positions))
    return owners[places]


def renumber(call: Call, positions: View) -> Groups:
    """By the one entry that stands for all those of a position."""
    host = call.backend.on_host(positions)
    owners = call.packed(call.computed(host.shape, host.dtype, _find_owners, host))
    return grouped_by(owners, owners.size)


def put_rows(x: HostArray, axis: int, positions: Any, rows: HostArray, owners: Any) -> None:
    """Hands the ``(outer, count, inner)`` results of renumbered entries to their positions."""
    at: Any = (*[slice(None)] * axis, positions)
    x[at] = rows[:, owners].reshape(splice(x.shape, axis, len(owners)))


def gather_on_host(call: Call, x: View, positions: Any, dst: View) -> None:
    """Takes what is wanted of a view where it lies, so that the rest is neither packed nor sent."""
    slices = call.host.empty(dst.shape, dst.dtype) if call.backend.is_remote else dst
    call.host.gather(x, call.backend.on_host(positions), slices, None)
    if slices is not dst:
        call.copy(slices, dst)


def pack_taken(call: Call, x: View, groups: Groups, axis: int) -> tuple[View, Groups]:
    """``x``, which has a slice for each group; or of a long view, only one for each entry, with the
    groups numbered to match. It is folded about ``axis``."""
    outer, length, inner = fold(x.shape, axis)
    if not (is_unpacked_on_host(x) and groups.entries < length):
        return call.packed(x).reshape((outer, length, inner)), groups
    positions = cast(View, call.backend.label(groups).positions)
    slices = call.empty((outer, groups.entries, inner), dtypes.NATIVE[x.dtype])
    gather_on_host(call, x, positions, slices)
    return slices, renumber(call, positions)


def gather(
    call: Call, x: View, indexing: Indexing, dst: View | None, duplicate: View | None
) -> None:
    if dst is None or not dst.size:
        indexing.positions()
        if duplicate is not None and duplicate.size:
            call.copy(x, duplicate)
        return
    backend, folded, dst = call.backend, indexing.folded, dst.reshape(indexing.taken_folded)
    if duplicate is None and is_unpacked_on_host(x) and dst.size < x.size:
        gather_on_host(call, x, indexing.positions(), dst)
        return
    late = indexing.needs_check and not call.plan.has_out
    late = late and backend.checks_late(indexing.index.size, dst.size)
    positions: Any = indexing.positions(checked=not late)
    src = call.readable(x) if duplicate is None else call.staged(x, duplicate)
    copy = None if duplicate is None or src is duplicate else duplicate.reshape(folded)
    src = src.reshape(folded) if src.is_packed else src
    backend.gather(src, positions, dst, copy, (indexing.wraps, indexing.refusal) if late else None)


def _widens_at_length(value: View, dst: View, indexing: Indexing) -> bool:
    if value.dtype == dst.dtype or not dtypes.adds_as(value.dtype, dst.dtype):
        return False
    is_long = value.size * dst.dtype.itemsize > spare_bytes(value) and value.size > dst.size
    return is_long and indexing.shares_rows and indexing.index.ndim == 1


def _add_in_windows(call: Call, indexing: Indexing, positions: View, x: View, dst: View) -> None:
    """``dst`` has the type in which sums are carried, so they can go on from window to window, and
    a wide copy of all of ``x`` is never made."""
    outer, count, inner = indexing.taken_folded
    step = max(1, max(spare_bytes(x) // dst.dtype.itemsize, dst.size) // (outer * inner))
    sums = call.empty(dst.shape, dst.dtype) if call.plan.has_out else dst  # a window may fail
    target = sums.reshape(indexing.folded)
    for start in call.plan.sharing_scratch(range(0, count, step)):
        stop = min(start + step, count)
        values = call.packed(x.window(indexing.axis, start, stop), dst.dtype)
        own, terms = positions.window(0, start, stop), values.reshape((outer, stop - start, inner))
        groups = grouped_by(own, indexing.folded[1])
        call.backend.scatter(target if start else None, groups, terms, target, "sum", None)
    if sums is not dst:
        call.backend.copy(sums, dst)


def scatter_add(call: Call, x: View | None, indexing: Indexing, value: View, dst: View) -> None:
    groups = indexing.groups()
    if not dst.size:
        return
    if groups is None:
        if x is None:
            call.backend.fill(dst, zero(dst.dtype))
        elif x is not dst and (not call.is_packed(x) or call.staged(x, dst) is not dst):
            call.copy(x, dst)
        return
    if x is None and _widens_at_length(value, dst, indexing):
        positions = cast(View, call.backend.label(groups).positions)
        _add_in_windows(call, indexing, positions, value, dst)
        return
    values = call.packed(value, dst.dtype).reshape(indexing.taken_folded)
    target, base = dst.reshape(indexing.folded), x and call.staged(x, dst)
    base = target if base is dst else base and base.reshape(indexing.folded)
    call.backend.scatter(base, groups, values, target, "sum", None)


def leaves_pages_untouched(call: Call, indexing: Indexing, dtype: DType) -> bool:
    """Whether a new result, which is zero where nothing arrives, does."""
    if call.plan.has_out or call.backend.is_remote:
        return False
    outer, count, inner = indexing.taken_folded
    rows, row = (outer * count, inner) if indexing.shares_rows else (outer * count * inner, 1)
    return stays_untouched(math.prod(indexing.folded) * dtype.itemsize, rows, row * dtype.itemsize)


def scatter_into_zeros(call: Call, indexing: Indexing, value: View, out: Any) -> Any:
    """What an operation returns that adds ``value`` into zeros."""
    shape, dtype, _ = call.declared()
    if leaves_pages_untouched(call, indexing, dtype):
        dst = call.zeros(shape, dtypes.NATIVE[dtype])
        scatter_add(call, dst, indexing, value, dst)
    else:
        dst = call.result(out)
        scatter_add(call, None, indexing, value, dst)
    return call.finish(dst)
