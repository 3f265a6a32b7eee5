"""What a call of one of PyTorch's operators must be like for gradops to have its meaning."""

import math
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
INEXACT = FLOATS | {torch.complex64, torch.complex128}
NUMBERS = INEXACT | {torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
ANY = NUMBERS | {torch.bool}
_UNSIGNED = {torch.int32: torch.uint32, torch.int64: torch.uint64}
_PLAIN = torch.Tensor, torch.nn.Parameter, FunctionalTensor


class UnservedError(Exception):
    """The call is left to PyTorch, which may refuse it. The argument is the reason."""


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise UnservedError(otherwise)


def _is_empty(x: Any) -> bool:
    """A graph may serve a length that is not known to be 0."""
    return bool(statically_known_true(x.numel() == 0))


def check_tensors(x: Any, *others: Any) -> None:
    for each in (x, *others):
        require(type(each) in _PLAIN, "a tensor subclass")
        require(each.layout == torch.strided and not each.is_nested, "a sparse or nested tensor")
        require(not getattr(each, "has_names", bool)(), "a named tensor")
        require(each.device == x.device, "tensors on several devices")
        require(each.ndim <= 32, "more than 32 axes")
        require(not (each.is_inference() and torch.is_grad_enabled()), "an inference tensor")
    require(x.is_cpu or (x.is_cuda and not torch.version.hip), "a device other than CPU or CUDA")
    require(x.ndim and not _is_empty(x), "an empty or 0-d tensor")


def check_dtype(allowed: set[Any], x: Any, *alike: Any) -> None:
    require(x.dtype in allowed, f"the dtype {x.dtype}")
    require(all(each.dtype == x.dtype for each in alike), "dtypes that differ")


def check_dim(x: Any, dim: int) -> int:
    require(-x.ndim <= dim < x.ndim, "a dim out of range")
    return int(dim % x.ndim)


def check_index(index: Any) -> None:
    require(index.dtype in _UNSIGNED, f"an index of {index.dtype}")
    require(not _is_empty(index), "an empty index")


def check_fits(number: Any, x: Any) -> None:
    """PyTorch refuses one that overflows."""
    is_kind = x.is_complex() or not isinstance(number, complex)
    require(
        is_kind and not torch.finfo(x.dtype).max < abs(number) < math.inf, f"the value {number}"
    )


def is_traced(x: Any) -> bool:
    """Then no value is known, and an error in one cannot be left to PyTorch."""
    return type(x) is FunctionalTensor


def is_transformed() -> bool:
    return bool(torch._C._are_functorch_transforms_active())


def is_differentiated(*tensors: Any) -> bool:
    if is_transformed() or torch.autograd.forward_ad._current_level >= 0:
        return True
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def without_wrapping(index: Any) -> Any:
    """So that a negative position is out of bounds."""
    if is_traced(index) or is_transformed():  # those compute with an index, and cannot if unsigned
        return index.long().masked_fill(index < 0, -(2**62))
    return index.resolve_neg().view(_UNSIGNED[index.dtype])


def unwatched(x: Any) -> Any:
    """For an argument that is saved, but that no derivative will read: it may then be changed."""
    return torch.ops.aten._unsafe_view(x, x.shape)
