"""The cases for softmaxes, bags and sorted segments, beside the specialists; and those of the
operations that complete the families."""

import statistics
from collections.abc import Sequence

from .case import Case, Shape
from .operations import ALL_OPERATIONS
from .operations.kits import DETERMINISTIC_MODE
from .results import Goal, Record

LEAST, MEAN = 0.8, 2
DEGREE = 16  # entries to a segment, on average
# The operations of each family; and its segments on the CPU and on a GPU, with their other axes.
FAMILIES: dict[str, tuple[list[str], list[tuple[int, int, Shape]]]] = {
    "softmax": (
        [
            f"{form}segment_{name}"
            for form in ("", "offsets ", "Index ")
            for name in ("softmax", "logsumexp")
        ],
        [(2**17, 2**19, ()), (2**15, 2**18, (8,))],
    ),
    "bag": (
        [f"{form}embedding_bag" for form in ("", "edges ", "Index ")],
        [(2**16, 2**18, (16,)), (2**15, 2**17, (128,))],
    ),
    "sorted segments": (
        [f"{form} segment_{name}" for form in ("offsets", "Index") for name in ("sum", "max")],
        [(2**17, 2**19, ()), (2**14, 2**17, (64,))],
    ),
}
_OTHERS = "max", "cummax", "masked_scatter", "concat", "put_along_axis"
_OTHERS += tuple(f"{reduce} put_along_axis" for reduce in ("sum", "mean", "max"))


def _case(name: str, shape: Shape, axis: int, on_gpu: bool, **fields: object) -> Case:
    rivals = DETERMINISTIC_MODE if on_gpu and ALL_OPERATIONS[name].scatters else ""
    return Case(name, shape, axis, rivals=(rivals,), **fields)  # type: ignore[arg-type]


def cases(on_gpu: bool) -> list[Case]:
    return [
        _case(
            name + suffix, (count, *row), 0, on_gpu, indices=DEGREE * count, skew=skew, target=LEAST
        )
        for names, sizes in FAMILIES.values()
        for name in names
        for suffix in ("", "_grad")
        for *counts, row in sizes
        for count in [counts[on_gpu]]
        for skew in ("uniform", "zipf")
    ]


def names_in(family: str) -> tuple[str, ...]:
    return tuple(FAMILIES[family][0])


def goals(records: Sequence[Record], on_gpu: bool) -> list[Goal]:
    found = []
    for family in FAMILIES:
        ratios = [x.ratio for x in records if x.ratio and x.name.startswith(names_in(family))]
        if ratios:
            what = f"{family}: geometric mean of {len(ratios)} ratios"
            found.append(Goal(what, statistics.geometric_mean(ratios), MEAN, at_least=True))
    return found


def other_cases(on_gpu: bool) -> list[Case]:
    shape = (8192, 4096) if on_gpu else (2048, 2048)
    return [
        _case(name + suffix, shape, axis, on_gpu, target=1)
        for name in _OTHERS
        for suffix in ("", "_grad")
        for axis in ((0,) if name == "masked_scatter" else (0, 1))
    ]
