"""What every autodiff adapter does around an operation's rules."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from gradops._core import dtypes
from gradops._core.rules import Arguments, Framework
from gradops._core.view import DType


def widened(ops: Framework, g: Any, inputs: Iterable[DType]) -> Any:
    """To hold the values of these too, or a wider input's gradient could overflow on the way."""
    own = ops.dtype(g)
    others = [each for each in inputs if each != own and each in dtypes.INEXACT]
    if not any(each.itemsize >= own.itemsize for each in others):
        return g
    # NumPy finds no common type for the two half types, unless each meets float32 first.
    common = reduce(np.promote_types, (own, *others), dtypes.FLOAT32)
    return ops.cast(g, common)


def with_traced_fill(ops: Framework, name: str, arguments: Arguments) -> Any:
    """A call whose ``fill_value`` is one of the framework's arrays, and so has a derivative."""
    x, fill = arguments["x"], arguments["fill_value"]
    if len(fill.shape):
        raise ValueError(f"{name}: fill_value has shape {tuple(fill.shape)}, expected a scalar")
    result = ops.run(name, x, arguments | {"fill_value": 0})
    dtypes.check_cast(name, "fill_value", ops.dtype(fill), ops.dtype(result))
    zeros = ops.full(tuple(x.shape), 0, dtypes.FLOAT32)
    is_filled = ops.run(name, zeros, arguments | {"fill_value": 1}) != 0
    fills = ops.run("expand", fill, {"shape": tuple(result.shape)})
    return ops.xp.where(is_filled, ops.cast(fills, ops.dtype(result)), result)
