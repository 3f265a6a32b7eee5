"""From what a caller passes to what an operator's schema takes.

PyTorch 2.7 cannot trace ``isinstance`` with a union, so it has tuples here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import gradops
from gradops._adapters.functions import DERIVATIVES
from gradops._adapters.indices import check_index_size, with_num_segments
from gradops._core.checks import check_sequence
from gradops._core.dtypes import check_dtype
from gradops._core.inputs import PYTHON_VALUES, are_integers, cast_by_value, host_array
from gradops._core.operation import OPERATIONS
from gradops._core.roles import read_choice
from gradops._core.rules import Arguments
from gradops.torch._tensors import BORROWER, NUMPY_DTYPES, TORCH_DTYPES

_EXPECTED_DTYPES = f"expected one of {', '.join(map(str, NUMPY_DTYPES))}"
_INDICES = "index", "segments"
_NUMBERS = (bool, int, float, complex, torch.SymInt, torch.SymFloat)
# Plain values, which torch.compile can trace.
_FORMS = {
    name: [(role.name, role.form, role.is_optional) for role in OPERATIONS[name].roles[:-1]]
    for name in DERIVATIVES
}


def _kinds(value: Any) -> list[type]:
    """The types within nested lists and tuples."""
    if not isinstance(value, (list, tuple)):
        return [type(value)]
    kinds = list(dict.fromkeys([type(each) for each in value]))
    if list in kinds or tuple in kinds:
        return list(dict.fromkeys([kind for each in value for kind in _kinds(each)]))
    return kinds


def _find_gpu(values: Any) -> Any:
    """The device of the first CUDA tensor within nested lists and tuples, or ``None``."""
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.is_cuda:
                return value.device
        elif isinstance(value, gradops.Index):
            if (gpu := _find_gpu([value._values])) is not None:
                return gpu
        elif isinstance(value, (list, tuple)) and (gpu := _find_gpu(value)) is not None:
            return gpu
    return None


def _traced_numbers(value: Any, kinds: list[type], gpu: Any) -> torch.Tensor:
    """So that a graph serves any values of them."""
    if complex in kinds:
        return torch.tensor(value, dtype=torch.complex128)
    if float in kinds or torch.SymFloat in kinds or not kinds:
        if isinstance(value, (list, tuple)):
            return torch.tensor(value, dtype=torch.float64)
        return torch.ones((), dtype=torch.float64, device=gpu) * value
    return torch.tensor(value)


def _copy_to_tensor(op: str, name: str, value: Any, gpu: Any) -> torch.Tensor:
    """NumPy's reading, not PyTorch's, which would round a Python float to float32."""
    kinds, is_coefficient = _kinds(value), name in ("a", "initial", "weights")
    if any(issubclass(kind, torch.Tensor) for kind in kinds):
        return torch.stack([_tensor(op, name, each, gpu) for each in value])
    is_traced = torch.compiler.is_compiling() or torch.SymInt in kinds or torch.SymFloat in kinds
    if is_traced:
        is_numbers = all(kind in _NUMBERS for kind in kinds)
        tensor = (
            _traced_numbers(value, kinds, gpu) if is_numbers else torch.as_tensor(np.asarray(value))
        )
    else:
        array = host_array(op, name, value)
        if is_coefficient and isinstance(value, PYTHON_VALUES) and are_integers(value, array):
            array = array.astype(np.float64)
        check_dtype(op, name, array.dtype)
        array = gradops.to_host(array)
        if gpu is not None and not array.ndim:  # an upload waits, and cannot be captured
            tensor = torch.full((), array.item(), dtype=TORCH_DTYPES[array.dtype], device=gpu)
        else:  # the operator tells a tracer of the constant
            tensor = torch.ops.aten.lift_fresh.default(BORROWER.tensor(array))
    # gradops reads these Python values by what they are for, not by NumPy's dtype for them.
    if isinstance(value, (int, torch.SymInt, list, tuple, range)):
        if name in ("index", "segments", "mask") and not tensor.numel():
            return tensor.to(torch.int8)
        if is_coefficient and tensor.dtype == torch.int64:
            return tensor.to(torch.float64)
    return tensor


def _tensor(op: str, name: str, value: Any, gpu: Any) -> torch.Tensor:
    """On the ``gpu``, if there is one."""
    if isinstance(value, gradops.Index):
        value = torch.as_tensor(value._values)
    elif not isinstance(value, torch.Tensor):
        value = _copy_to_tensor(op, name, value, gpu)
    if value.is_nested:
        raise TypeError(f"{op}: {name} is a nested tensor, expected its values and offsets")
    if value.device.type not in ("cpu", "cuda"):
        raise ValueError(
            f"{op}: {name} is on the device {value.device}, expected a CPU or CUDA tensor"
        )
    if value.layout != torch.strided:
        raise TypeError(f"{op}: {name} has the layout {value.layout}, expected a dense tensor")
    if value.dtype not in NUMPY_DTYPES:
        raise TypeError(f"{op}: {name} has the unsupported dtype {value.dtype}, {_EXPECTED_DTYPES}")
    return value if gpu is None or value.is_cuda else value.to(gpu)


def _integer(op: str, name: str, value: Any) -> Any:
    if isinstance(value, (np.integer, np.ndarray, torch.Tensor)) and not value.ndim:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, (int, torch.SymInt)):
        raise TypeError(f"{op}: {name} is {value!r}, expected an integer")
    if _is_huge(value):
        raise ValueError(f"{op}: {name} is {value}, which does not fit in 64 bits")
    return value


def _is_huge(value: Any) -> bool:
    return not torch.compiler.is_compiling() and type(value) is int and value.bit_length() > 63


def _number(op: str, name: str, value: Any, like: torch.Tensor) -> Any:
    """A tensor stays one, to be differentiated or batched, unless it is an integer to be cast."""
    is_inexact = like.is_floating_point() or like.is_complex()
    if is_inexact and _is_huge(value):
        return float(value)
    if isinstance(value, _NUMBERS):
        return value
    tensor = _tensor(op, name, value, None)
    if tensor.ndim:
        raise ValueError(f"{op}: {name} has shape {tuple(tensor.shape)}, expected a scalar")
    stays = is_inexact or tensor.dtype == like.dtype or tensor.is_floating_point()
    return tensor.to(like.device) if tensor is value and stays else tensor.item()


def _by_value(op: str, value: Any, dtype: Any) -> Any:
    """Python integers, which must fit."""
    if torch.compiler.is_compiling():
        return torch.tensor(value, dtype=dtype)
    return cast_by_value(op, "value", value, host_array(op, "value", value), NUMPY_DTYPES[dtype])


def _convert(op: str, name: str, value: Any, form: str, gpu: Any) -> Any:
    """``form`` is that of the parameter's role."""
    if form == "arrays":
        if not isinstance(value, (list, tuple)):
            value = check_sequence(op, name, value)
        tensors = [_tensor(op, f"{name}[{i}]", each, gpu) for i, each in enumerate(value)]
        if not tensors:
            raise ValueError(f"{op}: {name} is empty, expected at least one tensor")
        return tensors
    if form == "array":
        return _tensor(op, name, value, gpu)
    is_array = isinstance(value, (np.ndarray, torch.Tensor)) and value.ndim > 0
    if form in ("shape", "lengths", "axes") and (is_array or isinstance(value, Sequence)):
        return tuple([_integer(op, f"an entry of {name}", each) for each in value])
    if form in ("shape", "lengths", "axes", "count", "axis"):
        return _integer(op, name, value)
    if form == "dtype" and not (isinstance(value, torch.dtype) and value in NUMPY_DTYPES):
        raise TypeError(f"{op}: dtype is {value!r}, {_EXPECTED_DTYPES}")
    if form == "choice":
        return read_choice(op, name, value)
    return bool(value) if form == "flag" else value


