"""The layout planner: shapes and strides as the fewest axes, for every kernel and back end."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from gradops._core.sizes import Size
from gradops._core.view import Shape, View, packed_strides

T = TypeVar("T")


class Axis(NamedTuple):
    length: int
    src: int  # strides
    dst: int = 0


def _merge(axes: Iterable[Shape]) -> list[Shape]:
    """Each is a length, then a stride for each array."""
    merged: list[Shape] = []
    for axis in axes:
        if (length := axis[0]) == 1:
            continue
        if merged and merged[-1][1:] == tuple([length * step for step in axis[1:]]):
            axis = (length * merged.pop()[0], *axis[1:])
        merged.append(axis)
    return merged


def merge_axes(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest axes (at least one) that visit the same places in the same order."""
    return [axis if type(axis) is Axis else Axis(*axis) for axis in _merge(axes)] or [Axis(1, 0)]


def merge_broadcast(shape: Shape, *operands: Shape) -> list[Shape]:
    """The fewest axes (at least one) that describe packed ``operands`` broadcast to ``shape``.

    All have one rank. Returns the new ``shape``, then the new operands.
    """
    if len(shape) < 2:
        return [each or (1,) for each in (shape, *operands)]
    strides = [spread_strides(own, packed_strides(own, 1), len(shape)) for own in operands]
    axes = _merge(zip(shape, *strides, strict=True))
    lengths = [(n, *[n if step else 1 for step in steps]) for n, *steps in axes]
    return list(zip(*lengths, strict=True)) or [(1,)] * (1 + len(operands))


def spread_strides(shape: Shape, strides: Shape, rank: int) -> Shape:
    """Those of an array that is broadcast to a shape of this rank."""
    own = [step if n != 1 else 0 for n, step in zip(shape, strides, strict=True)]
    return (*[0] * (rank - len(own)), *own)


def copy_axes(shape: Shape, src_shape: Shape, src: Shape, dst: Shape) -> list[Axis]:
    """Of a copy between these strides, from the destination's largest to its smallest."""
    axes = map(Axis, shape, spread_strides(src_shape, src, len(shape)), dst)
    return sorted([axis for axis in axes if axis.length != 1], key=lambda axis: -abs(axis.dst))


def fold_axes(shape: Shape, strides: Shape, outer: int, inner: int) -> list[list[Axis]]:
    """The axes that make up each of ``(outer, length, inner)``."""
    axes = [Axis(n, step) for n, step in zip(shape, strides, strict=True) if n != 1]
    first = next(k for k in range(len(axes) + 1) if size_of(axes[:k]) == outer)
    last = next(k for k in range(len(axes) + 1) if size_of(axes[k:]) == inner)
    return [axes[:first], axes[first:last], axes[last:]]


def size_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.length for axis in axes)


def fold(shape: Shape, axis: int) -> tuple[int, int, int]:
    """``(outer, length, inner)`` around one axis."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def splice(shape: tuple[T, ...], axis: int, *lengths: T) -> tuple[T, ...]:
    """With these in the place of one axis."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def pad_rank(shape: Shape, rank: int) -> Shape:
    """Aligned on the right, as broadcasting does."""
    return (1,) * (rank - len(shape)) + shape


def permute(shape: Shape, order: Sequence[int]) -> Shape:
    return tuple([shape[axis] for axis in order])


def memory_order(array: View) -> Shape:
    """The axes from the largest stride to the smallest."""
    strides = array.strides
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(strides[axis])))


def ceil_div(n: int, d: int) -> int:
    return -(-n // d)


def scanned_shape(shape: Shape, axis: int | None) -> Shape:
    """The shape of the result of scanning an array of ``shape``."""
    return (math.prod(shape),) if axis is None else shape or (1,)


def expanded_shape(own: Shape, shape: Shape) -> Shape:
    """``shape``, with each -1 that stands over an axis of ``own`` as the length of that."""
    new = len(shape) - len(own)
    return tuple([own[i - new] if i >= new and n == -1 else n for i, n in enumerate(shape)])


def shape_along(shape: Shape, index: Shape, axis: int) -> Shape:
    """What an index takes along an axis. A length that a framework keeps symbolic is not 1, and may
    not be compared."""
    axes = enumerate(zip(shape, index, strict=False))
    return tuple(
        [n if k != axis and isinstance(i, int | Size) and i == 1 else i for k, (n, i) in axes]
    )
