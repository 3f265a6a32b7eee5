"""A CUDA array of any library, as a call sees it, and what gradops asks of that library."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from gradops._core.backend import DeviceLayout
from gradops._core.view import DType, Shape, packed_strides


class Library(Protocol):
    """Between ``enter`` and ``leave``, the GPU's primary context is current."""

    name: str

    def enter(self, gpu: int) -> tuple[int, Any]:
        """The current stream of this thread on that GPU, and what ``leave`` takes if it is due."""

    def leave(self, previous: Any) -> None: ...

    def empty(self, shape: Shape, dtype: DType) -> tuple[Any, int]:
        """A packed array for that stream, and its address."""

    def rows(self, block: Any, count: int, shape: Shape) -> Sequence[Any]:
        """An array for each slice of a new one along its first axis."""

    def note_write(self, out: Any) -> None: ...

    def explain(self, op: str, error: BaseException) -> None:
        """It may raise another error in the place of one of the library's."""


class CudaArray:
    __slots__ = ("address", "gpu", "is_checked", "layout", "library", "owner")

    def __init__(
        self,
        library: Library,
        gpu: int,
        address: int,
        layout: DeviceLayout,
        owner: Any,
        is_checked: bool = False,
    ) -> None:
        """``is_checked`` says that an earlier call has checked the index, the offsets or the mask
        of any call that takes this."""
        self.library = library
        self.gpu = gpu
        self.address = address
        self.layout = layout
        self.owner = owner
        self.is_checked = is_checked

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    @property
    def strides(self) -> Shape:
        return self.layout.strides or packed_strides(self.shape, self.dtype.itemsize)

    @property
    def size(self) -> int:
        return math.prod(self.shape)
