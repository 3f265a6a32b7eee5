"""The commands of one call, in order, and the memory that they use."""

import math
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from gradops._core import dtypes
from gradops._core.backend import DType, HostArray, Shape
from gradops._core.errors import DeviceError
from gradops._opencl import loop_limit
from gradops._opencl.array import View
from gradops._opencl.plan import Launch, Walk
from gradops._opencl.programs import Kernel
from gradops._opencl.runtime import Runtime

FILL_LIMIT = 1 << 31  # bytes into a buffer, from which NVIDIA's own fill hangs or faults
_NEED_FLOAT64 = (dtypes.FLOAT64, np.dtype(np.complex128))


def _as_buffer(array: HostArray) -> HostArray:
    """The buffer protocol does not know bfloat16."""
    return array.view(np.uint16) if array.dtype.kind == "V" else array


def supersede_events(array: Array, awaited: Container[int], event: cl.Event) -> None:
    """``event`` follows those whose ids are ``awaited``, so it stands for them. PyOpenCL's
    ``add_event`` keeps them all, and blocks once there are a dozen."""
    array.events.append(event)
    for earlier in [each for each in array.events if id(each) in awaited]:
        with suppress(ValueError):  # another thread has removed it
            array.events.remove(earlier)


class Stream:
    """Each command waits for the one before, and the first for the events of the arguments."""

    __slots__ = (
        "_watch",
        "allocator",
        "awaited",
        "can_fail_late",
        "commands",
        "last",
        "limits",
        "op",
        "resident",
        "runtime",
        "wait_for",
    )

    def __init__(self, op: str, runtime: Runtime, resident: bool, allocator: Any = None) -> None:
        self.op = op
        self.runtime = runtime
        self.commands = runtime.commands
        self.limits = runtime.limits
        self.can_fail_late = runtime.programs.watches_loops
        self.resident = resident
        self.allocator = allocator
        self.awaited: dict[int, cl.Event] = {}  # the events of the arguments, by id
        self.wait_for: list[cl.Event] = []
        self.last: cl.Event | None = None
        self._watch: View | None = None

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
            buffer = self.commands.take(size * dtype.itemsize)
        else:
            allocate = self.commands.allocate if allocator is None else allocator
            buffer = runtime.pool.fresh(allocate, size * dtype.itemsize)
        return View(buffer, shape, size, dtype)

    def kernel(self, launch: Launch, arrays: int) -> Kernel:
        runtime, group = self.runtime, launch.group or self.limits.group
        optimise = launch.groups * group > self.limits.few_lanes
        key = (launch.program, launch.kernel, group, optimise)
        kernel = runtime.kernels.get(key)
        if kernel is None:
            kernel = runtime.programs.new_kernel(launch, arrays, group, optimise)
            runtime.kernels[key] = kernel
        return kernel

    def launch(self, launch: Launch, *arrays: View | None) -> None:
        kernel, walks_apart = self.kernel(launch, len(arrays))
        group = launch.group or self.limits.group
        arguments: list[Any] = []
        if watch := self.can_fail_late and self._loop_watch():
            arguments += watch.buffer, watch.start
        for array in arrays:
            arguments += (None, 0) if array is None else (array.buffer, array.start)
        arguments += map(self._in_buffer, launch.scalars) if walks_apart else launch.scalars
        lanes = (launch.groups * group,)
        self._issued(self.commands.launch(kernel, lanes, (group,), arguments, self.wait_for))
        if watch:
            loop_limit.check(self.op, self.download(watch))

    def repeat(self, dst: View, value: HostArray) -> None:
        """Set every element of the packed ``dst``."""
        size, pattern = dst.size * dst.dtype.itemsize, _as_buffer(value)
        if dst.offset + size < FILL_LIMIT:
            self._issued(self.commands.fill(dst.buffer, dst.start, size, pattern, self.wait_for))
            return
        from gradops._opencl.copy import copy  # which imports this module

        one = self.scratch((), dst.dtype)
        self.repeat(one, value)
        copy(self, one, dst)

    def upload(self, src: HostArray, dst: View) -> None:
        """Both are packed. The host's array has been read when this returns."""
        # An upload into new memory depends on nothing, so it is not part of the chain.
        self.commands.write(dst.buffer, dst.start, _as_buffer(src))

    def download(self, src: View, dst: HostArray | None = None) -> HostArray:
        """Both are packed."""
        if dst is None:
            dst = np.empty(src.shape, src.dtype)
        if src.size:
            self.commands.read(src.buffer, src.start, _as_buffer(dst), self.wait_for)
        return dst

    def answer(self, src: View) -> HostArray:
        """``download`` of a verdict or count, after which no kernel can go out of bounds even if it
        was planned for another one."""
        dst = np.empty(src.shape, src.dtype)
        self.commands.read(src.buffer, src.start, dst, self.wait_for, True)
        return dst

    def publish(self, view: View, starts: Iterable[int]) -> list[Array]:
        """PyOpenCL arrays like ``view``, one at each of ``starts``."""
        make, events = self.runtime.array, [] if self.last is None else [self.last]
        buffer, shape, dtype, strides = view.buffer, view.shape, view.dtype, view.strides
        return [
            make(buffer, shape, dtype, start, strides, view.size, events[:], self.allocator)
            for start in starts
        ]

    def _loop_watch(self) -> View:
        if self._watch is None:
            self._watch = self.scratch((), dtypes.INT64)
            self.repeat(self._watch, loop_limit.NEW_WATCH)
        return self._watch

    def _in_buffer(self, scalar: Any) -> Any:
        if not isinstance(scalar, Walk):
            return scalar
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.runtime.context, flags, hostbuf=bytes(scalar))

    def _issued(self, event: cl.Event) -> None:
        self.last = event
        self.wait_for = [] if self.runtime.in_order else [event]
