"""The commands of one call, in order, and the memory that they use."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from gradops._core import dtypes
from gradops._core.backend import DType, HostArray, Shape
from gradops._core.errors import DeviceError
from gradops._opencl.array import View
from gradops._opencl.plan import Launch
from gradops._opencl.runtime import Runtime

_NEED_FLOAT64 = (dtypes.FLOAT64, np.dtype(np.complex128))


def _as_buffer(array: HostArray) -> HostArray:
    """The buffer protocol does not know bfloat16."""
    return array.view(np.uint16) if array.dtype.kind == "V" else array


class Stream:
    """Each command waits for the one before, and the first for the events of the arguments."""

    __slots__ = ("allocator", "last", "limits", "op", "resident", "runtime", "wait_for")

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
        runtime, size = self.runtime, math.prod(shape)
        if not size:
            buffer = None
        elif allocator is None and runtime.in_order:
            buffer = runtime.pool.take(runtime.allocate, size * dtype.itemsize)
        else:
            allocate = runtime.allocate if allocator is None else allocator
            buffer = runtime.pool.fresh(allocate, size * dtype.itemsize)
        return View(buffer, shape, size, dtype)

    def kernel(self, launch: Launch, arrays: int) -> cl.Kernel:
        runtime, group = self.runtime, launch.group or self.limits.group
        optimise = launch.groups * group > runtime.programs.few_lanes
        key = (launch.program, launch.kernel, group, optimise)
        kernel = runtime.kernels.get(key)
        if kernel is None:
            kernel = runtime.programs.new_kernel(launch, arrays, group, optimise)
            runtime.kernels[key] = kernel
        return kernel

    def launch(self, launch: Launch, *arrays: View | None) -> None:
        runtime, group = self.runtime, launch.group or self.limits.group
        kernel = self.kernel(launch, len(arrays))
        arguments: list[Any] = []
        for array in arrays:
            arguments += (None, 0) if array is None else (array.buffer, array.start)
        with runtime.lock:
            kernel.set_args(*arguments, *launch.scalars)
            event = cl.enqueue_nd_range_kernel(
                runtime.queue, kernel, (launch.groups * group,), (group,), None, self.wait_for
            )
        self._issued(event)

    def repeat(self, dst: View, value: HostArray) -> None:
        """Set every element of the packed ``dst``."""
        size, queue = dst.size * dst.dtype.itemsize, self.runtime.queue
        with self.runtime.lock:
            event = cl.enqueue_fill_buffer(
                queue, dst.buffer, _as_buffer(value), dst.start, size, self.wait_for
            )
        self._issued(event)

    def upload(self, src: HostArray, dst: View) -> None:
        """Both are packed. The host's array has been read when this returns."""
        # An upload into new memory depends on nothing, so it is not part of the chain.
        with self.runtime.lock:
            cl.enqueue_copy(self.runtime.queue, dst.buffer, _as_buffer(src), dst_offset=dst.start)

    def download(self, src: View, dst: HostArray | None = None) -> HostArray:
        """Both are packed."""
        if dst is None:
            dst = np.empty(src.shape, src.dtype)
        if src.size:
            queue, host, events = self.runtime.queue, _as_buffer(dst), self.wait_for
            with self.runtime.lock:
                cl.enqueue_copy(queue, host, src.buffer, src_offset=src.start, wait_for=events)
        return dst

    def publish(self, view: View, starts: Iterable[int]) -> list[Array]:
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
