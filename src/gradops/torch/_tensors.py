"""Tensors as NumPy arrays and back, over the same memory."""

from typing import Any

import numpy as np
import torch

from gradops._core import dtypes
from gradops._core.operation import OPERATIONS
from gradops._ext.dispatch.tensors import Borrower

NUMPY_DTYPES = {getattr(torch, dtype.name): dtype for dtype in dtypes.KIND}
TORCH_DTYPES = {value: key for key, value in NUMPY_DTYPES.items()}

BORROWER = Borrower(
    NUMPY_DTYPES,
    (torch.Tensor, torch.nn.Parameter),
    [role.name for each in OPERATIONS.values() for role in each.roles if role.form == "array"],
    (
        torch._C._are_functorch_transforms_active,
        torch._C._len_torch_dispatch_stack,
        torch._C._is_torch_function_mode_enabled,
        torch._C._is_tracing,
        torch._C._dynamo.eval_frame.get_eval_frame_callback,
    ),
)


def to_numpy(op: str, name: str, value: Any) -> Any:
    """An operator's argument as gradops takes it."""
    if isinstance(value, torch.Tensor):
        if (array := BORROWER.array(value)) is None:
            raise ValueError(f"{op}: {name} has no memory that an array of its dtype can describe")
        return array
    if name == "xs":
        return [to_numpy(op, name, each) for each in value]
    return NUMPY_DTYPES[value] if isinstance(value, torch.dtype) else value


def from_numpy(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(from_numpy, result))
    if result.dtype.kind == "V":  # bfloat16, which PyTorch does not take from NumPy
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16).detach()
    return torch.from_numpy(result)
