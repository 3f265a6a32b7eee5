"""What all indexing operations share: the checked index, and the calls of the primitives."""

import math
from typing import Any, cast

import numpy as np

from gradops._core import dtypes, inputs
from gradops._core.backend import Array, DType, HostArray, RemoteBackend, Shape
from gradops._core.call import Call, zero
from gradops._core.checks import check_axis
from gradops._core.layout import fold, window
from gradops._core.pages import stays_untouched
from gradops._core.windows import spare_bytes
from gradops._cpu.device import CPU

_HOST = CPU._backend("")


class Indexing:
    """An index into one axis of an array of a given shape."""

    __slots__ = ("_lowest", "axis", "call", "folded", "index", "taken_folded", "taken_shape")

    shares_rows = True  # a position stands for a whole row of ``inner`` elements

    def __init__(self, call: Call, index: Any, shape: Shape, axis: int, wrap: bool = True) -> None:
        shape = shape or (1,)  # as numpy.take treats a scalar
        self.call = call
        self.axis = axis = check_axis(call.op, axis, len(shape))
        self.folded = outer, length, inner = fold(shape, axis)
        self._lowest = -length if wrap else 0
        self.index = array = self._read(index)
        self.taken_shape = shape[:axis] + array.shape + shape[axis + 1 :]
        self.taken_folded = (outer, array.size, inner)

    @property
    def wraps(self) -> bool:
        return self._lowest < 0

    def _read(self, index: Any) -> Array:
        if isinstance(index, inputs.PYTHON_VALUES):
            array = inputs.host_array(self.call.op, "index", index)
            integers = inputs.python_integers(index, array)
            if integers is not None and integers is not array:  # none at all, or beyond 64 bits
                valid = range(self._lowest, self.folded[1])
                self._refuse(next((i for i in integers.ravel() if i not in valid), None))
                array = integers.astype(np.int64)
            index = array
        return self.call.integers("index", index)

    def _refuse(self, value: int | None) -> None:
        if value is not None:
            length = self.folded[1]
            raise IndexError(
                f"{self.call.op}: index {value} is out of bounds for axis {self.axis} of length "
                f"{length}, expected a value in [{self._lowest}, {length})"
            )

    def positions(self, checked: bool = True) -> Array | None:
        """The index as primitives take it, or ``None`` if it is empty."""
        call, index = self.call, self.index
        if not index.size:
            return None
        flat = call.packed(index).reshape((index.size,))
        if not checked:
            return flat
        resolved: tuple[Array, int | None] = call.backend.resolve_index(
            flat, self.folded[1], self.wraps
        )
        self._refuse(resolved[1])
        return resolved[0]


def is_unpacked_on_host(x: Array) -> bool:
    return isinstance(x, np.ndarray) and not _HOST.is_packed(x)


def on_host(call: Call, positions: Array) -> HostArray:
    if isinstance(positions, np.ndarray):
        return positions
    return cast(RemoteBackend, call.backend).download(positions)


def renumber(call: Call, positions: Array) -> tuple[HostArray, Array]:
    """The distinct positions, and for each entry its place among them, as positions too."""
    rows, places = np.unique(on_host(call, positions), return_inverse=True)
    return rows, call.backend.resolve_index(call.packed(places), len(rows), False)[0]


def gather_on_host(call: Call, x: Any, positions: Any, dst: Array) -> None:
    """Takes what is wanted of a view where it lies, so that the rest is neither packed nor sent."""
    if not call.backend.is_remote:
        call.backend.gather(x, positions, dst, None)
        return
    taken = _HOST.empty(dst.shape, dst.dtype)
    _HOST.gather(x, on_host(call, positions), taken, None)
    call.copy(taken, dst)


