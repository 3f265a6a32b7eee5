"""A ``fill_value`` that a framework differentiates or batches."""

from typing import Any

from gradops._core import dtypes
from gradops._core.checks import check_rank
from gradops._core.rules import Arguments, Framework


def with_traced_fill(ops: Framework, name: str, arguments: Arguments) -> Any:
    """A second call finds the places that are filled."""
    x, fill = arguments["x"], arguments["fill_value"]
    check_rank(name, "fill_value", tuple(fill.shape), 0)
    result = ops.run(name, x, arguments | {"fill_value": 0})
    dtypes.check_cast(name, "fill_value", ops.dtype(fill), ops.dtype(result))
    zeros = ops.full(tuple(x.shape), 0, dtypes.FLOAT32)
    is_filled = ops.run(name, zeros, arguments | {"fill_value": 1}) != 0
    fills = ops.run("expand", fill, {"shape": tuple(result.shape)})
    return ops.xp.where(is_filled, ops.cast(fills, ops.dtype(result)), result)
