"""Whether arrays share memory, on the host or on a device."""

import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gradops._core.backend import Array, DeviceArray, HostArray

# NumPy takes a null address for a missing one.
_DEVICE_BASE_ADDRESS = 4096
_HOST = -1  # no allocation on a device has this number
_FEW = 16  # arrays, up to which comparing pairs is quicker than marking a map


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
    """Whether two arrays, both packed or of the same strides, are the same elements."""
    return a is b or (a.dtype == b.dtype and _bounds(a) == _bounds(b))


def overlaps_itself(array: Array) -> bool:
    span = _footprint(array)
    # Two elements that collide still do when moved so that one is first on the axis where their
    # positions first differ, and both are first on the axes before it.
    while span.size > 1:
        if np.shares_memory(span[:1], span[1:]):
            return True
        span = span[0, ...]
    return False


class _Span(NamedTuple):
    space: int
    start: int
    end: int
    position: int


def _clusters(spans: list[_Span]) -> Iterator[list[_Span]]:
    """The groups of two or more whose ranges meet."""
    cluster: list[_Span] = []
    reach = _HOST - 1, 0
    for span in sorted(spans):
        if (span.space, span.start) >= reach:
            if len(cluster) > 1:
                yield cluster
            cluster = []
        cluster.append(span)
        reach = max(reach, (span.space, span.end))
    if len(cluster) > 1:
        yield cluster


def _suspects(cluster: list[_Span], arrays: list[HostArray]) -> Iterator[int]:
    """The places of those that may share a byte with an earlier one. Where there are too many for
    comparing pairs, each marks its elements on a map."""
    if len(cluster) <= _FEW:
        yield from range(1, len(cluster))
        return
    low, high = cluster[0].start, max(span.end for span in cluster)
    steps = (step for each in arrays for step in (each.itemsize, *each.strides))
    unit = math.gcd(*steps, *[span.start - low for span in cluster])
    taken = np.zeros((high - low) // unit, bool)
    for place, (span, each) in enumerate(zip(cluster, arrays, strict=True)):
        shape = (*each.squeeze().shape, each.itemsize // unit)
        strides = (*[abs(step) // unit for step in each.squeeze().strides], 1)
        marks = np.ndarray(shape, bool, taken, (span.start - low) // unit, strides)
        if marks.any():
            yield place
        marks[...] = True


def find_overlap(arrays: Sequence[Array]) -> tuple[int, int] | None:
    """The positions of two arrays that share a byte, if any do."""
    spans = [_Span(*_bounds(each), i) for i, each in enumerate(arrays) if each.size]
    for cluster in _clusters(spans):
        footprints = [_footprint(arrays[span.position]) for span in cluster]
        for place in _suspects(cluster, footprints):
            for earlier in range(place):
                if np.shares_memory(footprints[earlier], footprints[place]):
                    low, high = sorted((cluster[earlier].position, cluster[place].position))
                    return low, high
    return None
