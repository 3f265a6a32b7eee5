"""The task graph of a scan. Chunks are scanned in parallel; only their totals form a chain."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import DTypeLike

import gradops
from gradops.dask._chunks import ChunkScan

# Totals are gathered in groups before they join the chain. Given a plain chain, Dask orders all
# of it ahead of a reduction of the results, and so holds every chunk in memory.
_GROUP = 4


def _scan(x: Any, scan: ChunkScan) -> Any:
    token = tokenize(x, scan)
    result, total, totals, carries = (
        f"{s}-{token}" for s in ("cumsum", "total", "totals", "carry")
    )
    axis = scan.axis
    steps = range(x.numblocks[axis])[:: -1 if scan.reverse else 1]
    tasks: dict[Any, Any] = {}
    for lane in np.ndindex(*x.numblocks[:axis], *x.numblocks[axis + 1 :]):
        places = [(*lane[:axis], step, *lane[axis:]) for step in steps]
        tasks[result, *places[0]] = (scan.finish, (x.name, *places[0]), [None], 0)
        latest: Any = [None]
        for start in range(1, len(places), _GROUP):
            group = places[start : start + _GROUP]
            before = places[start - 1 : start - 1 + len(group)]
            tasks.update({(total, *at): (scan.total, (x.name, *at)) for at in before})
            tasks[totals, *group[0]] = (list, [(total, *at) for at in before])
            tasks[carries, *group[0]] = (scan.chain, latest, (totals, *group[0]))
            latest = (carries, *group[0])
            for i, at in enumerate(group):
                tasks[result, *at] = (scan.finish, (x.name, *at), latest, i)
    graph = HighLevelGraph.from_collections(result, tasks, dependencies=[x])
    return da.Array(graph, result, x.chunks, meta=np.empty((0,) * x.ndim, scan.dtype))


def _sample(x: Any) -> Any:
    """An array of the type, dtype and rank of the chunks, for gradops to check a call on."""
    return np.zeros_like(da.utils.meta_from_array(x), x.dtype, shape=(1,) * x.ndim)


def _reshape(x: Any, shape: tuple[int, ...]) -> Any:
    """Dask's own reshape fails on empty arrays and empty chunks."""
    if x.shape == shape:
        return x
    if not x.size:
        return da.from_array(np.empty(shape, x.dtype), chunks=-1)
    for axis, lengths in enumerate(x.chunks):
        if 0 in lengths:
            x = x.blocks[(slice(None),) * axis + (np.flatnonzero(lengths).tolist(),)]
    return x.reshape(shape)


def _along(x: Any, axis: int | None, exclusive: bool, reverse: bool, dtype: Any) -> Any:
    if not x.ndim or (axis is None and x.ndim > 1):
        x = _reshape(x, (x.size,))
    axis = operator.index(axis or 0) % x.ndim
    return _scan(x, ChunkScan(axis, bool(exclusive), bool(reverse), dtype))


def cumsum(
    x: Any,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: DTypeLike | None = None,
) -> Any:
    """Return :func:`gradops.cumsum` of a Dask array, lazily.

    The result has the chunks of ``x``, unless ``axis=None`` flattens it.
    """
    x = da.asanyarray(x)
    checked = gradops.cumsum(_sample(x), axis, dtype=dtype)
    return _along(x, axis, exclusive, reverse, checked.dtype)


def cumsum_grad(
    out_grad: Any,
    axis: int | None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    x_shape: Sequence[int] | int | None = None,
) -> Any:
    """Return :func:`gradops.cumsum_grad` of a Dask array, lazily.

    The result has the chunks of ``out_grad``, unless ``x_shape`` reshapes it.
    """
    grad = da.asanyarray(out_grad)
    flat = axis is None and x_shape is not None
    checked = gradops.cumsum_grad(_sample(grad), 0 if flat else axis)
    x_grad = _along(grad, axis, exclusive, not reverse, checked.dtype)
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
