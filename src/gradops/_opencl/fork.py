"""Whether this process inherited OpenCL from its parent, in which case using it would hang."""

import ctypes
import os
import sys
from contextlib import suppress

from gradops._core import process
from gradops._core.errors import DeviceError

_LOADER = "/libOpenCL"


def _has_driver(libraries: dict[str, range]) -> bool:
    """The loader opens drivers only when OpenCL is first used, whoever uses it. Each exports the
    function that cl_khr_icd asks for."""
    if not any(_LOADER in path for path in libraries):
        return False
    for path, code in libraries.items():
        with suppress(OSError, AttributeError):
            entry = ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_LAZY).clGetExtensionFunctionAddress
            if _LOADER not in path and (ctypes.cast(entry, ctypes.c_void_p).value or 0) in code:
                return True
    return False


def _note_fork() -> None:
    global inherited, _libraries_at_fork
    inherited = "gradops._opencl.queues" in sys.modules
    _libraries_at_fork = {} if inherited else process.mapped_code()


def _libraries_before_import() -> dict[str, range]:
    """Those that came with a fork lie where the parent has them, unless it has ended."""
    if not process.is_forked():
        return {}
    own = process.mapped_code()
    return dict(own.items() & process.mapped_code(os.getppid()).items()) or own


def look_for_driver() -> None:
    """Before the first use of OpenCL. It takes too long for every fork."""
    global inherited
    inherited = inherited or _has_driver(_libraries_at_fork)


def refuse_inherited(op: str) -> None:
    if inherited:
        raise DeviceError(
            f"{op}: OpenCL cannot be used in a process forked after its parent used it; "
            "start workers with the 'spawn' or 'forkserver' method, or use the device 'cpu'"
        )


inherited = False
_libraries_at_fork = _libraries_before_import()
os.register_at_fork(after_in_child=_note_fork)
