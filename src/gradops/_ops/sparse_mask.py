"""Masks on the host, with no packed copy of a large view and no writing of many zeros."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import Array, HostArray, Shape
from gradops._core.call import Call
from gradops._core.layout import pad_rank, unbroadcast, window
from gradops._core.pages import stays_untouched
from gradops._cpu.device import CPU
from gradops._ops.indexing import gather_on_host

# Slices, or single elements, to each that is selected, from which looking them up beats packing.
_FEW_SLICES, _FEW_ELEMENTS = 4, 64
_WINDOW_BYTES = 2 << 20
_WINDOW_ROWS = 64  # with fewer, windows would each read the same lines of a transposed array


class Slices(NamedTuple):
    """A selection, as an index into neighbouring axes."""

    positions: HostArray
    outer: int
    inner: int

    @property
    def shape(self) -> Shape:
        return self.outer, self.positions.size, self.inner


def few_slices(mask: Array, shape: Shape) -> Slices | None:
    if not isinstance(mask, np.ndarray) or 0 in shape:
        return None
    flags = np.asarray(unbroadcast(mask))
    own = pad_rank(flags.shape, len(shape))
    varying = [k for k, length in enumerate(own) if length > 1]
    if not varying or own[(axes := slice(varying[0], varying[-1] + 1))] != shape[axes]:
        return None
    few = _FEW_ELEMENTS if flags.size == math.prod(shape) else _FEW_SLICES
    if np.count_nonzero(flags) * few > flags.size:
        return None
    if flags.flags.f_contiguous and not flags.flags.c_contiguous:  # read in the order of memory
        places = np.unravel_index(np.flatnonzero(flags.T), flags.shape, order="F")
        positions = np.sort(np.ravel_multi_index(places, flags.shape))
    else:
        positions = np.flatnonzero(flags)
    return Slices(positions, math.prod(shape[: axes.start]), math.prod(shape[axes.stop :]))


def select_slices(call: Call, x: Array, slices: Slices, dst: Array, padding: HostArray) -> None:
    """``dst`` has room for them all."""
    if count := math.prod(slices.shape):
        gather_on_host(call, x, slices.positions, window(dst, 0, 0, count).reshape(slices.shape))
    if count < dst.size:
        call.backend.fill(window(dst, 0, count, dst.size), padding)


def _windows(x: HostArray) -> Iterator[tuple[Any, ...]]:
    """Keys that cover it in C order."""
    axis, size = 0, x.nbytes // len(x)
    while size > _WINDOW_BYTES:
        axis += 1
        size //= x.shape[axis]
    step = _WINDOW_BYTES // size
    for place in np.ndindex(x.shape[:axis]):
        for start in range(0, x.shape[axis], step):
            yield (*place, slice(start, start + step))


def select_in_windows(
    op: str,
    x: Any,
    mask: Any,
    length: int | None,
    padding: HostArray,
    select: Callable[..., HostArray],
) -> HostArray | None:
    """Packs a large ``x`` a part at a time, if that pays. ``select`` is the operation."""
    if x.nbytes <= _WINDOW_BYTES or not isinstance(mask, np.ndarray):
        return None
    flags, host = np.asarray(unbroadcast(mask)), Call(op, backend=CPU._backend(op))
    count = int(np.count_nonzero(flags)) * (x.size // flags.size)
    kept = count if length is None else min(count, length)
    if kept * _FEW_SLICES > x.size and x.nbytes // len(x) * _WINDOW_ROWS > _WINDOW_BYTES:
        return None
    selected: Any = host.empty((count if length is None else length,), padding.dtype)
    selected[kept:] = padding
    done, mask, keys = 0, np.broadcast_to(mask, x.shape), _windows(x)
    while done < kept:
        key = next(keys)
        piece = select(x[key], mask[key])[: kept - done]
        selected[done : done + piece.size] = piece
        done += piece.size
    return np.asarray(selected)


def spread_slices(call: Call, grad: Array, mask: Array, shape: Shape) -> HostArray | None:
    """The gradient of a selection of so few slices that most of its pages stay untouched."""
    dtype, size = dtypes.NATIVE[grad.dtype], math.prod(shape) * grad.dtype.itemsize
    longest = math.prod(shape) // max(unbroadcast(mask).size, 1)  # that a selected slice can be
    if not longest or not stays_untouched(size, grad.size // longest, longest * dtype.itemsize):
        return None
    slices = few_slices(mask, shape)
    if slices is None or math.prod(slices.shape) != grad.size:
        return None
    if not stays_untouched(size, grad.size // slices.inner, slices.inner * dtype.itemsize):
        return None
    dst, values = call.zeros(shape, dtype), call.packed(grad).reshape(slices.shape)
    dst.reshape(slices.outer, -1, slices.inner)[:, slices.positions] = values
    return dst
