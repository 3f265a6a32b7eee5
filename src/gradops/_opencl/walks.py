"""Strided axes: merging them, and describing them to a kernel as a ``walk_t``."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gradops._core.backend import Shape
from gradops._opencl.plan import Walk, divisor, longs

# A stride that steps from one piece of a stack to the next. No real stride comes near it.
PIECE_STRIDE = 1 << 56


class Axis(NamedTuple):
    length: int
    src: int  # strides
    dst: int = 0

    def strides(self) -> tuple[int, int, int]:
        """In the source, in the destination, and among the pieces that either may be in."""
        src, dst = (0 if step == PIECE_STRIDE else step for step in self[1:])
        return src, dst, PIECE_STRIDE in self[1:]


def merge_axes(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes (at least one) that visit the same places in the same order."""
    merged: list[Axis] = []
    for length, src, dst in axes:
        if length == 1:
            continue
        if merged and merged[-1][1:] == (length * src, length * dst):
            length *= merged.pop().length
        merged.append(Axis(length, src, dst))
    return merged or [Axis(1, 0)]


def fold_axes(shape: Shape, strides: Shape, outer: int, inner: int) -> list[list[Axis]]:
    """The axes that make up each of ``(outer, length, inner)``."""
    axes = [Axis(n, step) for n, step in zip(shape, strides, strict=True) if n > 1]
    first = next(k for k in range(len(axes) + 1) if size_of(axes[:k]) == outer)
    last = next(k for k in range(len(axes) + 1) if size_of(axes[k:]) == inner)
    return [axes[:first], axes[first:last], axes[last:]]


def size_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.length for axis in axes)


def extent(axes: Sequence[Axis]) -> int:
    """A bound on the number of elements, and on their offsets in both arrays."""
    reach = sum(axis.length * max(map(abs, axis.strides())) for axis in axes)
    return max(reach, size_of(axes))


def walk_capacity(rank: int, large: bool) -> int:
    """``AXES`` for a program. Each costs a division. Small launches of few axes share theirs."""
    return rank if large else max(rank, 4)


def walk(axes: Sequence[Axis], capacity: int) -> Walk:
    """A ``walk_t``."""
    padded = [*reversed(axes), *[Axis(1, 0)] * (capacity - len(axes))]
    return Walk(b"".join(divisor(axis.length) + longs(*axis.strides()) for axis in padded))


# Of a copy: its shape, the source's own shape, and the strides of the source and the destination.
CopyLayout = tuple[Shape, Shape, Shape, Shape]


def copy_axes(layout: CopyLayout) -> list[Axis]:
    """With the source broadcast, from the destination's largest stride to its smallest."""
    shape, src_shape, src_strides, dst_strides = layout
    steps = [step if n > 1 else 0 for n, step in zip(src_shape, src_strides, strict=True)]
    steps = [0] * (len(shape) - len(steps)) + steps
    return sorted(map(Axis, shape, steps, dst_strides), key=lambda axis: -abs(axis.dst))
