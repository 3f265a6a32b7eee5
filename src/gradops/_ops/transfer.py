"""Moving arrays between the host and devices."""

from typing import Any

from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.backend import Device, HostArray
from gradops._core.call import Call, device_array_type
from gradops._core.context import current_device, resolve_device
from gradops._cpu.device import CPU


def _copy_to(op: str, x: Any, target: Device) -> Any:
    """A new array on ``target`` with the contents of the host array ``x``."""
    call = Call(op, backend=target._backend(op, resident=True))
    array = call.array("x", x)
    dst = call.empty(array.shape, dtypes.NATIVE[array.dtype])
    if dst.size:
        call.copy(array, dst)
    return call.finish(dst)


def _fetch(op: str, x: Any) -> HostArray:
    call = Call(op, x)
    array = call.array("x", x)
    host: HostArray = Call(op, backend=CPU._backend(op)).empty(array.shape, array.dtype)  # type: ignore[assignment]
    if array.size:
        call.backend.store(call.packed(array), host)
    return host


def to_device(x: ArrayLike, device: Any = None) -> Any:
    """Copy an array to a device."""
    if device is None:
        device = "opencl" if current_device() is CPU else current_device()
    target = resolve_device("to_device", device)
    if isinstance(x, device_array_type()):
        x = _fetch("to_device", x)
    return _copy_to("to_device", x, target)


def to_host(x: Any) -> HostArray:
    """Copy an array to the host."""
    if isinstance(x, device_array_type()):
        return _fetch("to_host", x)
    copy: HostArray = _copy_to("to_host", x, CPU)
    return copy


def synchronize(device: Any = None) -> None:
    """Wait until a device has finished its work."""
    if device is not None:
        resolve_device("synchronize", device)._synchronize()
        return
    from gradops import _opencl

    _opencl.synchronize_all()
