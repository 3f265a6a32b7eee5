"""Sums in the order of docs/numerics.md, and means.

An axis is cut into aligned powers of two, whose sums are subtrees of that order. Partial sums have
a further, last axis: the parts of a number, and then those of its shrunken version if it has one.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

import gradops
from gradops._core.checks import check_shape
from gradops._core.layout import permute, splice
from gradops._core.sum_stages import summed_first
from gradops._core.view import DType, HostArray, Shape
from gradops.dask._arrays import as_lazy, known_shape, reshape, sample, with_lengths
from gradops.dask._graph import Graph, Key
from gradops.dask._wide import (
    SHRINK,
    as_in_kernels,
    can_overflow,
    cast,
    may_overflow,
    mended,
    narrowed,
    widened,
)

_LINKS, _MOST_CHAINS, _FEW_TERMS = 32, 32, 256
_FAN_IN = 16


def _pairwise(sums: HostArray) -> HostArray:
    while len(sums) > 1:
        paired = len(sums) // 2 * 2
        sums = np.concatenate([sums[:paired:2] + sums[1:paired:2], sums[paired:]])
    return sums


@as_in_kernels()
def _joined(parts: list[HostArray]) -> HostArray:
    total: HostArray = _pairwise(np.stack(parts))[0]
    return total


def _subtree(terms: HostArray, length: int, is_float64: bool) -> HostArray:
    """Of a stretch of an axis of this ``length``, which comes first."""
    has_like_chains = len(terms) == length or len(terms) > _FEW_TERMS
    if has_like_chains and not (is_float64 and may_overflow(terms)):
        sums: HostArray = gradops.sum(terms, 0, keepdims=True, dtype=terms.dtype)
        return sums
    count = 1 if length < 8 else 8 if length <= _FEW_TERMS else _MOST_CHAINS
    chains = np.zeros((-(-len(terms) // (count * _LINKS)), count, *terms.shape[1:]), terms.dtype)
    for i, start in enumerate(range(0, len(terms), count)):
        links = terms[start : start + count]
        chains[i // _LINKS, : len(links)] += links
    return _pairwise(np.concatenate(chains))


@as_in_kernels()
def _sum_chunk(axes: Shape, length: int, dtype: DType, is_first: bool, chunk: HostArray) -> Any:
    terms = widened(cast(chunk, dtype)) if is_first else chunk
    kept = [1 if k in axes else n for k, n in enumerate(terms.shape[:-1])]
    terms = np.moveaxis(terms, axes, range(len(axes)))
    terms = terms.reshape(math.prod(terms.shape[: len(axes)]), *terms.shape[len(axes) :])
    versions = [terms, terms * SHRINK] if is_first and can_overflow(dtype) else [terms]
    sums = np.concatenate([_subtree(x, length, can_overflow(dtype)) for x in versions], -1)
    return sums.reshape(*kept, sums.shape[-1])


def _stage(op: str, x: Any, axes: Shape, dtype: DType, is_first: bool) -> Any:
    lengths = {axis: x.shape[axis] for axis in axes}
    if len(axes) == 1:
        longest = 1 << max(x.chunks[axes[0]]).bit_length() - 1
        lengths = {axes[0]: max(_LINKS * _MOST_CHAINS, longest)}
    x = with_lengths(x, lengths if is_first else lengths | {x.ndim - 1: x.shape[-1]})
    graph = Graph(op, x, axes, dtype)
    source, blocks = graph.blocks(x), {}
    summing = partial(_sum_chunk, axes, math.prod(permute(x.shape, axes)), dtype, is_first)
    axis = axes[0] if axes else 0
    for place in np.ndindex(*[1 if k in axes else n for k, n in enumerate(x.numblocks)]):
        places = [splice(place, axis, i) for i in range(x.numblocks[axis])] if axes else [place]
        keys: list[Key] = [graph.add("sum", summing, source(each)) for each in places]
        while len(keys) > 1:
            groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
            keys = [graph.add("pairs", _joined, each) for each in groups]
        blocks[(*place, 0) if is_first else place] = keys[0]
    chunks = [(1,) if k in axes else own for k, own in enumerate(x.chunks)]
    chunks += [((1 + (dtype.kind == "c")) * (1 + can_overflow(dtype)),)] * is_first
    return graph.array(tuple(chunks), widened(np.empty(0, dtype)).dtype, blocks)


@as_in_kernels()
def _quotients(dtype: DType, divisor: int, extra: int, sums: HostArray) -> HostArray:
    sums = (sums if divisor == 1 else sums / divisor).reshape(sums.shape[extra:])
    return narrowed(mended(*np.split(sums, 2, -1)) if can_overflow(dtype) else sums, dtype)


def summed(op: str, x: Any, axes: Sequence[int], dtype: DType, divisor: int, shape: Shape) -> Any:
    """Of an array that is not empty. ``shape`` is the result's, and leaves out first axes alone."""
    left, is_first = [axis for axis in axes if x.shape[axis] > 1], True
    x = with_lengths(x, {axis: 1 for axis in axes if axis not in left})  # without empty chunks
    while left or is_first:
        own = [left[k] for k in summed_first(permute(x.shape, left))]
        x, is_first = _stage(op, x, tuple(own), dtype, is_first), False
        left = [axis for axis in left if axis not in own]
    graph, extra = Graph(op, x, divisor, shape), x.ndim - 1 - len(shape)
    source, finish = graph.blocks(x), partial(_quotients, dtype, divisor, extra)
    blocks = {at[extra:-1]: graph.add(op, finish, source(at)) for at in np.ndindex(x.numblocks)}
    return graph.array(x.chunks[extra:-1], dtype, blocks)


def mean_all(x: Any) -> Any:
    """Return :func:`gradops.mean_all` of a Dask array, lazily."""
    x = as_lazy("mean_all", "x", x)
    shape = known_shape("mean_all", "x", x)
    if not x.size:
        return da.from_array(gradops.mean_all(np.empty(0, x.dtype)))
    if len(summed_first(shape)) > 1:  # they count as one axis, which may be too long for a chunk
        x = reshape(x, (x.size,))
    return summed("mean_all", x, range(x.ndim), gradops.mean_all(sample(x)).dtype, x.size, ())


@as_in_kernels()
def _share(count: int, grad: HostArray) -> HostArray:
    return narrowed(widened(grad.reshape(())) / count, grad.dtype)


def mean_all_grad(out_grad: ArrayLike, x_shape: Sequence[int] | int) -> Any:
    """Return :func:`gradops.mean_all_grad` as a Dask array, with Dask's automatic chunks."""
    op = "mean_all_grad"
    grad, shape = as_lazy(op, "out_grad", out_grad), check_shape(op, "x_shape", x_shape)
    own = known_shape(op, "out_grad", grad)
    gradops.mean_all_grad(np.broadcast_to(np.zeros((), grad.dtype), own), 0)
    if 0 in shape:
        return da.from_array(np.empty(shape, grad.dtype), -1)
    chunks = da.core.normalize_chunks("auto", shape, dtype=grad.dtype)
    grad, graph = with_lengths(grad, dict(enumerate(own))), Graph(op, grad, chunks)
    share = graph.add(
        "share", partial(_share, math.prod(shape)), graph.blocks(grad)((0,) * len(own))
    )
    blocks = {}
    for place in np.ndindex(*map(len, chunks)):
        lengths = tuple([along[i] for along, i in zip(chunks, place, strict=True)])
        blocks[place] = graph.add(op, partial(gradops.expand, shape=lengths), share)
    return graph.array(chunks, grad.dtype, blocks)
