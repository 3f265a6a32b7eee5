"""What planners work with. A planner is a pure function from shapes and a device's limits to
launches, and is cached, so that a repeated call spends no time on it."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

MAX_GROUP = 256
VECTOR_BYTES = 16  # the widest access of one lane
LINE_BYTES = 128  # neighbouring lanes should cover this much, the unit of a GPU's cache
RESIDENT_GROUPS = 8  # full-sized work-groups that one compute unit of a GPU holds at once
LOADS_IN_FLIGHT = 8  # for each lane, to cover the latency of memory; 4 if they are full vectors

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
    narrow_positions: int = (1 << 32) - 1  # the most that is counted in 32 bits


class Program(NamedTuple):
    files: tuple[str, ...]  # in cl/, after common.cl
    defines: tuple[tuple[str, str | int], ...]


class Launch(NamedTuple):
    program: Program
    kernel: str
    groups: int
    scalars: tuple[Any, ...]  # the arguments after the arrays


def program(files: str, **defines: str | int) -> Program:
    return Program(tuple(files.split()), tuple(defines.items()))


def ceil_div(n: int, d: int) -> int:
    return -(-n // d)


def floor_power_of_two(n: int) -> int:
    return 1 << n.bit_length() - 1


def batch_for(access_bytes: int) -> int:
    return LOADS_IN_FLIGHT // 2 if access_bytes >= VECTOR_BYTES else LOADS_IN_FLIGHT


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


def walk_capacity(*walks: Sequence[Axis]) -> int:
    """``AXES`` for a program. It comes in steps, so that few programs serve all ranks."""
    return 4 * ceil_div(max(map(len, walks)), 4)


def walk(axes: Sequence[Axis], capacity: int) -> bytes:
    """A ``walk_t``."""
    entries = [divisor(length) + longs(src, dst) for length, src, dst in reversed(axes)]
    return longs(len(axes)) + b"".join(entries).ljust(capacity * len(entries[0]), b"\0")
