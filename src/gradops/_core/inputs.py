"""Turning what a caller holds on the host into a NumPy array."""

import sys
from typing import Any

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import DType, HostArray

PYTHON_VALUES = (int, list, tuple, range)


def refuse_masked(op: str, name: str, value: Any) -> None:
    # numpy.ma is slow to import, and no masked array exists until someone has.
    if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError(
            f"{op}: {name} is a numpy.ma.MaskedArray, whose mask would be lost; "
            "expected a plain array, such as its .filled()"
        )


def host_array(op: str, name: str, value: Any) -> HostArray:
    refuse_masked(op, name, value)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{op}: {name} is not an array: {error}") from error
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{op}: {name} cannot be read as an array: {error}") from error


def python_integers(value: Any, array: HostArray) -> HostArray | None:
    """The exact values, if ``value`` is a Python integer or lists of them (or of nothing).

    ``array`` is NumPy's reading of it, which is float64 or object once they leave 64 bits.
    """
    if not isinstance(value, PYTHON_VALUES):
        return None
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind not in "fO":
        return None
    exact = np.array(value, dtype=object)
    return exact if all(isinstance(entry, int) for entry in exact.ravel()) else None


def cast_by_value(op: str, name: str, integers: HostArray, dtype: DType) -> HostArray:
    """Python integers as ``dtype``, which must hold them."""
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
    return integers.astype(dtype) if kind < dtypes.FLOAT else dtypes.cast(integers, dtype)
