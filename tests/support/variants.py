"""The best OpenCL device as it is, and made to plan as other devices would."""

import contextlib
from functools import cache, partial

import pytest

import gradops
from support.cuda import spanned

REQUIRED = False  # Whether a missing device fails a test, or skips it.


def best_device():
    try:
        with gradops.device("opencl") as device:
            return device
    except gradops.DeviceError as error:
        (pytest.fail if REQUIRED else pytest.skip)(f"OpenCL is not available: {error}")


@cache
def _own_queue(context, changes):
    import pyopencl as cl

    return cl.CommandQueue(context)


@contextlib.contextmanager
def limited(**changes):
    """Makes current a queue of its own, whose planners see these changes to the device's limits."""
    device = best_device()
    if changes:
        from gradops._opencl.queues import limits_of, state_of

        device = _own_queue(device.queue.context, tuple(changes.items()))
        limits = limits_of(device.device)._replace(**changes)
        if limits.few_lanes:  # PoCL takes longer to optimise these kernels than to run them all
            limits = limits._replace(few_lanes=1 << 62)
        else:  # and only a GPU builds a program for every choice of options in good time
            limits = limits._replace(huge=min(limits.huge, 16 * limits.small))
        state_of(device).limits = limits
    with gradops.device(device) as entered:
        yield entered


VARIANTS = {
    "opencl": limited,
    "opencl-no-fp64": partial(limited, float64=False),
    # A GPU's kernels for large arrays (vectors, tiles, staging), here for arrays of any size.
    "opencl-large-kernels": partial(limited, small=0, units=3, local_bytes=32768, looks=2),
    # Also the 64-bit indices of arrays past 2^31 elements.
    "opencl-group-1": partial(limited, group=1, narrow=0),
}


def resident(array):
    """A PyOpenCL array on the current device with the values, layout and access of `array`."""
    import pyopencl as cl
    from pyopencl.array import Array

    queue = gradops.current_device().queue
    if not array.size:
        return Array(queue, array.shape, array.dtype)
    memory, offset = spanned(array)
    access = cl.mem_flags.READ_WRITE if array.flags.writeable else cl.mem_flags.READ_ONLY
    flags = access | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(queue.context, flags, hostbuf=memory)
    return Array(queue, array.shape, array.dtype, data=buffer, offset=offset, strides=array.strides)
