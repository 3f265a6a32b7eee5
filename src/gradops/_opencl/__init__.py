"""The OpenCL platform. Importing this package does not import PyOpenCL; its modules do."""

import sys
from collections.abc import Sequence
from typing import Any

from gradops._core.backend import Adopter, RemoteDevice
from gradops._core.errors import DeviceError

NAME = "opencl"


def find_device(op: str, spec: Any) -> RemoteDevice | None:
    if spec.partition(":")[0] != NAME if isinstance(spec, str) else "pyopencl" not in sys.modules:
        return None
    try:
        from gradops._opencl import devices
    except ImportError as error:
        raise DeviceError(
            f"{op}: {spec!r} needs PyOpenCL, which cannot be imported ({error}); "
            "install it with `pip install pyopencl`, or use the device 'cpu'"
        ) from error
    return devices.resolve(op, spec)


def list_devices() -> Sequence[RemoteDevice]:
    try:
        from gradops._opencl import devices
    except ImportError:
        return ()
    return devices.available()


def find_adopter(array_type: type) -> Adopter | None:
    if not issubclass(array_type, getattr(sys.modules.get("pyopencl.array"), "Array", ())):
        return None
    from gradops._opencl.arguments import adopt

    return Adopter(None, adopt)


def synchronize_all() -> None:
    if queues := sys.modules.get("gradops._opencl.queues"):
        queues.finish_all()


def empty_cache() -> None:
    if memory := sys.modules.get("gradops._opencl.memory"):
        memory.empty_pools()
