"""Repeating a call on device arrays without checking and planning it again, which in Python takes
longer than most kernels do.

An operation's commands depend only on its options, the layouts of its arrays, and the answers that
it reads back. So they are recorded under the first two, and reissued while the answers recur. Any
call that is out of the ordinary goes the usual way.
"""

import struct
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from gradops._core.backend import DType, Shape
from gradops._opencl import fork
from gradops._opencl.ending import in_driver
from gradops._opencl.memory import Bin
from gradops._opencl.readers import note_reader
from gradops._opencl.recording import Recorder, Step, Take, recorder, reissue
from gradops._opencl.runtime import Runtime, runtime_for
from gradops._opencl.stream import supersede_events

REMEMBERED_CALLS = 512  # for each queue
LONGEST_SEQUENCE = 1024  # a longer list is data
_ADDRESS: Callable[[Any], int] = attrgetter("int_ptr")
_PARENT = cl.mem_info.ASSOCIATED_MEMOBJECT
_USUAL_FLAGS = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR


class _UnusualError(Exception):
    """The call is not one to record."""


class NewArray(NamedTuple):
    slot: int
    shape: Shape
    dtype: DType
    start: int
    strides: Shape
    size: int


class Recording(NamedTuple):
    steps: list[Step]
    results: list[NewArray | int | None]  # a number stands for that argument, an ``out``
    is_tuple: bool
    has_out: bool
    taken: list[tuple[int, Bin, bool]]  # each slot that the steps add, and whether a result has it


def _describe(values: Any, arrays: list[Array], key: list[Any]) -> None:
    """Adds to ``key`` all that matters of ``values``, and to ``arrays`` the device arrays."""
    last = None
    for value in values:
        kind = type(value)
        if kind is Array:
            arrays.append(value)
            layout = kind, value.shape, value.strides, value.dtype, value.offset
            key.append(... if layout == last else layout)  # spares hashing every piece of a stack
            last = layout
        elif kind is int or value is None:
            key.append(value)
        elif kind is float:
            key += kind, struct.pack("d", value)  # -0.0 equals 0.0, and NaN nothing
        elif (kind is tuple or kind is list) and len(value) <= LONGEST_SEQUENCE:
            key += kind, len(value)
            _describe(value, arrays, key)
        elif kind is bool or kind is type or kind is str or isinstance(value, np.dtype):
            key += kind, value
        else:
            raise _UnusualError


def _is_usual(buffer: Any) -> bool:
    """Whether one that is not the pool's is aligned, writable, and overlaps no other buffer."""
    if not isinstance(buffer, cl.MemoryObjectHolder):
        return False
    return not buffer.flags & ~_USUAL_FLAGS and buffer.get_info(_PARENT) is None


def _sharing(identities: Iterable[int]) -> Shape:
    first: dict[int, int] = {}
    return tuple([first.setdefault(identity, i) for i, identity in enumerate(identities)])


def _record(
    run: Callable[[], Any], runtime: Runtime, arrays: list[Array], buffers: list[Any]
) -> tuple[Any, Recording | None]:
    notes = Recorder(runtime.commands, buffers)
    token = recorder.set(notes)
    try:
        returned = run()
    finally:
        recorder.reset(token)
    places = {id(array): place for place, array in enumerate(arrays)}
    if places.keys() != notes.arguments:  # one served as a flag, say, or as a sequence of its rows
        return returned, None

    def note(x: Any) -> NewArray | int | None:
        if x is None or id(x) in places:
            return places.get(id(x))
        return NewArray(notes.slot(x.base_data), x.shape, x.dtype, x.offset, x.strides, x.size)

    is_tuple = type(returned) is tuple
    results = [note(x) for x in (returned if is_tuple else [returned])]
    has_out = int in map(type, results)
    kept = {result.slot for result in results if type(result) is NewArray}
    bins = [step.bin for step in notes.steps if type(step) is Take]
    taken = [(slot, bin, slot in kept) for slot, bin in enumerate(bins, len(buffers))]
    recording = Recording(notes.steps, results, is_tuple, has_out, taken)
    return returned, recording if notes.is_faithful else None


def _results(
    recording: Recording,
    runtime: Runtime,
    arrays: list[Array],
    slots: list[Any],
    after: list[cl.Event],
    event: cl.Event,
) -> Any:
    # Only now, so that the kernels did not wait for it.
    for slot, bin, is_result in recording.taken:
        if is_result:
            slots[slot] = runtime.pool.lease(bin, slots[slot])
        else:
            runtime.pool.keep(bin, slots[slot])
    awaited = set(map(id, after)) if recording.has_out else ()
    results: list[Array | None] = []
    for result in recording.results:
        if type(result) is NewArray:
            slot, shape, dtype, start, strides, size = result
            results.append(runtime.array(slots[slot], shape, dtype, start, strides, size, [event]))
        elif type(result) is int:
            supersede_events(arrays[result], awaited, event)
            results.append(arrays[result])
        else:
            results.append(None)
    return tuple(results) if recording.is_tuple else results[0]


def call(op: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """``op(*arguments, **options)``."""
    if arguments and type(arguments[0]) is np.ndarray:  # spares a small call on the host the rest
        return op(*arguments, **options)
    arrays: list[Any] = []
    key: list[Any] = [op, len(arguments), *options]
    try:
        _describe((*arguments, *options.values()), arrays, key)
    except (_UnusualError, RecursionError):
        arrays.clear()
    queue = arrays[0].queue if arrays else None
    if queue is None or fork.inherited or recorder.get():
        return op(*arguments, **options)

    runtime, slots, after = runtime_for(queue), [], []
    allocate, has_foreign = runtime.commands.allocate, False
    for array in arrays:
        buffer = array.base_data
        if lease := getattr(buffer, "gradops_lease", None):
            usual = lease.bin[0] is allocate
        else:
            usual, has_foreign = _is_usual(buffer), True
        if not usual or array.allocator is not None:
            return op(*arguments, **options)
        if array.queue is not queue and array.queue != queue:
            return op(*arguments, **options)
        if len(note_reader(buffer, runtime.commands)) > 1 and "out" in options:
            return op(*arguments, **options)
        slots.append(buffer)
        after += array.events
    # A buffer of the pool has one handle, but others may have several.
    identity = _ADDRESS if has_foreign else id
    if len(slots) > 1 and len(set(map(identity, slots))) < len(slots):
        key += _sharing(map(identity, slots)), _sharing(map(id, arrays))

    recordings, name = runtime.recordings, tuple(key)
    recording = recordings.get(name)
    if recording:
        try:
            with in_driver:
                runtime.commands.submit_foreign(after)
                event = reissue(recording.steps, runtime.commands, slots, after, recording.has_out)
        except (MemoryError, cl.Error) as error:
            raise runtime.failure(op.__name__, error) from error
        if event:
            return _results(recording, runtime, arrays, slots, after, event)
        slots.clear()
        returned = op(*arguments, **options)  # if this raises, the recording is still good
        recordings[name] = None  # its answers vary, and every miss would do the work twice
        return returned
    if name in recordings or not runtime.in_order:
        return op(*arguments, **options)
    returned, recording = _record(lambda: op(*arguments, **options), runtime, arrays, slots)
    if len(recordings) >= REMEMBERED_CALLS:
        recordings.clear()
    recordings[name] = recording
    return returned
