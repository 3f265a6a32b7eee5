"""Checks of axes, shapes and other plain arguments. Each takes the operation's name first."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.exceptions import AxisError

from gradops._core.layout import pad_rank
from gradops._core.sizes import Size
from gradops._core.view import DType, Shape

ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

MAX_RANK = 64  # NumPy's limit


def check_integer(op: str, name: str, value: Any) -> int:
    if type(value) is Size:
        return cast(int, value)
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{op}: {name} is {value!r}, expected an integer")


def check_count(op: str, name: str, value: Any) -> int:
    count = check_integer(op, name, value)
    if count < 0:
        raise ValueError(f"{op}: {name} is {count}, expected 0 or more")
    return count


def check_choice(op: str, name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        *first, last = map(repr, choices)
        raise ValueError(f"{op}: {name} is {value!r}, expected {', '.join(first)} or {last}")


def check_axis(op: str, axis: Any, rank: int) -> int:
    """The axis, counted from the front."""
    position: int = axis if type(axis) is int else check_integer(op, "axis", axis)
    if not -rank <= position < rank:
        raise AxisError(position, rank, op)
    return position % rank


def check_axes(op: str, axis: Any, rank: int) -> Shape:
    """One axis, several or ``None`` for all, counted from the front."""
    if axis is None:
        return tuple(range(rank))
    if not isinstance(axis, tuple):
        return (check_axis(op, axis, rank),)
    axes = tuple([check_axis(op, each, rank) for each in axis])
    if len(set(axes)) != len(axes):
        raise ValueError(f"{op}: axis {axis} repeats an axis, expected each once")
    return axes


def check_integers(op: str, name: str, values: Any) -> Shape:
    """One integer or a sequence of them, as a tuple."""
    if type(values) is not tuple:
        is_sequence = np.iterable(values) and not isinstance(values, str | bytes)
        values = tuple(values) if is_sequence else (values,)
    return tuple([check_integer(op, f"an entry of {name}", each) for each in values])


def check_shape(op: str, name: str, value: Any) -> Shape:
    shape = check_integers(op, name, value)
    if any(length < 0 for length in shape):
        raise ValueError(f"{op}: {name} is {shape}, expected no negative length")
    return shape


def check_addressable(op: str, shape: Shape, itemsize: int) -> None:
    """Refuse a shape that no array can have."""
    if len(shape) > MAX_RANK:
        raise ValueError(f"{op}: a shape of {len(shape)} axes, expected at most {MAX_RANK}")
    if (size := math.prod(shape) * itemsize) > sys.maxsize:
        raise MemoryError(f"{op}: cannot allocate {size} bytes for shape {shape}")
    if 0 in shape and math.prod(filter(None, shape)) * itemsize > sys.maxsize:
        raise ValueError(f"{op}: the strides of shape {shape} do not fit in 64 bits")


def check_same_shape(op: str, name: str, shape: Shape, expected: Shape) -> None:
    if shape != expected:
        raise ValueError(f"{op}: {name} has shape {shape}, expected {expected}")


def check_rank(op: str, name: str, shape: Shape, rank: int) -> None:
    if len(shape) != rank:
        raise ValueError(f"{op}: {name} has shape {shape}, expected a {rank}-D array")


def check_broadcasts(op: str, name: str, shape: Shape, target: Shape) -> Shape:
    """``shape``, padded to the rank of the ``target`` that it must broadcast to."""
    padded = pad_rank(shape, len(target))
    if len(shape) > len(target) or any(
        n != 1 and n != full for n, full in zip(padded, target, strict=True)
    ):
        raise ValueError(f"{op}: {name} {shape} does not broadcast to {target}")
    return padded


def check_mask_dtype(op: str, dtype: DType) -> None:
    if dtype.itemsize != 1:
        raise TypeError(f"{op}: mask has dtype {dtype}, expected bool, int8 or uint8")


def check_mask_shape(op: str, mask: Shape, x_shape: Shape) -> Shape:
    """The shape that a mask and ``x`` broadcast to."""
    rank = max(len(mask), len(x_shape))
    pairs = list(zip(pad_rank(x_shape, rank), pad_rank(mask, rank), strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise ValueError(
            f"{op}: mask of shape {mask} does not broadcast against x of shape {x_shape}"
        )
    return tuple([b if a != b and a == 1 else a for a, b in pairs])


def check_sequence(op: str, name: str, values: Any, length: int | None = None) -> tuple[Any, ...]:
    try:
        entries = tuple(values)
    except TypeError as error:
        raise TypeError(f"{op}: {name} is {type(values).__name__}, expected a sequence") from error
    if length is not None and len(entries) != length:
        raise ValueError(f"{op}: {name} has {len(entries)} entries, expected {length}")
    return entries
