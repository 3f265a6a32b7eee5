"""Medians under a time budget."""

import statistics
import time
from collections.abc import Callable, Sequence

FEWEST_SAMPLES = 3
MOST_SAMPLES = 2000
SLOW = 1.0  # seconds: a call this long is timed only once
ROUNDS = 3
WARM_UP_LIMIT = 0.05  # seconds: a longer call gains nothing from the one before it
IDLE_POLL = 0.005
IDLE_PATIENCE = 0.4  # Intel's OpenMP spins for 0.2 s after its last loop


def once(call: Callable[[], object]) -> float:
    """The result is freed off the clock."""
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result
    return seconds


def median(
    call: Callable[[], object],
    budget: float,
    *,
    hopeless: float = SLOW,
    before: Callable[[], object] = lambda: None,
) -> float:
    """Times a call that is already warm, for `budget` seconds and a few times at least.

    Once the budget is spent, a call that always took more than `hopeless` is not repeated.
    """
    samples: list[float] = []
    deadline = time.perf_counter() + budget
    while len(samples) < MOST_SAMPLES:
        before()
        samples.append(once(call))
        if time.perf_counter() > deadline and (
            len(samples) >= FEWEST_SAMPLES or min(samples) > min(hopeless, SLOW)
        ):
            break
    return statistics.median(samples)


def warm_median(call: Callable[[], object], budget: float) -> float:
    call()
    return median(call, budget)


def in_turns(calls: Sequence[Callable[[], object]], budget: float) -> list[float]:
    """Medians over rounds in which each call has a turn, so that a drift slows all alike."""

    def turn(call: Callable[[], object]) -> float:
        let_threads_idle()
        first = once(call)
        return first if first > WARM_UP_LIMIT else median(call, budget / ROUNDS, hopeless=0)

    rounds = [[turn(call) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def interleaved(batches: Sequence[Callable[[], float]], budget: float) -> list[float]:
    """Medians of short batches that time themselves, in turns far quicker than any drift."""
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + budget * len(batches)
    while len(rounds) <= FEWEST_SAMPLES or time.perf_counter() < deadline:
        rounds.append([batch() for batch in batches])
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]  # one to warm up


def let_threads_idle() -> None:
    """Waits until the last library's workers have stopped spinning."""
    deadline = time.perf_counter() + IDLE_PATIENCE
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(IDLE_POLL)
        if time.process_time() - used < IDLE_POLL / 5:
            return
