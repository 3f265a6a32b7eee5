"""Taking PyOpenCL arrays as arguments: their queue, allocator, events and layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from gradops._gpu.launch import MAX_ALIGNMENT
from gradops._gpu.layouts import checked_layout
from gradops._opencl import fork
from gradops._opencl.queues import queue_for, state_of
from gradops._opencl.readers import note_reader
from gradops._opencl.runtime import OpenCLRuntime

_OWN_BUFFER = 0, 0, True


def _describe_buffer(op: str, buffer: Any) -> tuple[int, int, bool]:
    """Drivers align all but the host's memory."""
    if not isinstance(buffer, cl.MemoryObjectHolder):
        raise TypeError(f"{op}: a device array is in shared virtual memory, expected a buffer")
    flags, address = buffer.flags, 0
    if flags & cl.mem_flags.USE_HOST_PTR:
        address = buffer.get_host_array((1,), np.dtype(np.uint8)).ctypes.data % MAX_ALIGNMENT
    return address, buffer.offset, not flags & cl.mem_flags.READ_ONLY


def adopt(op: str, arrays: Sequence[Any]) -> OpenCLRuntime:
    fork.refuse_inherited(op)
    queue = allocator = last = None
    for array in arrays:
        if queue is None:
            queue = array.queue
        if allocator is None:
            allocator = array.allocator
    state = state_of(queue or queue_for(arrays[0].context))
    commands, buffers, layouts, events = state.commands, [], [], []
    for array in arrays:
        if array.context is not state.context and array.context != state.context:
            raise ValueError(f"{op}: the arrays are in different OpenCL contexts, expected one")
        buffer, of_buffer = array.base_data, _OWN_BUFFER
        lease = getattr(buffer, "gradops_lease", None)
        if lease and lease.bin[0] is commands.allocate:
            if array.events != lease.events:
                events += array.events
        else:
            events += array.events
            if lease:
                lease.reusable = False  # a queue other than its own now has work on it
            elif buffer is not None:
                of_buffer = _describe_buffer(op, buffer)
        if buffer is not None and commands not in getattr(buffer, "gradops_readers", ()):
            note_reader(buffer, commands)
        own = array.shape, array.strides, array.dtype, array.offset, of_buffer
        if own != last:  # spares hashing every piece of a stack
            last, layout = own, checked_layout(op, *own)
        buffers.append(buffer)
        layouts.append(layout)
    awaited = None
    if events:
        awaited = {id(each): each for each in events}  # pieces often share one
        commands.submit_foreign(op, [*awaited.values()])
    return OpenCLRuntime(op, state, True, allocator, buffers, tuple(layouts), awaited)
