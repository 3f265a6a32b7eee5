"""Views of device memory. Building a PyOpenCL array costs as much as a launch, so these are used
within a call, and PyOpenCL's only at its ends."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl

from gradops._core.backend import DType, Shape
from gradops._core.layout import permute

# The widest access that any kernel makes: eight 8-byte items.
MAX_ALIGNMENT = 64


@lru_cache(maxsize=1024)
def packed_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length or 1
    return tuple(reversed(strides))


@lru_cache(maxsize=1024)
def unless_packed(shape: Shape, strides: Shape, itemsize: int) -> Shape | None:
    """``strides``, or ``None`` if they are those of a C-contiguous array."""
    axes = zip(shape, strides, packed_strides(shape, itemsize), strict=True)
    packed = 0 in shape or all(length == 1 or have == want for length, have, want in axes)
    return None if packed else strides


def alignment_of(*sizes: int) -> int:
    """The largest power of two, up to MAX_ALIGNMENT, that divides them all."""
    return math.gcd(MAX_ALIGNMENT, *sizes)


def base_address(buffer: Any) -> int:
    """Where a buffer starts, as far as alignment goes: drivers align all but the host's memory."""
    if buffer is None or not buffer.flags & cl.mem_flags.USE_HOST_PTR:
        return 0
    address: int = buffer.get_host_array((1,), np.uint8).ctypes.data
    return address


class View:
    """``start`` is the first element's distance in bytes from the start of ``buffer``, and
    ``address`` a number with that element's alignment. An empty view may have no buffer."""

    __slots__ = ("_strides", "address", "buffer", "dtype", "shape", "size", "start")

    def __init__(
        self,
        buffer: Any,
        shape: Shape,
        size: int,
        dtype: DType,
        start: int = 0,
        address: int = 0,
        strides: Shape | None = None,  # from ``unless_packed``
    ) -> None:
        self.buffer = buffer
        self.shape = shape
        self.size = size
        self.dtype = dtype
        self.start = start
        self.address = address
        self._strides = strides

    @property
    def strides(self) -> Shape:
        return self._strides or packed_strides(self.shape, self.dtype.itemsize)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_packed(self) -> bool:
        # A complex array need only be aligned as its parts.
        return self._strides is None and not (self.address | self.start) % self.dtype.itemsize

    @property
    def bounds(self) -> tuple[int, int, int]:
        if not self.size:
            return 0, 0, 0
        buffer, start = self.buffer, self.start
        if parent := buffer.associated_memobject:
            buffer, start = parent, self.offset
        if self._strides is None:
            return buffer.int_ptr, start, start + self.size * self.dtype.itemsize
        reaches = [(n - 1) * step for n, step in zip(self.shape, self._strides, strict=True)]
        low = start + sum(min(reach, 0) for reach in reaches)
        return buffer.int_ptr, low, low + sum(map(abs, reaches)) + self.dtype.itemsize

    @property
    def offset(self) -> int:
        return self.start + (0 if self.buffer is None else int(self.buffer.offset))

    @property
    def writeable(self) -> bool:
        return self.buffer is None or not self.buffer.flags & cl.mem_flags.READ_ONLY

    def restride(self, shape: Shape, strides: Shape, /) -> "View":
        size, kept = math.prod(shape), unless_packed(shape, strides, self.dtype.itemsize)
        return View(self.buffer, shape, size, self.dtype, self.start, self.address, kept)

    def reshape(self, shape: Shape, /) -> "View":
        return View(self.buffer, shape, self.size, self.dtype, self.start, self.address)

    def transpose(self, axes: Shape, /) -> "View":
        return self.restride(permute(self.shape, axes), permute(self.strides, axes))

    def part(self, first: int, shape: Shape) -> "View":
        """A packed view that starts ``first`` elements further on."""
        distance = first * self.dtype.itemsize
        start, address = self.start + distance, self.address + distance
        return View(self.buffer, shape, math.prod(shape), self.dtype, start, address)
