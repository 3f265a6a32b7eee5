"""Masks on the host, with no packed copy of a large view and no writing of many zeros."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import Array, HostArray, Shape
from gradops._core.call import Call
from gradops._core.layout import pad_rank, unbroadcast, window
from gradops._core.pages import stays_untouched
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
    """``dst`` may have any length."""
    count = math.prod(slices.shape)
    taken = dst if count == dst.size else call.empty((count,), dst.dtype)
    if count:
        gather_on_host(call, x, slices.positions, taken.reshape(slices.shape))
    if taken is not dst and dst.size:
        call.backend.fill(dst, padding)
        if kept := min(count, dst.size):
            call.backend.copy(window(taken, 0, 0, kept), window(dst, 0, 0, kept))


def select_in_windows(
    call: Call, x: Any, mask: Any, select: Callable[..., HostArray]
) -> HostArray | None:
    """Packs a few rows of ``x`` at a time, if it has many. ``select`` is the operation."""
    if x.nbytes <= _WINDOW_BYTES or (step := _WINDOW_BYTES * len(x) // x.nbytes) < _WINDOW_ROWS:
        return None
    flags = np.asarray(unbroadcast(mask))
    count = int(np.count_nonzero(flags)) * (x.size // flags.size)
    dst, mask = call.empty((count,), dtypes.NATIVE[x.dtype]), np.broadcast_to(mask, x.shape)
    done = 0
    for start in range(0, len(x), step):
        piece = select(x[start : start + step], mask[start : start + step])
        np.asarray(dst)[done : done + piece.size] = piece
        done += piece.size
    return np.asarray(dst)


def spread_slices(call: Call, grad: Array, mask: Array, shape: Shape) -> HostArray | None:
    """The gradient of a selection of so few slices that most of its pages stay untouched."""
    dtype, size = dtypes.NATIVE[grad.dtype], math.prod(shape) * grad.dtype.itemsize
    if not stays_untouched(size, 1, grad.size * dtype.itemsize):
        return None
    slices = few_slices(mask, shape)
    if slices is None or math.prod(slices.shape) != grad.size:
        return None
    if not stays_untouched(size, grad.size // slices.inner, slices.inner * dtype.itemsize):
        return None
    dst, values = call.zeros(shape, dtype), call.packed(grad).reshape(slices.shape)
    dst.reshape(slices.outer, -1, slices.inner)[:, slices.positions] = values
    return dst
