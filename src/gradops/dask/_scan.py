"""Cumulative sums. Chunks are scanned in parallel; only their blocks' totals form a chain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import gradops
from gradops._core.checks import check_axis, check_same_shape, check_shape
from gradops._core.layout import scanned_shape, splice
from gradops._core.view import DType, HostArray
from gradops.dask._arrays import as_lazy, by_value, eager, known_shape, reshape, sample
from gradops.dask._graph import Graph
from gradops.dask._scan_order import BLOCKS, Carries, Progress, Summary, totals
from gradops.dask._wide import as_in_kernels, can_overflow, cast, narrowed, widened

# Summaries are gathered in groups before they join the chain. Given a plain chain, Dask orders all
# of it ahead of a reduction of the results, and so holds every chunk in memory.
_GROUP = 4


@dataclass(frozen=True)
class _ChunkScan:
    """Positions count in the direction of the scan."""

    axis: int
    exclusive: bool
    reverse: bool
    dtype: DType
    block: int
    position: int | None = None  # of the chunk in its first segment, if that is known
    starts: HostArray | None = None  # of the segments that begin in it

    @property
    def beginning(self) -> Progress:
        return Progress([Carries(self.block)] * (1 + can_overflow(self.dtype)))

    def within(self, offsets: HostArray, start: int, stop: int) -> "_ChunkScan":
        first, last = offsets.searchsorted([start, stop])
        starts = offsets[first:last] - start if first < last else None
        return replace(self, position=int(start - offsets[max(0, first - 1)]), starts=starts)

    def _along(self, chunk: HostArray) -> HostArray:
        return np.moveaxis(chunk, self.axis, 0)[:: -1 if self.reverse else 1]

    @as_in_kernels()
    def summary(self, chunk: HostArray) -> Summary:
        restarts, block = self.starts is not None, self.block
        last = self._along(chunk)[0 if self.starts is None else self.starts[-1] :]
        terms = widened(cast(last, self.dtype))
        head = 0 if restarts else len(terms) if self.position is None else -self.position % block
        if head >= len(terms):
            return Summary(restarts, terms)
        tail = head + (len(terms) - head - 1) // block * block
        own = totals(terms[head:tail], block, len(self.beginning.carries))
        return Summary(restarts, terms[:head].copy(), own, terms[tail:].copy())

    @as_in_kernels()
    def finish(self, place: int, chunk: HostArray, chain: list[Progress]) -> HostArray:
        result, progress = np.empty(chunk.shape, self.dtype), chain[place]
        terms, sums = self._along(chunk), self._along(result)
        reach = len(terms) if self.starts is None else self.starts[0]
        if progress.open_terms is None or not len(progress.open_terms):
            reach = 0
        if reach:
            continued = progress.sums(widened(cast(terms[:reach], self.dtype)), self.exclusive)
            sums[:reach] = narrowed(continued, self.dtype)
        if reach < len(terms):
            offsets = None if self.starts is None else np.r_[self.starts, len(terms)] - reach
            options: Any = {"exclusive": self.exclusive, "dtype": self.dtype, "offsets": offsets}
            gradops.cumsum(terms[reach:], 0, **options, out=sums[reach:])
        return result


@as_in_kernels()
def _chain(earlier: list[Progress], summaries: list[Summary]) -> list[Progress]:
    """What follows each chunk of a group, given the same of the group before."""
    return list(accumulate(summaries, Progress.after, initial=earlier[-1]))[1:]


def _beginning(scan: _ChunkScan) -> list[Progress]:
    return [scan.beginning]


def _scan(op: str, x: Any, scan: _ChunkScan, offsets: HostArray | None) -> Any:
    graph, axis, way = Graph(op, x, scan, offsets), scan.axis, -1 if scan.reverse else 1
    source, lengths, blocks = graph.blocks(x), x.chunks[axis][::way], {}
    scans = [scan] * len(lengths)
    if offsets is not None:
        offsets = offsets[-1] - offsets[::-1] if scan.reverse else offsets
        scans = [scan.within(offsets, *each) for each in pairwise(accumulate(lengths, initial=0))]
    for lane in np.ndindex(splice(x.numblocks, axis)):
        places = [(*lane[:axis], step, *lane[axis:]) for step in range(len(scans))[::way]]
        latest = graph.add("beginning", partial(_beginning, scan))
        blocks[places[0]] = graph.add(op, partial(scans[0].finish, 0), source(places[0]), latest)
        for start in range(1, len(places), _GROUP):
            group = range(start, min(start + _GROUP, len(places)))
            own = [graph.add("summary", scans[k - 1].summary, source(places[k - 1])) for k in group]
            latest = graph.add("carry", _chain, latest, graph.add("summaries", list, own))
            for k in group:
                finish = partial(scans[k].finish, k - start)
                blocks[places[k]] = graph.add(op, finish, source(places[k]), latest)
    return graph.array(x.chunks, scan.dtype, blocks)


def _block_for(x: Any, axis: int) -> int:
    """A few of them to a chunk keep the chain's share of the work small."""
    if math.isnan(x.shape[axis]):
        return BLOCKS[-1 if x.ndim == 1 else 1]
    return max([BLOCKS[0], *[each for each in BLOCKS if 8 * each <= max(x.chunks[axis])]])


