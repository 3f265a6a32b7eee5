"""Tensors as the arrays that gradops takes and back, over the same memory."""

from typing import Any

import torch

from gradops._core import dtypes
from gradops._cuda.torch_arrays import NUMPY_DTYPES as NUMPY_DTYPES
from gradops._cuda.torch_arrays import TORCH_DTYPES as TORCH_DTYPES
from gradops._cuda.torch_arrays import describe
from gradops._ext.adapters.tensors import Borrower

BORROWER = Borrower(torch, dtypes.KIND)


def borrow(op: str, name: str, value: Any, is_checked: bool) -> Any:
    """An operator's argument as gradops takes it."""
    if isinstance(value, torch.Tensor):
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
