"""Devices, and which one is current."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from gradops._core.backend import Device
from gradops._core.errors import DeviceError
from gradops._cpu.device import CPU

_DEFAULT_SPEC = os.environ.get("GRADOPS_DEVICE") or "cpu"
_current: ContextVar[Device | None] = ContextVar("gradops_device", default=None)


def resolve_device(op: str, spec: Any) -> Device:
    if spec is CPU or (isinstance(spec, str) and spec == "cpu"):
        return CPU
    if isinstance(spec, str) and spec.partition(":")[0] != "opencl":
        raise DeviceError(
            f"{op}: there is no device {spec!r}, expected 'cpu', 'opencl' or 'opencl:N'"
        )
    from gradops import _opencl

    return _opencl.resolve_device(op, spec)


@cache
def _default_device() -> Device:
    return resolve_device("GRADOPS_DEVICE", _DEFAULT_SPEC)


def current_device() -> Device:
    """Return the device on which calls with NumPy arguments run."""
    return _current.get() or _default_device()


def devices() -> list[Device]:
    """List the CPU and every OpenCL device."""
    from gradops import _opencl

    return [CPU, *_opencl.list_devices()]


@contextmanager
def device(spec: Any) -> Iterator[Device]:
    """Run the calls in a ``with`` block on a device."""
    chosen = resolve_device("device", spec)
    token = _current.set(chosen)
    try:
        yield chosen
    finally:
        _current.reset(token)
