"""What is measured: one operation on one kind of input, and the targets that it is held to."""

import math
from dataclasses import dataclass, replace
from typing import Literal

Shape = tuple[int, ...]
Layout = Literal["C", "fortran", "strided"]
Skew = Literal["uniform", "zipf", "equal"]

SHORTEST_SCALED = 8


@dataclass(frozen=True)
class Case:
    operation: str
    shape: Shape  # of the full array: stacked, not reduced, after broadcasting
    axis: int = 0  # the one scanned, split, indexed, reduced or broadcast
    dtype: str = "float32"
    layout: Layout = "C"
    density: float = 0.5  # the share of a mask that is true
    broadcast: Literal["mask", "x"] | None = None  # which of the two has length 1 on the axis
    shared: tuple[int, ...] = ()  # the axes on which a recurrence's factors are broadcast
    skew: Skew = "uniform"
    indices: int | None = None  # by default, as many as the axis is long
    in_place: bool = False  # out=x, in the memory suite
    number: int | None = None  # its place in the sweep

    target: float | None = None  # the least ratio to the fastest peer
    floor_limit: float | None = None  # the most time with out=, in floors
    microsecond_limit: float | None = None
    allows_views: bool = False  # the target leaves out what PyOpenCL needs to build the pieces
    rivals: tuple[str, ...] = ("",)  # only a peer whose label holds one counts towards the ratio
    rivals_alone: bool = False  # the other peers are not even run

    def counts(self, peer_label: str) -> bool:
        return any(rival in peer_label for rival in self.rivals)

    @property
    def length(self) -> int:
        return self.shape[self.axis]

    @property
    def inner(self) -> int:
        return math.prod(self.shape[self.axis + 1 :])

    @property
    def elements(self) -> int:
        return max(math.prod(self.shape), math.prod(self.with_length(self.index_count)))

    @property
    def index_count(self) -> int:
        return self.indices or self.length

    def with_length(self, *length: int) -> Shape:
        """The shape with another length on the axis, or without the axis."""
        return (*self.shape[: self.axis], *length, *self.shape[self.axis + 1 :])

    def scaled(self, factor: float) -> "Case":
        """About `factor` times the elements. Long axes change first, so narrow ones stay narrow."""
        shape = list(self.shape)
        while factor != 1 and max(shape) > SHORTEST_SCALED:
            step = max(factor, 0.5)
            shape[shape.index(max(shape))] = round(max(shape) * step)
            factor /= step
        indices = self.indices and max(1, round(self.indices * shape[self.axis] / self.length))
        return replace(self, shape=tuple(shape), indices=indices)

    @property
    def name(self) -> str:
        masked = self.operation.startswith("masked")
        has_axis = self.broadcast if masked else "_all" not in self.operation
        words = [
            self.number is not None and f"#{self.number}",
            self.operation,
            f"({', '.join(map(_short, self.shape))})",
            self.broadcast and f"{self.broadcast} broadcast on",
            has_axis and len(self.shape) > 1 and f"axis {self.axis}",
            self.shared and f"shared on {' and '.join(map(str, self.shared))}",
            masked and f"{self.density:.0%} true",
            self.indices and f"{_short(self.indices)} indices",
            self.skew != "uniform" and self.skew,
            self.dtype != "float32" and self.dtype,
            self.layout != "C" and self.layout,
            self.in_place and "in place",
        ]
        return " ".join(word for word in words if isinstance(word, str))


def _short(length: int) -> str:
    return (
        f"2^{length.bit_length() - 1}" if length > 8192 and length.bit_count() == 1 else f"{length}"
    )
