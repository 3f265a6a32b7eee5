"""Whether arrays share memory, on the host or on a device."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import cast

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gradops._core.backend import Array, DeviceArray, HostArray

# NumPy takes a null address for a missing one.
_DEVICE_BASE_ADDRESS = 4096
_HOST = -1  # no allocation on a device has this number


def _bounds(array: Array) -> tuple[int, int, int]:
    """The array's address space, and the range of bytes within which it lies."""
    if isinstance(array, np.ndarray):
        return (_HOST, *byte_bounds(array))
    return cast(DeviceArray, array).bounds


def _footprint(array: Array) -> HostArray:
    """A NumPy array at the same addresses within their space, never to be read."""
    if isinstance(array, np.ndarray):
        return array
    resident = cast(DeviceArray, array)
    interface = {
        "version": 3,
        "shape": resident.shape,
        "strides": resident.strides,
        "typestr": f"|V{resident.dtype.itemsize}",
        "data": (_DEVICE_BASE_ADDRESS + resident.offset, True),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def may_overlap(a: Array, b: Array) -> bool:
    """Whether the address ranges meet: cheap, and never wrongly false."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.may_share_memory(a, b)
    (space_a, start_a, end_a), (space_b, start_b, end_b) = _bounds(a), _bounds(b)
    return space_a == space_b and max(start_a, start_b) < min(end_a, end_b)


def coincide(a: Array, b: Array) -> bool:
    """Whether two packed arrays are the same elements."""
    return a.dtype == b.dtype and _bounds(a) == _bounds(b)


def overlaps_itself(array: Array) -> bool:
    span = _footprint(array)
    # Two elements that collide still do when moved so that one is first on the axis where their
    # positions first differ, and both are first on the axes before it.
    while span.size > 1:
        if np.shares_memory(span[:1], span[1:]):
            return True
        span = span[0, ...]
    return False


def find_overlap(arrays: Sequence[Array]) -> tuple[int, int] | None:
    """The positions of two arrays that share a byte, if any do."""
    reaching: list[tuple[int, int, int]] = []
    for (space, start, end), position in sorted([(_bounds(a), i) for i, a in enumerate(arrays)]):
        reaching = [entry for entry in reaching if entry[0] == space and entry[1] > start]
        for _, _, earlier in reaching:
            if np.shares_memory(_footprint(arrays[position]), _footprint(arrays[earlier])):
                return min(earlier, position), max(earlier, position)
        reaching.append((space, end, position))
    return None
