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
    """Return the device on which calls with NumPy arguments run.

    Returns
    -------
    device
        That of the innermost :func:`device` block. Outside any, the one that ``GRADOPS_DEVICE``
        names, or the CPU. It has the attributes of an entry of :func:`devices`.

    Raises
    ------
    DeviceError
        If ``GRADOPS_DEVICE`` names a device that does not exist.

    Examples
    --------
    >>> import gradops
    >>> with gradops.device("cpu"):
    ...     gradops.current_device().id
    'cpu'
    """
    return _current.get() or _default_device()


def devices() -> list[Device]:
    """List the CPU and every OpenCL device.

    Returns
    -------
    entries : list
        The CPU first; it is alone if there is no PyOpenCL or no driver. Each entry has ``id``
        (``"cpu"``, ``"opencl:0"``, ...), ``name`` and ``has_float64``. An OpenCL entry also has
        ``queue``, the ``pyopencl.CommandQueue`` on which gradops uses it.

    See Also
    --------
    device : Choose one of them.

    Examples
    --------
    >>> import gradops
    >>> cpu, *opencl = gradops.devices()
    >>> cpu.id, cpu.has_float64
    ('cpu', True)
    """
    from gradops import _opencl

    return [CPU, *_opencl.list_devices()]


@contextmanager
def device(spec: Any) -> Iterator[Device]:
    """Run the calls in a ``with`` block on a device.

    Calls still take and return NumPy arrays. A call with a PyOpenCL array among its arguments
    ignores the block, and runs on that array's queue. The choice is local to the thread and the
    async task.

    Parameters
    ----------
    spec : str, entry of devices(), or PyOpenCL Device, Context or CommandQueue
        The strings are ``"cpu"``, ``"opencl"`` (the best OpenCL device: a GPU before any other) and
        ``"opencl:N"``.

    Yields
    ------
    device
        The chosen device, as :func:`current_device` returns it.

    Raises
    ------
    DeviceError
        If there is no such device. Nothing falls back to another one.

    See Also
    --------
    to_device : Keep arrays on the device between calls.

    Examples
    --------
    >>> import gradops
    >>> target = gradops.devices()[-1]  # an OpenCL device, if there is one
    >>> with gradops.device(target):
    ...     gradops.cumsum([1, 2, 3])
    array([1, 3, 6])
    """
    chosen = resolve_device("device", spec)
    token = _current.set(chosen)
    try:
        yield chosen
    finally:
        _current.reset(token)
