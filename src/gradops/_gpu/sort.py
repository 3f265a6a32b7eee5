"""Grouping an index by destination, with a stable sort, and the other forms of groups."""

from typing import cast

from gradops._core import dtypes
from gradops._core.groups import Groups
from gradops._core.layout import ceil_div
from gradops._core.view import DType, View
from gradops._gpu.defines import BITS
from gradops._gpu.index import position_dtype
from gradops._gpu.launch import Int32, Launch, Limits, Program, ints, planner, program_of
from gradops._gpu.stream import Stream

# As in radix_sort.cl, and the second in grouping.cl.
RANKED = 32
KEY_BYTES_OF_A_LANE = 32

# A compute unit compares this many pairs of keys in the time that a radix sort's launches take.
PAIRS_OF_A_UNIT = 1 << 21
DIGIT_BITS = 4
# By the bits of a digit. Each work-group reads the counts of all the others, so they are kept few.
GROUPS_OF_A_UNIT = {DIGIT_BITS: 4, DIGIT_BITS + 1: 2}
# Digits of one more bit are slower, and need this much local memory. They pay where they save a
# pass over keys so few that its launches take as long.
WIDE_LOCAL_BYTES, WIDE_KEYS = 48 << 10, 1 << 21
_DENSE, _SPARSE, _OCCUPIED = range(3)  # as in grouping.cl


def _digit_bits(count: int, key_bits: int, limits: Limits) -> int:
    saves_a_pass = ceil_div(key_bits, DIGIT_BITS + 1) < ceil_div(key_bits, DIGIT_BITS)
    suits = limits.small <= count <= WIDE_KEYS and limits.local_bytes >= WIDE_LOCAL_BYTES
    return DIGIT_BITS + (saves_a_pass and suits)


def _program(dtype: DType, bits: int = DIGIT_BITS) -> Program:
    return program_of("index/radix_sort", position_t=BITS[dtype.itemsize], DIGIT_BITS=bits)


@planner
def _plan(count: int, length: int, dtype: DType, limits: Limits) -> list[tuple[Launch, ...]]:
    """The launches for each digit."""
    key_bits = max(1, (length - 1).bit_length())
    bits = _digit_bits(count, key_bits, limits)
    program = _program(dtype, bits)
    tile = limits.group * KEY_BYTES_OF_A_LANE // dtype.itemsize
    share = tile * ceil_div(count, tile * limits.units * GROUPS_OF_A_UNIT[bits])
    return [
        tuple(
            Launch(program, kernel, ceil_div(count, share), (count, share, Int32(shift)))
            for kernel in ("count_digits", "move_by_digit")
        )
        for shift in range(0, key_bits, bits)
    ]


def _sort(stream: Stream, positions: View, length: int) -> tuple[View, View]:
    """The positions, all below ``length``, in ascending order; and where each came from."""
    shape, dtype = positions.shape, positions.dtype
    digits = _plan(positions.size, length, dtype, stream.limits)
    pairs = [(stream.scratch(shape, dtype), stream.scratch(shape, dtype)) for _ in digits[:2]]
    histogram = stream.scratch((digits[0][0].groups, 2 << DIGIT_BITS), dtype)  # for either width
    keys = order = positions
    for step, (count, move) in enumerate(digits):
        stream.launch(count, keys, histogram)
        stream.launch(move, keys, order, histogram, *pairs[step % 2])
        keys, order = pairs[step % 2]
    return keys, order


def _sort_by_rank(stream: Stream, positions: View, bounds: View | None) -> tuple[View, View]:
    count, dtype, more = positions.size, positions.dtype, bounds.size if bounds else 0
    keys, order = (stream.scratch(positions.shape, dtype) for _ in range(2))
    groups = ceil_div(count + more, min(stream.limits.group, RANKED))
    launch = Launch(_program(dtype), "sort_by_rank", groups, ints(count, more - 1))
    stream.launch(launch, positions, keys, order, bounds)
    return keys, order


def sort(stream: Stream, groups: Groups) -> Groups:
    if groups.is_sorted:
        return groups
    count, length, positions = groups.entries, groups.length, cast(View, groups.positions)
    most_pairs, bounds = stream.limits.units * PAIRS_OF_A_UNIT, None
    if not groups.is_sparse and (count + length) * count <= most_pairs:
        bounds = stream.scratch((length + 1,), dtypes.INT64)
    if count * count <= most_pairs:
        return Groups(count, length, positions, *_sort_by_rank(stream, positions, bounds), bounds)
    return Groups(count, length, positions, *_sort(stream, positions, length))


def _convert(
    stream: Stream, kernel: str, dtype: DType, src: View, dst: View, *sizes: int, each: int = 1
) -> View:
    """A lane finds ``each`` elements of ``dst``."""
    index_t = stream.limits.index_type(*sizes)
    program = program_of("index/grouping", position_t=BITS[dtype.itemsize], index_t=index_t)
    groups = ceil_div(dst.size, each * stream.limits.group)
    stream.launch(Launch(program, kernel, groups, sizes), src, dst)
    return dst


def _list(stream: Stream, groups: Groups, form: int) -> View:
    keys, slots = cast(View, groups.keys), groups.length if form == _DENSE else groups.entries
    dst, sizes = stream.scratch((slots + 1,), dtypes.INT64), (keys.size, slots, Int32(form))
    return _convert(stream, "list_segments", keys.dtype, keys, dst, *sizes)


def list_segments(stream: Stream, groups: Groups) -> View:
    """Of sorted groups, for ``segment_in`` of segments.cl."""
    return groups.bounds or _list(stream, groups, _SPARSE if groups.is_sparse else _DENSE)


def bound(stream: Stream, groups: Groups) -> Groups:
    groups = sort(stream, groups)
    return groups._replace(bounds=groups.bounds or _list(stream, groups, _DENSE))


def bound_occupied(stream: Stream, groups: Groups) -> Groups:
    """Each is renumbered by its first place in the order, so there are as many as entries."""
    groups = sort(stream, groups)
    bounds = _list(stream, groups, _OCCUPIED)
    return Groups(groups.entries, groups.entries, None, None, groups.order, bounds)


def label(stream: Stream, groups: Groups) -> Groups:
    if groups.positions:
        return groups
    sizes, bounds = groups[:2], cast(View, groups.bounds)
    keys = stream.scratch(sizes[:1], position_dtype(*sizes, stream.limits))
    each = KEY_BYTES_OF_A_LANE // keys.dtype.itemsize
    _convert(stream, "label_entries", keys.dtype, bounds, keys, *sizes, each=each)
    return groups._replace(positions=keys, keys=keys)
