"""What is kept for a command queue from one call to the next."""

import os
import threading
import weakref
from functools import lru_cache
from typing import Any

import pyopencl as cl

from gradops._ext.dispatch.dispatcher import PlanCache
from gradops._gpu.launch import LOOKS, MAX_GROUP, Limits, floor_power_of_two
from gradops._opencl import fork, loop_limit
from gradops._opencl.commands import Commands
from gradops._opencl.ending import in_driver
from gradops._opencl.programs import Programs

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
    is_processor = device.type & cl.device_type.CPU
    return Limits(
        float64=_FLOAT64_ALLOWED and "cl_khr_fp64" in device.extensions.split(),
        group=floor_power_of_two(group),
        units=device.max_compute_units,
        local_bytes=device.local_mem_size,
        largest_buffer=device.max_mem_alloc_size,
        few_lanes=FEW_LANES if is_processor else 0,
        looks=0 if is_processor else LOOKS,
        argument_bytes=device.max_parameter_size,
        flushes=not device.single_fp_config & cl.device_fp_config.DENORM,
        most_tiles=loop_limit.MOST_TILES if loop_limit.applies_to(device) else 1 << 30,
    )


class QueueState:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.context = queue.context
        self.name = queue.device.name.strip()
        self.limits = limits_of(queue.device)
        self.commands = Commands(queue)
        self.programs = _programs_for(queue.context, queue.device)
        self.kernels: dict[tuple[Any, ...], Any] = {}  # their arguments are this queue's to set
        self.plans = PlanCache()
        weakref.finalize(self, _mark_end, self.commands).atexit = False


_live: weakref.WeakValueDictionary[int, QueueState] = weakref.WeakValueDictionary()
_ends: list[cl.Event] = []  # of the work on queues that are no longer remembered
_lock = threading.RLock()  # garbage collection can end a state at any point


@lru_cache(maxsize=REMEMBERED_QUEUES)
def state_of(queue: cl.CommandQueue) -> QueueState:
    """Never a second one while the first is in use: each has its own lock on the queue."""
    with _lock:
        return _live.get(queue.int_ptr) or _live.setdefault(queue.int_ptr, QueueState(queue))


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
        states, ends = list(_live.values()), _ends[:]
    with in_driver:
        for state in states:
            state.commands.finish()
        for end in ends:
            end.wait()
