"""A call without its arrays, as text: the parameter of a primitive, and of XLA's custom call."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gradops._core.rules import Arguments


class Call(NamedTuple):
    op: str
    options: Arguments
    operands: Sequence[str]  # the argument that each is, or is a piece of

    def arguments(self, operands: Sequence[Any]) -> Arguments:
        if self.operands[0] == "xs":
            return {"xs": tuple(operands), **self.options}
        return dict(zip(self.operands, operands, strict=True)) | self.options


def _spell(value: Any) -> Any:
    return {"dtype": value.name} if isinstance(value, np.dtype) else {"complex": repr(value)}


def _read(value: Any) -> Any:
    if isinstance(value, dict):
        return np.dtype(value["dtype"]) if "dtype" in value else complex(value["complex"])
    return tuple(value) if isinstance(value, list) else value


def encode(call: Call) -> str:
    """It means the same in any process, so a compiled program can be kept."""
    return json.dumps(call, default=_spell)


@lru_cache(maxsize=4096)
def decode(text: str) -> Call:
    op, options, operands = json.loads(text)
    return Call(op, {name: _read(value) for name, value in options.items()}, operands)
