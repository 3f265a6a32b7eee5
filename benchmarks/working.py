"""Working sizes, 10^2 to 10^6 elements, where neither the call's cost nor memory decides alone."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from .case import Case, Shape
from .results import Goal, Record

MEAN_TARGET = 2
LEAST, LEAST_IF_LARGE = 0.5, 0.9
LARGE = 10**4  # elements
SEGMENT_LENGTH = 8  # the mean

# For each size, a matrix and a (batch, steps, features) array.
_SHAPES: dict[int, tuple[Shape, Shape]] = {
    10**2: ((10, 10), (2, 5, 10)),
    10**3: ((32, 32), (4, 8, 32)),
    10**4: ((160, 64), (10, 16, 64)),
    10**5: ((800, 128), (32, 25, 128)),
    10**6: ((2000, 500), (80, 50, 256)),
}


def _segments(values: Shape) -> Case:
    count, *features = values
    return Case("segment_sum", (max(2, count // SEGMENT_LENGTH), *features), indices=count)


def _of_size(elements: int, matrix: Shape, batch: Shape) -> list[Case]:
    def rows_of(width: int) -> Shape:
        return (-(-elements // width), width)

    flat, narrow = (elements,), rows_of(8)
    return [
        Case("cumsum_grad", flat),
        Case("cumsum_grad", matrix, 1),
        Case("cumsum_grad", matrix, 0),
        Case("unstack", rows_of(3), 1),
        Case("unstack", narrow[::-1], 0),
        Case("unstack", batch, 1),
        Case("index_add_grad", flat),
        Case("index_add_grad", matrix, 0),
        Case("index_add_grad", matrix, 1),
        *(Case("mean_all_grad", shape) for shape in (flat, matrix, batch)),
        Case("masked_select_grad", flat),
        Case("masked_select_grad", matrix, density=0.1),
        Case("masked_select_grad", batch, 2, density=0.8, broadcast="mask"),  # padded sequences
        *map(_segments, (flat, narrow, matrix)),
        Case("linear_recurrence", flat),
        Case("linear_recurrence", matrix, 1),
        Case("linear_recurrence", batch, 1),
    ]


def cases(on_gpu: bool) -> list[Case]:
    return [
        replace(case, target=LEAST_IF_LARGE if elements >= LARGE else LEAST)
        for elements, shapes in _SHAPES.items()
        for case in _of_size(elements, *shapes)
    ]


def goals(records: Sequence[Record], on_gpu: bool) -> list[Goal]:
    large = [record for record in records if record.elements >= LARGE]
    found = []
    for cache, time in (("", "seconds"), ("uncached ", "uncached")):
        for where, group, least in (("", records, LEAST), (" from 10^4", large, LEAST_IF_LARGE)):
            ratios = [ratio for each in group if (ratio := each.ratio_to(getattr(each, time)))]
            if ratios:
                what = f"geometric mean of {len(ratios)} {cache}ratios{where}"
                found += [
                    Goal(what, statistics.geometric_mean(ratios), MEAN_TARGET, at_least=True),
                    Goal(f"least {cache}ratio{where}", min(ratios), least, at_least=True),
                ]
    return found