def _along(op: str, x: Any, axis: int | None, how: tuple[Any, ...], offsets: Any) -> Any:
    name = "x" if op == "cumsum" else "out_grad"
    if not x.ndim or (axis is None and x.ndim > 1):
        x = reshape(x, (math.prod(known_shape(op, name, x)),))
    axis = check_axis(op, axis or 0, x.ndim)
    if eager(op, offsets) is not None:
        (length,) = known_shape(op, name, x, axis)
        getattr(gradops, op)(np.empty((length, 0), np.float32), 0, offsets=offsets)
    elif not math.isnan(x.shape[axis]):
        offsets = 0, x.shape[axis]
    scan = _ChunkScan(axis, bool(how[0]), bool(how[1]), how[2], _block_for(x, axis))
    return _scan(op, x, scan, None if offsets is None else np.array(offsets, np.int64))


def cumsum(
    x: Any,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: DTypeLike | None = None,
    offsets: ArrayLike | None = None,
) -> Any:
    """Return :func:`gradops.cumsum` of a Dask array, lazily.

    The result has the chunks of ``x``, unless ``axis=None`` flattens it.
    """
    x = as_lazy("cumsum", "x", by_value("cumsum", "x", x, dtype))
    checked = gradops.cumsum(sample(x), axis, dtype=dtype)
    return _along("cumsum", x, axis, (exclusive, reverse, checked.dtype), offsets)


def cumsum_grad(
    out_grad: Any,
    axis: int | None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    x_shape: Sequence[int] | int | None = None,
    offsets: ArrayLike | None = None,
) -> Any:
    """Return :func:`gradops.cumsum_grad` of a Dask array, lazily.

    The result has the chunks of ``out_grad``, unless ``x_shape`` reshapes it.
    """
    grad = as_lazy("cumsum_grad", "out_grad", out_grad)
    flat = axis is None and x_shape is not None
    checked = gradops.cumsum_grad(sample(grad), 0 if flat else axis)
    x_grad = _along("cumsum_grad", grad, axis, (exclusive, not reverse, checked.dtype), offsets)
    if x_shape is None:
        return x_grad
    shape, own = (
        check_shape("cumsum_grad", "x_shape", x_shape),
        known_shape("cumsum_grad", "out_grad", grad),
    )
    name = f"out_grad (for x_shape {shape})"
    check_same_shape("cumsum_grad", name, own or (1,), scanned_shape(shape, axis))
    return reshape(x_grad, shape)