def checked(op: str, arguments: Arguments) -> Arguments:
    """With tensors for arrays, and options that no one can change later."""
    found: Arguments = {}
    gpu = _find_gpu(list(arguments.values()))
    for key, form, is_optional in _FORMS[op]:
        if arguments[key] is None and is_optional:
            found[key] = None
        elif form == "scalar":
            found[key] = _number(op, key, arguments[key], found["x"])
        elif key == "value" and all(kind is int for kind in _kinds(arguments[key])):
            found[key] = _tensor(op, key, _by_value(op, arguments[key], found["x"].dtype), gpu)
        elif key in _INDICES and isinstance(arguments[key], gradops.Index):
            found[key] = arguments[key]
        else:
            found[key] = _convert(op, key, arguments[key], form, gpu)
    return found


def without_checked_indices(op: str, arguments: Arguments) -> Arguments:
    """An operator takes their values, and knows them again by those. A batching rule does not."""
    found, gpu = dict(with_num_segments(arguments)), _find_gpu(list(arguments.values()))
    for key in _INDICES:
        if isinstance(index := arguments.get(key), gradops.Index):
            found[key] = _tensor(op, key, index, gpu)
            if not torch.compiler.is_compiling():
                check_index_size(op, key, index, found)
    return found


def for_operator(op: str, arguments: Arguments) -> list[Any]:
    """Of checked arguments. Where the schema has a list, one integer will not do."""
    return [
        (value,)
        if form in ("shape", "lengths", "axes") and isinstance(value, (int, torch.SymInt))
        else value
        for (_, form, _), value in zip(_FORMS[op], arguments.values(), strict=True)
    ]
