"""The one exception that gradops adds to the built-in ones."""


class DeviceError(RuntimeError):
    """A device cannot do what was asked.

    There is no PyOpenCL, no driver or no such device, the device lacks float64, a kernel failed
    to build, or the process was forked after it used OpenCL.
    """

    __module__ = "gradops"
