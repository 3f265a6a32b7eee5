"""What a driver must provide for the plans of this package to run on it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from gradops._core.backend import Submission
from gradops._core.view import DType, HostArray, Shape
from gradops._gpu.faults import Check
from gradops._gpu.launch import Launch, Limits


class GroupTooLargeError(Exception):
    """A kernel, as built, needs smaller work-groups than its device allows in general.

    The argument is the most lanes that are worth trying.
    """


class Runtime(Submission, Protocol):
    """One call on a queue. Its commands take effect in order, after the writes of its arguments.

    A buffer is the driver's own handle. Offsets and sizes are in bytes.
    """

    op: str
    keeps_results: bool  # on the device
    can_fail_late: bool  # a launch may raise after it has written
    defers_checks: bool  # it does not wait for them, and a later call raises their errors

    @property
    def limits(self) -> Limits: ...

    def compile(self, launch: Launch, group: int, starts: Sequence[int | None]) -> Any:
        """What ``launch`` takes, in this call and in later ones, for arrays at these offsets.

        ``None`` is an array that is left out. It may raise ``GroupTooLargeError``.
        """

    def allocate(self, size: int, result: tuple[Shape, DType] | None) -> Any:
        """Scratch, or the memory of such a result."""

    def new_fault(self, check: Check) -> Any:
        """A ``fault_t`` of zeros, into which a kernel reports with the check's ticket."""

    def launch(self, compiled: Any, *buffers: Any) -> None: ...
    def fill(self, buffer: Any, start: int, size: int, pattern: HostArray) -> None: ...

    def write(self, buffer: Any, start: int, src: HostArray) -> None:
        """Returns once ``src`` has been read."""

    def read(self, buffer: Any, start: int, dst: HostArray) -> None: ...

    def read_later(self, buffer: Any, start: int, size: int, aside: bool) -> Callable[[], bytes]:
        """Returns what waits for the bytes. To read ``aside`` is slower, but holds up no kernel."""

    def export(
        self, buffer: Any, starts: Sequence[int], shape: Shape, strides: Shape, dtype: DType
    ) -> tuple[Any, ...]:
        """Arrays for the caller, of one layout, at each of these offsets."""

    def await_readers(self, buffer: Any) -> None: ...
    def commit(self, out: Any) -> None: ...
