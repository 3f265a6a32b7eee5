"""What planners work with. A planner is a pure function from shapes and a device's limits to
launches, and is cached, so that calls that share a part of their work plan it once."""

import math
import struct
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from gradops._core.layout import ceil_div

MAX_GROUP = 256
MAX_ALIGNMENT = 64  # the widest access that any kernel makes: eight 8-byte items
WARP = 32  # lanes that a GPU runs in step, or a multiple of them; only speed depends on it
VECTOR_BYTES = 16  # the widest access of one lane
SECTOR_BYTES = 32  # the least that a GPU reads from or writes to memory
LINE_BYTES = 128  # neighbouring lanes should cover this much, the unit of a GPU's cache
RESIDENT_GROUPS = 8  # full-sized work-groups that one compute unit of a GPU holds at once
LOADS_IN_FLIGHT = 8  # for each lane, to cover the latency of memory; 4 if they are full vectors
IDLE_LANES, IDLE_BATCH = 512, 16  # with so few lanes on a unit, each needs so many loads in flight
LOOKS = 512  # each takes about half a microsecond
# A call should need little memory beyond its arrays: this much, and this fraction of the largest.
FREE_BYTES, SCRATCH_SHARE = 12 << 20, 20

planner = lru_cache(maxsize=512)


class Limits(NamedTuple):
    """All that planners know of a device."""

    float64: bool
    group: int  # lanes in a work-group: a power of two
    units: int  # compute units
    local_bytes: int
    largest_buffer: int
    # With fewer elements the launch costs more than the work. The plainest kernel then serves,
    # which spares building the others.
    small: int = 1 << 16
    # From this many on, they repay a program for each choice of a kernel's options.
    huge: int = 1 << 20
    # The most that is counted in 32 bits, with room for a work-group to look past the end.
    narrow: int = (1 << 31) - (1 << 24)
    few_lanes: int = 0  # a launch of no more than these is not worth optimising a kernel for
    fill_bytes: int = 1 << 31  # into a buffer, from which NVIDIA's own fill hangs or faults
    flushes: bool = False  # it may take float32 subnormals for zeros
    most_tiles: int = 1 << 30  # that one work-group may take of a product or a recurrence
    # How often a work-group looks for another's result before it computes that itself. With 0,
    # none depends on another: a processor runs too few at a time.
    looks: int = LOOKS
    specialises: bool = False  # it compiles a program for known dtypes far sooner than one for all
    argument_bytes: int = 1024  # of a launch; OpenCL promises this many

    @property
    def launch_bytes(self) -> int:
        """What the device moves in the time that a launch takes."""
        return self.units << 17

    @property
    def resident_groups(self) -> int:
        return self.units * RESIDENT_GROUPS

    def leaves_idle(self, lanes: int, terms: int) -> bool:
        """Whether so few lanes walk many terms that latency sets their pace."""
        return terms >= self.small and lanes <= min(self.units * IDLE_LANES, terms // IDLE_BATCH)

    def index_type(self, *extents: int) -> str:
        """``index_t`` for a kernel whose counts and offsets stay within these."""
        return "int" if max(extents) <= self.narrow else "long"


@dataclass(frozen=True, eq=False)
class Program:
    """Made by ``program_of`` alone, so that a launch can look it up by identity."""

    file: str  # in cl/, without its suffix
    defines: dict[str, str | int]


class Launch(NamedTuple):
    program: Program
    kernel: str
    groups: int
    scalars: tuple[Any, ...]  # the arguments after the arrays
    group: int = 0  # lanes, if it wants fewer than the device allows

    def and_then(self, *scalars: Any) -> "Launch":
        return Launch(self.program, self.kernel, self.groups, self.scalars + scalars, self.group)


@cache
def program_of(file: str, **defines: str | int) -> Program:
    return Program(file, defines)


def alignment_of(*sizes: int) -> int:
    """The largest power of two, up to MAX_ALIGNMENT, that divides them all."""
    return math.gcd(MAX_ALIGNMENT, *sizes)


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


class Walk(bytes):
    """A kernel argument that is or holds a ``walk_t``, and so grows with the rank."""


def ints(*values: int) -> tuple[Int32, ...]:
    return tuple(map(Int32, values))


def longs(*values: int) -> bytes:
    """A struct of 64-bit integers."""
    return struct.pack(f"{len(values)}q", *values)


def divisor_of(value: int) -> bytes:
    """A ``divisor_t``."""
    return struct.pack("qQ", value, (2**64 - 1) // value)
