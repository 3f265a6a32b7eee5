"""The offsets of a segmented scan: checking them, and the forms in which kernels look them up."""

import numpy as np

from gradops._core import dtypes
from gradops._opencl import plan
from gradops._opencl.array import View
from gradops._opencl.defines import UINT32
from gradops._opencl.plan import Launch, ceil_div
from gradops._opencl.stream import Stream
from gradops._opencl.tiling import BLOCK_2, BLOCK_3, RUN

_BAD = 3  # as in offsets.cl
_SLOTS_OF_AN_ENTRY = 32  # as in bounds.cl


class Offsets(View):
    """Checked, as int64. The longest segment's sum needs this many ``levels`` of carries from
    other work-groups."""

    __slots__ = ("length", "levels")

    def __init__(self, view: View, length: int, levels: int) -> None:
        super().__init__(view.buffer, view.shape, view.size, view.dtype)
        self.length, self.levels = length, levels


def count_slots(length: int, segments: int) -> int:
    return length // RUN + segments


def _launch(stream: Stream, kernel: str, lanes: int, *scalars: int) -> Launch:
    program = plan.program("index bounds offsets")
    return Launch(program, kernel, ceil_div(lanes, stream.limits.group), (lanes, *scalars))


def resolve_offsets(stream: Stream, given: View, length: int) -> Offsets | None:
    offsets, verdict = stream.scratch(given.shape, dtypes.INT64), stream.scratch((1,), UINT32)
    stream.repeat(verdict, np.zeros((), UINT32))
    dtype = plan.ints(given.dtype.itemsize, given.dtype.kind == "i")
    launch = _launch(stream, "check_offsets", given.size, length, BLOCK_2, BLOCK_3, *dtype)
    stream.launch(launch, given, offsets, verdict)
    found = stream.download(verdict).item()
    return None if found == _BAD else Offsets(offsets, length, found)


def mark_offsets(stream: Stream, offsets: Offsets) -> View:
    """A bit for each position, with a spare byte at both ends."""
    marks = stream.scratch((ceil_div(offsets.length + 3 * 8, 32),), UINT32)
    stream.repeat(marks, np.zeros((), UINT32))
    stream.launch(_launch(stream, "mark_offsets", offsets.size), offsets, marks)
    return marks


def list_slots(stream: Stream, offsets: Offsets, reverse: bool) -> View:
    """The ``directory_t`` entries."""
    segments = offsets.size - 1
    entries = ceil_div(count_slots(offsets.length, segments), _SLOTS_OF_AN_ENTRY)
    directory = stream.scratch((entries, 2), dtypes.INT64)
    launch = _launch(stream, "list_slots", entries, segments, offsets.length, plan.Int32(reverse))
    stream.launch(launch, offsets, directory)
    return directory
