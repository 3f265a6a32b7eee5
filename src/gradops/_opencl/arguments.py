"""Taking PyOpenCL arrays as arguments: their queue, allocator, events and layout."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pyopencl as cl

from gradops._core import dtypes
from gradops._core.backend import DType, Shape
from gradops._opencl import fork
from gradops._opencl.array import MAX_ALIGNMENT, View, base_address, unless_packed
from gradops._opencl.backend import OpenCLBackend
from gradops._opencl.readers import note_reader
from gradops._opencl.recording import recorder
from gradops._opencl.runtime import queue_for, runtime_for


@lru_cache(maxsize=1024)
def _checked_layout(
    op: str, shape: Shape, strides: Shape, dtype: DType, misalignment: int
) -> tuple[Shape, Shape | None]:
    """The shape and strides of a view, in Python's integers."""
    if not dtype.isnative:
        raise TypeError(f"{op}: a device array is byte-swapped ({dtype}), expected native order")
    shape, strides = tuple(map(int, shape)), tuple(map(int, strides))
    steps = [misalignment, *(step for n, step in zip(shape, strides, strict=True) if n > 1)]
    if dtype in dtypes.KIND and 0 not in shape and any(step % dtype.alignment for step in steps):
        raise TypeError(
            f"{op}: a device array is misaligned (it starts {misalignment} bytes after a multiple "
            f"of {MAX_ALIGNMENT}, with strides {strides}), expected multiples of "
            f"{dtype.alignment} for {dtype}"
        )
    return shape, unless_packed(shape, strides, dtype.itemsize)


def adopt(op: str, arrays: Sequence[Any]) -> tuple[OpenCLBackend, list[View]]:
    fork.refuse_inherited(op)
    queue = allocator = None
    for array in arrays:
        if queue is None:
            queue = array.queue
        if allocator is None:
            allocator = array.allocator
    runtime = runtime_for(queue or queue_for(arrays[0].context))
    backend = OpenCLBackend(op, runtime, True, allocator)
    if (notes := recorder.get()) and notes.commands is runtime.commands:
        backend.commands = notes
        notes.arguments.update(map(id, arrays))

    views = []
    for array in arrays:
        if array.context is not runtime.context and array.context != runtime.context:
            raise ValueError(f"{op}: the arrays are in different OpenCL contexts, expected one")
        buffer, dtype = array.base_data, array.dtype
        address = start = int(array.offset)
        if lease := getattr(buffer, "gradops_lease", None):
            if lease.bin[0] is not runtime.commands.allocate:
                lease.reusable = False  # a queue other than its own now has work on it
        elif buffer is None or isinstance(buffer, cl.MemoryObjectHolder):
            address += base_address(buffer)
        else:
            raise TypeError(f"{op}: a device array is in shared virtual memory, expected a buffer")
        shape, strides = _checked_layout(
            op, array.shape, array.strides, dtype, address % MAX_ALIGNMENT
        )
        if not runtime.limits.float64:
            backend.check_dtype(dtype)
        if buffer is not None:
            note_reader(buffer, runtime.commands)
        views.append(View(buffer, shape, int(array.size), dtype, start, address, strides))
        if events := array.events[:]:
            backend.wait_for += events
            backend.awaited.update({id(event): event for event in events})
    runtime.commands.submit_foreign(backend.wait_for)
    return backend, views
