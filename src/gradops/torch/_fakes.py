"""An operator's schema, and its results without their values, from the operation's declaration."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

from gradops._adapters.functions import returns_several
from gradops._core.call import Result
from gradops._core.dtypes import NATIVE
from gradops._core.operation import Operation
from gradops._core.roles import Role
from gradops._core.rules import Arguments
from gradops._core.view import Pieces
from gradops.torch._tensors import NUMPY_DTYPES, TORCH_DTYPES

_TYPES = {"array": "Tensor", "arrays": "Tensor[]", "scalar": "Scalar", "dtype": "ScalarType"}
_TYPES |= {"count": "SymInt", "axis": "SymInt", "flag": "bool", "flags": "bool[]", "choice": "str"}
_TYPES |= dict.fromkeys(("shape", "lengths", "axes"), "SymInt[]")


def schema(operation: Operation) -> str:
    typed = [f"{_TYPES[r.form]}{'?' * r.is_optional} {r.name}" for r in operation.roles[:-1]]
    return f"({', '.join(typed)}) -> Tensor{'[]' * returns_several(operation.name)}"


def named(operation: Operation, args: Sequence[Any]) -> Arguments:
    """From an operator's arguments to those of the function."""
    arguments = {}
    for role, value in zip(operation.roles, args, strict=False):
        if value is not None and role.form in ("axis", "axes"):
            value = tuple(map(int, value if role.form == "axes" else [value]))
            value = value[0] if len(value) == 1 else value  # a 0-d array has axis 0, but not (0,)
        arguments[role.name] = tuple(value) if isinstance(value, list) else value
    return arguments


def first_tensor(args: Sequence[Any]) -> Any:
    return args[0][0] if isinstance(args[0], Sequence) else args[0]


def _layout(tensor: torch.Tensor) -> Any:
    return SimpleNamespace(shape=tuple(tensor.shape), dtype=NUMPY_DTYPES[tensor.dtype])


def _for_rule(role: Role, value: Any) -> Any:
    """Lengths stay symbolic."""
    if value is None:
        return None
    if role.form == "arrays":
        return Pieces(list(map(_layout, value)), len(value))
    if role.form == "dtype":
        return NUMPY_DTYPES[value]
    if role.form == "array":
        return _layout(value)
    return value


def fake(operation: Operation, *args: Any) -> Any:
    """Most checks of the arguments are left to the real call."""
    pairs = zip(operation.roles, named(operation, args).values(), strict=False)
    arguments = {role.name: _for_rule(role, value) for role, value in pairs}
    like = first_tensor(args)

    def new(result: Result) -> torch.Tensor:
        shape = [
            torch.library.get_ctx().new_dynamic_size() if n is None else n for n in result.shape
        ]
        return like.new_empty(shape, dtype=TORCH_DTYPES[NATIVE[result.dtype]])

    declared = operation.result(SimpleNamespace(op=operation.name, **arguments))
    if isinstance(declared, list):
        return [new(each) for each in declared if each]
    return (
        new(declared)
        if declared.copies is None
        else [new(declared) for _ in range(declared.copies)]
    )
