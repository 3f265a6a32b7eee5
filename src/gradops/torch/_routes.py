"""The way of a call: straight to gradops if nothing has to see it, else through its operator."""

from types import SimpleNamespace
from typing import Any

import torch
from torch._functorch import eager_transforms
from torch.autograd import forward_ad

from gradops._adapters.filling import with_traced_fill
from gradops._adapters.functions import DERIVATIVES, pick
from gradops._core.rules import FUNCTIONS, Arguments
from gradops._core.view import DType, Shape
from gradops.torch._arguments import checked, for_operator, without_checked_indices
from gradops.torch._nodes import eager_route
from gradops.torch._operators import CHECKING, register
from gradops.torch._tensors import NUMPY_DTYPES, TORCH_DTYPES, cast


class _Torch:
    xp = SimpleNamespace(
        **{name: getattr(torch, name) for name in FUNCTIONS}
        | {"moveaxis": torch.movedim, "concatenate": torch.cat}  # vmap lacks those aliases
        | {"broadcast_to": lambda x, shape: x.expand(shape)}
    )

    def __init__(self, device: Any, is_checked: bool) -> None:
        self.device, self.is_checked = device, is_checked

    def run(self, name: str, first: Any, known: Arguments) -> Any:
        return apply(name, pick(name, first, known), self.is_checked)

    def dtype(self, x: Any) -> DType:
        return NUMPY_DTYPES[x.dtype]

    def cast(self, x: Any, dtype: DType) -> Any:
        return cast(x, TORCH_DTYPES[dtype])

    def constant(self, x: Any) -> Any:
        return x.detach()

    def full(self, shape: Shape, value: int, dtype: DType) -> Any:
        return torch.full(shape, value, dtype=TORCH_DTYPES[dtype], device=self.device)

    def arange(self, length: int) -> Any:
        return torch.arange(length, device=self.device)


SHORTCUTS = {}
for _name in DERIVATIVES:
    _route = eager_route(_name, _Torch)
    for _overload in ["default", "checked"] if _name in CHECKING else ["default"]:
        register(_name, _overload, _Torch, _route.record)
    SHORTCUTS[_name] = _route.call


def _refuse_compiled_tangents(name: str) -> None:
    """A compiled graph drops the tangents that it is given. This makes the caller run eagerly."""
    if forward_ad._current_level >= 0 and not eager_transforms.JVP_NESTING:
        raise NotImplementedError(
            f"{name}: a compiled graph cannot carry the tangent of a dual tensor; compile a call "
            "of torch.func.jvp instead"
        )


def apply(name: str, arguments: Arguments, is_checked: bool = False) -> Any:
    """For a call that the shortcut did not take as it was given."""
    arguments = checked(name, arguments)
    if isinstance(arguments.get("fill_value"), torch.Tensor):
        return with_traced_fill(_Torch(arguments["x"].device, is_checked), name, arguments)
    if torch.compiler.is_compiling():
        _refuse_compiled_tangents(name)
    elif (result := SHORTCUTS[name]((), arguments, is_checked)) is not None:
        return result
    overloads = getattr(torch.ops.gradops, name)
    operator = overloads.checked if is_checked and name in CHECKING else overloads.default
    result = operator(*for_operator(name, without_checked_indices(name, arguments)))
    return tuple(result) if isinstance(result, list) else result
