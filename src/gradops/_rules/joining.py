"""Samples with an index or offsets of their own, laid end to end along the axis."""

import math
from typing import Any

from gradops._core import dtypes
from gradops._core.checks import check_rank
from gradops._core.layout import splice
from gradops._core.rules import Batch


def joined(batch: Batch, array: Any, axis: int) -> Any:
    """``axis`` is that of a sample."""
    xp, shape = batch.ops.xp, tuple(array.shape[1:])
    return xp.reshape(xp.moveaxis(array, 0, axis), splice(shape, axis, batch.size * shape[axis]))


def parted(batch: Batch, array: Any, axis: int, length: int) -> Any:
    xp, shape = batch.ops.xp, splice(tuple(array.shape), axis, batch.size, length)
    return xp.moveaxis(xp.reshape(array, shape), axis, 0)


def _rows(batch: Batch, name: str) -> Any:
    dtype = batch.ops.dtype(batch.arguments[name])
    if dtype.kind not in "iu":
        raise TypeError(f"{batch.op}: {name} has dtype {dtype}, expected an integer dtype")
    return batch.ops.cast(batch.whole(name, (math.prod(batch.shape(name)),)), dtypes.INT64)


def _starts(batch: Batch, length: int) -> Any:
    return batch.ops.arange(batch.size)[:, None] * length


def joined_index(batch: Batch, length: int, wraps: bool, name: str = "index") -> Any:
    """An entry that is out of its own sample's range stays out of range."""
    xp, index = batch.ops.xp, _rows(batch, name)
    wraps = wraps and batch.ops.dtype(batch.arguments[name]).kind == "i"
    if batch.check_samples:
        index = batch.check_samples(index, length, wraps)
    if wraps:
        index = xp.where(index < 0, index + length, index)
    is_inside = (index >= 0) & (index < length)
    index = xp.where(is_inside, index + _starts(batch, length), batch.size * length)
    return joined(batch, index, 0)


def joined_offsets(batch: Batch, length: int) -> Any:
    """They start at 0 only if every sample's do, and end at its length."""
    check_rank(batch.op, "offsets", batch.shape("offsets"), 1)
    xp, offsets = batch.ops.xp, _rows(batch, "offsets")
    faults = ((offsets[:, 0] != 0) | (offsets[:, -1] != length)).sum()
    ends = joined(batch, offsets[:, 1:] + _starts(batch, length), 0)
    return xp.concatenate([-faults[None], ends], 0)
