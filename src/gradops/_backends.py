"""The list of back ends, and what concerns them all: cached memory, and the configuration."""

from gradops import _cuda, _opencl
from gradops._core import context
from gradops._core.errors import DeviceError
from gradops._cpu import kernels, threads
from gradops._cpu.backend import CpuBackend
from gradops._cpu.device import CPU
from gradops._ext.common import cache
from gradops._opencl import ending  # noqa: F401 (it watches for a fork and for the exit)
from gradops._ops.devices import current_device, devices
from gradops._version import __version__

context.host, context.host_backend = CPU, CpuBackend
context.platforms += [_opencl, _cuda]


def empty_cache() -> None:
    """Give back the memory that is kept for reuse, on the host and on every device.

    New pages can cost as much as the operation that fills them, so gradops keeps the memory of
    large results (on the host, 128 KiB or more) once they are freed. ``GRADOPS_CACHE_BYTES`` caps
    it for each device: by default 512 MiB on the host and an eighth of a device's memory. Live
    arrays are not affected.

    Examples
    --------
    >>> import gradops
    >>> result = gradops.mean_all_grad(1.0, (1024, 1024))
    >>> del result  # its 8 MiB are kept for the next result
    >>> gradops.empty_cache()
    """
    cache.release()
    for platform in context.platforms:
        platform.empty_cache()


def show_config() -> None:
    """Print the version, SIMD level, OpenMP support, thread count and devices.

    ``python -m gradops`` prints the same report.

    Examples
    --------
    >>> import gradops
    >>> gradops.show_config()  # doctest: +ELLIPSIS
    gradops ...
    SIMD level: ...
    OpenMP: ...
    threads: ...
    current device: ...
    devices:
      cpu: ...
    """
    print(f"gradops {__version__}")
    print(f"SIMD level: {kernels.level} (available: {', '.join(kernels.available_levels())})")
    print(f"OpenMP: {'yes' if threads.HAS_OPENMP else 'no, this build runs on one thread'}")
    print(f"threads: {threads.get_num_threads()}")
    try:
        print(f"current device: {current_device().id}")
    except DeviceError as error:
        print(f"current device: none ({error})")
    print("devices:")
    for entry in devices():
        print(f"  {entry.id}: {entry.name}{'' if entry.has_float64 else ' (no float64)'}")
