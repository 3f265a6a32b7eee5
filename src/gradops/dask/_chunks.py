"""What the workers run: a scan of one chunk, and the carries between chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gradops
from gradops._ext.common import team

Chunk = NDArray[Any]
Carries = list[Chunk | None]
Total = tuple[Chunk | None, bool]  # with whether it continues the segment of the chunk before


@contextmanager
def _as_in_kernels() -> Iterator[None]:
    """NumPy's arithmetic, in the default floating-point mode and without warnings."""
    changed_mode = team.enter_default_mode()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        team.leave_default_mode(changed_mode)


def _cast(chunk: Chunk, dtype: np.dtype[Any]) -> Chunk:
    """As gradops casts: to the half types by way of float32."""
    with _as_in_kernels():
        if chunk.dtype != dtype and dtype.name in ("float16", "bfloat16"):
            chunk = chunk.astype(np.float32, copy=False)
        return chunk.astype(dtype, copy=False)


@dataclass(frozen=True)
class ChunkScan:
    """A total or a carry is wide and has length 1 on the axis; ``None`` is the sum of nothing."""

    axis: int
    exclusive: bool
    reverse: bool
    dtype: np.dtype[Any]
    # The segments within this chunk, and how many elements continue the one from the chunk before.
    offsets: Chunk | None = None
    reach: int | None = None

    def within(self, offsets: Chunk, start: int, stop: int) -> "ChunkScan":
        """For the chunk between two positions of an axis whose segments have these offsets."""
        inside = offsets[offsets.searchsorted(start) : offsets.searchsorted(stop, "right")] - start
        if not inside.size or start == stop:
            # A segment that ends at an empty chunk also ends at the edge of the next one.
            return self
        reach = stop - start - inside[-1] if self.reverse else inside[0]
        return replace(self, offsets=np.r_[0, inside, stop - start], reach=int(reach))

    def _wide_sums(self, chunk: Chunk, exclusive: bool) -> Chunk:
        kind = self.dtype.kind
        sums: Chunk = gradops.cumsum(
            _cast(chunk, self.dtype),
            self.axis,
            exclusive=exclusive,
            reverse=self.reverse,
            dtype=self.dtype if kind in "biu" else np.complex128 if kind == "c" else np.float64,
            offsets=self.offsets,
        )
        return sums

    def total(self, chunk: Chunk) -> Total:
        """The last prefix. A sum in another order could make the result decrease at a boundary."""
        length = chunk.shape[self.axis]
        if not length:
            return None, True
        last = self._wide_sums(chunk, False).take([0 if self.reverse else -1], self.axis)
        return last, self.reach in (None, length)

    def finish(self, chunk: Chunk, carries: Carries, place: int) -> Chunk:
        sums = self._wide_sums(chunk, self.exclusive)
        if (carry := carries[place]) is not None:
            along = np.moveaxis(sums, self.axis, 0)[:: -1 if self.reverse else 1]
            with _as_in_kernels():
                along[: self.reach] += np.moveaxis(carry, self.axis, 0)
        return _cast(sums, self.dtype)


def chain(earlier: Carries, totals: list[Total]) -> Carries:
    """The carry out of each chunk of a group, given those of the group before."""
    carries, carry = [], earlier[-1]
    for total, continues in totals:
        if total is not None:
            with _as_in_kernels():
                carry = carry + total if continues and carry is not None else total
        carries.append(carry)
    return carries
