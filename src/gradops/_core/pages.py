"""Large results that are nearly all zeros: a page that is never written costs nothing."""

import mmap

from gradops._ext import cache

_FEWEST_BYTES = 16 << 20  # below this, the C library clears memory that it has kept
_FAULT_COST = 8  # of the first write to a page, beside clearing one that the cache has kept


def stays_untouched(size: int, rows: int, row_bytes: int) -> bool:
    """Whether so much of ``size`` bytes does, once ``rows`` are written, that ``numpy.zeros`` is
    the quickest start."""
    touched = rows * (row_bytes + mmap.PAGESIZE)
    return size >= _FEWEST_BYTES and touched * (_FAULT_COST if cache.can_keep(size) else 1) < size
