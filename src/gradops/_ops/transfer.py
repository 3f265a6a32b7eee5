"""Moving arrays between the host and devices."""

from typing import Any

from numpy.typing import ArrayLike

from gradops._core import context
from gradops._core.call import Call, like
from gradops._core.operation import dispatcher
from gradops._core.view import HostArray
from gradops._ops.devices import current_device


def _copy(call: Call, x: ArrayLike) -> Any:
    array = call.array("x", x)
    dst = call.result(None)
    if dst.size:
        call.copy(array, dst)
    return call.finish(dst)


def _download(call: Call, x: ArrayLike) -> Any:
    array = call.array("x", x)
    dst = call.on_host().result(None)
    if dst.size:
        call.backend.store(array if array.on_host else call.packed(array), dst)
    return call.host.export(dst)


_UPLOAD = dispatcher("to_device", _copy, like("x"))
_DOWNLOAD = {op: dispatcher(op, _download, like("x")) for op in ("to_device", "to_host")}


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
        If there is no such device.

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
        device = "opencl" if current_device() is context.host else current_device()
    target = context.resolve_device("to_device", device)
    if context.device_array("to_device", x) is not None:
        x = _DOWNLOAD["to_device"]((x,), {})
    return _UPLOAD((x,), {}, target)


def to_host(x: Any) -> HostArray:
    """Copy an array to the host, once the work that produces it has finished.

    Parameters
    ----------
    x : array_like, or a CUDA or PyOpenCL array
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
    copy: HostArray = _DOWNLOAD["to_host"]((x,), {}, context.host)
    return copy


def synchronize(device: Any = None) -> None:
    """Wait until a device has finished its work.

    Calls on device arrays return once their work is queued. Results never need this wait; timings
    do.

    Parameters
    ----------
    device : optional
        Anything that :func:`device` takes. By default, every queue and CUDA GPU that gradops has
        used.

    Raises
    ------
    IndexError, ValueError
        If a CUDA graph has met a bad index, offset or count since the last call.

    Examples
    --------
    >>> import gradops
    >>> target = gradops.devices()[-1]  # an OpenCL device, if there is one
    >>> sums = gradops.cumsum(gradops.to_device([1, 2, 3], target))
    >>> gradops.synchronize(target)
    """
    if device is not None:
        context.resolve_device("synchronize", device)._synchronize()
        return
    for platform in context.platforms:
        platform.synchronize_all()
