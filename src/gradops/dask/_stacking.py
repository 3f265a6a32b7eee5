"""Stacking and unstacking, which only move chunks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

import gradops
from gradops._core import dtypes
from gradops._core.checks import (
    check_axis,
    check_count,
    check_same_shape,
    check_sequence,
    check_shape,
)
from gradops._core.layout import splice
from gradops.dask._arrays import as_lazy, by_value, known_shape, rechunk, sample
from gradops.dask._graph import Graph


def unstack(x: Any, axis: int = 0, *, num: int | None = None) -> tuple[Any, ...]:
    """Return :func:`gradops.unstack` of a Dask array: lazy pieces, with its other axes' chunks."""
    op, x = "unstack", as_lazy("unstack", "x", x)
    axis = check_axis(op, axis, x.ndim)
    (length,), pieces = known_shape(op, "x", x, axis), []
    if num is not None and check_count(op, "num", num) != length:
        raise ValueError(f"{op}: num is {num}, expected {length}, the length of axis {axis}")
    for chunk, count in enumerate(x.chunks[axis]):
        for i in range(count):
            graph, take = (
                Graph(op, x, axis, chunk, i),
                partial(gradops.index_select, index=i, axis=axis),
            )
            source = graph.blocks(x)
            blocks = {
                lane: graph.add(op, take, source((*lane[:axis], chunk, *lane[axis:])))
                for lane in np.ndindex(splice(x.numblocks, axis))
            }
            pieces.append(graph.array(splice(x.chunks, axis), x.dtype, blocks))
    return tuple(pieces)


def _stacked(op: str, name: str, pieces: list[Any], axis: int, dtype: DTypeLike | None) -> Any:
    """With the chunks of the first piece that is there."""
    present = [each for each in pieces if each is not None]
    like, shape = present[0], known_shape(op, name, present[0])
    axis, options = check_axis(op, axis, like.ndim + 1), {} if op == "stack" else {"dtype": dtype}
    for i, each in enumerate(pieces):
        if each is not None:
            check_same_shape(op, f"{name}[{i}]", known_shape(op, f"{name}[{i}]", each), shape)
    samples = [each if each is None else sample(each) for each in pieces]
    dtype = getattr(gradops, op)(samples, axis, **options).dtype
    graph, blocks = Graph(op, pieces, axis, dtype), {}
    widen = partial(gradops.unstack_grad, axis=axis, dtype=dtype)
    for i, each in enumerate(pieces):
        each = da.zeros(shape, chunks=like.chunks, dtype=dtype) if each is None else each
        source = graph.blocks(rechunk(each, like.chunks))
        for place in np.ndindex(like.numblocks):
            blocks[(*place[:axis], i, *place[axis:])] = graph.add(op, widen, [source(place)])
    chunks = (*like.chunks[:axis], (1,) * len(pieces), *like.chunks[axis:])
    return graph.array(chunks, np.dtype(dtype), blocks)


def stack(xs: Sequence[Any], axis: int = 0) -> Any:
    """Return :func:`gradops.stack` of Dask arrays, lazily. The new axis has chunks of 1."""
    pieces = [
        as_lazy("stack", f"xs[{i}]", x) for i, x in enumerate(check_sequence("stack", "xs", xs))
    ]
    return _stacked("stack", "xs", pieces, axis, None) if pieces else gradops.stack([])


def unstack_grad(
    out_grads: Sequence[Any],
    axis: int = 0,
    *,
    x_shape: Sequence[int] | int | None = None,
    dtype: DTypeLike | None = None,
) -> Any:
    """Return :func:`gradops.unstack_grad` of Dask arrays, lazily, chunked as by :func:`stack`."""
    op, name = "unstack_grad", "out_grads"
    entries = enumerate(check_sequence(op, name, out_grads))
    given = {f"{name}[{i}]": by_value(op, f"{name}[{i}]", x, dtype) for i, x in entries}
    pieces = [x if x is None else as_lazy(op, label, x) for label, x in given.items()]
    shape = None if x_shape is None else check_shape(op, "x_shape", x_shape)
    if all(each is None for each in pieces):
        if shape is None or dtype is None:
            raise ValueError(f"{op}: {name} holds no array, so x_shape and dtype are needed")
        check_sequence(op, name, pieces, shape[check_axis(op, axis, len(shape))])
        dtype = dtypes.check_dtype(op, "dtype", dtype)
        return da.zeros(shape, dtype=dtype, chunks=-1 if 0 in shape else "auto")
    result = _stacked(op, name, pieces, axis, dtype)
    if shape is not None and shape != result.shape:
        raise ValueError(f"{op}: x_shape is {shape}, but {name} stack to {result.shape}")
    return result
