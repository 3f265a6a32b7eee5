"""The CUDA platform, for the arrays of PyTorch and CuPy. Only gpu.py and compiler.py need NVIDIA's
bindings, and they are imported once there is such an array."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from gradops._core.backend import Adopter, RemoteDevice
from gradops._core.errors import DeviceError
from gradops._cuda.runtime import CudaRuntime
from gradops._ext.cuda.arrays import CudaArray
from gradops._ext.cuda.call import OPENED

_ARRAY_TYPES = {"torch": "Tensor", "cupy": "ndarray"}


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _refuse_old_tensor(op: str, tensor: Any) -> None:
    if tensor.is_cuda:
        found = sys.modules["torch"].__version__
        raise DeviceError(f"{op}: CUDA tensors need PyTorch 2.7 or later, but this is {found}")


def find_adopter(array_type: type) -> Adopter | None:
    if array_type is CudaArray:
        return Adopter(None, CudaRuntime)
    for library, name in _ARRAY_TYPES.items():
        if issubclass(array_type, getattr(sys.modules.get(library), name, ())):
            if library == "torch" and _release(sys.modules[library].__version__) < [2, 7]:
                return Adopter(_refuse_old_tensor, CudaRuntime)
            return Adopter(import_module(f"gradops._cuda.{library}_arrays").borrow, CudaRuntime)
    return None


def find_device(op: str, spec: Any) -> None:
    if isinstance(spec, str) and spec.partition(":")[0] == "cuda":
        raise DeviceError(
            f"{op}: there is no device {spec!r} to choose; a call runs on CUDA if it is given "
            "PyTorch's or CuPy's arrays there"
        )


def list_devices() -> Sequence[RemoteDevice]:
    return ()


def synchronize_all() -> None:
    for gpu in list(OPENED.values()):
        gpu.synchronize()


def empty_cache() -> None:
    """All memory is the caller's library's."""
