"""Grouping an index by destination, with a stable sort."""

from gradops._core.layout import ceil_div
from gradops._core.view import DType, View
from gradops._gpu.defines import BITS
from gradops._gpu.launch import Int32, Launch, Limits, Program, ints, planner, program_of
from gradops._gpu.stream import Stream

# As in radix_sort.cl.
RANKED = 32
KEY_BYTES_OF_A_LANE = 32

# With more destinations than this for each entry, only those that are hit get lanes.
SPARSEST_INDEX = 2
# A compute unit compares this many pairs of keys in the time that a radix sort's launches take.
PAIRS_OF_A_UNIT = 1 << 21
DIGIT_BITS = 4
# By the bits of a digit. Each work-group reads the counts of all the others, so they are kept few.
GROUPS_OF_A_UNIT = {DIGIT_BITS: 4, DIGIT_BITS + 1: 2}
# Digits of one more bit are slower, and need this much local memory. They pay where they save a
# pass over keys so few that its launches take as long.
WIDE_LOCAL_BYTES, WIDE_KEYS = 48 << 10, 1 << 21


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


def _sort_by_rank(stream: Stream, positions: View, segments: View | None) -> tuple[View, View]:
    count, dtype, length = positions.size, positions.dtype, segments.shape[0] if segments else 0
    keys, order = (stream.scratch(positions.shape, dtype) for _ in range(2))
    groups = ceil_div(count + length + bool(segments), min(stream.limits.group, RANKED))
    launch = Launch(_program(dtype), "sort_by_rank", groups, ints(count, length))
    stream.launch(launch, positions, keys, order, segments)
    return keys, order


def is_sparse(count: int, length: int) -> bool:
    """As in sorted_segments.cl."""
    return length > count * SPARSEST_INDEX


def group(stream: Stream, positions: View, length: int) -> tuple[View, View, View]:
    """The sorted positions, their order, and the slots that list their segments."""
    count, dtype, sparse = positions.size, positions.dtype, is_sparse(positions.size, length)
    most_pairs = stream.limits.units * PAIRS_OF_A_UNIT
    if not sparse and (count + length) * count <= most_pairs:
        segments = stream.scratch((length, 2), dtype)
        return *_sort_by_rank(stream, positions, segments), segments
    if count * count <= most_pairs:
        keys, order = _sort_by_rank(stream, positions, None)
    else:
        keys, order = _sort(stream, positions, length)
    segments = stream.scratch((count, 2), dtype) if sparse else stream.zeros((length, 2), dtype)
    program = program_of("index/sorted_segments", position_t=BITS[dtype.itemsize])
    launch = Launch(program, "list_segments", ceil_div(count, stream.limits.group), (count, sparse))
    stream.launch(launch, keys, segments)
    return keys, order, segments