def gather(
    call: Call, x: Array, indexing: Indexing, dst: Array | None, duplicate: Array | None
) -> None:
    if dst is None or not dst.size:
        indexing.positions()
        if duplicate is not None and duplicate.size:
            call.copy(x, duplicate)
        return
    backend, folded = call.backend, indexing.folded
    if duplicate is None and is_unpacked_on_host(x) and dst.size < x.size:
        gather_on_host(call, x, indexing.positions(), dst.reshape(indexing.taken_folded))
        return
    remote = cast(RemoteBackend, backend)
    # An axis of length 0 has no element for a bad index to stand for.
    may_be_late = backend.is_remote and folded[1] and not call.has_out
    late = may_be_late and remote.checks_late(indexing.index.size, dst.size)
    positions = indexing.positions(checked=not late)
    src = call.readable(x) if duplicate is None else call.staged(x, duplicate)
    copy = None if duplicate is None or src is duplicate else duplicate.reshape(folded)
    if not backend.is_remote or backend.is_packed(src):
        src = src.reshape(folded)
    arrays = src, positions, dst.reshape(indexing.taken_folded), copy
    if not late:
        backend.gather(*arrays)
    elif not remote.gather_unchecked(*arrays, indexing.wraps):
        indexing.positions()  # names the bad value


def _widens_at_length(value: Array, dst: Array, indexing: Indexing) -> bool:
    widens = value.dtype != dst.dtype and dtypes.adds_as(value.dtype, dst.dtype)
    is_long = value.size * dst.dtype.itemsize > spare_bytes(value) and value.size > dst.size
    return widens and is_long and indexing.index.ndim == 1


def _add_in_windows(call: Call, indexing: Indexing, positions: Array, x: Array, dst: Array) -> None:
    """``dst`` has the type in which sums are carried, so they can go on from window to window, and
    a wide copy of all of ``x`` is never made."""
    outer, count, inner = indexing.taken_folded
    step = max(1, max(spare_bytes(x) // dst.dtype.itemsize, dst.size) // (outer * inner))
    sums = call.empty(dst.shape, dst.dtype) if call.has_out else dst  # a later window may fail
    target = sums.reshape(indexing.folded)
    for start in range(0, count, step):
        stop = min(start + step, count)
        values = call.packed(window(x, indexing.axis, start, stop), dst.dtype)
        own, terms = window(positions, 0, start, stop), values.reshape((outer, stop - start, inner))
        call.backend.scatter(target if start else None, own, terms, target, "sum", None)
    if sums is not dst:
        call.backend.copy(sums, dst)


def scatter_add(call: Call, x: Array | None, indexing: Indexing, value: Array, dst: Array) -> None:
    positions = indexing.positions()
    if not dst.size:
        return
    if positions is None:
        if x is None:
            call.backend.fill(dst, zero(dst.dtype))
        elif not call.backend.is_packed(x) or call.staged(x, dst) is not dst:
            call.copy(x, dst)
        return
    if x is None and positions.ndim == 1 and _widens_at_length(value, dst, indexing):
        _add_in_windows(call, indexing, positions, value, dst)
        return
    values = call.packed(value, dst.dtype).reshape(indexing.taken_folded)
    target = dst.reshape(indexing.folded)
    base = None if x is None else call.staged(x, dst)
    if base is not None:
        base = target if base is dst else base.reshape(indexing.folded)
    call.backend.scatter(base, positions, values, target, "sum", None)


def leaves_pages_untouched(indexing: Indexing, dtype: DType) -> bool:
    outer, count, inner = indexing.taken_folded
    rows, row = (outer * count, inner) if indexing.shares_rows else (outer * count * inner, 1)
    return stays_untouched(math.prod(indexing.folded) * dtype.itemsize, rows, row * dtype.itemsize)


def scatter_into_zeros(
    call: Call, indexing: Indexing, value: Array, shape: Shape, dtype: DType, out: Any
) -> Any:
    """What an operation returns that adds ``value`` into zeros of this shape."""
    dst: Array
    if out is None and not call.backend.is_remote and leaves_pages_untouched(indexing, dtype):
        dst = call.zeros(shape, dtype)
        scatter_add(call, dst, indexing, value, dst)
    else:
        dst = call.result(out, shape, dtype)
        scatter_add(call, None, indexing, value, dst)
    return call.finish(dst)
