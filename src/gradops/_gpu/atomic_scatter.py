"""Extremes, and sums of integers, which any order gives: atomics find them with no sort."""

import math

from gradops._core.backend import Reduction
from gradops._core.dtypes import infinity
from gradops._core.layout import ceil_div
from gradops._core.view import DType, HostArray, Shape, View
from gradops._gpu.defines import BITS, UINT32, Defines, bits_of
from gradops._gpu.launch import (
    Int32,
    Launch,
    Limits,
    divisor_of,
    longs,
    program_of,
)
from gradops._gpu.stream import Stream

BATCH = 4
# A sort pays if each entry stands for this many values, and segments are short enough for a lane.
SORTED_VALUES = 16
SORTED_SEGMENT = 256


def suits(shape: Shape, segments: int, limits: Limits) -> bool:
    outer, count, inner = shape
    sorts = outer * inner >= SORTED_VALUES and count <= segments * SORTED_SEGMENT
    return not (sorts and outer * count * inner >= limits.huge)


def entry_defines(values: View, positions: View, dst: View, limits: Limits) -> Defines:
    """For ordered_key.cl and scatter_index.cl."""
    return {
        "bits_t": BITS[values.dtype.itemsize],
        "position_t": BITS[positions.dtype.itemsize],
        "index_t": limits.index_type(values.size, dst.size),
        "BATCH": BATCH,
    }


def scatter_shape(shape: Shape, segments: int) -> bytes:
    """A ``scatter_shape_t``."""
    return longs(math.prod(shape), segments) + divisor_of(shape[1]) + divisor_of(shape[2])


def groups_for(size: int, limits: Limits) -> int:
    return ceil_div(size, limits.group * BATCH)


def adds(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize >= UINT32.itemsize


def add(stream: Stream, positions: View, values: View, dst: View) -> None:
    defines = entry_defines(values, positions, dst, stream.limits)
    program = program_of("segment/atomic_sums", **defines)
    groups, shape = (
        groups_for(values.size, stream.limits),
        scatter_shape(values.shape, dst.shape[1]),
    )
    stream.launch(Launch(program, "add_atomically", groups, (shape,)), values, positions, dst)


def find_extremes(
    stream: Stream, positions: View, values: View, dst: View, reduction: Reduction, fill: HostArray
) -> None:
    limits, is_min = stream.limits, Int32(reduction == "min")
    defines = entry_defines(values, positions, dst, limits)
    program = program_of("segment/atomic_extremes", **defines)
    words = ceil_div(dst.dtype.itemsize, UINT32.itemsize)
    keys = stream.zeros((dst.size, words), UINT32)
    scalars = (scatter_shape(values.shape, dst.shape[1]), infinity(dst.dtype), is_min)
    raise_keys = Launch(program, "raise_keys", groups_for(values.size, limits), scalars)
    for word in range(words):
        stream.launch(raise_keys.and_then(Int32(word)), values, positions, keys)
    read_keys = Launch(program, "read_keys", groups_for(dst.size, limits), (dst.size, is_min))
    stream.launch(read_keys.and_then(bits_of(fill)), keys, dst)
