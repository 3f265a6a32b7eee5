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
    dst = call.empty(array.shape, dtypes.NATIVE[array.dtype], is_result=True)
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
    """Copy an array to a device.

    Operations on the copy run on that device and leave their results there.

    Parameters
    ----------
    x : array_like or pyopencl.array.Array
        An array in any layout, on the host or on any device.
    device : optional
        Anything that :func:`device` takes. By default the current device or, if that is the CPU,
        the best OpenCL device.

    Returns
    -------
    copy : pyopencl.array.Array
        A new C-contiguous array. It is a NumPy array if ``device`` is the CPU.

    Raises
    ------
    DeviceError
        If there is no such device, or ``x`` needs float64 and the device has none.

    See Also
    --------
    to_host : The way back.

    Examples
    --------
    >>> import numpy as np
    >>> import gradops
    >>> target = gradops.devices()[-1]  # an OpenCL device, if there is one
    >>> x = gradops.to_device(np.ones(3, np.float32), target)
    >>> gradops.to_host(gradops.cumsum(x))
    array([1., 2., 3.], dtype=float32)
    """
    if device is None:
        device = "opencl" if current_device() is CPU else current_device()
    target = resolve_device("to_device", device)
    if isinstance(x, device_array_type()):
        x = _fetch("to_device", x)
    return _copy_to("to_device", x, target)


def to_host(x: Any) -> HostArray:
    """Copy an array to the host, once the work that produces it has finished.

    Parameters
    ----------
    x : pyopencl.array.Array or array_like
        An array with any offset and strides, on a device or already on the host.

    Returns
    -------
    copy : numpy.ndarray
        A new C-contiguous array.

    See Also
    --------
    to_device : The way there.

    Examples
    --------
    >>> import gradops
    >>> target = gradops.devices()[-1]  # an OpenCL device, if there is one
    >>> x = gradops.to_device([1, 2, 3, 4], target)
    >>> gradops.to_host(x[::2])
    array([1, 3])
    """
    if isinstance(x, device_array_type()):
        return _fetch("to_host", x)
    copy: HostArray = _copy_to("to_host", x, CPU)
    return copy


def synchronize(device: Any = None) -> None:
    """Wait until a device has finished its work.

    Calls on device arrays return once their work is queued. Results never need this wait; timings
    do.

    Parameters
    ----------
    device : optional
        Anything that :func:`device` takes. By default, every queue that gradops has used.

    Examples
    --------
    >>> import gradops
    >>> target = gradops.devices()[-1]  # an OpenCL device, if there is one
    >>> sums = gradops.cumsum(gradops.to_device([1, 2, 3], target))
    >>> gradops.synchronize(target)
    """
    if device is not None:
        resolve_device("synchronize", device)._synchronize()
        return
    from gradops import _opencl

    _opencl.synchronize_all()
