"""Building kernels on first use."""

import threading
import warnings
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from gradops._gpu.launch import Int32, Launch, Program, Walk, round_up
from gradops._gpu.runtime import GroupTooLargeError
from gradops._gpu.sources import source_of
from gradops._opencl import loop_limit

ARGUMENT_BYTES = 1024  # what every device takes: the least CL_DEVICE_MAX_PARAMETER_SIZE
NVIDIA_REGISTERS = 1 << 16  # on a compute unit; a lane gets them in eights

_building = threading.Lock()  # ``catch_warnings`` acts on the whole process


class Kernel(NamedTuple):
    handle: cl.Kernel
    walks_apart: bool  # each ``Walk`` is passed in a buffer


def _argument_bytes(launch: Launch, arrays: int) -> int:
    sizes = [round_up(len(each), 8) if isinstance(each, bytes) else 8 for each in launch.scalars]
    return 16 * arrays + sum(sizes)


def _argument_type(value: Any, walks_apart: bool) -> Any:
    if walks_apart and isinstance(value, Walk):
        return None
    if isinstance(value, bytes):
        return np.dtype((np.void, len(value)))
    return np.int32 if isinstance(value, Int32) else np.int64


class Programs:
    """The programs of one device in one context."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self.watches_loops = loop_limit.applies_to(device)
        # llvmpipe misreads an argument that a rolled loop indexes while some lanes are idle.
        self._unrolls = self.watches_loops or not device.type & cl.device_type.CPU
        self._makes_ptx = "cl_nv_compiler_options" in device.extensions.split()
        self._built: dict[tuple[Program, int, bool, bool], cl.Program] = {}

    def new_kernel(self, launch: Launch, arrays: int, group: int, optimise: bool) -> Kernel:
        """It takes a buffer and an offset for each array, then the launch's scalars."""
        device, info = self._device, cl.kernel_work_group_info
        arrays += self.watches_loops
        apart = _argument_bytes(launch, arrays) > ARGUMENT_BYTES
        types = [_argument_type(value, apart) for value in launch.scalars]
        with _building:
            kernel = cl.Kernel(self._build(launch.program, group, apart, optimise), launch.kernel)
            kernel.set_arg_types([None, np.int64] * arrays + types)
        most = kernel.get_work_group_info(info.WORK_GROUP_SIZE, device)
        if kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device) > device.local_mem_size:
            most = min(most, group // 2)
        if group > max(most, 1):
            raise GroupTooLargeError(max(most, 1))
        return Kernel(kernel, apart)

    def _build(self, program: Program, group: int, apart: bool, optimise: bool) -> cl.Program:
        key = program, group, apart
        built = self._built.get((*key, True), self._built.get((*key, optimise)))
        if built is None:
            options = ["-w", f"-DUNROLL={int(self._unrolls)}", f"-DAPART={int(apart)}"]
            options += [f"-DMAKES_PTX={int(self._makes_ptx)}"]
            if self._makes_ptx and (lanes := int(program.defines.get("RESIDENT_LANES", 0))):
                options += [f"-cl-nv-maxrregcount={NVIDIA_REGISTERS // lanes // 8 * 8}"]
            options += [] if optimise else ["-cl-opt-disable"]
            watch = ["include/loop_watch"] * self.watches_loops
            source = source_of(program, group, "opencl", *watch)
            source = loop_limit.watched(source) if self.watches_loops else source
            # Some drivers write to the build log whatever the outcome.
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                built = cl.Program(self._context, source)
                self._built[*key, optimise] = built.build(options, [self._device])
        return built
