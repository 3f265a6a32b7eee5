"""The entries of an axis, grouped by an index or by offsets, and how an ``Index`` keeps them."""

from typing import NamedTuple, cast

import numpy as np

from gradops._core import dtypes
from gradops._core.layout import ceil_div
from gradops._core.view import View

PIECE = 128  # entries, as in cl/segment/pieces.cl and _ext/segment/pieces.pxd
_SPARSEST = 2  # groups to an entry, beyond which only those that have entries are listed
_MOST_NARROW, _ALIGNMENT = 1 << 31, 64


class Groups(NamedTuple):
    """``sort``, ``bound`` and ``label`` of a back end each fill in what is missing."""

    entries: int
    length: int  # the number of groups
    positions: View | None  # the group of each entry
    keys: View | None = None  # those in ascending order...
    order: View | None = None  # ...and the entry that each belongs to, unless they were in order
    bounds: View | None = None  # int64: where each group begins in that order, and the last ends

    @property
    def is_sorted(self) -> bool:
        return bool(self.keys or self.bounds)

    @property
    def is_sparse(self) -> bool:
        return not self.bounds and self.length > self.entries * _SPARSEST


def grouped_by(positions: View, length: int) -> Groups:
    return Groups(positions.size, length, positions)


def stored_groups(storage: View, entries: int, length: int) -> tuple[Groups, int]:
    """As they lie in an array of bytes, and how many bytes they take."""
    dtype = np.dtype(np.uint32) if max(entries, length) < _MOST_NARROW else dtypes.UINT64
    step = ceil_div(entries * dtype.itemsize, _ALIGNMENT) * _ALIGNMENT
    buffer, start = storage.buffer, storage.start
    positions, keys, order = [View(buffer, (entries,), dtype, start + k * step) for k in range(3)]
    groups = Groups(entries, length, positions, keys, order)
    if groups.is_sparse:
        return groups, 3 * step
    bounds = View(buffer, (length + 1,), dtypes.INT64, start + 3 * step)
    return groups._replace(bounds=bounds), 3 * step + bounds.nbytes


class CheckedIndex(View):
    """An ``Index`` as a planner gets it: its positions, with what else is known of them."""

    __slots__ = ("groups", "has_negative")

    def __init__(self, storage: View, entries: int, length: int, has_negative: bool) -> None:
        self.groups, self.has_negative = stored_groups(storage, entries, length)[0], has_negative
        own = cast(View, self.groups.positions)
        super().__init__(own.buffer, own.shape, own.dtype, own.start)
