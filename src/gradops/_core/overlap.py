"""Whether arrays share memory, on the host or on a device."""

from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import cast

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gradops._core.backend import Array, DeviceArray, HostArray

# NumPy takes a null address for a missing one.
_DEVICE_BASE_ADDRESS = 4096


def _footprint(array: Array) -> tuple[int | None, HostArray]:
    """The array's address space, and a NumPy array at the same addresses, never to be read."""
    if isinstance(array, np.ndarray):
        return None, array
    resident = cast(DeviceArray, array)
    interface = {
        "version": 3,
        "shape": resident.shape,
        "strides": resident.strides,
        "typestr": f"|V{resident.dtype.itemsize}",
        "data": (_DEVICE_BASE_ADDRESS + resident.offset, True),
    }
    return resident.storage, np.asarray(SimpleNamespace(__array_interface__=interface))


def may_overlap(a: Array, b: Array) -> bool:
    """Whether the address ranges meet: cheap, and never wrongly false."""
    (space_a, span_a), (space_b, span_b) = _footprint(a), _footprint(b)
    return space_a == space_b and np.may_share_memory(span_a, span_b)


def coincide(a: Array, b: Array) -> bool:
    """Whether two packed arrays are the same elements."""
    (space_a, span_a), (space_b, span_b) = _footprint(a), _footprint(b)
    return (space_a, a.dtype, byte_bounds(span_a)) == (space_b, b.dtype, byte_bounds(span_b))


def overlaps_itself(array: Array) -> bool:
    span = _footprint(array)[1]
    # Two elements that collide still do when moved so that one is first on the axis where their
    # positions first differ, and both are first on the axes before it.
    while span.size > 1:
        if np.shares_memory(span[:1], span[1:]):
            return True
        span = span[0, ...]
    return False


def find_overlap(arrays: Sequence[Array]) -> tuple[int, int] | None:
    """The positions of two arrays that share a byte, if any do."""
    spaces = defaultdict(list)
    for position, array in enumerate(arrays):
        space, span = _footprint(array)
        spaces[space].append((*byte_bounds(span), position, span))
    for entries in spaces.values():
        reaching: list[tuple[int, int, HostArray]] = []
        for start, end, position, span in sorted(entries):
            reaching = [entry for entry in reaching if entry[0] > start]
            for _, earlier, other in reaching:
                if np.shares_memory(span, other):
                    return min(earlier, position), max(earlier, position)
            reaching.append((end, position, span))
    return None
