"""Building kernels on first use, and launching them from any thread."""

import threading
import warnings
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from gradops._opencl.plan import Int32, Limits, Program


class GroupTooLargeError(Exception):
    """A kernel, as built, needs smaller work-groups than its device allows in general."""


def source_of(program: Program, limits: Limits) -> str:
    defines = {
        "GROUP": limits.group,
        "AXES": 1,
        "FLOAT64": limits.float64,
        "real_t": "double" if limits.float64 else "float",
        **dict(program.defines),
    }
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
        self._built: dict[str, cl.Program] = {}
        self._kernels: dict[tuple[Program, str, int, bool], Kernel] = {}
        self._lock = threading.Lock()

    def kernel(self, program: Program, name: str, limits: Limits) -> Kernel:
        key = (program, name, limits.group, limits.float64)
        kernel = self._kernels.get(key)
        if kernel is None:
            with self._lock:
                kernel = self._kernels[key] = self._make(source_of(program, limits), name, limits)
        return kernel

    def _make(self, source: str, name: str, limits: Limits) -> Kernel:
        device = self._device
        if source not in self._built:
            with warnings.catch_warnings():
                # Some drivers write to the build log whatever the outcome.
                warnings.simplefilter("ignore", cl.CompilerWarning)
                self._built[source] = cl.Program(self._context, source).build("-w", [device])
        kernel = cl.Kernel(self._built[source], name)
        info = cl.kernel_work_group_info
        if limits.group > 1 and (
            kernel.get_work_group_info(info.WORK_GROUP_SIZE, device) < limits.group
            or kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device) > device.local_mem_size
        ):
            raise GroupTooLargeError
        return Kernel(kernel, limits.group)
