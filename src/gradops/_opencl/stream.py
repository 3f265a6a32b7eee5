"""The commands of one call, in order, and the memory that they use."""

from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from gradops._core import dtypes
from gradops._core.backend import DType, HostArray, Shape
from gradops._core.errors import DeviceError
from gradops._opencl.array import View
from gradops._opencl.plan import Launch
from gradops._opencl.programs import Kernel
from gradops._opencl.runtime import Runtime

_NEED_FLOAT64 = (dtypes.FLOAT64, np.dtype(np.complex128))


def _as_bytes(array: HostArray) -> HostArray:
    """The buffer protocol does not know bfloat16."""
    return array.reshape(-1).view(np.uint8)


class Stream:
    """Each command waits for the one before, and the first for the events of the arguments."""

    def __init__(self, op: str, runtime: Runtime, resident: bool, allocator: Any = None) -> None:
        self.op = op
        self.runtime = runtime
        self.limits = runtime.limits
        self.resident = resident
        self.allocator = allocator
        self.wait_for: list[cl.Event] = []
        self.last: cl.Event | None = None

    def check_dtype(self, dtype: DType) -> None:
        if not self.limits.float64 and dtype in _NEED_FLOAT64:
            raise DeviceError(
                f"{self.op}: {dtype} needs float64, which {self.runtime.name} does not have; "
                "use a 32-bit dtype, or the device 'cpu'"
            )

    def scratch(self, shape: Shape, dtype: DType, allocator: Any = None) -> View:
        view, runtime = View(None, shape, dtype), self.runtime
        size = view.size * dtype.itemsize
        if size and allocator is None:
            view.buffer = runtime.pool.take(runtime.allocate, size, runtime.in_order)
        elif size:
            view.buffer = runtime.pool.fresh(allocator, size)
        return view

    def kernel(self, launch: Launch) -> Kernel:
        return self.runtime.programs.kernel(launch, self.limits)

    def launch(self, launch: Launch, *arrays: View | None) -> None:
        arguments: list[Any] = []
        for array in arrays:
            arguments += (None, 0) if array is None else (array.buffer, array.start)
        arguments += launch.scalars
        queue = self.runtime.queue
        self._issued(self.kernel(launch).enqueue(queue, launch.groups, arguments, self.wait_for))

    def repeat(self, dst: View, value: HostArray) -> None:
        """Set every element of the packed ``dst``."""
        size, queue = dst.size * dst.dtype.itemsize, self.runtime.queue
        pattern = _as_bytes(value)
        self._issued(
            cl.enqueue_fill_buffer(queue, dst.buffer, pattern, dst.start, size, self.wait_for)
        )

    def upload(self, src: HostArray, dst: View) -> None:
        """Both are packed. The host's array has been read when this returns."""
        # An upload into new memory depends on nothing, so it is not part of the chain.
        cl.enqueue_copy(self.runtime.queue, dst.buffer, _as_bytes(src), dst_offset=dst.start)

    def download(self, src: View, dst: HostArray | None = None) -> HostArray:
        """Both are packed."""
        if dst is None:
            dst = np.empty(src.shape, src.dtype)
        if src.size:
            queue, host = self.runtime.queue, _as_bytes(dst)
            cl.enqueue_copy(queue, host, src.buffer, src_offset=src.start, wait_for=self.wait_for)
        return dst

    def publish(self, view: View, starts: range) -> list[Array]:
        """PyOpenCL arrays like ``view``, one at each of ``starts``."""
        queue, context, allocator = self.runtime.queue, self.runtime.context, self.allocator
        shape, dtype, strides, size = view.shape, view.dtype, view.strides, view.size
        buffer, events = view.buffer, [] if self.last is None else [self.last]
        # The checked constructor takes ten times as long, and keywords twice.
        return [
            Array(
                None, shape, dtype, "C", allocator, buffer, start, strides, events[:],
                None, True, size, context, queue,
            )
            for start in starts
        ]  # fmt: skip

    def _issued(self, event: cl.Event) -> None:
        self.last = event
        self.wait_for = [] if self.runtime.in_order else [event]
