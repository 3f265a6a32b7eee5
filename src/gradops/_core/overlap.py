"""Whether arrays share memory, on the host or on a device."""

import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gradops._core.view import HostArray, View

_BASE_ADDRESS = 4096  # NumPy takes a null address for a missing one
_HOST = -1  # no allocation on a device has this number
_FEW = 16  # arrays, up to which comparing pairs is quicker than marking a map


def _footprint(array: Any, low: int) -> HostArray:
    """A NumPy array of the same layout whose lowest byte is at ``low``, never to be read."""
    shape, strides = tuple(map(int, array.shape)), tuple(map(int, array.strides))
    first = low - sum(min((n - 1) * step, 0) for n, step in zip(shape, strides, strict=True))
    interface = {"version": 3, "shape": shape, "strides": strides}
    interface |= {"typestr": f"|V{array.dtype.itemsize}", "data": (_BASE_ADDRESS + first, True)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def is_nested(array: View) -> bool:
    """Whether each axis steps over all that the smaller ones reach, as those of slices do."""
    reach = array.dtype.itemsize
    axes = [(abs(step), n) for n, step in zip(array.shape, array.strides, strict=True) if n > 1]
    for step, length in sorted(axes):
        if step < reach:
            return False
        reach += step * (length - 1)
    return True


def overlaps_itself(array: View) -> bool:
    if array.is_contiguous or is_nested(array):
        return False
    span = _footprint(array, 0)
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


def refuse_overlap(op: str, submission: Any, outs: Sequence[Any]) -> None:
    """Raises if two of the arrays share a byte."""

    def bounds(out: Any) -> tuple[int, ...]:
        return (_HOST, *byte_bounds(out)) if isinstance(out, np.ndarray) else submission.bounds(out)

    spans = [_Span._make((*bounds(out), i)) for i, out in enumerate(outs) if out is not None]
    for cluster in _clusters([span for span in spans if outs[span.position].size]):
        footprints = [outs[span.position] for span in cluster]
        if cluster[0].space != _HOST:
            footprints = [_footprint(outs[span.position], span.start) for span in cluster]
        for place in _suspects(cluster, footprints):
            for earlier in range(place):
                if np.shares_memory(footprints[earlier], footprints[place]):
                    low, high = sorted((cluster[earlier].position, cluster[place].position))
                    raise ValueError(f"{op}: out[{low}] and out[{high}] overlap")
