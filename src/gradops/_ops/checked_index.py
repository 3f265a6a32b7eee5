"""An index that has been checked and sorted beforehand."""

import sys
from typing import Any, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import context, dtypes
from gradops._core.call import Call, Result
from gradops._core.checks import check_count, check_rank
from gradops._core.groups import stored_groups
from gradops._core.operation import dispatcher
from gradops._core.view import Buffer, HostArray, View
from gradops._ext.dispatch.signature import Checked
from gradops._ops.indexing import Indexing
from gradops._ops.transfer import to_host

# By the address of their values, as a framework's operator receives those.
BY_ADDRESS: "WeakValueDictionary[int, Index]" = WeakValueDictionary()
_BYTE = np.dtype(np.uint8)


def _prepare(call: Call, index: ArrayLike, size: int, wrap: bool) -> Any:
    indexing, backend = Indexing(call, index, (size,), 0, wrap), call.backend
    check_rank(call.op, "index", indexing.index.shape, 1)
    entries = indexing.index.size
    nbytes = stored_groups(View(Buffer(None, True), (), _BYTE), entries, size)[1]
    values, storage = call.result(None), call.empty((nbytes,), _BYTE, is_result=True)
    if groups := indexing.groups():
        call.copy(indexing.index, values)
        kept = stored_groups(storage, entries, size)[0]
        groups = backend.bound(groups) if kept.bounds else backend.sort(groups)
        for part, place in zip(groups[2:], kept[2:], strict=True):
            if place:
                backend.copy(cast(View, part), place)
    return call.finish(values), call.finish(storage)


_PREPARE = dispatcher("Index", _prepare, lambda a: Result(a.index.shape, dtypes.INT64))


class Index(Checked):  # type: ignore[misc]
    """An immutable copy of a 1-D index, checked and sorted once, on that index's device.

    It is accepted wherever a 1-D ``index`` or ``segments`` is, and gives the same bits. Such a call
    neither checks nor sorts it, and so need not wait for a GPU. It takes 20 bytes for each entry,
    and up to 8 for each position.

    Parameters
    ----------
    index : 1-D array_like of int
        Values in ``[-size, size)``. Segments cannot be negative.
    size : int
        The length of the axis that it points into, or the number of segments. A call for another
        raises ``ValueError``, and one that has no ``num_segments`` takes this.

    Raises
    ------
    IndexError
        If a value is out of bounds.

    Examples
    --------
    >>> import gradops
    >>> targets = gradops.Index([0, 2, 2], 3)
    >>> gradops.segment_sum([10, 20, 30], targets, 3)
    array([10,  0, 50])
    >>> gradops.index_select([7, 8, 9], targets)
    array([7, 9, 9])
    """

    _values: Any  # as they were given, for a framework's tracer
    _size: int

    def __new__(cls, index: ArrayLike, size: int) -> "Index":
        given = index._values if isinstance(index, Index) else index
        size, prepared = check_count("Index", "size", size), None
        if size > sys.maxsize:
            raise ValueError(f"Index: size is {size}, which does not fit in 64 bits")
        try:
            prepared = _PREPARE((given, size, False), {}, context.host)
        except IndexError as error:
            if hasattr(error, "is_earlier"):
                raise
        values, storage = prepared or _PREPARE((given, size, True), {}, context.host)
        self: Index = super().__new__(cls, storage, values.shape[0], size, not prepared)
        self._values, self._size = values, size
        held = context.device_array("Index", values)
        if len(self) and (
            address := values.ctypes.data if held is None else getattr(held, "address", 0)
        ):
            BY_ADDRESS[address] = self
        return self

    @property
    def size(self) -> int:
        """As it was given. The number of entries is its ``len``."""
        return self._size

    @property
    def shape(self) -> tuple[int]:
        """That of the index."""
        return (len(self),)

    def __len__(self) -> int:
        return int(self._values.shape[0])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("Index: its values can only be had as a copy")
        return np.asarray(to_host(self._values), dtype)

    def __deepcopy__(self, memo: Any) -> "Index":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self._values, self._size)

    def __repr__(self) -> str:
        return f"<gradops.Index of {len(self)} entries, size {self._size}>"
