"""Building kernels on first use, and launching them from any thread."""

import threading
import warnings
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from gradops._opencl.plan import Int32, Launch, Limits, Program

# A driver for processors takes seconds to optimise a kernel, which a launch of no more lanes than
# this would not earn back in thousands of calls.
FEW_LANES = 1 << 12


class GroupTooLargeError(Exception):
    """A kernel, as built, needs smaller work-groups than its device allows in general."""


def source_of(program: Program, limits: Limits) -> str:
    defines = {"GROUP": limits.group, "AXES": 1, **dict(program.defines)}
    lines = [f"#define {name} {v if isinstance(v, str) else int(v)}" for name, v in defines.items()]
    for name in ("common", *program.files):
        lines += [f'#line 1 "{name}.cl"', (files("gradops.cl") / f"{name}.cl").read_text()]
    return "\n".join(lines)


def _argument_type(value: Any) -> Any:
    if isinstance(value, bytes):
        return np.dtype((np.void, len(value)))
    if isinstance(value, Int32):
        return np.int32
    return np.int64 if isinstance(value, int) else None


class Kernel:
    """A kernel's arguments are state that it shares among threads, hence the lock."""

    def __init__(self, kernel: cl.Kernel, group: int) -> None:
        self._kernel, self._group = kernel, group
        self._typed = False
        self._lock = threading.Lock()

    def enqueue(
        self, queue: cl.CommandQueue, groups: int, arguments: list[Any], wait_for: Any
    ) -> cl.Event:
        group = self._group
        with self._lock:
            if not self._typed:
                self._kernel.set_arg_types([_argument_type(value) for value in arguments])
                self._typed = True
            return self._kernel(queue, (groups * group,), (group,), *arguments, wait_for=wait_for)


class Programs:
    """The kernels of one device in one context."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._on_processor = bool(device.type & cl.device_type.CPU)
        self._built: dict[tuple[str, bool], cl.Program] = {}
        self._kernels: dict[tuple[Program, str, int, bool], Kernel] = {}
        self._lock = threading.Lock()

    def kernel(self, launch: Launch, limits: Limits) -> Kernel:
        optimise = not self._on_processor or launch.groups * limits.group > FEW_LANES
        key = (launch.program, launch.kernel, limits.group, optimise)
        kernel = self._kernels.get(key)
        if kernel is None:
            with self._lock:
                built = self._build(source_of(launch.program, limits), optimise)
                kernel = self._kernels[key] = self._fit(built, launch.kernel, limits.group)
        return kernel

    def _build(self, source: str, optimise: bool) -> cl.Program:
        if (source, optimise) not in self._built:
            options = ["-w", f"-DUNROLL={int(not self._on_processor)}"]
            options += [] if optimise else ["-cl-opt-disable"]
            with warnings.catch_warnings():
                # Some drivers write to the build log whatever the outcome.
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program = cl.Program(self._context, source).build(options, [self._device])
            self._built[source, optimise] = program
        return self._built[source, optimise]

    def _fit(self, program: cl.Program, name: str, group: int) -> Kernel:
        kernel, device, info = cl.Kernel(program, name), self._device, cl.kernel_work_group_info
        if group > 1 and (
            kernel.get_work_group_info(info.WORK_GROUP_SIZE, device) < group
            or kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device) > device.local_mem_size
        ):
            raise GroupTooLargeError
        return Kernel(kernel, group)
