"""One call on a CUDA stream: the verbs of _gpu/runtime.py. A buffer is an address."""

import os
import struct
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gradops._core.errors import DeviceError
from gradops._core.layout import ceil_div
from gradops._core.plan import Plan
from gradops._core.view import DType, HostArray, Shape
from gradops._cuda.arrays import CudaArray
from gradops._ext.cuda import launch as compiled
from gradops._gpu.backend import GpuBackend
from gradops._gpu.faults import Check
from gradops._gpu.launch import VECTOR_BYTES, Int32, Launch, Limits, Program, longs
from gradops._gpu.layouts import byte_range

if TYPE_CHECKING:
    from gradops._cuda.gpu import Gpu, Mailbox

# An allocation takes a third of a small call's time, so small scratch is cut from one block.
BLOCK_BYTES, CUT_BYTES = 64 << 10, 256
LETTER_BYTES = 2048  # as in fill.cl

OPENED: dict[int, "Gpu"] = {}
_BYTE = np.dtype(np.uint8)
_HALVES = struct.Struct("2Q")
_opening = threading.Lock()


def _forget_parent() -> None:
    """To open a GPU again then fails, and says why."""
    global _opening
    _opening = threading.Lock()
    OPENED.clear()


os.register_at_fork(after_in_child=_forget_parent)


def _open(op: str, ordinal: int) -> "Gpu":
    try:
        from gradops._cuda.gpu import Gpu

        with _opening:
            return OPENED.get(ordinal) or OPENED.setdefault(ordinal, Gpu(ordinal))
    except ImportError as error:
        raise DeviceError(
            f"{op}: CUDA arrays need NVIDIA's cuda-bindings, which cannot be imported ({error}); "
            "install gradops with its `cuda` extra"
        ) from error
    except DeviceError as error:
        raise DeviceError(f"{op}: {error}") from error


def _refuse_mixture(op: str, first: CudaArray, other: CudaArray) -> None:
    if first.gpu != other.gpu:
        raise ValueError(f"{op}: the arrays are on GPUs {first.gpu} and {other.gpu}, expected one")
    raise ValueError(
        f"{op}: there are arrays of {first.library.name} and of {other.library.name}, each with "
        "streams of its own; expected one kind"
    )


def _as_bytes(scalar: Any) -> bytes:
    if isinstance(scalar, bytes):
        return bytes(scalar)
    return struct.pack("i" if isinstance(scalar, Int32) else "q", scalar)


@lru_cache(maxsize=256)
def _filling(gpu: "Gpu", size: int) -> Any:
    """It takes an address and the halves of a pattern."""
    from gradops._cuda.gpu import FILL, FILL_BATCH

    groups = ceil_div(size + VECTOR_BYTES, FILL[1] * FILL_BATCH * VECTOR_BYTES)
    kernel = compiled.Kernel([*[longs(0)] * 4, longs(size)], [0, 2, 3], groups, FILL[1])
    kernel.function = gpu.function(*FILL, "fill")
    return kernel


