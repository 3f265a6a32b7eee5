"""Finding and naming devices."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import pyopencl as cl

from gradops._core.errors import DeviceError
from gradops._opencl import fork
from gradops._opencl.ending import in_driver
from gradops._opencl.queues import limits_of, queue_for, state_of
from gradops._opencl.runtime import OpenCLRuntime

_lock = threading.RLock()


class OpenCLDevice:
    """An OpenCL device, with the queue on which gradops uses it."""

    def __init__(self, id: str, device: cl.Device, queue: cl.CommandQueue | None = None) -> None:
        self.id = id
        self.name = device.name.strip()
        self._device = device
        self._queue = queue

    def __repr__(self) -> str:
        return f"<gradops device {self.id}: {self.name}>"

    @property
    def has_float64(self) -> bool:
        if self._queue is None:
            return limits_of(self._device).float64
        return state_of(self._queue).limits.float64

    @property
    def queue(self) -> cl.CommandQueue:
        """Made on first use, since a context takes time and device memory."""
        if self._queue is None:
            fork.refuse_inherited(self.id)
            try:
                with in_driver, _lock:
                    self._queue = self._queue or queue_for(cl.Context([self._device]))
            except cl.Error as error:
                raise DeviceError(f"cannot open {self.id} ({self.name}): {error}") from error
        return self._queue

    def _submit(self, op: str, keeps_results: bool) -> OpenCLRuntime:
        fork.refuse_inherited(op)
        return OpenCLRuntime(op, state_of(self.queue), keeps_results)

    def _synchronize(self) -> None:
        if self._queue is not None:
            with in_driver:
                self._queue.finish()


def _or_nothing(query: Any) -> Sequence[Any]:
    try:
        return query()  # type: ignore[no-any-return]
    except cl.Error:  # how OpenCL says that there is none
        return ()


@cache
def _discover() -> tuple[OpenCLDevice, ...]:
    # A driver that is registered twice lists its devices twice.
    found = dict.fromkeys(
        device
        for platform in _or_nothing(cl.get_platforms)
        for device in _or_nothing(platform.get_devices)
    )
    return tuple(OpenCLDevice(f"opencl:{n}", device) for n, device in enumerate(found))


def available() -> tuple[OpenCLDevice, ...]:
    if fork.inherited:
        return ()
    with in_driver, _lock:
        return _discover()


def _merit(entry: OpenCLDevice) -> tuple[bool, bool]:
    """A GPU before any other device, and one with its own memory before an integrated one."""
    device = entry._device
    return bool(device.type & cl.device_type.GPU), not device.host_unified_memory


def _by_name(op: str, spec: str) -> OpenCLDevice:
    entries = available()
    if not entries:
        raise DeviceError(
            f"{op}: there is no OpenCL device for {spec!r}; install the OpenCL driver of your "
            "GPU's vendor (or PoCL, to run on the processor), or use the device 'cpu'"
        )
    if spec == "opencl":
        return max(entries, key=_merit)
    for entry in entries:
        if entry.id == spec:
            return entry
    known = ", ".join(f"{entry.id!r} ({entry.name})" for entry in entries)
    raise DeviceError(f"{op}: there is no device {spec!r}, expected 'cpu', 'opencl' or {known}")


def _entry_of(device: cl.Device) -> OpenCLDevice:
    listed = (entry for entry in available() if entry._device == device)
    return next(listed, None) or OpenCLDevice("opencl", device)  # a sub-device is not listed


def resolve(op: str, spec: Any) -> OpenCLDevice | None:
    if not isinstance(spec, str | OpenCLDevice | cl.Device | cl.Context | cl.CommandQueue):
        return None
    fork.refuse_inherited(op)
    if isinstance(spec, OpenCLDevice):
        return spec
    if isinstance(spec, str):
        return _by_name(op, spec)
    if isinstance(spec, cl.Device):
        return _entry_of(spec)
    queue = queue_for(spec) if isinstance(spec, cl.Context) else spec
    entry = _entry_of(queue.device)
    return entry if entry._queue == queue else OpenCLDevice(entry.id, queue.device, queue)
