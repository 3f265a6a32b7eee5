"""Masks on the host, with no packed copy of a large view and no writing of many zeros.

The best way depends on the mask's values, so a step of the plan picks it, and makes a further call.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from gradops._core import dtypes, pages
from gradops._core.call import Call, of_x_shape
from gradops._core.checks import ShapeLike
from gradops._core.layout import pad_rank
from gradops._core.operation import dispatcher
from gradops._core.view import HostArray, Shape, View
from gradops._ext.common import cache
from gradops._ops.indexing import gather_on_host, is_unpacked_on_host
from gradops._ops.selecting import compress, selected, spread

_PACKED_AT_ONCE = 64 << 10  # bytes whose copy takes less time than to pick another way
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


def _distinct(mask: HostArray) -> HostArray:
    return mask[(*[slice(None if step else 1) for step in mask.strides], ...)]


def _few_slices(mask: HostArray, shape: Shape) -> Slices | None:
    flags = _distinct(mask)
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


def _plan_slices(
    call: Call, x: ArrayLike, at: ArrayLike, taken: ShapeLike, size: int, fill_value: Any, out: Any
) -> Any:
    array, positions = call.array("x", x), call.array("mask", at)
    dst, shape = call.result(out), cast(Shape, taken)
    if count := math.prod(shape):
        source = array.reshape((shape[0], array.size // (shape[0] * shape[2]), shape[2]))
        gather_on_host(call, source if array.is_packed else array, positions, dst.part(0, shape))
    if count < size:
        padding = call.scalar("fill_value", fill_value, dst.dtype)
        call.backend.fill(dst.part(count, (size - count,)), padding)
    return call.finish(dst)


_select_slices = dispatcher("masked_select", _plan_slices, selected)
_compress = dispatcher("masked_select", compress, selected)
_spread = dispatcher("masked_select_grad", spread, of_x_shape)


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


def _select_in_windows(
    x: HostArray, mask: HostArray, size: int | None, padding: HostArray
) -> HostArray | None:
    """Packs a large ``x`` a part at a time, if that pays."""
    flags = _distinct(mask)
    count = int(np.count_nonzero(flags)) * (x.size // flags.size)
    kept = count if size is None else min(count, size)
    if kept * _FEW_SLICES > x.size and x.nbytes // len(x) * _WINDOW_ROWS > _WINDOW_BYTES:
        return None
    result: HostArray = cache.empty(count if size is None else size, padding.dtype)
    result[kept:] = padding
    done, mask, keys = 0, np.broadcast_to(mask, x.shape), _windows(x)
    while done < kept:
        part = x[key := next(keys)]
        piece = select_from_view(part, mask[key], part.shape, None, padding, None)[: kept - done]
        result[done : done + piece.size] = piece
        done += piece.size
    return result


def is_large_view(x: View, mask: View, shape: Shape) -> bool:
    is_view = mask.on_host and is_unpacked_on_host(x)
    return is_view and x.nbytes > _PACKED_AT_ONCE and x.size == math.prod(shape)


def select_from_view(
    x: HostArray, mask: HostArray, shape: Shape, size: int | None, padding: HostArray, out: Any
) -> Any:
    if slices := _few_slices(mask, shape):
        length = count = math.prod(slices.shape)
        if size is None or count <= (length := size):
            return _select_slices((x, slices.positions, slices.shape, length, padding, out), {})
    is_large = x.nbytes > _WINDOW_BYTES
    result = _select_in_windows(x.reshape(shape), mask, size, padding) if is_large else None
    if result is None:
        return _compress((x, mask, size, padding, out), {})
    return result if out is None else _compress((result, True, result.size, 0, out), {})


def may_leave_pages(grad: View, mask: View, shape: Shape) -> bool:
    """Whether a selection might be of so few slices that its gradient hardly touches a page."""
    if not pages.stays_untouched(size := math.prod(shape) * grad.dtype.itemsize, 0, 0):
        return False
    longest = math.prod(shape) // mask.unbroadcast().size  # that a selected slice can be
    return pages.stays_untouched(size, grad.size // longest, longest * grad.dtype.itemsize)


def spread_into_zeros(grad: HostArray, mask: HostArray, shape: Shape, size: int | None) -> Any:
    slices, nbytes = _few_slices(mask, shape), math.prod(shape) * grad.itemsize
    if (
        slices is None
        or math.prod(slices.shape) != grad.size
        or not pages.stays_untouched(
            nbytes, grad.size // slices.inner, slices.inner * grad.itemsize
        )
    ):
        return _spread((grad, mask, shape, size, None), {})
    dst = pages.zeros(shape, dtypes.NATIVE[grad.dtype])
    dst.reshape(slices.outer, -1, slices.inner)[:, slices.positions] = grad.reshape(slices.shape)
    return dst
