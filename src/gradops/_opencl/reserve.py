"""Scratch that is taken before a primitive writes anything, so that it cannot run out halfway."""

import math
from collections.abc import Callable
from typing import Any

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl.array import View
from gradops._opencl.plan import Launch, ceil_div
from gradops._opencl.stream import Stream


class Reserve(Stream):
    """Stands in for a stream through several steps. Each step's n-th scratch is the same buffer."""

    __slots__ = ("_buffers", "_rehearses", "_sizes", "_stream", "_taken")

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream.op, stream.runtime, stream.resident)
        self.limits, self._stream = stream.limits, stream
        self._sizes: dict[int, int] = {}  # in words
        self._buffers: list[Any] = []
        self._rehearses, self._taken = False, 0

    def rehearse(self, step: Callable[[Stream], None]) -> None:
        """Builds its kernels and notes its scratch."""
        self._rehearses, self._taken = True, 0
        step(self)

    def perform(self, step: Callable[[Stream], None]) -> None:
        """The first takes the scratch of all that were rehearsed."""
        if not self._sizes:
            self.rehearse(step)
        if not self._buffers:
            take = self._stream.scratch
            self._buffers = [take((size,), dtypes.UINT64).buffer for size in self._sizes.values()]
        self._rehearses, self._taken = False, 0
        step(self)

    def scratch(self, shape: Shape, dtype: DType, allocator: Any = None) -> View:
        place, size = self._taken, math.prod(shape)
        self._taken += 1
        if not self._rehearses:
            return View(self._buffers[place], shape, size, dtype)
        words = ceil_div(size * dtype.itemsize, dtypes.UINT64.itemsize)
        self._sizes[place] = max(self._sizes.get(place, 0), words)
        return View(None, shape, size, dtype)

    def launch(self, launch: Launch, *arrays: View | None) -> None:
        if self._rehearses:
            self._stream.kernel(launch, len(arrays))
        else:
            self._stream.launch(launch, *arrays)
