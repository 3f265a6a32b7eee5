"""PyTorch's CUDA tensors, allocator and streams."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from gradops._core import dtypes
from gradops._core.backend import DeviceLayout
from gradops._core.errors import DeviceError
from gradops._core.view import DType, Shape, packed_strides
from gradops._cuda.library import Library
from gradops._ext.cuda.arrays import CudaArray, TensorReader
from gradops._gpu.launch import MAX_ALIGNMENT
from gradops._gpu.layouts import checked_layout

NUMPY_DTYPES = {getattr(torch, dtype.name): dtype for dtype in dtypes.KIND}
TORCH_DTYPES = {value: key for key, value in NUMPY_DTYPES.items()}

_C = torch._C
# What PyTorch's compiled graphs allocate with. ``torch.empty`` takes three times as long, and in
# deterministic mode it fills the memory.
_empty_strided = _C._dynamo.guards._empty_strided_cuda


class OutOfMemoryError(MemoryError, torch.OutOfMemoryError):  # type: ignore[misc]
    """gradops' error, which a handler of PyTorch's catches too."""


@lru_cache(maxsize=4096)
def _in_torch(shape: Shape, dtype: DType) -> tuple[Shape, Shape, Any]:
    return shape, packed_strides(tuple([n or 1 for n in shape]), 1), TORCH_DTYPES[dtype]


class _Torch:
    name = "PyTorch"

    def enter(self, gpu: int) -> tuple[int, Any]:
        previous = _C._cuda_exchangeDevice(gpu)
        return _C._cuda_getCurrentRawStream(gpu), None if previous == gpu else previous

    def leave(self, previous: Any) -> None:
        _C._cuda_maybeExchangeDevice(previous)

    def empty(self, shape: Shape, dtype: DType) -> tuple[Any, int]:
        tensor = _empty_strided(*_in_torch(shape, dtype))
        return tensor, tensor.data_ptr()

    def rows(self, block: Any, count: int, shape: Shape) -> Sequence[Any]:
        """Not as views, which autograd would not let anyone change in place."""
        if shape and shape[0]:
            return tuple(block.view(count * shape[0], *shape[1:]).unsafe_split(shape[0]))[:count]
        return [row.data for row in block.unbind()]

    def note_write(self, out: Any) -> None:
        if not out.is_inference():
            torch.autograd.graph.increment_version(out)

    def explain(self, op: str, error: BaseException) -> None:
        if isinstance(error, torch.OutOfMemoryError):
            raise OutOfMemoryError(f"{op}: {error}") from error


TORCH: Library = _Torch()


@lru_cache(maxsize=4096)
def _layout(
    op: str, shape: Shape, strides: Shape, dtype: Any, misalignment: int, is_own: bool
) -> DeviceLayout:
    if torch.version.hip:
        raise DeviceError(f"{op}: gradops does not run on ROCm tensors; move them to the CPU")
    if (known := NUMPY_DTYPES.get(dtype)) is None:
        expected = ", ".join(map(str, NUMPY_DTYPES))
        raise TypeError(f"{op}: a tensor has the unsupported dtype {dtype}, expected {expected}")
    in_bytes = tuple([step * known.itemsize for step in strides])
    return checked_layout(op, tuple(shape), in_bytes, known, 0, (misalignment, 0, is_own))


def _describe(op: str, tensor: Any, is_checked: bool) -> CudaArray:
    """Of a CUDA tensor. A lazy conjugate or negation is carried out, so it cannot be an ``out``."""
    own = tensor.resolve_conj().resolve_neg() if tensor.is_conj() or tensor.is_neg() else tensor
    try:
        address = own.data_ptr()
        form = own.shape, own.stride(), own.dtype, address % MAX_ALIGNMENT, own is tensor
    except RuntimeError:
        address, form = 0, None
    if form is None or (own.numel() and address in (0, own.storage_offset() * own.itemsize)):
        raise TypeError(
            f"{op}: a CUDA tensor has no plain memory, as a sparse, nested or traced one has not; "
            "expected a dense tensor, or a call of gradops.torch"
        )
    return CudaArray(TORCH, own.get_device(), address, _layout(op, *form), own, is_checked)


def _refuse_gradient(op: str) -> None:
    raise TypeError(
        f"{op}: a CUDA tensor requires a gradient, which would be lost; expected its .detach(), or "
        "a call of gradops.torch"
    )


_READER = TensorReader(torch, TORCH, _describe, _refuse_gradient)
borrow, describe = _READER.borrow, _READER.read
