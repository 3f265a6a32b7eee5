"""An array while a call is planned: its layout, and where a step will find its memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = NDArray[Any]
Value: TypeAlias = Any  # what a step will be given: an ``Operand``, a ``View`` or a constant


@dataclass(slots=True, eq=False)
class Buffer:
    """``memory`` is a NumPy array on the host, and the runtime's own handle on a device."""

    memory: Value
    on_host: bool
    address: int = 0  # a number with its alignment; on the host, 0 if its elements are aligned
    origin: int = 0  # bytes from the start of its allocation
    writeable: bool = True
    # The rest is for arguments.
    given: Value = None  # the caller's own object
    flags: int = 0  # of its word in the signature
    relation: int = 0  # of its bytes to those of ``out``


def packed_strides(shape: Shape, itemsize: int) -> Shape:
    strides: Shape = ()
    for length in shape[::-1]:
        strides, itemsize = (itemsize, *strides), itemsize * length
    return strides


def unless_packed(shape: Shape, strides: Shape, itemsize: int) -> Shape | None:
    """``strides``, or ``None`` if they are those of a C-contiguous array."""
    if strides == (wanted := packed_strides(shape, itemsize)):
        return None
    axes = zip(shape, strides, wanted, strict=True)
    packed = all(have == want or length == 1 for length, have, want in axes)
    return None if packed or 0 in shape else strides


class View:
    """``start`` is the first element's distance in bytes from the start of the buffer."""

    __slots__ = ("_strides", "buffer", "dtype", "is_sliced", "on_host", "shape", "size", "start")

    def __init__(
        self,
        buffer: Buffer,
        shape: Shape,
        dtype: DType,
        start: int = 0,
        strides: Shape | None = None,  # ``None`` if it is known to be C-contiguous
    ) -> None:
        self.buffer, self.on_host, self.start = buffer, buffer.on_host, start
        self.shape, self.size, self.dtype = shape, math.prod(shape), dtype
        self._strides, self.is_sliced = strides, bool(strides)

    @property
    def strides(self) -> Shape:
        if self._strides is None:
            self._strides = packed_strides(self.shape, self.dtype.itemsize)
        return self._strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def address(self) -> int:
        return self.buffer.address + self.start

    @property
    def is_contiguous(self) -> bool:
        return not (self.is_sliced and unless_packed(self.shape, self.strides, self.dtype.itemsize))

    @property
    def is_packed(self) -> bool:
        """C-contiguous, aligned and in native byte order."""
        if self.on_host:
            is_aligned = not self.buffer.address and self.dtype.isnative
        else:  # a complex array need only be aligned as its parts
            is_aligned = not (self.buffer.address | self.start) % self.dtype.itemsize
        return is_aligned and (not self.is_sliced or self.is_contiguous)

    def restride(self, shape: Shape, strides: Shape, dtype: DType | None = None) -> "View":
        """Another view from the same first element."""
        return View(self.buffer, shape, dtype or self.dtype, self.start, strides)

    def reshape(self, shape: Shape) -> "View":
        """Of a contiguous array."""
        return View(self.buffer, shape, self.dtype, self.start)

    def transpose(self, axes: Shape) -> "View":
        if axes == tuple(range(self.ndim)):
            return self
        shape, strides = self.shape, self.strides
        return self.restride(tuple([shape[k] for k in axes]), tuple([strides[k] for k in axes]))

    def part(self, first: int, shape: Shape) -> "View":
        """A contiguous view that starts ``first`` elements further on."""
        return View(self.buffer, shape, self.dtype, self.start + first * self.dtype.itemsize)

    def window(self, axis: int, start: int, stop: int) -> "View":
        """The positions from ``start`` to ``stop`` along one axis."""
        shape, strides = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :]), self.strides
        return View(self.buffer, shape, self.dtype, self.start + start * strides[axis], strides)

    def flip(self, axis: int) -> "View":
        last, strides = self.window(axis, self.shape[axis] - 1, self.shape[axis]), self.strides
        return last.restride(self.shape, (*strides[:axis], -strides[axis], *strides[axis + 1 :]))

    def pinned(self) -> "View":
        """With plain integers, for a plan that could serve no other sizes anyway."""
        shape, strides = tuple(map(int, self.shape)), tuple(map(int, self.strides))
        return View(self.buffer, shape, self.dtype, int(self.start), strides)

    def unbroadcast(self) -> "View":
        """With each zero-stride axis cut to length 1."""
        if not self.is_sliced or all(self.strides):
            return self
        axes = zip(self.shape, self.strides, strict=True)
        return self.restride(tuple([n if step else min(n, 1) for n, step in axes]), self.strides)


def span_of(x: View) -> tuple[int, int]:
    """In elements of the memory that it reaches across: where its first lies, and their number."""
    reaches = [
        (n - 1) * step // x.dtype.itemsize for n, step in zip(x.shape, x.strides, strict=True)
    ]
    return -sum(min(each, 0) for each in reaches), sum(map(abs, reaches)) + 1


@dataclass(slots=True)
class Pieces:
    """A sequence of arrays. On the host a few may stand for all, so any count shares a plan."""

    distinct: list[View | None]
    count: int
    memory: Value = None  # the tuple of them, if ``distinct`` are not all
    given: Value = None
    spacing: int | None = None  # the bytes from each to the next, if that never varies
    arrays: Value = None  # the tuple of them as they were read, on any device
    places: Sequence[int] = ()  # of the ``distinct`` ones in this call, for messages

    def entries(self) -> list[View | None]:
        """Of an ``out``."""
        if self.memory is None or (like := self.distinct[0]) is None:
            return self.distinct
        own = like.buffer
        flags = True, own.address, 0, own.writeable
        return [
            View(
                Buffer(self.memory[i], *flags, self.given[i], own.flags, own.relation),
                like.shape,
                like.dtype,
                strides=like.strides if like.is_sliced else None,
            )
            for i in range(self.count)
        ]
