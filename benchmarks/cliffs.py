"""Calls whose work is small beside the arrays that they are given, against NumPy.

Each library runs in a new process, so that its peak of resident memory is its own.
"""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import gradops

from . import timing
from .contest import Contest
from .memory import MIB, peak_growth
from .results import Goal, Record

LIMIT = 2  # times NumPy's time and memory
NOISE_BYTES = 2 * MIB  # one huge page: smaller peaks are counted as this

Pair = tuple[Callable[[], Any], Callable[[], Any]]  # gradops' call, and NumPy's
Random = np.random.Generator


def _values(random: Random, *shape: int, dtype: str = "float32") -> Any:
    """Whole numbers, whose sums are the same in any order."""
    return random.integers(1, 9, shape, np.uint8).astype(dtype)


def _laid_out(random: Random, layout: str, rows: int, columns: int) -> Any:
    if layout == "Fortran":
        return _values(random, columns, rows).T
    if layout == "sliding":
        return sliding_window_view(_values(random, rows + columns - 1), columns)
    return _values(random, rows, 2 * columns)[:, ::2]


def _gather(layout: str, shape: tuple[int, int], count: int, axis: int, random: Random) -> Pair:
    x, index = _laid_out(random, layout, *shape), random.integers(0, shape[axis], count)
    at = (*[slice(None)] * axis, index)
    return partial(gradops.index_select, x, index, axis=axis), lambda: np.ascontiguousarray(x[at])


def _take(random: Random) -> Pair:
    x, index = _laid_out(random, "Fortran", 16384, 1024), random.integers(0, 1024, (16384, 1))
    return partial(gradops.take_along_axis, x, index, 1), partial(np.take_along_axis, x, index, 1)


def _add_at(x: Any, index: Any, values: Any) -> Any:
    np.add.at(x, index, values)
    return x


def _add_in_place(layout: str, random: Random) -> Pair:
    x, index = _laid_out(random, layout, 100_000, 256), random.integers(0, 100_000, 32)
    values = _values(random, 32, 256)
    return partial(gradops.index_add, x, index, values, out=x), partial(_add_at, x, index, values)


def _unstack(random: Random) -> Pair:
    x, columns = _values(random, 4000, 1000), list(_values(random, 1000, 4000).T)

    def by_numpy() -> Any:
        for column, row in zip(columns, x, strict=True):
            column[...] = row
        return columns

    return partial(gradops.unstack, x, out=columns), by_numpy


def _few_terms(name: str, slots: int, dtype: str, random: Random) -> Pair:
    index, values = random.integers(0, slots, 10**4), _values(random, 10**4, dtype=dtype)
    if name == "segment_sum":
        ours = partial(gradops.segment_sum, values, index, slots)
        return ours, lambda: _add_at(np.zeros(slots, dtype), index, values)
    x = _values(random, slots, dtype=dtype)
    return partial(gradops.index_add, x, index, values), lambda: _add_at(x.copy(), index, values)


def _few_rows(by_mask: bool, random: Random) -> Pair:
    shape, grad = (2**20, 256), _values(random, 32, 256)
    index, mask = np.sort(random.choice(shape[0], 32, False)), np.zeros((shape[0], 1), bool)
    mask[index] = True

    def by_numpy() -> Any:
        x_grad = np.zeros(shape, np.float32)
        x_grad[mask[:, 0] if by_mask else index] += grad
        return x_grad

    if by_mask:
        return partial(gradops.masked_select_grad, grad.ravel(), mask, shape), by_numpy
    return partial(gradops.index_select_grad, grad, index, shape), by_numpy


def _stack_of_one(random: Random) -> Pair:
    xs = [_values(random, 2**22, dtype="uint8")]
    return partial(gradops.stack, xs, -1), partial(np.stack, xs, -1)


def _select(by_rows: bool, density: float, random: Random) -> Pair:
    x = _laid_out(random, "Fortran", 65536, 256)
    mask = density > random.random((1 if by_rows else 256, 65536)).T
    at = mask[:, 0] if by_rows else mask
    return partial(gradops.masked_select, x, mask), lambda: x[at].ravel()


