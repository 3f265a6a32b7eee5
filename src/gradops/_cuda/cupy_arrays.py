"""CuPy's arrays, memory pool and streams."""

from collections.abc import Sequence
from typing import Any

import cupy

from gradops._core.errors import DeviceError
from gradops._core.view import DType, Shape
from gradops._cuda.library import Library
from gradops._ext.cuda.arrays import CudaArray
from gradops._gpu.launch import MAX_ALIGNMENT
from gradops._gpu.layouts import checked_layout


class _Cupy:
    """Its current device is that of the current context."""

    name = "CuPy"

    def enter(self, gpu: int) -> tuple[int, Any]:
        return cupy.cuda.get_current_stream(gpu).ptr, None

    def leave(self, previous: Any) -> None:
        pass

    def empty(self, shape: Shape, dtype: DType) -> tuple[Any, int]:
        array = cupy.ndarray(shape, dtype)
        return array, array.data.ptr

    def rows(self, block: Any, count: int, shape: Shape) -> Sequence[Any]:
        return [block[i] for i in range(count)]

    def note_write(self, out: Any) -> None:
        pass

    def explain(self, op: str, error: BaseException) -> None:
        """Its lack of memory is a ``MemoryError`` already."""


CUPY: Library = _Cupy()


def borrow(op: str, array: Any) -> CudaArray:
    if cupy.cuda.runtime.is_hip:
        raise DeviceError(f"{op}: gradops does not run on ROCm arrays; move them to the host")
    address = (data := array.data).ptr
    of_buffer = address % MAX_ALIGNMENT, 0, True
    layout = checked_layout(op, array.shape, array.strides, array.dtype, 0, of_buffer)
    return CudaArray(CUPY, data.device_id, address, layout, array)
