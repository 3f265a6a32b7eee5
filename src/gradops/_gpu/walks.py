"""Strided axes, described to a kernel as a ``walk_t``."""

from collections.abc import Sequence

from gradops._core.layout import (
    Axis,
    size_of,
)
from gradops._core.view import Shape
from gradops._gpu.launch import Walk, divisor_of, longs, planner

# A stride that steps from one piece of a stack to the next. No real stride comes near it.
PIECE_STRIDE = 1 << 56


def _strides(axis: Axis) -> tuple[int, int, int]:
    """In the source, in the destination, and among the pieces that either may be in."""
    _, src, dst = axis
    if PIECE_STRIDE not in axis:
        return src, dst, 0
    return src * (src != PIECE_STRIDE), dst * (dst != PIECE_STRIDE), 1


@planner
def _axis_bytes(axis: Axis) -> bytes:
    return divisor_of(axis.length) + longs(*_strides(axis))


def extent(axes: Sequence[Axis]) -> int:
    """A bound on the number of elements, and on their offsets in both arrays."""
    reach = sum(axis.length * max(map(abs, _strides(axis))) for axis in axes)
    return max(reach, size_of(axes))


def walk_capacity(rank: int, large: bool) -> int:
    """``AXES`` for a program. Each costs a division. Small launches of few axes share theirs."""
    return rank if large else max(rank, 4)


def walk(axes: Sequence[Axis], capacity: int) -> Walk:
    """A ``walk_t``."""
    padded = [*reversed(axes), *[Axis(1, 0)] * (capacity - len(axes))]
    return Walk(b"".join(map(_axis_bytes, padded)))


# Of a copy: its shape, the source's own shape, and the strides of the source and the destination.
CopyLayout = tuple[Shape, Shape, Shape, Shape]
