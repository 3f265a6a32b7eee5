"""The task graph of a scan. Chunks are scanned in parallel; only their totals form a chain."""

import math
import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import ArrayLike, DTypeLike

import gradops
from gradops._core.inputs import host_array
from gradops.dask._chunks import ChunkScan, chain

# Totals are gathered in groups before they join the chain. Given a plain chain, Dask orders all
# of it ahead of a reduction of the results, and so holds every chunk in memory.
_GROUP = 4


def _name_in_graph(x: Any) -> Any:
    return next(flatten(x.__dask_keys__()))[0]


def _scan(x: Any, scan: ChunkScan, offsets: Any) -> Any:
    token = tokenize(x, scan, offsets)
    total, totals, carries = (f"{s}-{token}" for s in ("total", "totals", "carry"))
    # Only its form and its keys are used. Dask has two kinds of array, and its protocol for
    # collections is the one way to give either a graph.
    meta = np.empty((0,) * x.ndim, scan.dtype)
    form = x.map_blocks(np.empty_like, name=f"cumsum-{token}", dtype=scan.dtype, meta=meta)
    source, result = _name_in_graph(x), _name_in_graph(form)
    axis = scan.axis
    bounds = pairwise(accumulate(x.chunks[axis], initial=0))
    scans = [scan if offsets is None else scan.within(offsets, *each) for each in bounds]
    steps = range(len(scans))[:: -1 if scan.reverse else 1]
    tasks: dict[Any, Any] = {}
    for lane in np.ndindex(*x.numblocks[:axis], *x.numblocks[axis + 1 :]):
        first, *others = places = [(*lane[:axis], step, *lane[axis:]) for step in steps]
        latest: Any = [None]
        tasks[result, *first] = (scans[first[axis]].finish, (source, *first), latest, 0)
        for start in range(0, len(others), _GROUP):
            group = others[start : start + _GROUP]
            before = places[start : start + len(group)]
            tasks |= {(total, *at): (scans[at[axis]].total, (source, *at)) for at in before}
            tasks[totals, *group[0]] = (list, [(total, *at) for at in before])
            tasks[carries, *group[0]] = (chain, latest, (totals, *group[0]))
            latest = (carries, *group[0])
            for i, at in enumerate(group):
                tasks[result, *at] = (scans[at[axis]].finish, (source, *at), latest, i)
    graph = HighLevelGraph.from_collections(result, tasks, dependencies=[x])
    rebuild, arguments = form.__dask_postpersist__()
    return rebuild(graph, *arguments)


def _as_lazy(op: str, name: str, x: Any) -> Any:
    """Dask would read a list as NumPy does, and so drop the masks of its entries."""

    def checked(entry: Any) -> Any:
        if not isinstance(entry, list | tuple):
            return entry if isinstance(entry, da.Array) else host_array(op, name, entry)
        has_lazy = any(isinstance(each, da.Array) for each in entry)
        return [checked(each) for each in entry] if has_lazy else host_array(op, name, entry)

    return da.asanyarray(checked(x) if isinstance(x, list | tuple) else x)


def _sample(x: Any) -> Any:
    """An array of the type, dtype and rank of the chunks, for gradops to check a call on."""
    return np.zeros_like(da.utils.meta_from_array(x), x.dtype, shape=(1,) * x.ndim)


def _reshape_by_rows(x: Any, shape: tuple[int, ...]) -> Any:
    """To or from one axis, for the arrays of Dask's query planning, which have no ``reshape``."""
    if not (x.ndim and shape):
        return x[0] if x.ndim else x[None]
    full = max(x.shape, shape, key=len)
    row = math.prod(full[1:])
    (rows,) = da.core.normalize_chunks(
        "auto", full[:1], dtype=np.dtype(f"V{row * x.dtype.itemsize}")
    )
    flat, whole = (tuple(n * row for n in rows),), (rows, *[(n,) for n in full[1:]])
    before, after = (flat, whole) if x.ndim == 1 else (whole, flat)
    return x.rechunk(before).map_blocks(
        np.reshape,
        (-1, *shape[1:]),
        chunks=after,
        drop_axis=list(range(1, x.ndim)),
        new_axis=list(range(1, len(shape))) or None,
        meta=np.empty((0,) * len(shape), x.dtype),
    )


def _reshape(x: Any, shape: tuple[int, ...]) -> Any:
    """Dask's own reshape fails on empty arrays and empty chunks."""
    if x.shape == shape:
        return x
    if not x.size:
        return da.from_array(np.empty(shape, x.dtype), chunks=-1)
    if not hasattr(x, "reshape"):
        return _reshape_by_rows(x, shape)
    for axis, lengths in enumerate(x.chunks):
        if 0 in lengths:
            x = x.blocks[(slice(None),) * axis + (np.flatnonzero(lengths).tolist(),)]
    return x.reshape(shape)


def _along(
    checker: Any, x: Any, axis: int | None, exclusive: bool, reverse: bool, dtype: Any, offsets: Any
) -> Any:
    if not x.ndim or (axis is None and x.ndim > 1):
        x = _reshape(x, (x.size,))
    axis = operator.index(axis or 0) % x.ndim
    if offsets is not None:
        if math.isnan(x.shape[axis]):
            raise ValueError(
                f"{checker.__name__}: the chunks have unknown lengths, expected known ones with "
                "offsets; call compute_chunk_sizes() first"
            )
        checker(np.empty((x.shape[axis], 0), np.float32), 0, offsets=offsets)
        offsets = np.array(offsets, np.int64)
    return _scan(x, ChunkScan(axis, bool(exclusive), bool(reverse), dtype), offsets)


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
    x = _as_lazy("cumsum", "x", x)
    checked = gradops.cumsum(_sample(x), axis, dtype=dtype)
    return _along(gradops.cumsum, x, axis, exclusive, reverse, checked.dtype, offsets)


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
    grad = _as_lazy("cumsum_grad", "out_grad", out_grad)
    flat = axis is None and x_shape is not None
    checked = gradops.cumsum_grad(_sample(grad), 0 if flat else axis)
    x_grad = _along(gradops.cumsum_grad, grad, axis, exclusive, not reverse, checked.dtype, offsets)
    if x_shape is None:
        return x_grad
    shape = np.broadcast_shapes(x_shape)  # as a checked tuple
    expected = (math.prod(shape),) if flat else shape or (1,)
    if (grad.shape or (1,)) != expected:
        raise ValueError(
            f"cumsum_grad: out_grad (for x_shape {shape}) has shape {grad.shape}, "
            f"expected {expected}"
        )
    return _reshape(x_grad, shape)
