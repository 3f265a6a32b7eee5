"""The compiled kernels of one SIMD level: the best that the processor and GRADOPS_SIMD allow."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import DType
from gradops._ext import machine

if TYPE_CHECKING:
    from gradops._ext import copy as copy
    from gradops._ext import gather as gather
    from gradops._ext import mask as mask
    from gradops._ext import recurrence as recurrence
    from gradops._ext import reduce as reduce
    from gradops._ext import resolve as resolve
    from gradops._ext import scan as scan
    from gradops._ext import scatter_direct as scatter_direct
    from gradops._ext import scatter_grouped as scatter_grouped
    from gradops._ext import scatter_sparse as scatter_sparse

_FAMILIES = (
    *("copy", "gather", "mask", "recurrence", "reduce", "resolve", "scan"),
    *("scatter_direct", "scatter_grouped", "scatter_sparse"),
)
_LEVELS = {"portable": True, "avx2": machine.HAS_AVX2, "avx512": machine.HAS_AVX512}

# For each dtype: the member of the fused type ``number`` that adds it, and the dtype as which a
# memoryview of that member takes it.
_NUMBERS = {
    "bool": ("boolean", "u1"),
    **{f"{u}int{n}": (f"{u}int{n}_t", f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32)},
    "int64": ("int64_t", "i8"),
    "uint64": ("int64_t", "i8"),
    "float16": ("float16", "u2"),
    "bfloat16": ("bfloat16", "u2"),
    "float32": ("float", "f4"),
    "float64": ("double", "f8"),
    "complex64": ("float", "f4"),
    "complex128": ("double", "f8"),
}
STORAGE = {dtype: np.dtype(_NUMBERS[dtype.name][1]) for dtype in dtypes.KIND}

level = ""
# Specialised here, once: Cython's own dispatch on a fused type takes microseconds a call.
scan_for: dict[DType, Callable[..., None]]
reduce_for: dict[DType, Callable[..., None]]
divide_for: dict[DType, Callable[..., None]]
scatter_direct_for: dict[DType, Callable[..., None]]
scatter_grouped_for: dict[DType, Callable[..., None]]
scatter_sparse_for: dict[DType, Callable[..., None]]
resolve_for: dict[DType, Callable[..., bool]]


def available_levels() -> list[str]:
    return [name for name, supported in _LEVELS.items() if supported]


def _by_number(function: Any) -> dict[DType, Any]:
    return {dtype: function[_NUMBERS[dtype.name][0]] for dtype in dtypes.KIND}


def use(name: str) -> None:
    """Switch the whole process to one of the ``available_levels``."""
    global level, scan_for, reduce_for, divide_for, scatter_direct_for, scatter_grouped_for
    global scatter_sparse_for, resolve_for
    globals().update({each: import_module(f"gradops._ext.{each}_{name}") for each in _FAMILIES})
    level = name
    scan_for = _by_number(scan.scan)
    reduce_for, divide_for = _by_number(reduce.reduce), _by_number(reduce.divide)
    scatter_direct_for = _by_number(scatter_direct.scatter)
    scatter_grouped_for = _by_number(scatter_grouped.scatter)
    scatter_sparse_for = _by_number(scatter_sparse.scatter)
    indices = ("int32", "int64", "uint32", "uint64")
    resolve_for = {np.dtype(each): resolve.resolve[f"{each}_t"] for each in indices}


def _initial_level() -> str:
    names = list(_LEVELS)
    cap = os.environ.get("GRADOPS_SIMD") or names[-1]
    if cap not in names:
        raise ValueError(f"GRADOPS_SIMD is {cap!r}, expected one of {', '.join(names)}")
    return [name for name in names[: names.index(cap) + 1] if _LEVELS[name]][-1]


use(_initial_level())
