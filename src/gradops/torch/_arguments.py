"""From what a caller passes to what an operator's schema takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

import gradops
from gradops._core.inputs import host_array
from gradops.torch._tensors import NUMPY_DTYPES, from_numpy

_EXPECTED_DTYPES = f"expected one of {', '.join(map(str, NUMPY_DTYPES))}"
_INTEGERS = (int, torch.SymInt, np.integer, np.ndarray, torch.Tensor)


def _unsupported(op: str, name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{op}: {name} carries a tangent or is inside a torch.func transform, which "
        "gradops.torch does not support; use reverse mode, through torch.autograd"
    )


def refuse_tangent(op: str, name: str, value: Any) -> None:
    """PyTorch would take a custom operator's forward-mode derivative to be zero, silently.

    A tensor that is being compiled shows no tangent, so there it is enough that forward mode is on.
    """
    if torch.compiler.is_compiling() and forward_ad._current_level >= 0:
        raise _unsupported(op, name)
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, torch.Tensor) and forward_ad.unpack_dual(each).tangent is not None:
            raise _unsupported(op, name)


def _refuse_transforms(op: str, name: str, tensor: torch.Tensor) -> None:
    if not torch.compiler.is_compiling() and torch.func.debug_unwrap(tensor) is not tensor:
        raise _unsupported(op, name)
    refuse_tangent(op, name, tensor)


def _copy_to_tensor(op: str, name: str, value: Any) -> torch.Tensor:
    """NumPy's reading, not PyTorch's, which would round a Python float to float32."""
    if torch.compiler.is_compiling():
        tensor = torch.as_tensor(np.asarray(value))
    else:
        tensor = from_numpy(gradops.to_host(host_array(op, name, value)))
    # gradops reads these Python values by what they are for, not by NumPy's dtype for them.
    if isinstance(value, int | list | tuple):
        if name in ("index", "mask") and not tensor.numel():
            return tensor.to(torch.int8)
        if name in ("a", "initial") and tensor.dtype == torch.int64:
            return tensor.to(torch.float64)
    return tensor


def _tensor(op: str, name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        return _copy_to_tensor(op, name, value)
    if value.device.type != "cpu":
        raise ValueError(f"{op}: {name} is on the device {value.device}, expected a CPU tensor")
    if value.layout != torch.strided:
        raise TypeError(f"{op}: {name} has the layout {value.layout}, expected a dense tensor")
    if value.dtype not in NUMPY_DTYPES:
        raise TypeError(f"{op}: {name} has the unsupported dtype {value.dtype}, {_EXPECTED_DTYPES}")
    _refuse_transforms(op, name, value)
    return value


def _integer(op: str, name: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, _INTEGERS):
        raise TypeError(f"{op}: {name} is {value!r}, expected an integer")
    return value


def _number(op: str, name: str, value: Any) -> Any:
    if isinstance(value, int | float | complex):
        return value
    tensor = _tensor(op, name, value)
    if tensor.ndim:
        raise ValueError(f"{op}: {name} has shape {tuple(tensor.shape)}, expected a scalar")
    if tensor.requires_grad:
        raise NotImplementedError(f"{op}: there is no derivative with respect to {name}")
    return tensor.item()


def convert(op: str, name: str, value: Any, form: str) -> Any:
    """``form`` is that of the parameter's role."""
    if form == "arrays":
        tensors = [_tensor(op, f"{name}[{i}]", each) for i, each in enumerate(value)]
        if not tensors:
            raise ValueError(f"{op}: {name} is empty, expected at least one tensor")
        return tensors
    if form == "array":
        return _tensor(op, name, value)
    if form in ("shape", "lengths", "axes"):
        entries = value if isinstance(value, Sequence | np.ndarray) else [value]
        return [_integer(op, f"an entry of {name}", each) for each in entries]
    if form in ("count", "axis"):
        return _integer(op, name, value)
    if form == "scalar":
        return _number(op, name, value)
    if form == "dtype" and value not in NUMPY_DTYPES:
        raise TypeError(f"{op}: dtype is {value!r}, {_EXPECTED_DTYPES}")
    return bool(value) if form == "flag" else value
