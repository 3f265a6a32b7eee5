"""The one exception that gradops adds to the built-in ones."""


class DeviceError(RuntimeError):
    """A device cannot do what was asked.

    There is no PyOpenCL, NVRTC, driver or such device, a kernel failed to build, or the process was
    forked after it used OpenCL or CUDA.

    Examples
    --------
    >>> import gradops
    >>> try:
    ...     gradops.to_device([1, 2, 3], "tpu")
    ... except gradops.DeviceError as error:
    ...     print(error)
    to_device: there is no device 'tpu', expected 'cpu', 'opencl' or 'opencl:N'
    """

    __module__ = "gradops"
