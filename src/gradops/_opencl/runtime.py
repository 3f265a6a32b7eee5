"""What is kept for a command queue from one call to the next."""

import os
import threading
import weakref
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from gradops._core.backend import DType, Shape
from gradops._core.errors import DeviceError
from gradops._opencl import fork
from gradops._opencl.commands import Commands, Events
from gradops._opencl.ending import in_driver
from gradops._opencl.memory import pool_for
from gradops._opencl.plan import MAX_GROUP, Limits, Program, floor_power_of_two
from gradops._opencl.programs import Kernel, Programs

# PyOpenCL's queues cannot be weakly referenced, so the number that are kept alive is bounded.
REMEMBERED_QUEUES = 64

# A driver for processors takes up to a second to optimise a kernel, which a launch of no more
# lanes than this would not earn back in thousands of calls.
FEW_LANES = 1 << 12

_FLOAT64_ALLOWED = os.environ.get("GRADOPS_OPENCL_FP64") != "0"
_programs_for = lru_cache(maxsize=REMEMBERED_QUEUES)(Programs)
fork.look_for_driver()


def limits_of(device: cl.Device) -> Limits:
    group = min(MAX_GROUP, device.max_work_group_size, device.max_work_item_sizes[0])
    return Limits(
        float64=_FLOAT64_ALLOWED and "cl_khr_fp64" in device.extensions.split(),
        group=floor_power_of_two(group),
        units=device.max_compute_units,
        local_bytes=device.local_mem_size,
        few_lanes=FEW_LANES if device.type & cl.device_type.CPU else 0,
    )


class Runtime:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.context = queue.context
        self.name = queue.device.name.strip()
        self.limits = limits_of(queue.device)
        self.commands = Commands(queue)
        self.in_order = self.commands.in_order
        self.pool = pool_for(queue.device)
        self.programs = _programs_for(queue.context, queue.device)
        self.kernels: dict[tuple[Program, str, int, bool], Kernel] = {}
        self.recordings: dict[Hashable, Any] = {}  # replay.py's
        weakref.finalize(self, _mark_end, self.commands).atexit = False

    def array(
        self,
        buffer: Any,
        shape: Shape,
        dtype: DType,
        start: int,
        strides: Shape,
        size: int,
        events: Events,
        allocator: Any = None,
    ) -> Array:
        # The checked constructor takes ten times as long, and keywords twice. The last five are
        # private to PyOpenCL, which is why pyproject.toml bounds its version from above.
        return Array(
            None, shape, dtype, "C", allocator, buffer, start, strides, events,
            None, True, size, self.context, self.queue,
        )  # fmt: skip

    def failure(self, op: str, error: Exception) -> Exception:
        """The documented form of what the driver or the pool raised."""
        if isinstance(error, MemoryError | cl.MemoryError):
            self.pool.empty()
            return MemoryError(f"{op}: {error}")
        return DeviceError(
            f"{op}: the OpenCL driver of {self.name} failed; try a newer one, or use the device "
            f"'cpu'. It said: {error}"
        )


_live: weakref.WeakValueDictionary[int, Runtime] = weakref.WeakValueDictionary()
_ends: list[cl.Event] = []  # of the work on queues that are no longer remembered
_lock = threading.RLock()  # garbage collection can end a runtime at any point


@lru_cache(maxsize=REMEMBERED_QUEUES)
def runtime_for(queue: cl.CommandQueue) -> Runtime:
    """Never a second one while the first is in use: each has its own lock on the queue."""
    with _lock:
        return _live.get(queue.int_ptr) or _live.setdefault(queue.int_ptr, Runtime(queue))


def _mark_end(commands: Commands) -> None:
    if not fork.inherited:
        with _lock:
            _ends[:] = [end for end in _ends if end.command_execution_status > 0]
            _ends.append(commands.mark())


@lru_cache(maxsize=REMEMBERED_QUEUES)
def queue_for(context: cl.Context) -> cl.CommandQueue:
    """The queue for a context that came without one."""
    return cl.CommandQueue(context, context.devices[0])


def finish_all() -> None:
    if fork.inherited:
        return
    with _lock:
        runtimes, ends = list(_live.values()), _ends[:]
    with in_driver:
        for runtime in runtimes:
            runtime.commands.finish()
        for end in ends:
            end.wait()
