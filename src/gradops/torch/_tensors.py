"""Tensors as NumPy arrays and back, over the same memory."""

from typing import Any

import ml_dtypes
import numpy as np
import torch

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_NAMES = [
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
]
NUMPY_DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}
TORCH_DTYPES = {value: key for key, value in NUMPY_DTYPES.items()}


def to_numpy(value: Any) -> Any:
    """An operator's argument as gradops takes it."""
    if isinstance(value, torch.Tensor):
        if value.dtype == torch.bfloat16:  # which PyTorch does not hand to NumPy
            return value.view(torch.int16).numpy().view(_BFLOAT16)
        return value.numpy(force=True)
    if isinstance(value, list):
        return [to_numpy(each) for each in value]
    return NUMPY_DTYPES[value] if isinstance(value, torch.dtype) else value


def plain_axes(axes: list[int]) -> Any:
    """A 0-d array can be summed over 0, but not over [0]."""
    return axes[0] if len(axes) == 1 else tuple(axes)


def from_numpy(result: Any) -> Any:
    """A result as an operator returns it."""
    if isinstance(result, tuple):
        return [from_numpy(each) for each in result]
    if result.dtype == _BFLOAT16:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(result)
