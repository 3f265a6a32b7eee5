"""Tensors as NumPy arrays and back, over the same memory."""

from typing import Any

import torch

from gradops._core import dtypes
from gradops._ext.adapters.tensors import Borrower

NUMPY_DTYPES = {getattr(torch, dtype.name): dtype for dtype in dtypes.KIND}
TORCH_DTYPES = {value: key for key, value in NUMPY_DTYPES.items()}
BORROWER = Borrower(torch, dtypes.KIND)


def to_numpy(op: str, name: str, value: Any) -> Any:
    """An operator's argument as gradops takes it."""
    if isinstance(value, torch.Tensor):
        if (array := BORROWER.array(value)) is None:
            raise ValueError(f"{op}: {name} has no memory that a NumPy array can describe")
        return array
    if name == "xs":
        return [to_numpy(op, name, each) for each in value]
    return NUMPY_DTYPES[value] if isinstance(value, torch.dtype) else value


def cast(x: Any, dtype: Any) -> Any:
    """A real dtype takes the real part."""
    return (x.real if x.is_complex() and not dtype.is_complex else x).to(dtype)
