"""One call on an OpenCL queue: the verbs of _gpu/runtime.py."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from gradops._core.errors import DeviceError
from gradops._core.plan import Plan
from gradops._core.view import DType, HostArray, Shape
from gradops._gpu.backend import GpuBackend
from gradops._gpu.faults import FAULT, Check
from gradops._gpu.launch import Launch, Walk
from gradops._gpu.layouts import reach_of
from gradops._opencl import loop_limit
from gradops._opencl.commands import Events, Run
from gradops._opencl.ending import in_driver
from gradops._opencl.memory import Bin
from gradops._opencl.queues import QueueState
from gradops._opencl.readers import ends_of_reads

_ZEROED = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
_CONSTANT = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR


def _as_buffer(array: HostArray) -> HostArray:
    """The buffer protocol does not know bfloat16."""
    return array.view(np.uint16) if array.dtype.kind == "V" else array


class OpenCLRuntime:
    """Each command waits for the one before, and the first for the events of the arguments."""

    __slots__ = (
        *("_allocator", "_awaited", "_borrowed", "_commands", "_last", "_state", "_wait_for"),
        *("_watch", "buffers", "can_fail_late", "keeps_results", "layouts", "limits", "op"),
        *("_faults", "plans"),
    )
    defers_checks = False

    def __init__(
        self,
        op: str,
        state: QueueState,
        keeps_results: bool,
        allocator: Any = None,
        buffers: Sequence[Any] = (),
        layouts: tuple[Any, ...] = (),
        awaited: dict[int, cl.Event] | None = None,  # by id
    ) -> None:
        self.op, self.keeps_results = op, keeps_results
        self.buffers, self.layouts = buffers, layouts
        self.plans, self.limits = state.plans, state.limits
        self.can_fail_late = state.programs.watches_loops
        self._state, self._commands, self._allocator = state, state.commands, allocator
        self._awaited = awaited or {}
        self._wait_for: Events = [*self._awaited.values()]
        self._last: Events = []
        self._faults: list[cl.Buffer] = []
        self._watch: cl.Buffer | None = None
        self._borrowed: dict[int, tuple[Bin, cl.Buffer]] = {}  # from the pool, by id

    begin = staticmethod(in_driver.__enter__)

    @property
    def device_name(self) -> str:
        return self._state.name

    def end(self, error: BaseException | None) -> None:
        """Gives a driver's errors the documented types."""
        in_driver.__exit__()
        while self._borrowed:
            self._commands.pool.keep(*self._borrowed.popitem()[1])
        if error is None:
            self._commands.clean_faults += self._faults
            return
        if isinstance(error, MemoryError | cl.MemoryError):
            self._commands.pool.empty()
        if isinstance(error, cl.MemoryError):
            raise MemoryError(f"{self.op}: {error}") from error
        if isinstance(error, cl.Error):
            raise DeviceError(
                f"{self.op}: the OpenCL driver of {self.device_name} failed; try a newer one, or "
                f"use the device 'cpu'. It said: {error}"
            ) from error

    def backend(self, plan: Plan) -> Any:
        return GpuBackend(self, plan)

    def bounds(self, array: Any) -> tuple[int, int, int]:
        if not array.size:
            return 0, 0, 0
        buffer, start = array.base_data, array.offset
        if not hasattr(buffer, "gradops_lease") and (parent := buffer.associated_memobject):
            buffer, start = parent, start + buffer.offset
        low, high = reach_of(array.shape, array.strides, array.dtype)
        return buffer.int_ptr, start + low, start + high

    def compile(self, launch: Launch, group: int, starts: Sequence[int | None]) -> Run:
        state, lanes = self._state, launch.groups * group
        key = launch.program, launch.kernel, group, lanes > self.limits.few_lanes
        if key not in state.kernels:
            state.kernels[key] = state.programs.new_kernel(launch, len(starts), *key[2:])
        kernel, walks_apart = state.kernels[key]
        starts = [0, *starts] if self.can_fail_late else starts  # the loop watch comes first
        arguments: list[Any] = [each for start in starts for each in (None, start or 0)]
        for scalar in launch.scalars:
            is_apart = walks_apart and isinstance(scalar, Walk)
            arguments.append(
                cl.Buffer(state.context, _CONSTANT, hostbuf=bytes(scalar)) if is_apart else scalar
            )
        places = [2 * i for i, start in enumerate(starts) if start is not None]
        return Run(kernel, (lanes,), (group,), arguments, places)

    def allocate(self, size: int, result: tuple[Shape, DType] | None) -> cl.Buffer:
        """Only results come from the caller's allocator, which would hand scratch out again while
        kernels still use it."""
        commands, pool = self._commands, self._commands.pool
        if result and self._allocator is not None:
            return pool.fresh(self._allocator, size)
        if not commands.in_order:
            return pool.fresh(commands.allocate, size)
        borrowed: tuple[Bin, cl.Buffer] = pool.borrow(commands.allocate, size)
        self._borrowed[id(borrowed[1])] = borrowed
        return borrowed[1]

    def new_fault(self, check: Check) -> cl.Buffer:
        """Only a call that fails writes to one, so it serves again with no command to clear it."""
        try:
            fault = self._commands.clean_faults.pop()
        except IndexError:
            fault = cl.Buffer(self._state.context, _ZEROED, hostbuf=bytes(FAULT.size))
        self._faults.append(fault)
        return fault

    def launch(self, compiled: Run, *buffers: Any) -> None:
        if self.can_fail_late:
            # One for the call, so that no allocation can fail after a launch has written.
            self._watch = self._watch or self.allocate(loop_limit.NEW_WATCH.nbytes, None)
            buffers = (self._watch, *buffers)
            self.fill(buffers[0], 0, loop_limit.NEW_WATCH.nbytes, loop_limit.NEW_WATCH)
        self._last = [self._commands.launch(compiled, buffers, self._wait_for)]
        self._wait_for = [] if self._commands.in_order else self._last
        if self.can_fail_late:
            self._wait_for = self._last  # or Rusticl may still report the launch as running
            self.read(buffers[0], 0, watch := np.empty_like(loop_limit.NEW_WATCH))
            loop_limit.check(self.op, watch)

    def fill(self, buffer: Any, start: int, size: int, pattern: HostArray) -> None:
        self._last = [self._commands.fill(buffer, start, size, _as_buffer(pattern), self._wait_for)]
        self._wait_for = [] if self._commands.in_order else self._last

    def write(self, buffer: Any, start: int, src: HostArray) -> None:
        # It is into scratch, so the events of the arguments do not concern it.
        self._commands.write(buffer, start, _as_buffer(src), self._last)

    def read(self, buffer: Any, start: int, dst: HostArray) -> None:
        self._commands.read(buffer, start, _as_buffer(dst), self._wait_for)
        self._commands.submit_foreign(self.op, [*self._awaited.values()])  # one may have failed

    def read_later(self, buffer: Any, start: int, size: int, aside: bool) -> Callable[[], bytes]:
        commands, after = self._commands, self._last
        if aside:  # only once the later kernels are on their way
            return lambda: commands.read_later(buffer, start, size, after, True)()
        return commands.read_later(buffer, start, size, self._wait_for, False)

    def export(
        self, buffer: Any, starts: Sequence[int], shape: Shape, strides: Shape, dtype: DType
    ) -> tuple[Array, ...]:
        if borrowed := self._borrowed.pop(id(buffer), None):
            certain = None if self._awaited else self._last  # what it waited for may yet fail
            buffer = self._commands.pool.lease(borrowed[0], borrowed[1], certain)
        size, context, queue = math.prod(shape), self._state.context, self._state.queue
        # The checked constructor takes ten times as long, and keywords twice. The last five are
        # private to PyOpenCL, which is why pyproject.toml bounds its version from above.
        arrays = []
        for start in starts:
            array = Array(
                None, shape, dtype, "C", self._allocator, buffer, start, strides, self._last[:],
                None, True, size, context, queue,
            )  # fmt: skip
            arrays.append(array)
        return tuple(arrays)

    def await_readers(self, buffer: Any) -> None:
        if ends := ends_of_reads(buffer, self._commands):
            self._wait_for = self._wait_for + ends

    def commit(self, out: Array) -> None:
        """The last event follows those that were awaited, so it stands for them. PyOpenCL's
        ``add_event`` keeps them all, and blocks once there are a dozen."""
        awaited, events = self._awaited if self._last else (), out.events
        events += self._last
        for earlier in events[:-1]:
            if id(earlier) in awaited:
                try:  # noqa: SIM105 (a context manager would show in a small call)
                    events.remove(earlier)
                except ValueError:  # another thread has removed it
                    pass