class CudaRuntime:
    """The caller's stream orders all that it does, so memory may be freed as soon as it ends."""

    __slots__ = (
        *("_arrays", "_free", "_gpu", "_is_captured", "_is_pushed", "_library", "_mailboxes"),
        *("_ordinal", "_previous", "_room", "_unloaded", "buffers", "defers_checks", "layouts"),
        *("op", "plans", "stream"),
    )
    keeps_results, can_fail_late = True, False
    launch = compiled.launch

    def __init__(self, op: str, arrays: Sequence[CudaArray]) -> None:
        first = arrays[0]
        ordinal, library, is_checked = first.gpu, first.library, False
        buffers, layouts = [], []
        for each in arrays:
            if each.gpu != ordinal or each.library is not library:
                _refuse_mixture(op, first, each)
            buffers.append(each.address)
            layouts.append(each.layout)
            is_checked |= each.is_checked
        self.op, self.buffers, self.layouts = op, buffers, tuple(layouts)
        self._gpu = OPENED.get(ordinal) or _open(op, ordinal)
        self._ordinal, self._library, self.defers_checks = ordinal, library, is_checked
        self._arrays: dict[int, Any] = {}  # that it has allocated, by address
        self._mailboxes: dict[int, Mailbox] = {}
        self._room = self._free = 0

    @property
    def limits(self) -> Limits:
        return self._gpu.limits

    def begin(self) -> None:
        gpu = self._gpu
        self.stream, self._previous = self._library.enter(self._ordinal)
        self._is_pushed = False
        try:
            self._is_pushed = compiled.push_context(gpu.context)
            self._is_captured = compiled.is_capturing(self.stream)
            if self._is_captured:
                self.defers_checks = True
            elif compiled.has_ticket(gpu.fault.address):
                gpu.synchronize()
        except BaseException as error:
            self.end(error)
            raise
        self.plans = gpu.plans[self.defers_checks]

    def end(self, error: BaseException | None) -> None:
        gpu, has_waited = self._gpu, bool(self._mailboxes)
        try:
            if has_waited:
                if error is not None:  # a kernel may yet write to one
                    compiled.wait_for_stream(self.stream)
                for mailbox in self._mailboxes.values():
                    compiled.clear(mailbox.address, len(mailbox.contents))
                    gpu.mailboxes.append(mailbox)
        finally:
            if self._is_pushed:
                compiled.pop_context()
            if self._previous is not None:
                self._library.leave(self._previous)
        if error is None:
            if has_waited and compiled.has_ticket(gpu.fault.address):
                gpu.synchronize()
            return
        self._arrays.clear()  # the traceback keeps this call alive
        if isinstance(error, DeviceError) and not str(error).startswith(self.op):
            raise DeviceError(f"{self.op}: on {gpu.name}, {error}") from error
        self._library.explain(self.op, error)

    def backend(self, plan: Plan) -> Any:
        unloaded: list[tuple[Any, Program, int, str]] = []

        def load() -> None:
            self._gpu.load([each[1:3] for each in unloaded])
            for kernel, *name in unloaded:
                kernel.function = self._gpu.function(*name)

        self._unloaded = unloaded
        plan.postponed.append(load)
        return GpuBackend(self, plan)

    def bounds(self, array: CudaArray) -> tuple[int, int, int]:
        return (1, *byte_range(array, array.address)) if array.size else (0, 0, 0)

    def compile(self, launch: Launch, group: int, starts: Sequence[int | None]) -> Any:
        arguments = [each for start in starts for each in (longs(0), longs(start or 0))]
        places = [2 * i for i, start in enumerate(starts) if start is not None]
        arguments += map(_as_bytes, launch.scalars)
        kernel = compiled.Kernel(arguments, places, launch.groups, group)
        self._unloaded.append((kernel, launch.program, group, launch.kernel))
        return kernel

    def allocate(self, size: int, result: tuple[Shape, DType] | None) -> int:
        if result or size > BLOCK_BYTES:
            array, address = self._library.empty(*(result or ((size,), _BYTE)))
            self._arrays[address] = array
            return address
        size += -size % CUT_BYTES
        if size > self._room:
            block, self._free = self._library.empty((BLOCK_BYTES,), _BYTE)
            self._arrays[self._free], self._room = block, BLOCK_BYTES
        self._room -= size
        return self._free + self._room

    def _new_mailbox(self) -> "Mailbox":
        if self._is_captured:
            self._refuse_to_read()
        mailbox = self._gpu.take_mailbox()
        self._mailboxes[mailbox.address] = mailbox
        return mailbox

    def _refuse_to_read(self) -> None:
        way = "a size" if self.op == "masked_select" else "every array on the GPU"
        raise DeviceError(
            f"{self.op}: this call has to read from the GPU, which it cannot while a CUDA graph is "
            f"captured; expected {way}"
        )

    def new_fault(self, check: Check) -> int:
        if not self.defers_checks:
            return self._new_mailbox().address
        if self._is_captured:
            self._gpu.captured_checks.add(check)
        return self._gpu.fault.address

    def fill(self, buffer: int, start: int, size: int, pattern: HostArray) -> None:
        halves = _HALVES.unpack(pattern.tobytes() * (VECTOR_BYTES // pattern.itemsize))
        compiled.launch(self, _filling(self._gpu, size), buffer + start, *halves)

    def write(self, buffer: int, start: int, src: HostArray) -> None:
        if not self._is_captured:
            compiled.copy(self.stream, buffer + start, src.ctypes.data, src.nbytes)
            return
        from gradops._cuda.gpu import FILL

        data = src.tobytes()
        for first in range(0, len(data), LETTER_BYTES):
            part = data[first : first + LETTER_BYTES]
            arguments = [longs(buffer), longs(start + first), part.ljust(LETTER_BYTES)]
            kernel = compiled.Kernel([*arguments, longs(len(part))], [], 1, FILL[1])
            kernel.function = self._gpu.function(*FILL, "deliver")
            compiled.launch(self, kernel)

    def read(self, buffer: int, start: int, dst: HostArray) -> None:
        if self._is_captured:
            self._refuse_to_read()
        compiled.copy(self.stream, dst.ctypes.data, buffer + start, dst.nbytes)
        compiled.wait_for_stream(self.stream)

    def read_later(self, buffer: int, start: int, size: int, aside: bool) -> Callable[[], bytes]:
        if (mailbox := self._mailboxes.get(buffer)) is None:
            mailbox = self._new_mailbox()
            compiled.copy(self.stream, mailbox.address, buffer + start, size)
        address, _, event = mailbox
        compiled.record(event, self.stream)
        return lambda: compiled.collect(event, address, size)

    def export(
        self, buffer: int | None, starts: Sequence[int], shape: Shape, strides: Shape, dtype: DType
    ) -> tuple[Any, ...]:
        if buffer is None:
            return tuple([self._library.empty(shape, dtype)[0] for _ in starts])
        array = self._arrays[buffer]
        if array.ndim == len(shape):
            return (array,)
        return tuple(self._library.rows(array, len(starts), shape))

    def await_readers(self, buffer: int) -> None:
        """They are earlier on this stream, or the caller's to order."""

    def commit(self, out: Any) -> None:
        self._library.note_write(out)
