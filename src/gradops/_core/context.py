"""The back ends that gradops/_backends.py has listed, and which device is current."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

from gradops._core.backend import Backend, Device, Platform
from gradops._core.errors import DeviceError
from gradops._core.plan import Plan
from gradops._ext.dispatch.signature import ADOPTERS

_DEFAULT_SPEC = os.environ.get("GRADOPS_DEVICE") or "cpu"

host: Any = None  # the ``Device`` on which NumPy arrays lie
host_backend: Callable[[Plan], Backend]
platforms: list[Platform] = []
chosen: ContextVar[Device | None] = ContextVar("gradops_device", default=None)


def resolve_device(op: str, spec: Any) -> Device:
    if spec is host or (isinstance(spec, str) and spec == host.id):
        return cast(Device, host)
    for platform in platforms:
        if device := platform.find_device(op, spec):
            return device
    if isinstance(spec, str):
        raise DeviceError(
            f"{op}: there is no device {spec!r}, expected {host.id!r}, 'opencl' or 'opencl:N'"
        )
    raise TypeError(
        f"{op}: device is {type(spec).__name__}, expected a string, an entry of devices(), or a "
        "PyOpenCL Device, Context or CommandQueue"
    )


@cache
def default_device() -> Device:
    return resolve_device("GRADOPS_DEVICE", _DEFAULT_SPEC)


def device_array(op: str, value: Any) -> Any:
    """What stands for it during a call, or ``None`` if it is on the host."""
    kind = type(value)
    for platform in () if kind in ADOPTERS else platforms:
        if adopter := platform.find_adopter(kind):
            ADOPTERS[kind] = tuple(adopter)
    if kind not in ADOPTERS:
        return None
    borrow = ADOPTERS[kind][0]
    return borrow(op, value) if borrow else value
