"""All that gradops asks of a command queue."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyopencl as cl
from pyopencl.tools import ImmediateAllocator

from gradops._core.errors import DeviceError
from gradops._core.view import HostArray, Shape
from gradops._opencl.memory import OwnBuffer, pool_for

Events = list[cl.Event]

LARGEST_ANSWER = 64  # bytes of a flag or a count that is read later
_QUEUED = cl.command_execution_status.QUEUED


@dataclass(slots=True)
class Run:
    """A launch that can be repeated on other buffers."""

    kernel: cl.Kernel
    lanes: Shape
    group: Shape
    arguments: list[Any]  # with ``None`` in place of the buffers
    places: list[int]  # of those among the arguments


class Commands:
    """Each is enqueued under one lock: a kernel's arguments are shared state, and NVIDIA's driver
    crashes when threads launch and transfer on one queue at once."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        # A handle of its own, since the caller's warns once its `with` block has ended.
        self._queue = queue = cl.CommandQueue.from_int_ptr(queue.int_ptr)
        self.pool = pool_for(queue.device)
        self.clean_faults: list[cl.Buffer] = []
        self._mailboxes: list[HostArray] = []
        self._last_runs: dict[int, Run] = {}  # by the id of the kernel that still has its arguments
        self._latest: cl.Event | None = None  # of a launch
        self._lock = lock = threading.Lock()
        out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self.in_order = not queue.properties & out_of_order
        # Drivers allocate lazily. This makes them fail here, and not in some later launch. It does
        # so by a command that leaves the contents undefined, which must precede every write. On
        # NVIDIA, one that is queued behind a user event also makes the process hang as it ends.
        aside = cl.CommandQueue(queue.context, queue.device)
        flags: Any = cl.mem_flags.READ_WRITE
        if queue.device.type & cl.device_type.CPU:  # PoCL 7 would still wait, and then crash
            flags |= cl.mem_flags.ALLOC_HOST_PTR
        immediate = ImmediateAllocator(aside, flags)

        def allocate(size: int) -> cl.Buffer:
            with lock:
                buffer = immediate(size)
                aside.finish()
            buffer.__class__ = OwnBuffer
            return buffer

        self.allocate = allocate

    def submit_foreign(self, op: str, events: Events) -> None:
        """Flushes the other queues that these events are on, or they might never be submitted.

        It refuses one that has failed, after which a driver may hang or leave stale bytes.
        """
        for event in events:
            # The queue of an event that has been submitted may no longer exist.
            if (status := event.command_execution_status) == _QUEUED:
                with suppress(cl.LogicError):  # it was released, and that flushed it
                    if (queue := event.command_queue) != self._queue:
                        queue.flush()
            elif status < 0:
                raise DeviceError(f"{op}: an event of a device array failed, with status {status}")

    def mark(self) -> cl.Event:
        """An event that follows all the commands so far, and that any queue may wait for."""
        marker = cl.enqueue_marker(self._queue)  # without the lock: garbage collection calls this
        self._queue.flush()
        return marker

    def finish(self) -> None:
        self._queue.finish()

    def has_finished_kernels(self) -> bool:
        latest = self._latest
        return self.in_order and (latest is None or latest.command_execution_status <= 0)

    def launch(self, run: Run, buffers: Sequence[cl.Buffer], after: Events) -> cl.Event:
        kernel = run.kernel
        with self._lock:
            if self._last_runs.get(id(kernel)) is run:
                for i, place in enumerate(run.places):
                    kernel.set_arg(place, buffers[i])
            else:
                arguments = run.arguments[:]
                for i, place in enumerate(run.places):
                    arguments[place] = buffers[i]
                kernel.set_args(*arguments)
                self._last_runs[id(kernel)] = run
            event = cl.enqueue_nd_range_kernel(
                self._queue, kernel, run.lanes, run.group, None, after
            )
            self._latest = event
        return event

    def fill(
        self, buffer: cl.Buffer, start: int, size: int, pattern: HostArray, after: Events
    ) -> cl.Event:
        with self._lock:
            return cl.enqueue_fill_buffer(self._queue, buffer, pattern, start, size, after)

    def write(self, buffer: cl.Buffer, start: int, src: HostArray, after: Events) -> None:
        with self._lock:
            cl.enqueue_copy(self._queue, buffer, src, dst_offset=start, wait_for=after)

    def read(self, buffer: cl.Buffer, start: int, dst: HostArray, after: Events) -> None:
        with self._lock:
            cl.enqueue_copy(self._queue, dst, buffer, src_offset=start, wait_for=after)

    def read_later(
        self, buffer: cl.Buffer, start: int, size: int, after: Events, aside: bool
    ) -> Callable[[], bytes]:
        """Starts to read. The function that it returns waits for that, and gives the bytes."""
        with self._lock:
            mailbox = self._mailboxes.pop() if self._mailboxes else self._new_mailbox()
            answer, queue = mailbox[:size], self._side_queue if aside else self._queue
            event = cl.enqueue_copy(
                queue, answer, buffer, src_offset=start, wait_for=after, is_blocking=False
            )
            if aside:
                self._queue.flush()

        def collect() -> bytes:
            event.wait()
            received = answer.tobytes()
            self._mailboxes.append(mailbox)
            return received

        return collect

    @cached_property
    def _side_queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._queue.context, self._queue.device)

    def _new_mailbox(self) -> HostArray:
        """Pinned memory: a read into any other blocks, whatever is asked."""
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        pinned = cl.Buffer(self._queue.context, flags, LARGEST_ANSWER)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        shape, dtype = (LARGEST_ANSWER,), np.dtype(np.uint8)
        mapped, _ = cl.enqueue_map_buffer(self._side_queue, pinned, access, 0, shape, dtype)
        return cast(HostArray, mapped)
