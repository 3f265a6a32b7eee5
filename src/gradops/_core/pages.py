"""Large results that are nearly all zeros: a page that is never written costs nothing."""

import mmap

import numpy as np

from gradops._core.view import DType, HostArray, Shape
from gradops._ext.common import cache

_FEWEST_BYTES = 16 << 20  # below this, the C library clears memory that it has kept
_FAULT_COST = 8  # of the first write to a page, beside clearing one that the cache has kept


def stays_untouched(size: int, rows: int, row_bytes: int) -> bool:
    """Whether so much of ``size`` bytes does, once ``rows`` are written, that ``zeros`` is the
    quickest start."""
    if size < _FEWEST_BYTES:
        return False
    cost = _FAULT_COST if size <= cache.get_cap() else 1
    return rows * (row_bytes + mmap.PAGESIZE) * cost < size


def zeros(shape: Shape, dtype: DType) -> HostArray:
    try:
        return np.zeros(shape, dtype)
    except MemoryError:
        cache.release()
    try:
        return np.zeros(shape, dtype)
    except MemoryError as error:
        size = np.prod(shape, dtype=object) * dtype.itemsize
        raise MemoryError(f"cannot allocate {size} bytes for shape {shape} of {dtype}") from error
