"""What is kept for a GPU from one call to the next, and the driver's calls that need no speed."""

import ctypes
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

from cuda.bindings import driver

from gradops._core import process
from gradops._core.errors import DeviceError
from gradops._cuda import compiler
from gradops._ext.cuda import launch as compiled
from gradops._ext.dispatch.dispatcher import PlanCache
from gradops._gpu.faults import FAULT, Check, raise_reported
from gradops._gpu.launch import MAX_GROUP, Limits, Program, program_of

STATIC_SHARED_BYTES = 48 << 10  # the most that a kernel may declare, on every GPU
ARGUMENT_BYTES = 4096  # likewise, of its parameters
MAILBOX_BYTES, PAGE_BYTES = 64, 4096
FILL_BATCH = 4
FILL = program_of("copy/fill", BATCH=FILL_BATCH), MAX_GROUP

_ATTRIBUTE = driver.CUdevice_attribute
_API_VERSION = 12000  # of the functions whose addresses are asked for


def fail(status: int) -> None:
    name, text = (
        (ask(driver.CUresult(status))[1] or b"").decode()
        for ask in (driver.cuGetErrorName, driver.cuGetErrorString)
    )
    kind = MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else DeviceError
    raise kind(f"the CUDA driver failed with {name}: {text}")


def ask(function: Any, *arguments: Any) -> Any:
    status, *found = function(*arguments)
    if status:
        fail(status)
    return found[0] if found else None


def _start_driver() -> None:
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:
        raise DeviceError(f"NVIDIA's CUDA driver cannot be loaded: {error}") from error
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED and process.is_forked():
        raise DeviceError(
            "CUDA cannot be used in a process forked after its parent used it; start workers with "
            "the 'spawn' or 'forkserver' method"
        )
    if status:
        fail(status)
    names = [name.encode() for name in compiled.FUNCTIONS]
    compiled.bind([int(ask(driver.cuGetProcAddress, x, _API_VERSION, 0)) for x in names], fail)


def limits_for(units: int, memory: int) -> Limits:
    limits = Limits(True, MAX_GROUP, units, STATIC_SHARED_BYTES, memory)
    return limits._replace(fill_bytes=memory, specialises=True, argument_bytes=ARGUMENT_BYTES)


class Mailbox(NamedTuple):
    """Pinned memory, which the GPU and the host reach at one address."""

    address: int
    contents: memoryview
    event: int


class Gpu:
    def __init__(self, ordinal: int) -> None:
        _start_driver()
        compiler.version()
        device = ask(driver.cuDeviceGet, ordinal)
        major, minor, units = (
            ask(driver.cuDeviceGetAttribute, each, device)
            for each in (
                _ATTRIBUTE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                _ATTRIBUTE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                _ATTRIBUTE.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )
        )
        self.name = ask(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        self.architecture = f"sm_{major}{minor}"
        memory = ask(driver.cuDeviceTotalMem, device)
        self.limits = limits_for(units, memory)
        self.context = int(ask(driver.cuDevicePrimaryCtxRetain, device))
        self.plans = PlanCache(), PlanCache()  # by ``defers_checks``
        self.captured_checks: set[Check] = set()  # a graph can outlive their plans
        self.mailboxes: list[Mailbox] = []
        self.fault = self.take_mailbox()  # of all the checks that are not waited for
        self.fault_address = self.fault.address
        self._modules: dict[tuple[Program, int], Any] = {}
        self.function = lru_cache(maxsize=None)(self._find_function)

    @contextmanager
    def _beside_any_capture(self) -> Iterator[None]:
        """For calls that queue nothing, but that a capture in any thread would forbid."""
        is_pushed = compiled.push_context(self.context)
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = compiled.exchange_capture_mode(int(relaxed))
        try:
            yield
        finally:
            compiled.exchange_capture_mode(mode)
            if is_pushed:
                compiled.pop_context()

    def take_mailbox(self) -> Mailbox:
        """It holds zeros, and must do so again when it goes back to ``mailboxes``."""
        with suppress(IndexError):
            return self.mailboxes.pop()
        flags = driver.CU_MEMHOSTALLOC_PORTABLE | driver.CU_MEMHOSTALLOC_DEVICEMAP
        untimed = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
        with self._beside_any_capture():
            page = int(ask(driver.cuMemHostAlloc, PAGE_BYTES, flags))
            ctypes.memset(page, 0, PAGE_BYTES)
            for address in range(page, page + PAGE_BYTES, MAILBOX_BYTES):
                contents = memoryview((ctypes.c_char * MAILBOX_BYTES).from_address(address))
                event = int(ask(driver.cuEventCreate, untimed))
                self.mailboxes.append(Mailbox(address, contents.cast("B"), event))
        return self.take_mailbox()

    def load(self, programs: Iterable[tuple[Program, int]]) -> None:
        """Each with the size of its work-groups. They are compiled side by side."""
        missing = [each for each in {FILL, *programs} if each not in self._modules]
        built: dict[tuple[Program, int], bytes] = {}

        def build_aside(key: tuple[Program, int]) -> None:
            with suppress(Exception):  # the caller's thread will meet it again
                built[key] = compiler.build(*key, self.architecture)

        # An executor would refuse them once the main thread has ended.
        threads = [threading.Thread(target=build_aside, args=[each]) for each in missing]
        for act in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                act(thread)
        for key in missing:
            code = built.get(key) or compiler.build(*key, self.architecture)
            with self._beside_any_capture():
                self._modules[key] = ask(driver.cuModuleLoadData, code)

    def _find_function(self, program: Program, group: int, name: str) -> int:
        with self._beside_any_capture():
            module = self._modules[program, group]
            return int(ask(driver.cuModuleGetFunction, module, name.encode()))

    def synchronize(self) -> None:
        """Waits for all its streams, and raises the error of a check that was not waited for."""
        with self._beside_any_capture():
            ask(driver.cuCtxSynchronize)
        fault = self.fault.contents[: FAULT.size].tobytes()
        if any(fault):
            self.fault.contents[:] = bytes(MAILBOX_BYTES)
            try:
                raise_reported(fault)
            except Exception as error:
                error.add_note("It was found earlier, in a CUDA graph or a backward pass.")
                vars(error)["is_earlier"] = True  # so it must not be met by repeating the call
                raise
