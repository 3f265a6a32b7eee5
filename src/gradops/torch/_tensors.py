"""Tensors as the arrays that gradops takes and back, over the same memory."""

from typing import Any

import torch

from gradops._core import dtypes
from gradops._cuda.torch_arrays import NUMPY_DTYPES as NUMPY_DTYPES
from gradops._cuda.torch_arrays import TORCH_DTYPES as TORCH_DTYPES
from gradops._cuda.torch_arrays import describe
from gradops._ext.adapters.tensors import Borrower
from gradops._ops.checked_index import BY_ADDRESS

BORROWER = Borrower(torch, dtypes.KIND)


def _index_of(values: Any) -> Any:
    """The ``Index`` whose values these are, if any."""
    index = BY_ADDRESS.get(values.data_ptr()) if BY_ADDRESS else None
    is_whole = index is not None and values.shape == index.shape and values.stride() == (1,)
    return index if is_whole and values.dtype == torch.int64 else None


def borrow(op: str, name: str, value: Any, is_checked: bool) -> Any:
    """An operator's argument as gradops takes it."""
    if isinstance(value, torch.Tensor):
        if name in ("index", "segments") and (index := _index_of(value)) is not None:
            return index
        if value.is_cuda:
            return describe(op, value, is_checked)
        if (array := BORROWER.array(value)) is None:
            raise ValueError(f"{op}: {name} has no memory that a NumPy array can describe")
        return array
    if name == "xs":
        return [borrow(op, name, each, is_checked) for each in value]
    return NUMPY_DTYPES[value] if isinstance(value, torch.dtype) else value


def cast(x: Any, dtype: Any) -> Any:
    """A real dtype takes the real part."""
    return (x.real if x.is_complex() and not dtype.is_complex else x).to(dtype)
