"""Gathers and scatter-adds along an axis. A destination gets its terms in the index's order."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import gradops
from gradops._core import dtypes, inputs
from gradops._core.checks import (
    ShapeLike,
    check_axis,
    check_count,
    check_rank,
    check_same_shape,
    check_sequence,
    check_shape,
)
from gradops._core.layout import splice
from gradops._core.view import DType, HostArray, Shape
from gradops._ops.indexing import check_index, check_size
from gradops._ops.segmenting import check_form
from gradops.dask._arrays import (
    as_lazy,
    automatic_bytes,
    by_value,
    chunk_elements,
    eager,
    even_chunks,
    fewest_rows,
    is_lazy,
    known_shape,
    rechunk,
    reshape,
)
from gradops.dask._graph import Graph, Key
from gradops.dask._shuffle import Parcel, Stretch, bounds_of, gather, shuffle, stretches
from gradops.dask._wide import cast, wide_dtype


def _positions(op: str, axis: int, length: int, wraps: bool, index: HostArray) -> HostArray:
    check_index(op, axis, -length * wraps, length, index)
    positions = index.astype(np.int64).ravel()
    return np.where(positions < 0, positions + length, positions)


class _Index:
    """An index into an axis. It is cut on its own first axis alone, so chunks keep its order."""

    def __init__(self, op: str, index: Any, shape: Shape, axis: int, wraps: bool) -> None:
        self.op, self.axis, self.is_lazy = op, axis, is_lazy(index)
        self._read = partial(_positions, op, axis, shape[axis], wraps)
        if isinstance(index, gradops.Index):
            check_size(op, "index", index.size, shape[axis])
        if not self.is_lazy:
            given, index = index, inputs.host_array(op, "index", index)
            if isinstance(given, inputs.PYTHON_VALUES) and inputs.are_integers(given, index):
                index = self._read(inputs.exact_integers(given, index)).reshape(index.shape)
            if index.dtype.kind in "iu":
                self._read(index)
        self.array = as_lazy(op, "index", index)
        if self.array.dtype.kind not in "iu":
            raise TypeError(f"{op}: index has dtype {self.array.dtype}, expected an integer dtype")
        self.shape = known_shape(op, "index", self.array)
        if not wraps:
            check_rank(op, "index", self.shape, 1)

    def chunks(self, first: Shape) -> tuple[Shape, ...]:
        return (first, *[(n,) for n in self.shape[1:]]) if self.shape else ()

    def place(self, lane: Shape, i: int) -> Shape:
        """Of a chunk of the entries."""
        return splice(lane, self.axis, *(i, *[0] * len(self.shape))[: len(self.shape)])

    def positions(self, graph: Graph, first: Shape) -> list[Key]:
        source = graph.blocks(rechunk(self.array, self.chunks(first)))
        places = np.ndindex(*map(len, self.chunks(first)))
        return [graph.add("positions", self._read, source(place)) for place in places]

    def cut_like(self, chunks: Sequence[Shape]) -> Shape:
        """Its first axis, in chunks that hold no more entries than ones cut so on every axis."""
        if not self.shape or (len(chunks) == 1 and len(self.shape) == 1):
            return chunks[0] if self.shape else (1,)
        entries = chunk_elements(chunks)
        return even_chunks(self.shape[0], entries // max(1, math.prod(self.shape[1:])))


def _lanes(x: Any, axis: int) -> Any:
    return np.ndindex(splice(x.numblocks, axis, 1))


def _as_entries(axis: int, shape: Shape, rows: HostArray) -> Any:
    moved = np.moveaxis(rows, 0, axis)
    return np.ascontiguousarray(moved).reshape(splice(moved.shape, axis, *shape))


def _gathered(x: Any, index: _Index) -> Any:
    axis = index.axis
    row, own = chunk_elements(splice(x.chunks, axis)), max(x.chunks[axis])
    most = max(own, automatic_bytes() // max(1, row * x.dtype.itemsize))
    if index.is_lazy and chunk_elements(index.array.chunks) <= most:
        first = index.cut_like(index.array.chunks)
    else:  # a table of several chunks shows what size is wanted
        rows = most if index.is_lazy or x.numblocks[axis] == 1 else max(own, fewest_rows(row))
        first = index.cut_like([(rows,), (1,)])
    graph = Graph(index.op, x, index.array, axis, first)
    source, positions, blocks = graph.blocks(x), index.positions(graph, first), {}
    for lane in _lanes(x, axis):
        table = [source(splice(lane, axis, i)) for i in range(x.numblocks[axis])]
        for i, own in enumerate(gather(graph, table, x.chunks[axis], axis, positions)):
            shape = (first[i], *index.shape[1:]) if index.shape else ()
            blocks[index.place(lane, i)] = graph.add(
                "gather", partial(_as_entries, axis, shape), own
            )
    return graph.array(splice(x.chunks, axis, *index.chunks(first)), x.dtype, blocks)


def _parcel(axis: int, rank: int, positions: HostArray, chunk: HostArray) -> Parcel:
    shape = (*chunk.shape[:axis], len(positions), *chunk.shape[axis + rank :])
    return positions, np.moveaxis(chunk.reshape(shape), axis, 0)


def _start(axis: int, part: Stretch, chunk: HostArray) -> HostArray:
    own = np.moveaxis(chunk, axis, 0)[part.start - part.origin : part.stop - part.origin]
    return cast(own, wide_dtype(chunk.dtype))


def _add(start: int, sums: HostArray, parcel: Parcel) -> Any:
    return gradops.index_add(sums, parcel[0] - start, parcel[1])


def _rounded(axis: int, dtype: DType, parts: list[HostArray]) -> HostArray:
    return np.ascontiguousarray(np.moveaxis(cast(np.concatenate(parts), dtype), 0, axis))


def _scattered(x: Any, index: _Index, values: Any) -> Any:
    """``values`` have the dtype of ``x``."""
    axis, rank = index.axis, len(index.shape)
    graph, first = (
        Graph(index.op, x, index.array, values, axis),
        index.cut_like(values.chunks[axis : axis + rank]),
    )
    terms = graph.blocks(rechunk(values, splice(x.chunks, axis, *index.chunks(first))))
    source, positions, blocks = graph.blocks(x), index.positions(graph, first), {}
    parts = stretches(x.chunks[axis], len(positions))
    for lane in _lanes(x, axis):
        parcels = [
            graph.add("terms", partial(_parcel, axis, rank), own, terms(index.place(lane, i)))
            for i, own in enumerate(positions)
        ]
        places = [splice(lane, axis, part.chunk) for part in parts]
        sums = [
            graph.add("start", partial(_start, axis, part), source(place))
            for part, place in zip(parts, places, strict=True)
        ]
        for start in range(0, len(parcels), len(parts)):
            window = parcels[start : start + len(parts)]
            arriving = shuffle(graph, window, bounds_of(parts)) if parts[1:] else window
            sums = [
                graph.add("add", partial(_add, part.start), before, own)
                for part, before, own in zip(parts, sums, arriving, strict=True)
            ]
        pieces: dict[Shape, list[Key]] = {}
        for place, own in zip(places, sums, strict=True):
            pieces.setdefault(place, []).append(own)
        for place, keys in pieces.items():
            blocks[place] = graph.add("scatter", partial(_rounded, axis, x.dtype), keys)
    return graph.array(x.chunks, x.dtype, blocks)


def _table(op: str, name: str, x: Any, axis: int, wraps: bool) -> tuple[Any, Shape, int]:
    """To an index that wraps, a scalar has one axis."""
    x = reshape(x, (1,)) if wraps and not x.ndim else x
    return x, known_shape(op, name, x), check_axis(op, axis, x.ndim)


def index_add(x: Any, index: ArrayLike, value: ArrayLike, *, axis: int = 0) -> Any:
    """Return :func:`gradops.index_add` of Dask arrays, lazily, with the chunks of ``x``."""
    op, given = "index_add", as_lazy("index_add", "x", x)
    x, shape, axis = _table(op, "x", given, axis, True)
    own = _Index(op, index, shape, axis, True)
    values = as_lazy(op, "value", by_value(op, "value", value, x.dtype), x.dtype)
    check_same_shape(op, "value", known_shape(op, "value", values), splice(shape, axis, *own.shape))
    return reshape(_scattered(x, own, values), given.shape)


def index_add_grad(
    out_grad: Any, index: ArrayLike, *, axis: int = 0, needs: Sequence[bool] = (True, True)
) -> tuple[Any, Any]:
    """Return :func:`gradops.index_add_grad` of Dask arrays, lazily."""
    op, given = "index_add_grad", as_lazy("index_add_grad", "out_grad", out_grad)
    grad, shape, axis = _table(op, "out_grad", given, axis, True)
    own, needs = _Index(op, index, shape, axis, True), check_sequence(op, "needs", needs, 2)
    return given if needs[0] else None, _gathered(grad, own) if needs[1] else None


def _labels(bounds: HostArray, entries: HostArray) -> HostArray:
    return np.searchsorted(bounds, entries, "right") - 1


def _index_for(offsets: Any, length: int, rows: Any) -> Any:
    """The lazy index that checked offsets stand for, in chunks of these ``rows``."""
    labels = partial(_labels, np.array(offsets, np.int64))
    return da.arange(length, chunks=(rows,)).map_blocks(labels, dtype=np.int64)


def segment_sum(
    x: Any,
    index: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    dtype: DTypeLike | None = None,
) -> Any:
    """Return :func:`gradops.segment_sum` of Dask arrays, lazily, in chunks as large as ``x``'s."""
    op = "segment_sum"
    x, shape, axis = _table(op, "x", as_lazy(op, "x", by_value(op, "x", x, dtype)), axis, False)
    dtype = dtypes.SUM_DTYPE[x.dtype] if dtype is None else dtypes.check_dtype(op, "dtype", dtype)
    x = x if dtype == x.dtype else as_lazy(op, "x", x, dtype)
    check_form(op, index, offsets)
    if offsets is not None:
        empty = np.empty((shape[axis], 0))
        num_segments = len(
            gradops.segment_sum(empty, None, num_segments, offsets=eager(op, offsets))
        )
        index = _index_for(offsets, shape[axis], x.chunks[axis])
    elif num_segments is None and isinstance(index, gradops.Index):
        num_segments = index.size
    count = check_count(op, "num_segments", num_segments)
    own = _Index(op, index, splice(shape, axis, count), axis, False)
    check_same_shape(op, "index", own.shape, (shape[axis],))
    rows = max(*x.chunks[axis], fewest_rows(chunk_elements(splice(x.chunks, axis))))
    chunks = splice(x.chunks, axis, even_chunks(count, rows))
    return _scattered(da.zeros(splice(shape, axis, count), chunks=chunks, dtype=x.dtype), own, x)


def segment_sum_grad(
    out_grad: Any,
    index: ArrayLike | None = None,
    *,
    offsets: ArrayLike | None = None,
    axis: int = 0,
    x_shape: ShapeLike | None = None,
) -> Any:
    """Return :func:`gradops.segment_sum_grad` of Dask arrays, lazily."""
    op = "segment_sum_grad"
    grad, shape, axis = _table(op, "out_grad", as_lazy(op, "out_grad", out_grad), axis, False)
    check_form(op, index, offsets)
    if offsets is not None:
        entries = gradops.segment_sum_grad(np.empty((shape[axis], 0)), offsets=eager(op, offsets))
        index = _index_for(offsets, len(entries), "auto")
    result = _gathered(grad, _Index(op, index, shape, axis, False))
    if x_shape is not None:
        check_same_shape(op, "x", check_shape(op, "x_shape", x_shape), result.shape)
    return result
