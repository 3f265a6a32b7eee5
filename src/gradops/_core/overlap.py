"""Whether arrays share memory, on the host or on a device."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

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


def _interleave(cluster: list[_Span], arrays: Sequence[Array]) -> bool:
    """Whether they are distinct slices of an array that does not overlap itself, as columns are."""
    if len({(each.shape, each.strides, each.dtype.itemsize) for each in arrays}) > 1:
        return False
    gaps = [later.start - earlier.start for earlier, later in pairwise(cluster)]
    if not all(gaps):
        return False
    first, step = _footprint(arrays[0]), math.gcd(*gaps)
    items = first.view(f"V{first.itemsize}").squeeze()
    whole = as_strided(items, (sum(gaps) // step + 1, *items.shape), (step, *items.strides))
    return not overlaps_itself(whole)


def find_overlap(arrays: Sequence[Array]) -> tuple[int, int] | None:
    """The positions of two arrays that share a byte, if any do."""
    spans = [_Span(*_bounds(each), i) for i, each in enumerate(arrays) if each.size]
    for cluster in _clusters(spans):
        if _interleave(cluster, [arrays[span.position] for span in cluster]):
            continue
        reaching: list[_Span] = []
        for span in cluster:
            reaching = [earlier for earlier in reaching if earlier.end > span.start]
            for earlier in reaching:
                low, high = sorted((earlier.position, span.position))
                if np.shares_memory(_footprint(arrays[low]), _footprint(arrays[high])):
                    return low, high
            reaching.append(span)
    return None
