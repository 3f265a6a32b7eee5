"""Every public operation in a loop whose shapes change on every call, beside one fixed shape.

The other suites repeat one call, which flatters whatever is remembered for a shape.
"""

import itertools
import random
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import gradops

from . import timing
from .case import Case
from .contest import Contest
from .data import Draw
from .libraries import Call, Gradops
from .operations import ALL_OPERATIONS, public_operations
from .problem import Problem
from .results import Record

LENGTHS = range(2, 3003)
MEDIAN_LENGTH = statistics.median_low(LENGTHS)
PIECES = range(2, 17)
WIDTH = 4
CPU_CALLS, GPU_CALLS = 3000, 300  # the warm-up included
BATCH = 2 * len(PIECES)  # calls whose arguments are alive at once: few enough to stay in cache
CHECKED = 3  # shapes of the warm-up
ONE_SHAPE = "gradops on one shape"


@dataclass(frozen=True)
class Loop:
    operation: str
    calls: int
    pieces: range | None = None  # how many are stacked or unstacked

    @property
    def name(self) -> str:
        if self.pieces is None:
            return f"{self.operation} (n, {WIDTH})"
        first, last = self.pieces[0], self.pieces[-1]
        return f"{self.operation} ({first if first == last else f'{first} to {last}'}, n)"

    def scaled(self, factor: float) -> Self:
        """Its lengths are small already, so the number of calls changes."""
        calls = max(2 * BATCH, round(self.calls * factor))
        return replace(self, calls=min(calls, len(LENGTHS) - 1))

    def median(self) -> Case:
        if self.pieces is None:
            return Case(self.operation, (MEDIAN_LENGTH, WIDTH))
        return Case(self.operation, (statistics.median_low(self.pieces), MEDIAN_LENGTH))

    def batches(self) -> list[list[Case]]:
        """No length comes twice, and none is the median.

        Lengths come in pairs about the median, so that a batch has as many elements as one of
        the median shape, and the work cancels in the ratio.
        """
        rng = random.Random(0)
        distances = rng.sample(range(1, MEDIAN_LENGTH - LENGTHS[0] + 1), self.calls // 2)
        cases = [
            Case(self.operation, (count, n) if self.pieces else (n, count))
            for distance, count in zip(distances, itertools.cycle(self.pieces or [WIDTH]))
            for n in (MEDIAN_LENGTH - distance, MEDIAN_LENGTH + distance)
        ]
        starts = range(0, len(cases) - BATCH + 1, BATCH)
        return [rng.sample(cases[start : start + BATCH], BATCH) for start in starts]


def cases(on_gpu: bool) -> list[Loop]:
    return [
        Loop(name, GPU_CALLS if on_gpu else CPU_CALLS, pieces)
        for name in public_operations()
        for pieces in ([range(WIDTH, WIDTH + 1), PIECES] if "stack" in name else [None])
    ]


def _call(ours: Gradops, case: Case, seed: int) -> Call:
    operation = ALL_OPERATIONS[case.operation]
    arguments = ours.place(operation.arguments(case, Draw(case, seed)))
    return partial(getattr(gradops, operation.name), **arguments)


def _time_batch(ours: Gradops, lead: Case, batch: list[Case], seeds: Iterator[int]) -> float:
    """The mean time of a call. The lead, off the clock, brings the code back into cache.

    Each call has data of its own, or the branch predictor would learn one shape's mask or index.
    """
    first, *calls = (_call(ours, case, next(seeds)) for case in (lead, *batch))

    def loop() -> None:
        for call in calls:
            call()

    ours.waiting(first)()
    return timing.once(ours.waiting(loop)) / len(calls)


def measure(contest: Contest, loop: Loop, record: Record) -> None:
    ours, median, batches, seeds = contest.ours, loop.median(), loop.batches(), itertools.count()
    for case in (median, *batches[0][:CHECKED]):
        contest.checked_call(Problem(case, ours.on_gpu))
    _warm_up, *turns = (
        [_time_batch(ours, median, batch, seeds) for batch in (changing, [median] * BATCH)]
        for changing in batches
    )
    # Means, as a median would hide the rare call that compiles, evicts or allocates.
    record.seconds, record.peers[ONE_SHAPE] = map(statistics.mean, zip(*turns, strict=True))
    record.fastest = ONE_SHAPE
    ours.release()
