"""The host memory that a call needs beyond its results, and growth at ten times the size.

Each size runs in a new process, and is judged by Linux's high-water mark of resident memory.
"""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gradops

from . import timing
from .case import Case
from .cases import CPU_TABLE, MAIN_OPERATIONS, typical
from .contest import Contest
from .data import Draw
from .libraries import Library, pieces_of
from .operations import ALL_OPERATIONS, OPERATIONS
from .operations.description import Arguments, inputs_of
from .results import Goal, Record

MIB = 2**20
SHARE_ALLOWED, BYTES_ALLOWED = 0.05, 16 * MIB
BYTES_PER_INDEX = 4 * 8  # "a few words", for each index and each destination
GROWTH = 10
TIME_GROWTH_LIMIT = 2 * GROWTH  # room for the caches, which help the smaller size more
ELEMENTS = 2**24

_TABLED = {case.operation for case in CPU_TABLE}
CASES = [
    *(case.scaled(ELEMENTS / case.elements) for case in CPU_TABLE),
    *(typical(name, ELEMENTS) for name in OPERATIONS if name not in _TABLED),
    *(replace(typical(name, ELEMENTS), layout="fortran") for name in MAIN_OPERATIONS[:3]),
    Case("logcumsumexp_grad", (ELEMENTS,)),
    Case("cumprod_grad", (4096, 4096), 0),
    Case("discounted linear_recurrence_grad", (4096, 4096), 1),
    Case("broadcast linear_recurrence", (16, 1024, 16, 64), 1, shared=(2,)),
    Case("broadcast linear_recurrence_grad", (16, 4096, 256), 1, shared=(0, 1)),
    Case("broadcast linear_recurrence_grad", (4, 2**14, 256), 1, shared=(0,)),
    Case("broadcast linear_recurrence_grad", (2**17, 16, 8), 1, shared=(2,)),
    Case("take_along_axis_grad", (4096, 4096), 0),
    Case("segmented cumprod", (ELEMENTS,)),
    Case("segment_max_grad", (2**14, 128), indices=2**17),
    Case("segment_mean", (2**21,), indices=ELEMENTS),
    Case("index_add", (ELEMENTS,), indices=2**12, in_place=True),
    Case("cumsum", (ELEMENTS,), in_place=True),
]


@dataclass(frozen=True)
class Usage:
    extra: int
    allowed: float
    seconds: float


def status(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def peak_growth(call: Callable[[], object]) -> int:
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def allowance(case: Case, arguments: Arguments, results: list[Any]) -> float:
    largest: int = max(array.nbytes for array in [*inputs_of(arguments), *results])
    allowed = SHARE_ALLOWED * largest + BYTES_ALLOWED
    if "index" in arguments:
        indices = arguments["index"].memory.size  # take_along_axis has them for every lane
        allowed += BYTES_PER_INDEX * (
            indices + (0 if case.in_place else indices // case.index_count * case.length)
        )
    return allowed + (0 if case.layout == "C" else largest)


def _usage(case: Case, budget: float) -> Usage:
    operation = ALL_OPERATIONS[case.operation]
    arguments = operation.arguments(case, Draw(case))
    placed = Library().place(arguments)
    call = partial(getattr(gradops, operation.name), **placed)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    result = call(out=placed["x"] if case.in_place else None)
    written = 0 if case.in_place else sum(piece.nbytes for piece in pieces_of(result))
    extra = max(0, status("VmHWM") - before - written)

    allowed = allowance(case, arguments, pieces_of(result))
    # With out=, since the larger result does not fit in the cache of buffers.
    return Usage(extra, allowed, timing.median(partial(call, out=result), budget))


def measure(contest: Contest, case: Case, record: Record) -> None:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        small, large = (
            fresh.submit(_usage, sized, contest.budget).result()
            for sized in (case, case.scaled(GROWTH))
        )
    record.seconds = small.seconds
    record.goals += [
        Goal("extra MiB", small.extra / MIB, small.allowed / MIB),
        Goal(f"extra MiB at {GROWTH}x", large.extra / MIB, large.allowed / MIB),
        Goal(f"growth in time at {GROWTH}x", large.seconds / small.seconds, TIME_GROWTH_LIMIT),
    ]
