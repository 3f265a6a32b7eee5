"""Reading an argument as a Dask array, and giving one the chunks that an operation needs."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from gradops._core import dtypes
from gradops._core.inputs import PYTHON_VALUES, are_integers, cast_by_value, host_array
from gradops._core.view import DType, HostArray, Shape
from gradops.dask._wide import cast


def is_lazy(x: Any) -> bool:
    """Also of an xarray object over a Dask array, or a list that holds one."""
    if isinstance(x, list | tuple):
        return any(is_lazy(each) for each in x if not isinstance(each, int | float))
    return isinstance(x, da.Array) or isinstance(getattr(x, "data", None), da.Array)


def _plain_chunk(op: str, name: str, dtype: DType, chunk: Any) -> HostArray:
    return cast(host_array(op, name, chunk), dtype)


def as_lazy(op: str, name: str, x: Any, dtype: DType | None = None) -> Any:
    """With plain chunks of a native dtype. A chunk may be masked although its array says not."""
    if isinstance(x, list | tuple):  # Dask would drop the masks of the entries
        read = partial(as_lazy if is_lazy(x) else host_array, op, name)
        x = da.stack(list(map(read, x))) if is_lazy(x) else read(x)
    is_stored = hasattr(x, "shape") and isinstance(getattr(x, "dtype", None), np.dtype)
    if not is_stored or isinstance(x, np.ndarray | np.generic):
        x = host_array(op, name, x)
        dtypes.check_dtype(op, name, x.dtype)
        x = da.from_array(x, "auto" if x.size else -1)
    x = da.asanyarray(x)
    own = dtypes.check_dtype(op, name, x.dtype)
    host_array(op, name, da.utils.meta_from_array(x))
    dtype = own if dtype is None else dtype
    dtypes.check_cast(op, name, own, dtype)
    meta = np.empty((0,) * x.ndim, dtype)
    return x.map_blocks(partial(_plain_chunk, op, name, dtype), dtype=dtype, meta=meta)


def by_value(op: str, name: str, x: Any, dtype: Any) -> Any:
    """Python integers as a ``dtype`` that must hold them, and anything else as it is."""
    if dtype is None or not isinstance(x, PYTHON_VALUES) or is_lazy(x):
        return x
    array, dtype = host_array(op, name, x), dtypes.check_dtype(op, "dtype", dtype)
    return cast_by_value(op, name, x, array, dtype) if are_integers(x, array) else array


def sample(x: Any) -> HostArray:
    """An array of the same dtype and rank, for gradops to check a call on."""
    return np.zeros((1,) * x.ndim, x.dtype)


def known_shape(op: str, name: str, x: Any, *axes: int) -> Shape:
    """The lengths of these axes, or of all."""
    shape = [x.shape[axis] for axis in axes] or x.shape
    if any(map(math.isnan, shape)):
        raise ValueError(
            f"{op}: the chunks of {name} have unknown lengths, expected known ones; call its "
            "compute_chunk_sizes() first"
        )
    return tuple(map(int, shape))


def automatic_bytes() -> int:
    """The size that Dask gives a chunk."""
    size: int = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    return size


def fewest_rows(row_elements: int) -> int:
    """In a chunk of a result whose size follows an operand's, which may be far smaller."""
    return automatic_bytes() // 2048 // max(1, row_elements)


def chunk_elements(chunks: Sequence[Shape]) -> int:
    """Of the largest."""
    return math.prod(map(max, chunks))


def even_chunks(length: int, size: int) -> Shape:
    size = max(1, size)
    return tuple([min(size, length - start) for start in range(0, length, size)]) or (0,)


def rechunk(x: Any, chunks: tuple[Shape, ...]) -> Any:
    """Dask's own leaves an empty array as it is."""
    if x.chunks == chunks:
        return x
    return x.rechunk(chunks) if x.size else da.from_array(np.empty(x.shape, x.dtype), chunks)


def with_lengths(x: Any, lengths: dict[int, int]) -> Any:
    """With chunks so long on these axes. The other axes make up for any growth."""
    chunks = list(x.chunks)
    growth = math.prod([min(n, x.shape[k]) / max(1, *chunks[k]) for k, n in lengths.items()])
    for axis, length in enumerate(x.shape):
        if axis in lengths:
            chunks[axis] = even_chunks(length, lengths[axis])
        elif growth >= 2 and length:
            before = max(chunks[axis])
            chunks[axis] = even_chunks(length, int(before / growth))
            growth *= chunks[axis][0] / before
    return rechunk(x, tuple(chunks))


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


def reshape(x: Any, shape: tuple[int, ...]) -> Any:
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


def eager(op: str, offsets: Any) -> Any:
    if is_lazy(offsets):
        raise TypeError(f"{op}: offsets is a Dask array, expected its .compute()")
    return offsets
