"""From what a caller passes to what an operator's schema takes.

PyTorch 2.7 cannot trace ``isinstance`` with a union, so it has tuples here.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import gradops
from gradops._adapters.functions import DERIVATIVES
from gradops._core.inputs import host_array
from gradops._core.operation import OPERATIONS
from gradops._core.rules import Arguments
from gradops.torch._tensors import BORROWER, NUMPY_DTYPES

_EXPECTED_DTYPES = f"expected one of {', '.join(map(str, NUMPY_DTYPES))}"
_INTEGERS = (int, torch.SymInt, np.integer, np.ndarray, torch.Tensor)
# Plain values, which torch.compile can trace.
_FORMS = {
    name: [(role.name, role.form, role.is_optional) for role in OPERATIONS[name].roles[:-1]]
    for name in DERIVATIVES
}


def _copy_to_tensor(op: str, name: str, value: Any) -> torch.Tensor:
    """NumPy's reading, not PyTorch's, which would round a Python float to float32."""
    if torch.compiler.is_compiling():
        tensor = torch.as_tensor(np.asarray(value))
    else:
        tensor = BORROWER.tensor(gradops.to_host(host_array(op, name, value)))
        tensor = torch.ops.aten.lift_fresh.default(tensor)  # which tells a tracer of the constant
    # gradops reads these Python values by what they are for, not by NumPy's dtype for them.
    if isinstance(value, (int, list, tuple)):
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
    return value


def _integer(op: str, name: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, _INTEGERS):
        raise TypeError(f"{op}: {name} is {value!r}, expected an integer")
    return value if isinstance(value, (int, torch.SymInt)) else operator.index(value)


def _number(op: str, name: str, value: Any) -> Any:
    """A floating tensor stays one, since it may have a derivative."""
    if isinstance(value, (int, float, complex, torch.SymInt, torch.SymFloat)):
        return value
    tensor = _tensor(op, name, value)
    if tensor is value and (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    if tensor.ndim:
        raise ValueError(f"{op}: {name} has shape {tuple(tensor.shape)}, expected a scalar")
    return tensor.item()


def _convert(op: str, name: str, value: Any, form: str) -> Any:
    """``form`` is that of the parameter's role."""
    if form == "arrays":
        tensors = [_tensor(op, f"{name}[{i}]", each) for i, each in enumerate(value)]
        if not tensors:
            raise ValueError(f"{op}: {name} is empty, expected at least one tensor")
        return tensors
    if form == "array":
        return _tensor(op, name, value)
    if form in ("shape", "lengths", "axes") and isinstance(value, (Sequence, np.ndarray)):
        return tuple([_integer(op, f"an entry of {name}", each) for each in value])
    if form in ("shape", "lengths", "axes", "count", "axis"):
        return _integer(op, name, value)
    if form == "scalar":
        return _number(op, name, value)
    if form == "dtype" and value not in NUMPY_DTYPES:
        raise TypeError(f"{op}: dtype is {value!r}, {_EXPECTED_DTYPES}")
    return bool(value) if form == "flag" else value


def checked(op: str, arguments: Arguments) -> Arguments:
    """With tensors for arrays, and options that no one can change later."""
    return {
        key: None
        if arguments[key] is None and is_optional
        else _convert(op, key, arguments[key], form)
        for key, form, is_optional in _FORMS[op]
    }


def for_operator(op: str, arguments: Arguments) -> list[Any]:
    """Of checked arguments. Where the schema has a list, one integer will not do."""
    return [
        (value,)
        if form in ("shape", "lengths", "axes") and isinstance(value, (int, torch.SymInt))
        else value
        for (_, form, _), value in zip(_FORMS[op], arguments.values(), strict=True)
    ]
