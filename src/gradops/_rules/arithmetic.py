"""The elementwise work of derivatives. It is done in float64, and the adapter rounds once."""

import math
from collections.abc import Sequence
from typing import Any

from gradops._core import dtypes
from gradops._core.rules import Framework


def wide(ops: Framework, x: Any) -> Any:
    if x is None:
        return None
    return ops.cast(x, dtypes.complex_if(ops.dtype(x).kind == "c", dtypes.FLOAT64))


def times(ops: Framework, x: Any, y: Any) -> Any:
    """Zero times what is not finite counts as zero. A zero keeps its own derivative."""
    x, y = wide(ops, x), wide(ops, y)
    is_void = ((x == 0) & ~(abs(y) < math.inf)) | ((y == 0) & ~(abs(x) < math.inf))
    return where(ops, is_void, 0, x) * where(ops, is_void, 0, y)


def where(ops: Framework, condition: Any, value: float, x: Any) -> Any:
    """``x``, with ``value`` in those places."""
    if tuple(x.shape) != tuple(condition.shape):  # Autograd's ``where`` does not undo a broadcast
        x = x + ops.full(tuple(condition.shape), 0, dtypes.FLOAT64)
    return ops.xp.where(condition, value, x)


def plus(x: Any, y: Any) -> Any:
    """Either may be ``None``, for zeros."""
    return y if x is None else x if y is None else x + y


def at_places(results: Sequence[Any], present: Sequence[bool]) -> list[Any]:
    """Several results of an operation, from those that are there."""
    given = iter(results)
    return [next(given) if each else None for each in present]
