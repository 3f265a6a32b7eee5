"""The dtype of a backward pass."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from gradops._core import dtypes
from gradops._core.rules import Framework
from gradops._core.view import DType


def widened(ops: Framework, g: Any, inputs: Sequence[DType]) -> Any:
    """To hold the values of these too, or a wider input's gradient could overflow on the way."""
    own = ops.dtype(g)
    others = [each for each in inputs if each != own and each in dtypes.INEXACT]
    if not any(each.itemsize >= own.itemsize for each in others):
        return g
    # NumPy finds no common type for the two half types, unless each meets float32 first.
    return ops.cast(g, reduce(np.promote_types, (own, *others), dtypes.FLOAT32))
