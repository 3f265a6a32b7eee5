"""What planners work with. A planner is a pure function from shapes and a device's limits to
launches, and is cached, so that a repeated call spends no time on it."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from gradops._core import dtypes
from gradops._core.backend import DType, Shape

MAX_GROUP = 256
WARP = 32  # lanes that a GPU runs in step, or a multiple of them; only speed depends on it
VECTOR_BYTES = 16  # the widest access of one lane
SECTOR_BYTES = 32  # the least that a GPU reads from or writes to memory
LINE_BYTES = 128  # neighbouring lanes should cover this much, the unit of a GPU's cache
RESIDENT_GROUPS = 8  # full-sized work-groups that one compute unit of a GPU holds at once
LOADS_IN_FLIGHT = 8  # for each lane, to cover the latency of memory; 4 if they are full vectors
# A call should need little memory beyond its arrays: this much, and this fraction of the largest.
FREE_BYTES, SCRATCH_SHARE = 12 << 20, 20
# A stride that steps from one piece of a stack to the next. No real stride comes near it.
PIECE_STRIDE = 1 << 56

planner = lru_cache(maxsize=512)


class Limits(NamedTuple):
    """All that planners know of a device."""

    float64: bool
    group: int  # lanes in a work-group: a power of two
    units: int  # compute units
    local_bytes: int
    # With fewer elements the launch costs more than the work. The plainest kernel then serves,
    # which spares building the others.
    small: int = 1 << 16
    # From this many on, they repay a program for each choice of a kernel's options.
    huge: int = 1 << 20
    # The most that is counted in 32 bits, with room for a work-group to look past the end.
    narrow: int = (1 << 31) - (1 << 24)
    few_lanes: int = 0  # a launch of no more than these is not worth optimising a kernel for

    @property
    def resident_groups(self) -> int:
        return self.units * RESIDENT_GROUPS

    @property
    def wide(self) -> DType:
        return dtypes.FLOAT64 if self.float64 else dtypes.FLOAT32

    def index_type(self, *extents: int) -> str:
        """``index_t`` for a kernel whose counts and offsets stay within these."""
        return "int" if max(extents) <= self.narrow else "long"


@dataclass(frozen=True, eq=False)
class Program:
    """Made by ``program`` alone, so that a launch can look it up by identity."""

    files: tuple[str, ...]  # in cl/, after common.cl
    defines: dict[str, str | int]


class Launch(NamedTuple):
    program: Program
    kernel: str
    groups: int
    scalars: tuple[Any, ...]  # the arguments after the arrays
    group: int = 0  # lanes, if it wants fewer than the device allows

    def and_then(self, *scalars: Any) -> "Launch":
        """Adds arguments that depend on the data, which would only churn the cache of plans."""
        return Launch(self.program, self.kernel, self.groups, self.scalars + scalars, self.group)


@cache
def program(files: str, **defines: str | int) -> Program:
    return Program(tuple(files.split()), defines)


def ceil_div(n: int, d: int) -> int:
    return -(-n // d)


def round_up(n: int, step: int) -> int:
    return ceil_div(n, step) * step


def floor_power_of_two(n: int) -> int:
    return 1 << n.bit_length() - 1


def ceil_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def batch_for(access_bytes: int) -> int:
    return LOADS_IN_FLIGHT // 2 if access_bytes >= VECTOR_BYTES else LOADS_IN_FLIGHT


def is_affordable(scratch_bytes: int, largest_bytes: int) -> bool:
    return scratch_bytes <= FREE_BYTES + largest_bytes // SCRATCH_SHARE


class Int32(int):
    """A kernel argument of type ``int``. Plain integers are passed as ``long``."""


def ints(*values: int) -> tuple[Int32, ...]:
    return tuple(map(Int32, values))


def longs(*values: int) -> bytes:
    """A struct of 64-bit integers."""
    return struct.pack(f"{len(values)}q", *values)


def divisor(value: int) -> bytes:
    """A ``divisor_t``."""
    return struct.pack("qQ", value, (2**64 - 1) // value)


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
    """``AXES`` for a program. Each costs a division, and 40 of the 1024 bytes of arguments that
    every device takes. Small launches of few axes share their programs."""
    return rank if large else max(rank, 4)


def walk(axes: Sequence[Axis], capacity: int) -> bytes:
    """A ``walk_t``."""
    padded = [*reversed(axes), *[Axis(1, 0)] * (capacity - len(axes))]
    return b"".join(divisor(axis.length) + longs(*axis.strides()) for axis in padded)


# Of a copy: its shape, the source's own shape, and the strides of the source and the destination.
CopyLayout = tuple[Shape, Shape, Shape, Shape]


def copy_axes(layout: CopyLayout) -> list[Axis]:
    """With the source broadcast, from the destination's largest stride to its smallest."""
    shape, src_shape, src_strides, dst_strides = layout
    steps = [step if n > 1 else 0 for n, step in zip(src_shape, src_strides, strict=True)]
    steps = [0] * (len(shape) - len(steps)) + steps
    return sorted(map(Axis, shape, steps, dst_strides), key=lambda axis: -abs(axis.dst))
