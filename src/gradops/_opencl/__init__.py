"""The OpenCL back end. Importing this package does not import PyOpenCL; its modules do."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from gradops._core.backend import Backend, Device, DeviceArray
from gradops._core.errors import DeviceError
from gradops._core.operation import intercept


def resolve_device(op: str, spec: Any) -> Device:
    if not isinstance(spec, str) and "pyopencl" not in sys.modules:
        raise not_a_device(op, spec)
    try:
        from gradops._opencl import devices
    except ImportError as error:
        raise DeviceError(
            f"{op}: {spec!r} needs PyOpenCL, which cannot be imported ({error}); "
            "install it with `pip install pyopencl`, or use the device 'cpu'"
        ) from error
    return devices.resolve(op, spec)


def not_a_device(op: str, spec: Any) -> TypeError:
    return TypeError(
        f"{op}: device is {type(spec).__name__}, expected a string, an entry of devices(), or a "
        "PyOpenCL Device, Context or CommandQueue"
    )


def list_devices() -> Sequence[Device]:
    try:
        from gradops._opencl import devices
    except ImportError:
        return ()
    return devices.available()


def adopt(op: str, arrays: Sequence[Any]) -> tuple[Backend[Any, Any], Sequence[DeviceArray]]:
    """The back end for a call with these PyOpenCL arrays, and its view of each."""
    return _adopter()(op, arrays)


@cache
def _adopter() -> Callable[[str, Sequence[Any]], tuple[Backend[Any, Any], Sequence[DeviceArray]]]:
    """Loads what device arrays need, when the first is met."""
    from gradops._opencl import arguments, replay

    intercept(replay.call)
    return arguments.adopt


def synchronize_all() -> None:
    if "gradops._opencl.runtime" in sys.modules:
        from gradops._opencl import runtime

        runtime.finish_all()


def empty_cache() -> None:
    if "gradops._opencl.memory" in sys.modules:
        from gradops._opencl import memory

        memory.empty_pools()
