"""The offsets of a segmented scan: checking them, and the form in which kernels look them up."""

import sys

from gradops._core import dtypes
from gradops._core.layout import ceil_div
from gradops._core.plan import Refusal
from gradops._core.view import Value, View
from gradops._gpu.defines import UINT32
from gradops._gpu.faults import FAULT
from gradops._gpu.launch import Int32, Launch, ints, program_of
from gradops._gpu.stream import Stream
from gradops._gpu.tiling import BLOCK_2, BLOCK_3, RUN

_BAD = b""
_SLOTS_OF_AN_ENTRY = 32  # as in segment_bounds.cl
_OFFSETS_OF_A_LANE = 8  # that one work-group checks in less time than another launch takes


class Offsets(View):
    """Checked, as int64. The longest segment's sum may need as many levels of carries from other
    work-groups as ``levels`` holds."""

    __slots__ = ("length", "levels")

    def __init__(self, view: View, length: int, levels: Value) -> None:
        super().__init__(view.buffer, view.shape, view.dtype)
        self.length, self.levels = length, levels


def count_slots(length: int, segments: int, run: int) -> int:
    return length // run + segments


def _launch(stream: Stream, kernel: str, lanes: int, *scalars: int, run: int = RUN) -> Launch:
    program = program_of("scan/offsets", RUN=run)
    return Launch(program, kernel, ceil_div(lanes, stream.limits.group), (lanes, *scalars))


def _count_levels(found: bytes) -> bytes:
    ticket, _, is_long, is_longer, *_ = FAULT.unpack(found)
    return _BAD if ticket else bytes([is_long + is_longer])


def _are_few(stream: Stream, offsets: View) -> bool:
    return offsets.size <= stream.limits.group * _OFFSETS_OF_A_LANE


def _check(stream: Stream, given: View, length: int, found: View, ticket: int, *longs: int) -> View:
    offsets = stream.scratch(given.shape, dtypes.INT64)
    is_alone = _are_few(stream, given)
    options = ints(given.dtype.itemsize, given.dtype.kind == "i", ticket, is_alone)
    launch = _launch(stream, "check_offsets", given.size, length, *longs, *options)
    stream.launch(launch._replace(groups=1) if is_alone else launch, given, offsets, found)
    return offsets


def resolve_bounds(stream: Stream, given: View, length: int, refusal: Refusal) -> View:
    """The kernels to come need not wait for this check."""
    if given.size == 1 and length:
        return resolve_offsets(stream, given, length, refusal)  # which refuses them at once
    fault, ticket = stream.watch(refusal)
    offsets = _check(stream, given, length, fault, ticket, sys.maxsize, sys.maxsize)
    if not _are_few(stream, given):
        repair = _launch(stream, "repair_offsets", given.size, length)
        stream.launch(repair._replace(groups=1), offsets, fault)
    stream.expect_no_fault(fault, refusal, given)
    return offsets


def resolve_offsets(stream: Stream, given: View, length: int, refusal: Refusal) -> View:
    if stream.runtime.defers_checks and (given.size > 1 or not length):
        most_levels = bytes([(length > BLOCK_2) + (length > BLOCK_3)])
        return Offsets(resolve_bounds(stream, given, length, refusal), length, most_levels)
    found = stream.zeros((FAULT.size // UINT32.itemsize,), UINT32)
    offsets = _check(stream, given, length, found, 1, BLOCK_2, BLOCK_3)
    levels = stream.plan.run(_count_levels, stream.read(found))
    stream.refuse(given, refusal, unless=(stream.plan.run(_BAD.__ne__, levels), True))
    return Offsets(offsets, length, levels)


def list_slots(stream: Stream, offsets: View, length: int, reverse: bool, run: int) -> View:
    """The ``directory_t`` entries."""
    segments = offsets.size - 1
    entries = ceil_div(count_slots(length, segments, run), _SLOTS_OF_AN_ENTRY)
    directory = stream.scratch((entries, 2), dtypes.INT64)
    launch = _launch(stream, "list_slots", entries, segments, length, Int32(reverse), run=run)
    stream.launch(launch, offsets, directory)
    return directory
