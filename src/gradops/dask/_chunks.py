"""What the workers run: a scan of one chunk, and the carries between chunks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gradops

Chunk = NDArray[Any]
Carries = list[Chunk | None]


def _cast(chunk: Chunk, dtype: np.dtype[Any]) -> Chunk:
    """As gradops casts: to the half types by way of float32."""
    with np.errstate(all="ignore"):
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

    def _wide_sums(self, chunk: Chunk, exclusive: bool) -> Chunk:
        kind = self.dtype.kind
        wide = self.dtype if kind in "biu" else np.complex128 if kind == "c" else np.float64
        sums: Chunk = gradops.cumsum(
            _cast(chunk, self.dtype),
            self.axis,
            exclusive=exclusive,
            reverse=self.reverse,
            dtype=wide,
        )
        return sums

    def total(self, chunk: Chunk) -> Chunk | None:
        """The last prefix. A sum in another order could make the result decrease at a boundary."""
        if not chunk.shape[self.axis]:
            return None
        return self._wide_sums(chunk, False).take([0 if self.reverse else -1], self.axis)

    @staticmethod
    def chain(earlier: Carries, totals: Carries) -> Carries:
        """The carry out of each chunk of a group, given those of the group before."""
        carries, carry = [], earlier[-1]
        for total in totals:
            if total is not None:
                with np.errstate(all="ignore"):
                    carry = total if carry is None else carry + total
            carries.append(carry)
        return carries

    def finish(self, chunk: Chunk, carries: Carries, place: int) -> Chunk:
        sums = self._wide_sums(chunk, self.exclusive)
        if (carry := carries[place]) is not None:
            with np.errstate(all="ignore"):
                sums += carry
        return _cast(sums, self.dtype)
