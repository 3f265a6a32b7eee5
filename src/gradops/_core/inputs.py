"""Turning what a caller holds on the host into a NumPy array."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from gradops._core import dtypes
from gradops._core.checks import MAX_RANK
from gradops._core.view import DType, HostArray

PYTHON_VALUES = (int, float, list, tuple, range)
_PLAIN = frozenset({bool, int, float, complex, np.ndarray, *(dtype.type for dtype in dtypes.KIND)})
_NESTING = frozenset({list, tuple})
# What gives the plain values of an array that NumPy would read wrongly, or at great cost.
_WAYS_OUT = {
    "compute": ".compute()",
    "todense": ".todense()",
    "magnitude": ".magnitude",
    "to_value": ".to_value()",
    "get": ".get()",
}


def _imported(module: str, name: str) -> Any:
    """For ``isinstance``. The module may be slow to import, and until then there is no instance."""
    return getattr(sys.modules.get(module), name, ())


def _type_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def _refuse_richer(op: str, name: str, value: Any) -> None:
    """Refuses an array that is more than its values: masked, lazy, sparse or with a unit."""
    if isinstance(value, _imported("numpy.ma", "MaskedArray")):
        raise TypeError(
            f"{op}: {name} is a numpy.ma.MaskedArray, whose mask would be lost; "
            "expected a plain array, such as its .filled()"
        )
    kind, plain = type(value), np.ndarray.__array_function__
    if getattr(kind, "__array_function__", plain) is not plain or hasattr(kind, "todense"):
        ways = (way for method, way in _WAYS_OUT.items() if hasattr(kind, method))
        raise TypeError(
            f"{op}: {name} is a {_type_name(value)}, on which gradops does not run; expected a "
            f"plain array, such as {next((f'its {way}' for way in ways), 'numpy.asarray of it')}"
        )
    if isinstance(value, (_imported("xarray", "DataArray"), _imported("xarray", "Variable"))):
        _refuse_richer(op, f"the data of {name}", value.data)


def _convert(op: str, name: str, value: Any) -> HostArray:
    try:
        converted: HostArray = np.asanyarray(value)
        return converted
    except ValueError as error:
        raise ValueError(f"{op}: {name} is not an array: {error}") from error
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{op}: {name} cannot be read as an array: {error}") from error


def _is_read_as_sequence(value: Any) -> bool:
    """By NumPy, which asks for no more than two methods, but prefers memory that it can read."""
    if not (hasattr(value, "__len__") and hasattr(value, "__getitem__")):
        return False
    if isinstance(value, str | range | Mapping) or hasattr(value, "__array_interface__"):
        return False
    with suppress(TypeError), memoryview(value):
        return False
    return True


def _holds_only_plain(level: Any) -> bool:
    """A level of nesting at a time, which spares a call for each row."""
    first, depth = level, 0
    while type(first) in _NESTING and first and depth <= MAX_RANK:
        first, depth = first[0], depth + 1
    if depth > MAX_RANK:
        return False
    for _ in range(depth - 1):
        if not _NESTING.issuperset(map(type, level)):
            return False
        level = list(chain.from_iterable(level))
    return _PLAIN.issuperset(map(type, level))


def _plain(op: str, name: str, value: Any, depth: int) -> Any:
    """``value``, with each object within it that stands for an array checked and converted."""
    if type(value) in _PLAIN:
        return value
    if type(value) not in _NESTING:
        _refuse_richer(op, name, value)
        if hasattr(value, "__array__"):
            converted = _convert(op, name, value)
            _refuse_richer(op, f"the array of {name}, a {_type_name(value)},", converted)
            return converted
        if not _is_read_as_sequence(value):
            return value
        value = list(value)
    if _holds_only_plain(value):
        return value
    if depth == MAX_RANK:
        raise ValueError(f"{op}: {name} lies in sequences nested more than {MAX_RANK} deep")
    entry = name if depth else f"an entry of {name}"
    return [_plain(op, entry, each, depth + 1) for each in value]


def host_array(op: str, name: str, value: Any) -> HostArray:
    return np.asarray(_convert(op, name, _plain(op, name, value, 0)))


def are_integers(value: Any, array: HostArray) -> bool:
    """Whether ``value`` is a Python integer or lists of them (or of nothing).

    ``array`` is NumPy's reading of it, which is float64 or object once they leave 64 bits.
    """
    if array.dtype.kind in "iu":
        return True
    if array.size and array.dtype != object and (array.dtype != float or array.max() < 2.0**63):
        return False
    return all(isinstance(entry, int) for entry in exact_integers(value, array).ravel())


def exact_integers(value: Any, array: HostArray) -> HostArray:
    """Of a ``value`` that is known to have them."""
    return array if array.dtype.kind in "iu" else np.array(value, dtype=object)


def cast_by_value(op: str, name: str, value: Any, array: HostArray, dtype: DType) -> HostArray:
    """Python integers as ``dtype``, which must hold them."""
    integers = exact_integers(value, array)
    kind = dtypes.KIND[dtype]
    if kind == dtypes.BOOL:
        low, high = 0, 1
    elif kind < dtypes.FLOAT:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        high = int(dtypes.largest_finite(dtype))
        low = -high
    for extreme in (int(integers.min(initial=0)), int(integers.max(initial=0))):
        if not low <= extreme <= high:
            raise ValueError(f"{op}: {name} holds {extreme}, which does not fit in {dtype}")
    if integers.dtype.kind == "O" and kind >= dtypes.FLOAT:
        integers = integers.astype(np.float64)
    return (
        integers.astype(dtype, order="C") if kind < dtypes.FLOAT else dtypes.cast(integers, dtype)
    )
