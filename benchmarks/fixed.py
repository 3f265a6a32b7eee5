"""The fixed cost of every public operation: its time on (8, 8) arrays, beside numpy.cumsum's."""

import inspect
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from timeit import Timer
from typing import Any

import numpy as np

from . import timing
from .case import Case
from .contest import Contest
from .data import Draw
from .operations import public_operations
from .operations.description import Arguments
from .problem import Problem
from .results import Goal, Record

SHAPE = (8, 8)
CALLS = 200  # in one timing: far above the clock's own cost, far below a time slice
BARS: dict[str, Arguments] = {
    "numpy cumsum": {},
    "numpy cumsum axis 0": {"axis": 0},
    "numpy cumsum axis 1": {"axis": 1},
}


def cases(on_gpu: bool) -> list[Case]:
    both = (Case(name, SHAPE, axis, target=1) for name in public_operations() for axis in (0, 1))
    return list({case.name: case for case in both}.values())  # one name, if there is no axis


def batch(
    function: Callable[..., Any], arguments: Arguments, calls: int = CALLS
) -> Callable[[], float]:
    """The call as a user writes it, options by keyword: a partial would add its own cost."""
    words = [
        name if each.default is each.empty and each.kind != each.KEYWORD_ONLY else f"{name}={name}"
        for name, each in inspect.signature(function).parameters.items()
        if name in arguments
    ]
    timer = Timer(f"function({', '.join(words)})", globals={**arguments, "function": function})
    return partial(timer.timeit, calls)


def measure(contest: Contest, case: Case, record: Record) -> None:
    call, _ = contest.checked_call(Problem(case, on_gpu=False))
    x = Draw(case).values(case.shape).memory
    batches = [
        batch(call.func, call.keywords),
        *(batch(np.cumsum, {"a": x, **options}) for options in BARS.values()),
    ]
    record.seconds, *bars = (each / CALLS for each in timing.interleaved(batches, contest.budget))
    record.peers = dict(zip(BARS, bars, strict=True))
    record.fastest = min(BARS, key=record.peers.__getitem__)
    contest.judge(case, record)


def goals(records: Sequence[Record], on_gpu: bool) -> list[Goal]:
    ratios = [record.ratio for record in records if record.ratio]
    if not ratios:
        return []
    mean = statistics.geometric_mean(ratios)
    return [
        Goal(f"geometric mean of {len(ratios)} ratios", mean, 1, at_least=True),
        Goal("least ratio", min(ratios), 1, at_least=True),
    ]
