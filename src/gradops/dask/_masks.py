"""Selection by a mask. The chunks are cut so that each is a run in C order."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

import gradops
from gradops._core.checks import (
    check_count,
    check_mask_dtype,
    check_mask_shape,
    check_rank,
    check_shape,
)
from gradops._core.inputs import host_array
from gradops._core.layout import pad_rank
from gradops._core.view import HostArray, Shape
from gradops._ops.selecting import refuse_count
from gradops.dask._arrays import (
    as_lazy,
    automatic_bytes,
    chunk_elements,
    even_chunks,
    fewest_rows,
    is_lazy,
    known_shape,
    rechunk,
    sample,
)
from gradops.dask._graph import Graph, Key
from gradops.dask._shuffle import Parcel, gather, shuffle
from gradops.dask._sums import summed


def _runs(shape: Shape, elements: int) -> tuple[Shape, ...]:
    chunks = []
    for length in reversed(shape):
        chunks.append(even_chunks(length, elements))
        elements //= max(1, length)
    return tuple(reversed(chunks))


def _count(shape: Shape, mask: HostArray) -> int:
    return int(np.count_nonzero(mask)) * math.prod(shape) // max(1, mask.size)


class _Mask:
    """A lazy mask alone decides the runs, so that a selection and its gradient have the same."""

    def __init__(self, op: str, mask: Any, x_shape: Shape, elements: int) -> None:
        known = None if is_lazy(mask) else host_array(op, "mask", mask)
        if known is not None:
            is_literal = isinstance(mask, list | tuple) and not known.size
            mask = known = known.astype(bool) if is_literal else known
        self.array = mask = as_lazy(op, "mask", mask)
        check_mask_dtype(op, mask.dtype)
        self.shape = check_mask_shape(op, known_shape(op, "mask", mask), x_shape) or (1,)
        if known is None:
            elements = chunk_elements(mask.chunks) * math.prod(self.shape) // max(1, mask.size)
            elements = min(elements, max(chunk_elements(mask.chunks), automatic_bytes() // 8))
        self.elements = max(1, elements, fewest_rows(1))
        self.chunks = _runs(self.shape, self.elements)
        self.places = list(np.ndindex(*map(len, self.chunks)))
        self.shapes = [
            tuple([c[i] for c, i in zip(self.chunks, at, strict=True)]) for at in self.places
        ]
        self.counts = None
        if known is not None:
            whole = np.broadcast_to(known, self.shape)
            slices = da.core.slices_from_chunks(self.chunks)
            self.counts = [int(np.count_nonzero(whole[each])) for each in slices]

    def blocks(self, graph: Graph, x: Any) -> list[Key]:
        """For each run, the chunk of an array that broadcasts to it."""
        x = x[(None,) * (len(self.shape) - x.ndim)] if x.ndim < len(self.shape) else x
        varies = [n == full for n, full in zip(x.shape, self.shape, strict=True)]
        pairs = zip(self.chunks, varies, strict=True)
        source = graph.blocks(rechunk(x, tuple([own if v else (1,) for own, v in pairs])))
        return [source(tuple(np.multiply(at, varies).tolist())) for at in self.places]

    def starts(self, graph: Graph, flags: list[Key]) -> Key:
        """Where each run's selection begins, and where the last ends."""
        pairs = zip(self.shapes, flags, strict=True)
        counts = [graph.add("count", partial(_count, shape), own) for shape, own in pairs]
        return graph.add("starts", np.cumsum, [0, *counts])


def _addressed(i: int, starts: HostArray, selected: HostArray) -> Parcel:
    return np.arange(starts[i], starts[i + 1]), selected


def _padded(size: int, fill_value: Any, parcel: Parcel) -> Any:
    return gradops.masked_select(parcel[1], True, size=size, fill_value=fill_value)


def masked_select(x: Any, mask: ArrayLike, *, size: int | None = None, fill_value: Any = 0) -> Any:
    """Return :func:`gradops.masked_select` of Dask arrays, lazily.

    With a Dask mask and no ``size``, the lengths of the result's chunks are unknown.
    """
    op, x = "masked_select", as_lazy("masked_select", "x", x)
    runs = _Mask(op, mask, known_shape(op, "x", x), chunk_elements(x.chunks))
    size = None if size is None else check_count(op, "size", size)
    fill = gradops.masked_select(sample(x), False, size=1, fill_value=fill_value)[0]
    graph = Graph(op, x, runs.array, runs.elements, runs.counts, size, np.array(fill).tobytes())
    flags = runs.blocks(graph, runs.array)
    pairs = zip(runs.blocks(graph, x), flags, strict=True)
    keys = [graph.add("select", gradops.masked_select, *pair) for pair in pairs]
    lengths: Sequence[Any] = runs.counts or [math.nan] * len(keys)
    if size is not None:
        lengths, starts = even_chunks(size, runs.elements), runs.starts(graph, flags)
        parcels = [
            graph.add("address", partial(_addressed, i), starts, own) for i, own in enumerate(keys)
        ]
        received = shuffle(graph, parcels, list(accumulate(lengths, initial=0)))
        keys = [
            graph.add("pad", partial(_padded, n, fill), own)
            for n, own in zip(lengths, received, strict=True)
        ]
    return graph.array((tuple(lengths),), x.dtype, {(i,): own for i, own in enumerate(keys)})


