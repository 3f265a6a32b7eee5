"""The queues on which gradops has used a buffer. An array's ``events`` record only its writes, so
they do not keep an ``out`` from being written while an earlier call still reads it."""

from typing import Any

from gradops._opencl.commands import Commands, Events

_MANY = 32  # readers of one buffer, from which those that are done are forgotten


def note_reader(buffer: Any, commands: Commands) -> set[Commands]:
    """Returns all of them."""
    own = buffer.__dict__
    readers: set[Commands] = own.get("gradops_readers") or own.setdefault("gradops_readers", set())
    if commands not in readers:
        if len(readers) >= _MANY:
            readers -= {each for each in list(readers) if each.has_finished_kernels()}
        readers.add(commands)
    return readers


def ends_of_reads(buffer: Any, writer: Commands) -> Events:
    """What a write must wait for. From then on the array's own events stand for these."""
    readers = note_reader(buffer, writer)
    if len(readers) == 1 and writer.in_order:
        return []
    others = [each for each in list(readers) if each is not writer]
    readers.difference_update(others)
    unordered = others if writer.in_order else [*others, writer]
    return [each.mark() for each in unordered if not each.has_finished_kernels()]
