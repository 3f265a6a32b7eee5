"""What all indexing operations share: the checked index, and the calls of the primitives."""

from typing import Any, cast

import numpy as np

from gradops._core import inputs
from gradops._core.backend import Array, RemoteBackend, Shape
from gradops._core.call import Call, zero
from gradops._core.checks import check_axis
from gradops._core.layout import fold


class Indexing:
    """An index into one axis of an array of a given shape."""

    __slots__ = ("_lowest", "axis", "call", "folded", "index", "taken_folded", "taken_shape")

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


def gather(
    call: Call, x: Array, indexing: Indexing, dst: Array | None, duplicate: Array | None
) -> None:
    if dst is None or not dst.size:
        indexing.positions()
        if duplicate is not None and duplicate.size:
            call.copy(x, duplicate)
        return
    backend, folded = call.backend, indexing.folded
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
    values = call.packed(value, dst.dtype).reshape(indexing.taken_folded)
    target = dst.reshape(indexing.folded)
    base = None if x is None else call.staged(x, dst)
    if base is not None:
        base = target if base is dst else base.reshape(indexing.folded)
    call.backend.scatter(base, positions, values, target, "sum", None)