def _live_results(random: Random) -> Pair:
    x = _values(random, 2**19 + 1)
    return (
        lambda: [gradops.cumsum(x) for _ in range(100)],
        lambda: [np.cumsum(x) for _ in range(100)],
    )


def _from_threads(random: Random) -> Pair:
    """As Dask's threaded scheduler calls."""
    chunks, pool = list(_values(random, 64, 2**18)), ThreadPoolExecutor(gradops.get_num_threads())
    return lambda: list(pool.map(gradops.sum, chunks)), lambda: list(pool.map(np.sum, chunks))


def _large_sum(random: Random) -> Pair:
    x = _values(random, 2**24, dtype="float64")
    return partial(gradops.sum, x), partial(np.sum, x)


@dataclass(frozen=True)
class Cliff:
    name: str
    pair: Callable[[Random], Pair]
    start_method: str = "spawn"

    def scaled(self, _: float) -> Self:
        """Its sizes are what makes it a cliff."""
        return self


CASES = [
    *(
        Cliff(f"index_select of {what} of a {layout} {shape}", partial(_gather, layout, shape, *at))
        for layout, shape, what, at in [
            ("strided", (100_000, 256), "32 rows", (32, 0)),
            ("Fortran", (100_000, 256), "32 rows", (32, 0)),
            ("Fortran", (100_000, 256), "half the rows", (50_000, 0)),
            ("Fortran", (100_000, 256), "8 columns", (8, 1)),
            ("sliding", (10**7, 5000), "32 rows", (32, 0)),
        ]
    ),
    Cliff("take_along_axis of one in each row of a Fortran (16384, 1024)", _take),
    *(
        Cliff(
            f"index_add of 32 rows into a {layout} array, in place", partial(_add_in_place, layout)
        )
        for layout in ("strided", "Fortran")
    ),
    Cliff("unstack into the 4,000 columns of one array", _unstack),
    *(
        Cliff(
            f"{name} of 10^4 {dtype} into 10^{power}", partial(_few_terms, name, 10**power, dtype)
        )
        for name in ("index_add", "segment_sum")
        for power in (5, 6)
        for dtype in ("float32", "float64")
    ),
    Cliff("index_select_grad of 32 rows into 1 GiB", partial(_few_rows, False)),
    Cliff("masked_select_grad of 32 rows into 1 GiB", partial(_few_rows, True)),
    Cliff("stack of one uint8 array", _stack_of_one),
    *(
        Cliff(
            f"masked_select of {share:.1%} of the {what} of a Fortran array", partial(_select, *how)
        )
        for what in ("rows", "elements")
        for share in (0.001, 0.1)
        for how in [(what == "rows", share)]
    ),
    Cliff("100 live results of 2 MiB", _live_results),
    Cliff("sum of 64 chunks, from a thread for each core", _from_threads),
    Cliff("sum in a forkserver worker", _large_sum, "forkserver"),
]


def _peak(cliff: Cliff, library: int) -> int:
    call = cliff.pair(np.random.default_rng(0))[library]
    gradops.empty_cache()
    return max(NOISE_BYTES, peak_growth(call))


def _times(cliff: Cliff, budget: float) -> list[float]:
    ours, theirs = (cliff.pair(np.random.default_rng(0))[library] for library in (0, 1))
    if not np.array_equal(ours(), theirs()):
        raise AssertionError("the results differ")
    return timing.in_turns([ours, theirs], budget)


def measure(contest: Contest, cliff: Cliff, record: Record) -> None:
    context = multiprocessing.get_context(cliff.start_method)
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        ours, theirs = (fresh.submit(_peak, cliff, library).result() for library in (0, 1))
        record.seconds, seconds = fresh.submit(_times, cliff, contest.budget).result()
    record.peers, record.fastest = {"numpy": seconds}, "numpy"
    record.goals += [
        Goal("ratio", seconds / record.seconds, 1 / LIMIT, at_least=True),
        Goal("memory over NumPy's", ours / theirs, LIMIT),
    ]
