"""The commands of one call, kept so that they can be issued again on other buffers.

Buffers are named by slots: first those of the arguments, then those that the call took.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from gradops._core.backend import HostArray, Shape
from gradops._opencl.commands import LARGEST_ANSWER, Commands, Events, Run
from gradops._opencl.memory import Bin

# After fewer lanes than this the device waits for the host anyway, so a read holds nothing up.
BUSY_LANES = 1 << 19


class Take(NamedTuple):
    bin: Bin


class Fill(NamedTuple):
    slot: int
    start: int
    size: int
    pattern: HostArray


class Expect(NamedTuple):
    """What was read back. The later steps follow from it, so they only hold if it recurs."""

    slot: int
    start: int
    answer: bytes
    can_wait: bool  # those steps may run before it is checked
    is_busy: bool  # the steps before it keep the device busy


Step = Take | Run | Fill | Expect


class Recorder(Commands):
    """Passes commands on, and notes them."""

    def __init__(self, commands: Commands, buffers: Sequence[cl.Buffer]) -> None:
        self.commands, self.allocate = commands, commands.allocate
        self.steps: list[Step] = []
        self.is_faithful = True  # the steps are all that the call did
        self.arguments: set[int] = set()  # the id of each array that the call took as one
        self._buffers = list(buffers)  # kept alive, so that no two have one address
        self._slots = {buffer.int_ptr: slot for slot, buffer in enumerate(buffers)}

    def slot(self, buffer: cl.MemoryObjectHolder | None) -> int:
        slot = -1 if buffer is None else self._slots.get(buffer.int_ptr, -1)
        self.is_faithful &= slot >= 0
        return slot

    def take(self, size: int) -> cl.Buffer:
        buffer = self.commands.take(size)
        self._slots[buffer.int_ptr] = len(self._buffers)
        self._buffers.append(buffer)
        self.steps.append(Take(self.commands.pool.bin_for(self.allocate, size)))
        return buffer

    def launch(
        self, kernel: cl.Kernel, lanes: Shape, group: Shape, arguments: list[Any], after: Events
    ) -> cl.Event:
        others, buffers = list(arguments), []
        for place, argument in enumerate(arguments):
            if isinstance(argument, cl.MemoryObjectHolder):
                others[place] = None
                buffers.append((place, self.slot(argument)))
        self.steps.append(Run(kernel, lanes, group, others, buffers))
        return self.commands.launch(kernel, lanes, group, arguments, after)

    def fill(
        self, buffer: cl.Buffer, start: int, size: int, pattern: HostArray, after: Events
    ) -> cl.Event:
        self.steps.append(Fill(self.slot(buffer), start, size, pattern))
        return self.commands.fill(buffer, start, size, pattern, after)

    def write(self, buffer: cl.Buffer, start: int, src: HostArray) -> None:
        self.is_faithful = False
        self.commands.write(buffer, start, src)

    def read(
        self, buffer: cl.Buffer, start: int, dst: HostArray, after: Events, can_wait: bool = False
    ) -> None:
        self.commands.read(buffer, start, dst, after)
        self.is_faithful &= dst.nbytes <= LARGEST_ANSWER
        if self.is_faithful:
            busy = sum(step.lanes[0] for step in self.steps if type(step) is Run) >= BUSY_LANES
            self.steps.append(Expect(self.slot(buffer), start, dst.tobytes(), can_wait, busy))


recorder: ContextVar[Recorder | None] = ContextVar("gradops_recorder", default=None)


def _read_later(
    commands: Commands, step: Expect, slots: list[cl.Buffer], after: cl.Event | None
) -> Callable[[], bytes]:
    return commands.read_later(slots[step.slot], step.start, len(step.answer), after)


def reissue(
    steps: Sequence[Step], commands: Commands, slots: list[cl.Buffer], after: Events, has_out: bool
) -> cl.Event | None:
    """Extends ``slots`` by borrowed buffers, and returns the last event: ``None`` if an answer was
    not as expected.

    Operations read answers back before they write to any ``out``, so the call can then start over.
    """
    event, unchecked, aside = None, [], []
    for step in steps:
        if type(step) is Take:
            slots.append(commands.pool.borrow(step.bin))
            continue
        if type(step) is Run:
            event = commands.relaunch(step, slots, after)
        elif type(step) is Fill:
            event = commands.fill(slots[step.slot], step.start, step.size, step.pattern, after)
        elif type(step) is Expect and step.can_wait and event and not has_out:
            if step.is_busy and step is not steps[-1]:
                aside.append((step, event))
            else:
                unchecked.append((_read_later(commands, step, slots, None), step.answer))
        elif type(step) is Expect:
            answer = np.empty(len(step.answer), np.uint8)
            commands.read(slots[step.slot], step.start, answer, after)
            if answer.tobytes() != step.answer:
                return None
        after = []  # the queue is in order
    unchecked += [(_read_later(commands, step, slots, at), step.answer) for step, at in aside]
    for collect, expected in unchecked:
        if collect() != expected:
            return None
    return event
