"""The compiled kernels of one SIMD level: the best that the processor and GRADOPS_SIMD allow."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from gradops._core.view import DType
from gradops._ext.common import machine
from gradops._ext.dispatch.dispatcher import HOST_PLANS

_LEVELS = {"portable": True, "avx2": machine.HAS_AVX2, "avx512": machine.HAS_AVX512}
# The member of the fused type ``number`` that adds a dtype, where that is not its name and "_t".
_NUMBERS = {"bool": "boolean", "uint64": "int64_t", "float16": "float16", "bfloat16": "bfloat16"}
_NUMBERS |= {"float32": "float", "complex64": "float", "float64": "double", "complex128": "double"}
_KINDS = ["boolean", *(f"{u}int{bits}_t" for bits in (8, 16, 32) for u in ("", "u")), "int64_t"]
_KINDS += ["float16", "bfloat16", "float", "double"]

level = ""


@cache
def _module(name: str, level: str) -> Any:
    return import_module(f"gradops._ext.{name}_{level}")


def at_level(module: str) -> Any:
    return _module(module, level)


def number(dtype: DType) -> str:
    return _NUMBERS.get(dtype.name) or f"{dtype.name}_t"


def kind_of(dtype: DType) -> int:
    """In simd/vec8.h."""
    return _KINDS.index(number(dtype))


def available_levels() -> list[str]:
    return [name for name, supported in _LEVELS.items() if supported]


def use(name: str) -> None:
    """Switch the whole process to one of the ``available_levels``."""
    global level
    level = name
    HOST_PLANS.clear()


def _initial_level() -> str:
    names = list(_LEVELS)
    cap = os.environ.get("GRADOPS_SIMD") or names[-1]
    if cap not in names:
        raise ValueError(f"GRADOPS_SIMD is {cap!r}, expected one of {', '.join(names)}")
    return [name for name in names[: names.index(cap) + 1] if _LEVELS[name]][-1]


use(_initial_level())
