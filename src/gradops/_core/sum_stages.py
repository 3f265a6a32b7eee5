"""A sum over any axes as sums over one, in an order that only their lengths decide."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gradops._core.layout import Axis, size_of, spread_strides
from gradops._core.view import Shape, packed_strides

# So few terms, or axes so short, would leave too many partial sums. They count as one axis.
_FEW_TERMS, _SHORTEST_ALONE = 4096, 32


class Stage(NamedTuple):
    """The axes that stay are in the order of memory, on either side of those that are summed.

    ``dst`` counts elements of the result, which is packed in this order unless it is the last.
    """

    outer: list[Axis]
    summed: list[Axis]
    inner: list[Axis]


def _reach(axis: Axis) -> tuple[bool, int]:
    """A broadcast axis is best taken as the outermost."""
    return not axis.src, abs(axis.src)


def summed_first(lengths: Sequence[int]) -> Sequence[int]:
    """Of axes that are all to be summed: the longest, or all as one."""
    places = range(len(lengths))
    if len(lengths) < 2 or math.prod(lengths) <= _FEW_TERMS:
        return places
    longest = max(reversed(places), key=lengths.__getitem__)
    return places if lengths[longest] < _SHORTEST_ALONE else [longest]


def plan_stages(shape: Shape, strides: Shape, kept: Shape, wide_size: int) -> list[Stage]:
    """To the packed shape ``kept``. Stages after the first read items of ``wide_size`` bytes."""
    targets = spread_strides(kept, packed_strides(kept, 1), len(kept))
    axes = [axis for axis in map(Axis, shape, strides, targets) if axis.length != 1]
    stages = []
    while True:
        summed = [k for k, axis in enumerate(axes) if not axis.dst]
        first = [summed[k] for k in summed_first([axes[k].length for k in summed])]
        is_last, summed = len(first) == len(summed), first
        order = [k for k in range(len(axes)) if k not in summed]
        order.sort(key=lambda k: _reach(axes[k]), reverse=True)
        nearest = min([_reach(axes[k]) for k in summed], default=(True, 1))
        outer = sum(_reach(axes[k]) >= nearest for k in order)
        staying = [axes[k] for k in order]
        if not is_last:
            staying = [x._replace(dst=size_of(staying[i + 1 :])) for i, x in enumerate(staying)]
        stages.append(Stage(staying[:outer], [axes[k] for k in summed], staying[outer:]))
        if is_last:
            return stages
        later = dict(zip(order, staying, strict=True))
        axes = [x._replace(src=later[k].dst * wide_size) for k, x in enumerate(axes) if k in later]
