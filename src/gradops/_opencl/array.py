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

    __slots__ = ("address", "buffer", "dtype", "shape", "size", "start", "strides")

    def __init__(
        self,
        buffer: Any,
        shape: Shape,
        dtype: DType,
        strides: Shape | None = None,
        start: int = 0,
        address: int = 0,
    ) -> None:
        self.buffer = buffer
        self.shape = shape
        self.dtype = dtype
        self.strides = packed_strides(shape, dtype.itemsize) if strides is None else strides
        self.start = start
        self.address = address
        self.size = math.prod(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_packed(self) -> bool:
        if self.address % self.dtype.itemsize:  # a complex array need only be aligned as its parts
            return False
        expected = packed_strides(self.shape, self.dtype.itemsize)
        return self.strides == expected or all(
            length == 1 or have == want or not self.size
            for length, have, want in zip(self.shape, self.strides, expected, strict=True)
        )

    @property
    def storage(self) -> int:
        if self.buffer is None:
            return 0
        pointer: int = (self.buffer.associated_memobject or self.buffer).int_ptr
        return pointer

    @property
    def offset(self) -> int:
        return self.start + (0 if self.buffer is None else int(self.buffer.offset))

    @property
    def writeable(self) -> bool:
        return self.buffer is None or not self.buffer.flags & cl.mem_flags.READ_ONLY

    def restride(self, shape: Shape, strides: Shape | None, /) -> "View":
        return View(self.buffer, shape, self.dtype, strides, self.start, self.address)

    def reshape(self, shape: Shape, /) -> "View":
        return View(self.buffer, shape, self.dtype, None, self.start, self.address)

    def transpose(self, axes: Shape, /) -> "View":
        return self.restride(permute(self.shape, axes), permute(self.strides, axes))

    def shifted(self, distance: int) -> "View":
        """The same shape, ``distance`` bytes further on."""
        start, address = self.start + distance, self.address + distance
        return View(self.buffer, self.shape, self.dtype, self.strides, start, address)
