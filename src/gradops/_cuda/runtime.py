"""One call on a CUDA stream: the verbs of _gpu/runtime.py. A buffer is an address."""

import os
import struct
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from gradops._core.errors import DeviceError
from gradops._core.layout import ceil_div
from gradops._core.plan import Plan
from gradops._core.view import HostArray
from gradops._ext.cuda import launch as compiled
from gradops._ext.cuda.arrays import CudaArray
from gradops._ext.cuda.call import OPENED, Call
from gradops._gpu.backend import GpuBackend
from gradops._gpu.faults import Check
from gradops._gpu.launch import VECTOR_BYTES, Int32, Launch, Program, longs

if TYPE_CHECKING:
    from gradops._cuda.gpu import Gpu, Mailbox

LETTER_BYTES = 2048  # as in fill.cl

# How to do without a read, where a result's length depends on values.
_KNOWN_LENGTHS = {"masked_select": "a size", "masked_scatter_grad": "an out"}
_KNOWN_LENGTHS |= dict.fromkeys(("segment_sum_grad", "segment_mean_grad"), "an x_shape")
_HALVES = struct.Struct("2Q")
_opening = threading.Lock()


def _forget_parent() -> None:
    """To open a GPU again then fails, and says why."""
    global _opening
    _opening = threading.Lock()
    OPENED.clear()


os.register_at_fork(after_in_child=_forget_parent)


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


class CudaRuntime(Call):  # type: ignore[misc]
    """The caller's stream orders all that it does, so memory may be freed as soon as it ends."""

    __slots__ = ("_unloaded",)
    keeps_results, can_fail_late = True, False

    @property
    def limits(self) -> Any:
        return self.gpu.limits

    def open(self, ordinal: int) -> "Gpu":
        try:
            from gradops._cuda.gpu import Gpu

            with _opening:
                gpu: Gpu = OPENED.get(ordinal) or OPENED.setdefault(ordinal, Gpu(ordinal))
        except ImportError as error:
            raise DeviceError(
                f"{self.op}: CUDA arrays need NVIDIA's cuda-bindings, which cannot be imported "
                f"({error}); install gradops with its `cuda` extra"
            ) from error
        except DeviceError as error:
            raise DeviceError(f"{self.op}: {error}") from error
        return gpu

    def refuse_mixture(self, first: CudaArray, other: CudaArray) -> None:
        if first.gpu != other.gpu:
            found = f"the arrays are on GPUs {first.gpu} and {other.gpu}"
        else:
            found = f"there are arrays of {first.library.name} and of {other.library.name}"
        raise ValueError(f"{self.op}: {found}, expected those of one library on one GPU")

    def return_mailboxes(self, error: BaseException | None) -> None:
        if error is not None:  # a kernel may yet write to one
            compiled.wait_for_stream(self.stream)
        for mailbox in self.mailboxes.values():
            compiled.clear(mailbox.address, len(mailbox.contents))
            self.gpu.mailboxes.append(mailbox)

    def explain(self, error: BaseException) -> None:
        if isinstance(error, DeviceError) and not str(error).startswith(self.op):
            raise DeviceError(f"{self.op}: on {self.gpu.name}, {error}") from error
        self.library.explain(self.op, error)

    def backend(self, plan: Plan) -> Any:
        unloaded: list[tuple[Any, Program, int, str]] = []

        def load() -> None:
            self.gpu.load([each[1:3] for each in unloaded])
            for kernel, *name in unloaded:
                kernel.function = self.gpu.function(*name)

        self._unloaded = unloaded
        plan.postponed.append(load)
        return GpuBackend(self, plan)

    def compile(self, launch: Launch, group: int, starts: Sequence[int | None]) -> Any:
        arguments = [each for start in starts for each in (longs(0), longs(start or 0))]
        places = [2 * i for i, start in enumerate(starts) if start is not None]
        arguments += map(_as_bytes, launch.scalars)
        kernel = compiled.Kernel(arguments, places, launch.groups, group)
        self._unloaded.append((kernel, launch.program, group, launch.kernel))
        return kernel

    def _new_mailbox(self) -> "Mailbox":
        if self.is_captured:
            self._refuse_to_read()
        mailbox: Mailbox = self.gpu.take_mailbox()
        self.mailboxes[mailbox.address] = mailbox
        return mailbox

    def _refuse_to_read(self) -> None:
        way = _KNOWN_LENGTHS.get(self.op, "every array on the GPU")
        raise DeviceError(
            f"{self.op}: this call has to read from the GPU, which it cannot while a CUDA graph is "
            f"captured; expected {way}"
        )

    def new_fault(self, check: Check) -> Any:
        if not self.defers_checks:
            return self._new_mailbox().address
        if self.is_captured:
            self.gpu.captured_checks.add(check)
        return self.gpu.fault_address

    def fill(self, buffer: int, start: int, size: int, pattern: HostArray) -> None:
        halves = _HALVES.unpack(pattern.tobytes() * (VECTOR_BYTES // pattern.itemsize))
        self.launch(_filling(self.gpu, size), buffer + start, *halves)

    def write(self, buffer: int, start: int, src: HostArray) -> None:
        if not self.is_captured:
            pageable = src.copy()  # pinned memory would be read after the call has returned
            compiled.copy(self.stream, buffer + start, pageable.ctypes.data, src.nbytes)
            return
        from gradops._cuda.gpu import FILL

        data = src.tobytes()
        for first in range(0, len(data), LETTER_BYTES):
            part = data[first : first + LETTER_BYTES]
            arguments = [longs(buffer), longs(start + first), part.ljust(LETTER_BYTES)]
            kernel = compiled.Kernel([*arguments, longs(len(part))], [], 1, FILL[1])
            kernel.function = self.gpu.function(*FILL, "deliver")
            self.launch(kernel)

    def read(self, buffer: int, start: int, dst: HostArray) -> None:
        if self.is_captured:
            self._refuse_to_read()
        if buffer in self.mailboxes:  # a copy within the host need not keep the stream's order
            dst.reshape(-1).view("u1").data[:] = self.read_later(buffer, start, dst.nbytes, False)()
            return
        compiled.copy(self.stream, dst.ctypes.data, buffer + start, dst.nbytes)
        compiled.wait_for_stream(self.stream)

    def read_later(self, buffer: int, start: int, size: int, aside: bool) -> Callable[[], bytes]:
        if (mailbox := self.mailboxes.get(buffer)) is None:
            mailbox = self._new_mailbox()
            compiled.copy(self.stream, mailbox.address, buffer + start, size)
        address, _, event = mailbox
        compiled.record(event, self.stream)
        return lambda: compiled.collect(event, address, size)

    def await_readers(self, buffer: int) -> None:
        """They are earlier on this stream, or the caller's to order."""

    def commit(self, out: Any) -> None:
        self.library.note_write(out)
