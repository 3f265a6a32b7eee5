"""Running a custom call on XLA's buffers."""

import atexit
import math
from collections.abc import Sequence
from typing import Any

import jax

from gradops._adapters.functions import returns_several
from gradops._core import context, dtypes
from gradops._core.operation import OPERATIONS
from gradops._core.view import DType, HostArray, Shape, packed_strides
from gradops._ext.adapters.handler import close_handlers, open_handlers
from gradops._ext.common import cache
from gradops._ext.cuda.arrays import CudaArray
from gradops._gpu.launch import MAX_ALIGNMENT
from gradops._gpu.layouts import checked_layout
from gradops.jax._calls import decode

TARGET = "gradops"
_CODES = {"bool": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint8": 6, "uint16": 7}
_CODES |= {"uint32": 8, "uint64": 9, "float16": 10, "float32": 11, "float64": 12}
_CODES |= {"complex64": 15, "bfloat16": 16, "complex128": 18}
_LARGE_BYTES = 4 << 20


def _run(text: str, operands: list[Any], results: list[Any]) -> None:
    call = decode(text)
    arguments, out = call.arguments(operands), results
    if needs := call.options.get("needs"):  # only the last input can be missing
        given = iter(results)
        out = [next(given, None) if is_needed else None for is_needed in needs]
    arguments["out"] = out if returns_several(call.op) else out[0]
    OPERATIONS[call.op].run((), arguments, context.host)


def _on_host(text: str, operands: list[HostArray], results: list[HostArray]) -> None:
    for each in results:
        if each.nbytes >= _LARGE_BYTES:
            cache.advise(each.ctypes.data, each.nbytes)
    _run(text, operands, results)


class _Xla:
    """The ``Library`` of one call. XLA has made its results, so it is only asked for scratch."""

    name = "JAX"

    def __init__(self, device: Any) -> None:
        self._device = device

    def array(self, address: int, shape: Shape, dtype: DType) -> CudaArray:
        strides = packed_strides(shape, dtype.itemsize)
        of_buffer = address % MAX_ALIGNMENT, 0, True
        layout = checked_layout(TARGET, shape, strides, dtype, 0, of_buffer)
        return CudaArray(self, self._device.ordinal, address, layout, None)

    def enter(self, gpu: int) -> tuple[int, Any]:
        return self._device.stream, None

    def leave(self, previous: Any) -> None:
        pass

    def empty(self, shape: Shape, dtype: DType) -> tuple[Any, int]:
        return None, self._device.allocate(math.prod(shape) * dtype.itemsize)

    def rows(self, block: Any, count: int, shape: Shape) -> Sequence[Any]:
        raise NotImplementedError

    def note_write(self, out: Any) -> None:
        pass

    def explain(self, op: str, error: BaseException) -> None:
        pass


def _on_gpu(text: str, operands: list[Any], results: list[Any], device: Any) -> None:
    array = _Xla(device).array
    _run(text, [array(*each) for each in operands], [array(*each) for each in results])


_CAPSULES = open_handlers(_on_host, _on_gpu, {_CODES[each.name]: each for each in dtypes.KIND})
for _capsule, _platform in zip(_CAPSULES, ("cpu", "CUDA"), strict=True):
    jax.ffi.register_ffi_target(TARGET, _capsule, platform=_platform)
atexit.register(close_handlers)
