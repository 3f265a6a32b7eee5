"""Choosing the device on which calls with NumPy arrays run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gradops._core import context
from gradops._core.backend import Device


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
    return context.chosen.get() or context.default_device()


def devices() -> list[Device]:
    """List the CPU and every OpenCL device.

    Returns
    -------
    entries : list
        The CPU first; it is alone if there is no PyOpenCL or no driver. Each entry has ``id``
        (``"cpu"``, ``"opencl:0"``, ...), ``name`` and ``has_float64``, which is false if it
        computes float64 with integers. An OpenCL entry also has ``queue``, the
        ``pyopencl.CommandQueue`` on which gradops uses it.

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
    return [context.host, *(each for owner in context.platforms for each in owner.list_devices())]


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
    chosen = context.resolve_device("device", spec)
    token = context.chosen.set(chosen)
    try:
        yield chosen
    finally:
        context.chosen.reset(token)