def _check_total(length: int, total: int) -> None:
    if length != total:
        refuse_count("masked_select_grad", length, total)


def _wanted(i: int, length: int, is_exact: bool, starts: HostArray) -> HostArray:
    if is_exact:
        _check_total(length, starts[-1])
    return np.arange(starts[i], min(starts[i + 1], length))


def _cut(start: int, stop: int, chunks: list[HostArray]) -> HostArray:
    return np.concatenate(chunks)[start:stop]


def _known_runs(graph: Graph, table: list[Key], lengths: Shape, counts: list[int]) -> list[Key]:
    bounds, keys = np.cumsum([0, *lengths]), []
    for start, stop in pairwise(accumulate(counts, initial=0)):
        first = min(int(bounds.searchsorted(start, "right")), len(table)) - 1
        cut = partial(_cut, start - bounds[first], stop - bounds[first])
        keys.append(
            graph.add("run", cut, table[first : max(first + 1, int(bounds.searchsorted(stop)))])
        )
    return keys


def _spread(shape: Shape, is_exact: bool, run: HostArray, mask: HostArray) -> Any:
    if is_exact and len(run) != _count(shape, mask):
        raise ValueError(
            "masked_select_grad: the unknown chunks of out_grad are not those of this mask's "
            "selection; call its compute_chunk_sizes() first"
        )
    return gradops.masked_select_grad(run, mask, shape, size=len(run))


def masked_select_grad(
    out_grad: Any, mask: ArrayLike, x_shape: Sequence[int] | int, *, size: int | None = None
) -> Any:
    """Return :func:`gradops.masked_select_grad` of Dask arrays, lazily.

    ``out_grad`` may have the unknown chunks that :func:`masked_select` gave for this Dask mask.
    """
    op = "masked_select_grad"
    grad, shape = as_lazy(op, "out_grad", out_grad), check_shape(op, "x_shape", x_shape)
    check_rank(op, "out_grad", grad.shape, 1)
    is_unknown = math.isnan(grad.size)
    runs = _Mask(op, mask, shape, 0 if is_unknown else chunk_elements(grad.chunks))
    size = None if size is None else check_count(op, "size", size)
    graph = Graph(op, grad, runs.array, runs.elements, runs.counts, shape, size)
    source, flags = graph.blocks(grad), runs.blocks(graph, runs.array)
    keys = [source((i,)) for i in range(grad.numblocks[0])]
    if not (is_unknown and size is None and runs.counts is None and len(keys) == len(flags)):
        (length,) = known_shape(op, "out_grad", grad)
        if size is not None and size != length:
            raise ValueError(f"{op}: out_grad has {length} elements, but size is {size}")
        if runs.counts is None and 0 not in runs.shape:
            starts, wanted = runs.starts(graph, flags), range(len(flags))
            positions = [
                graph.add("positions", partial(_wanted, i, length, size is None), starts)
                for i in wanted
            ]
            keys = gather(graph, keys, grad.chunks[0], 0, positions)
        else:
            counts = runs.counts or [0] * len(flags)
            _check_total(length, sum(counts) if size is None else length)
            keys = _known_runs(graph, keys, grad.chunks[0], counts)
    blocks = {
        place: graph.add("spread", partial(_spread, own, size is None), run, chunk)
        for place, own, run, chunk in zip(runs.places, runs.shapes, keys, flags, strict=True)
    }
    terms = graph.array(runs.chunks, grad.dtype, blocks)
    if not terms.size:
        return da.from_array(np.zeros(shape, grad.dtype), -1)
    if terms.size == math.prod(shape):
        return terms[(0,) * (terms.ndim - len(shape))] if terms.ndim > len(shape) else terms
    axes = [k for k, n in enumerate(pad_rank(shape, terms.ndim)) if n == 1]
    return summed(op, terms, axes, grad.dtype, 1, shape)
