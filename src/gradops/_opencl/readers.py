"""The queues on which gradops has used a buffer. An array's ``events`` record only its writes, so
they do not keep an ``out`` from being written while an earlier call still reads it."""

from typing import Any

from gradops._opencl.commands import Commands


def note_reader(buffer: Any, commands: Commands) -> set[Commands]:
    """Returns all of them."""
    readers: set[Commands] = buffer.__dict__.setdefault("gradops_readers", {commands})
    readers.add(commands)
    return readers
