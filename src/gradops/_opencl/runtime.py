"""What is kept for a command queue from one call to the next."""

import atexit
import os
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
from gradops._opencl.memory import pool_for
from gradops._opencl.plan import MAX_GROUP, Limits, Program, floor_power_of_two
from gradops._opencl.programs import Programs

# PyOpenCL's queues cannot be weakly referenced, so the number that are kept alive is bounded.
REMEMBERED_QUEUES = 64

# A driver for processors takes up to a second to optimise a kernel, which a launch of no more
# lanes than this would not earn back in thousands of calls.
FEW_LANES = 1 << 12

_FLOAT64_ALLOWED = os.environ.get("GRADOPS_OPENCL_FP64") != "0"
_programs_for = lru_cache(maxsize=REMEMBERED_QUEUES)(Programs)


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
        out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self.in_order = not queue.properties & out_of_order
        self.limits = limits_of(queue.device)
        self.commands = Commands(queue)
        self.pool = pool_for(queue.device)
        self.programs = _programs_for(queue.context, queue.device)
        self.kernels: dict[tuple[Program, str, int, bool], cl.Kernel] = {}
        self.recordings: dict[Hashable, Any] = {}  # replay.py's
        _live.add(self)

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
        # The checked constructor takes ten times as long, and keywords twice.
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


_live: weakref.WeakSet[Runtime] = weakref.WeakSet()
runtime_for = lru_cache(maxsize=REMEMBERED_QUEUES)(Runtime)


@lru_cache(maxsize=REMEMBERED_QUEUES)
def queue_for(context: cl.Context) -> cl.CommandQueue:
    """The queue for a context that came without one."""
    return cl.CommandQueue(context, context.devices[0])


@atexit.register  # a driver that is unloaded with work in flight can crash
def finish_all() -> None:
    if not fork.inherited:
        for runtime in list(_live):
            runtime.queue.finish()
