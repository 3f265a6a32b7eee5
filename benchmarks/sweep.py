"""Seeded random cases of every operation, to find the shapes on which gradops loses."""

import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from .case import Case, Layout, Shape, Skew
from .operations import ALL_OPERATIONS, public_operations
from .operations.description import Operation
from .operations.kits import DETERMINISTIC_MODE
from .results import Goal, Record

T = TypeVar("T")

ROUNDS = 6  # cases for each function
MEAN, PAR, SHARE_AT_PAR, LEAST = 2.5, 0.9, 95, 0.5
# The chance of each decade of elements, from 10^2 to 10^8. The last takes most of a CPU run's
# time even so.
DECADES = {2: 5, 3: 5, 4: 5, 5: 5, 6: 5, 7: 2}
DEGREES = (2, 8, 32)  # the mean entries of a segment
DTYPES = {
    "float32": 12,
    "float64": 4,
    "float16": 2,
    "bfloat16": 2,
    "complex64": 1,
    "complex128": 1,
    "bool": 1,
    "int8": 1,
    "uint8": 1,
    "int16": 1,
    "int32": 2,
    "int64": 2,
}
LAYOUTS: dict[Layout, int] = {"C": 6, "fortran": 1, "strided": 1}
SKEWS: dict[Skew, int] = {"uniform": 5, "zipf": 2, "equal": 1}
NARROW = (2, 3, 5, 17)
PIECES = (*NARROW, 8, 64)
DENSITIES = (0.01, 0.1, 0.5, 0.9, 0.99)
# PyTorch's deterministic mode takes about a microsecond for each duplicate of one index.
GPU_MOST_SKEWED_INDICES = 2**19
FLOOR_BYTES = 2**24  # below this a case runs in cache, and the floor says little
WORST = 10


def _length(rng: random.Random, about: float) -> int:
    if rng.random() < 0.5:
        return int(2 ** max(1, round(math.log2(about))))
    return max(3, round(about) | 1)


def _forms() -> list[list[str]]:
    """For each public function, the keys of its descriptions."""
    forms: dict[str, list[str]] = {}
    for key in public_operations():
        forms.setdefault(ALL_OPERATIONS[key].name, []).append(key)
    return list(forms.values())


FORMS = _forms()
CASES = ROUNDS * len(FORMS)


def _shape(rng: random.Random, decade: int, operation: Operation) -> tuple[Shape, int]:
    stacked = "stack" in operation.name
    while True:
        rank = rng.choice((2, 2, 3, 4) if stacked else (1, 2, 2, 2, 3, 3, 4))
        rank, axis = (2, 0) if operation.is_rows else (rank, rng.randrange(rank))
        lengths = {axis: rng.choice(PIECES)} if stacked else {}
        *others, last = rng.sample(
            [a for a in range(rank) if a not in lengths], rank - len(lengths)
        )
        elements = 10 ** (decade + rng.random())
        for other in others:
            room = elements / math.prod(lengths.values())
            narrow = rng.random() < 0.4
            lengths[other] = (
                rng.choice(NARROW) if narrow else _length(rng, room ** rng.uniform(0.2, 0.7))
            )
        lengths[last] = _length(rng, elements / math.prod(lengths.values()))
        if 10**decade < math.prod(lengths.values()) <= 10 ** (decade + 1):
            return tuple(lengths[a] for a in range(rank)), axis


def draw_case(seed: int, number: int, on_gpu: bool) -> Case:
    """A case depends on no other, so any one can be run again alone."""
    rng = random.Random(f"{seed} {number}")

    def pick(weights: dict[T, int]) -> T:
        return rng.choices(list(weights), list(weights.values()))[0]

    key = rng.choice(FORMS[number % len(FORMS)])
    operation = ALL_OPERATIONS[key]
    shape, axis = _shape(rng, pick(DECADES), operation)
    dtype = pick({dtype: weight for dtype, weight in DTYPES.items() if operation.takes(dtype)})
    layout = pick(LAYOUTS)
    if not operation.has_layout or (layout == "fortran" and len(shape) == 1):
        layout = "C"
    case = Case(key, shape, axis, dtype, layout, number=number)
    if "masked" in operation.name:
        case = replace(case, density=rng.choice(DENSITIES))
    if "masked_select" in operation.name and len(shape) > 1 and rng.random() < 0.5:
        case = replace(case, broadcast="mask" if rng.random() < 0.5 else "x")
    if operation.name.startswith(("segment_", "embedding_bag")):
        segments = case.with_length(-(-case.length // rng.choice(DEGREES)))
        case = replace(case, shape=segments, indices=case.length)
    if case.indices or "index" in operation.name:
        case = replace(case, skew=pick(SKEWS))
    if on_gpu and case.skew != "uniform" and case.index_count > GPU_MOST_SKEWED_INDICES:
        case = replace(case, indices=GPU_MOST_SKEWED_INDICES)
    if on_gpu and operation.scatters:
        case = replace(case, rivals=(DETERMINISTIC_MODE,), rivals_alone=True)
    return case


def goals(records: Sequence[Record], on_gpu: bool) -> list[Goal]:
    ratios = [record.ratio for record in records if record.ratio]
    if not ratios:
        return []
    share = 100 * sum(ratio >= PAR for ratio in ratios) / len(ratios)
    what = f"% of {len(ratios)} cases at a ratio of {PAR} or more"
    return [
        Goal(what, share, SHARE_AT_PAR, at_least=True),
        Goal("least ratio", min(ratios), LEAST, at_least=True),
        Goal("geometric mean", statistics.geometric_mean(ratios), MEAN, at_least=True),
    ]


def worst(records: Sequence[Record]) -> dict[str, list[Record]]:
    raced = [record for record in records if record.ratio]
    large = [record for record in records if record.floors and record.bytes_moved >= FLOOR_BYTES]
    return {
        "Worst against the fastest peer": sorted(raced, key=lambda r: r.ratio or 0)[:WORST],
        f"Worst against the floor, of those that move {FLOOR_BYTES >> 20} MiB or more": sorted(
            large, key=lambda r: -(r.floors or 0)
        )[:WORST],
    }
