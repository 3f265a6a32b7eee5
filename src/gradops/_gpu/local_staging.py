"""How work-groups share a kernel that reads at random positions (local_staging.cl)."""

import math
from typing import NamedTuple

from gradops._core.layout import (
    ceil_div,
)
from gradops._core.view import Shape
from gradops._gpu.defines import BITS, Defines
from gradops._gpu.launch import (
    SECTOR_BYTES,
    VECTOR_BYTES,
    Limits,
    round_up,
)

STAGE_BYTES = 16384  # stages come in steps of this size, which leaves a unit fully occupied
RESERVED_LOCAL_BYTES = 1024  # drivers keep some local memory for themselves


class Slabs(NamedTuple):
    groups: int
    defines: Defines
    scalars: tuple[int, int]


def plan_slabs(
    shape: Shape, results: int, word: int, batch: int, alignment: int, limits: Limits
) -> Slabs:
    """Each slab of ``shape``, which counts words, is read for this many ``results``."""
    outer, length, inner = shape
    size, room = length * inner * word, limits.local_bytes - RESERVED_LOCAL_BYTES
    large = outer * results >= limits.small
    defines: Defines = {"COLUMNS": inner > 1 or not large, "STAGE": 0, "stage_t": "uint"}
    pays = inner * word < SECTOR_BYTES and size <= results * SECTOR_BYTES
    if not (large and pays and size <= room and outer >= limits.units):
        share = limits.group * batch
        return Slabs(ceil_div(outer * results, share), defines, (share, 0))
    stage = min(round_up(size, STAGE_BYTES), room)
    slabs = max(1, min(stage // max(size, results * word), outer // limits.resident_groups))
    defines |= {"STAGE": stage, "stage_t": BITS[math.gcd(VECTOR_BYTES, alignment, size)]}
    return Slabs(ceil_div(outer, slabs), defines, (slabs * results, slabs))
