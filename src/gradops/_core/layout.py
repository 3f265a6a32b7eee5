"""Shape and stride arithmetic, shared by the operations and both back ends."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from gradops._core.backend import Array, DeviceArray, Shape


def fold(shape: Shape, axis: int) -> tuple[int, int, int]:
    """``(outer, length, inner)`` around one axis."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def pad_rank(shape: Shape, rank: int) -> Shape:
    """Aligned on the right, as broadcasting does."""
    return (1,) * (rank - len(shape)) + shape


def merge_broadcast(shape: Shape, *operands: Shape) -> list[Shape]:
    """The fewest axes (at least one) that describe packed ``operands`` broadcast to ``shape``.

    All have one rank. Returns the new ``shape``, then the new operands.
    """
    merged: list[list[int]] = []
    previous = None
    for lengths in zip(shape, *operands, strict=True):
        if lengths[0] == 1:
            continue
        pattern = [length == 1 for length in lengths]
        if pattern == previous:
            merged[-1] = [a * b for a, b in zip(merged[-1], lengths, strict=True)]
        else:
            merged.append(list(lengths))
        previous = pattern
    return list(zip(*merged, strict=True)) or [(1,)] * (1 + len(operands))


def memory_order(array: Array) -> Shape:
    """The axes from the largest stride to the smallest."""
    strides = array.strides
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(strides[axis])))


def permute(shape: Shape, order: Sequence[int]) -> Shape:
    return tuple([shape[axis] for axis in order])


def unbroadcast(array: Array) -> Array:
    """A view with each zero-stride axis cut to length 1."""
    strides = array.strides
    if all(strides):
        return array
    shape = tuple([n if step else min(n, 1) for n, step in zip(array.shape, strides, strict=True)])
    if isinstance(array, np.ndarray):
        return array[tuple(map(slice, shape))]
    return cast(DeviceArray, array).restride(shape, strides)


def window(array: Any, axis: int, start: int, stop: int) -> Any:
    """A view of the positions from ``start`` to ``stop`` along one axis."""
    if isinstance(array, np.ndarray):
        return array[(*[slice(None)] * axis, slice(start, stop))]
    shape, strides = (*array.shape[:axis], stop - start, *array.shape[axis + 1 :]), array.strides
    first = start * strides[axis] // array.dtype.itemsize
    return cast(DeviceArray, array).part(first, ()).restride(shape, strides)
