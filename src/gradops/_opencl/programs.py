"""Building kernels on first use."""

import threading
import warnings
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from gradops._opencl.plan import Int32, Launch, Program

_building = threading.Lock()  # ``catch_warnings`` acts on the whole process


class GroupTooLargeError(Exception):
    """A kernel, as built, needs smaller work-groups than its device allows in general."""


def source_of(program: Program, group: int) -> str:
    defines = {"GROUP": group, "AXES": 1, "index_t": "long", **program.defines}
    lines = [f"#define {name} {v if isinstance(v, str) else int(v)}" for name, v in defines.items()]
    for name in ("common", *program.files):
        lines += [f'#line 1 "{name}.cl"', (files("gradops.cl") / f"{name}.cl").read_text()]
    return "\n".join(lines)


def _argument_type(value: Any) -> Any:
    if isinstance(value, bytes):
        return np.dtype((np.void, len(value)))
    return np.int32 if isinstance(value, Int32) else np.int64


class Programs:
    """The programs of one device in one context."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._on_processor = bool(device.type & cl.device_type.CPU)
        self._built: dict[tuple[Program, int, bool], cl.Program] = {}

    def new_kernel(self, launch: Launch, arrays: int, group: int, optimise: bool) -> cl.Kernel:
        """It takes a buffer and an offset for each array, then the launch's scalars."""
        device, info = self._device, cl.kernel_work_group_info
        with _building:
            kernel = cl.Kernel(self._build(launch.program, group, optimise), launch.kernel)
            kernel.set_arg_types([None, np.int64] * arrays + [*map(_argument_type, launch.scalars)])
        if group > 1 and (
            kernel.get_work_group_info(info.WORK_GROUP_SIZE, device) < group
            or kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device) > device.local_mem_size
        ):
            raise GroupTooLargeError
        return kernel

    def _build(self, program: Program, group: int, optimise: bool) -> cl.Program:
        built = self._built.get((program, group, True), self._built.get((program, group, optimise)))
        if built is None:
            options = ["-w", f"-DUNROLL={int(not self._on_processor)}"]
            options += [] if optimise else ["-cl-opt-disable"]
            # Some drivers write to the build log whatever the outcome.
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                built = cl.Program(self._context, source_of(program, group))
                self._built[program, group, optimise] = built.build(options, [self._device])
        return built
