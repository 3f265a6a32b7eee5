"""A cumulative sum that is taken a stretch at a time, in the order of docs/numerics.md.

Terms are wide, and run along their first axis from the start of a block. A block is a level of that
order, so a kernel gives its own sums, and only the carries of the higher levels are added here.
"""

from typing import NamedTuple

import numpy as np

import gradops
from gradops._core.view import HostArray
from gradops.dask._wide import SHRINK, may_overflow, mended

BLOCKS = (8, 128, 2048, 65536)


class Carries(NamedTuple):
    """What is added to a block, after ``done`` others."""

    block: int
    done: int = 0
    levels: tuple[HostArray | None, ...] = (None,) * len(BLOCKS)  # of the blocks of each size

    def after(self, total: HostArray) -> "Carries":
        levels, length = list(self.levels), (self.done + 1) * self.block
        for level in range(BLOCKS.index(self.block), len(BLOCKS)):
            carry = levels[level]
            total = levels[level] = total.copy() if carry is None else carry + total
            if level + 1 == len(BLOCKS) or length % BLOCKS[level + 1]:
                break
            levels[level] = None
        return Carries(self.block, self.done + 1, tuple(levels))

    def add_to(self, sums: HostArray) -> None:
        """From each block's own sums to those of the whole."""
        for start in range(0, len(sums), self.block):
            own = sums[start : start + self.block]
            following = self.after(own[-1])
            for carry in self.levels:
                if carry is not None:
                    own += carry
            self = following


def _unmended_sums(terms: HostArray) -> HostArray:
    sums = terms.copy()
    for half in (1, 2, 4):
        for place in (k for k in range(8) if k & half):
            right = sums[place::8]
            right += sums[place // half * half - 1 :: 8][: len(right)]
    Carries(8).add_to(sums)
    return sums


def block_sums(terms: HostArray, block: int, is_float64: bool) -> HostArray:
    starts = np.arange(0, len(terms), block)
    if is_float64 and may_overflow(terms):
        return np.concatenate([_unmended_sums(terms[at : at + block]) for at in starts])
    sums: HostArray = gradops.cumsum(terms, 0, dtype=terms.dtype, offsets=np.r_[starts, len(terms)])
    return sums


def totals(terms: HostArray, block: int, versions: int) -> list[HostArray]:
    """Of whole blocks: as they are, and if there are two ``versions`` also shrunken."""
    scaled = [terms, terms * SHRINK] if versions == 2 else [terms]
    return [block_sums(x, block, versions == 2)[block - 1 :: block].copy() for x in scaled]


class Summary(NamedTuple):
    """Of a chunk, for those after it: the terms up to the start of a block, the totals of the
    blocks from there on, and the terms of the last block."""

    restarts: bool
    head: HostArray
    totals: list[HostArray] | None = None
    tail: HostArray | None = None


class Progress(NamedTuple):
    """Of a segment. The last block is left open, since an exclusive scan needs its last sum."""

    carries: list[Carries]  # for each version
    open_terms: HostArray | None = None

    def _with(self, terms: HostArray) -> HostArray:
        return terms if self.open_terms is None else np.concatenate([self.open_terms, terms])

    def after(self, summary: Summary) -> "Progress":
        block, versions = self.carries[0].block, len(self.carries)
        start = Progress([Carries(block)] * versions) if summary.restarts else self
        terms, carries = start._with(summary.head), list(start.carries)
        closed = len(terms) if summary.totals else max(0, len(terms) - 1) // block * block
        for stretch in (totals(terms[:closed], block, versions), summary.totals or []):
            for version, own in enumerate(stretch):
                for total in own:
                    carries[version] = carries[version].after(total)
        return Progress(carries, summary.tail if summary.totals else terms[closed:].copy())

    def sums(self, terms: HostArray, exclusive: bool) -> HostArray:
        """Of the terms that come next. There must have been some before."""
        plain, *shrunken = self.carries
        whole = self._with(terms)
        plain.add_to(sums := block_sums(whole, plain.block, bool(shrunken)))
        if shrunken and not np.isfinite(sums).all():
            shrunken[0].add_to(small := block_sums(whole * SHRINK, plain.block, False))
            sums = mended(sums, small)
        return sums[len(whole) - len(terms) - exclusive : len(whole) - exclusive]
