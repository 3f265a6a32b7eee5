"""An operator's schema, and its results without their values, from the operation's declaration."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, get_origin

import torch

from gradops._core.call import Result
from gradops._core.dtypes import NATIVE
from gradops._core.operation import Operation
from gradops._core.roles import Role
from gradops._core.view import Pieces
from gradops.torch._tensors import NUMPY_DTYPES, TORCH_DTYPES, plain_axes

_TYPES = {"array": "Tensor", "arrays": "Tensor[]", "scalar": "Scalar", "dtype": "ScalarType"}
_TYPES |= {"count": "SymInt", "axis": "SymInt", "flag": "bool", "flags": "bool[]"}
_TYPES |= dict.fromkeys(("shape", "lengths", "axes"), "SymInt[]")


def _returns_several(operation: Operation) -> bool:
    return get_origin(operation.signature.return_annotation) is tuple


def schema(operation: Operation) -> str:
    typed = [f"{_TYPES[r.form]}{'?' * r.is_optional} {r.name}" for r in operation.roles[:-1]]
    return f"({', '.join(typed)}) -> Tensor{'[]' * _returns_several(operation)}"


def _layout(tensor: torch.Tensor) -> Any:
    return SimpleNamespace(shape=tuple(tensor.shape), dtype=NUMPY_DTYPES[tensor.dtype])


def _for_rule(role: Role, value: Any) -> Any:
    """Lengths stay symbolic."""
    if value is None:
        return None
    if role.form == "arrays":
        return Pieces(list(map(_layout, value)), len(value))
    if role.form in ("axis", "axes"):
        return plain_axes(list(map(int, value))) if role.form == "axes" else int(value)
    if role.form == "dtype":
        return NUMPY_DTYPES[value]
    if role.form == "array":
        return _layout(value)
    return tuple(value) if isinstance(value, list) else value


def fake(operation: Operation, *args: Any) -> Any:
    """Most checks of the arguments are left to the real call."""
    named = {role.name: _for_rule(role, x) for role, x in zip(operation.roles, args, strict=False)}
    like = args[0][0] if isinstance(args[0], Sequence) else args[0]

    def new(result: Result) -> torch.Tensor:
        shape = [
            torch.library.get_ctx().new_dynamic_size() if n is None else n for n in result.shape
        ]
        return like.new_empty(shape, dtype=TORCH_DTYPES[NATIVE[result.dtype]])

    declared = operation.result(SimpleNamespace(op=operation.name, **named))
    if isinstance(declared, list):
        return [new(each) for each in declared if each]
    return (
        new(declared)
        if declared.copies is None
        else [new(declared) for _ in range(declared.copies)]
    )
