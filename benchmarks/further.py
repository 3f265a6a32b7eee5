"""The cases for the nonlinear and segmented scans, the recurrence and the segment reductions."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from . import timing
from .case import Case, Shape
from .contest import Contest
from .operations import ALL_OPERATIONS
from .operations.kits import DETERMINISTIC_MODE
from .problem import Problem
from .results import Goal, Record

SEGMENTED_LIMIT = 1.5  # in plain cumsums

# The shapes and axes of the core's scans, on the CPU and on a GPU.
_SCANS: list[tuple[Shape, Shape, int]] = [
    ((2**25,), (2**28,), 0),
    ((4096, 8192), (2**14, 2**14), 1),
    ((2**18, 128), (2**21, 128), 1),
    ((4096, 8192), (2**14, 2**14), 0),
    ((2**21, 16), (2**22, 16), 0),
]
# The shapes of the results, each with 8 values to a segment on average.
_SEGMENTS: list[tuple[Shape, Shape, int]] = [
    ((2**15, 128), (2**17, 128), 0),
    ((4096, 1024), (2**14, 1024), 1),
    ((2**22,), (2**24,), 0),
]
_TAKEN: list[tuple[Shape, Shape, int]] = [
    ((4096, 8192), (2**14, 2**13), 1),
    ((2**18, 128), (2**20, 128), 1),
    ((4096, 8192), (2**14, 2**13), 0),
]


def _with_grads(*names: str) -> list[str]:
    return [name + suffix for name in names for suffix in ("", "_grad")]


_TABLE = [
    (_with_grads("cumprod", "logcumsumexp", "linear_recurrence"), _SCANS),
    (_with_grads("discounted linear_recurrence"), [_SCANS[k] for k in (0, 1, 3)]),
    (["segmented cumsum"], [_SCANS[k] for k in (0, 1, 4)]),
    (["segmented cumprod"], _SCANS[:1]),
    (_with_grads("segment_sum", "segment_mean", "segment_max"), _SEGMENTS),
    (_with_grads("segment_min"), _SEGMENTS[:1]),
    (_with_grads("take_along_axis"), _TAKEN),
]


def cases(on_gpu: bool) -> list[Case]:
    def case(name: str, shape: Shape, axis: int) -> Case:
        plain = Case(name, shape, axis, target=0.9 if on_gpu else 1)
        if name.startswith("segment_"):
            plain = replace(plain, indices=8 * plain.length)
        if on_gpu and ALL_OPERATIONS[name].scatters:
            return replace(plain, rivals=(DETERMINISTIC_MODE,))
        return plain

    return [
        case(name, large if on_gpu else small, axis)
        for names, shapes in _TABLE
        for name in names
        for small, large, axis in shapes
    ]


def measure(contest: Contest, case: Case, record: Record) -> None:
    contest.run(case, record)
    if case.operation == "segmented cumsum":
        problem = Problem(case, contest.ours.on_gpu)
        segmented = problem.gradops_call(contest.ours)
        calls = [
            contest.ours.waiting(call) for call in (segmented, partial(segmented, offsets=None))
        ]
        seconds, plain = timing.in_turns(calls, contest.budget)
        record.goals.append(Goal("plain cumsums", seconds / plain, SEGMENTED_LIMIT))


def goals(records: Sequence[Record], on_gpu: bool) -> list[Goal]:
    ratios = [record.ratio for record in records if record.ratio]
    if not ratios:
        return []
    what = f"geometric mean of {len(ratios)} ratios"
    return [Goal(what, statistics.geometric_mean(ratios), 2 if on_gpu else 3, at_least=True)]
