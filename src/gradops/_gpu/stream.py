"""Planning the commands of one call, and the memory that they use, as steps of a ``Runtime``."""

import math
import operator
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from gradops._core.plan import SUBMISSION, Plan, Refusal
from gradops._core.view import Buffer, DType, HostArray, Shape, Value, View
from gradops._gpu.faults import FAULT, NO_TICKET, Check
from gradops._gpu.launch import Int32, Launch, floor_power_of_two
from gradops._gpu.runtime import GroupTooLargeError, Runtime

P = ParamSpec("P")
R = TypeVar("R")

# After fewer lanes than this the device waits for the host anyway, so a read holds nothing up.
BUSY_LANES = 1 << 19


class _Result(NamedTuple):
    """A plan takes this as one constant, where it would build a plain tuple on each call."""

    shape: Shape
    dtype: DType


def _download(runtime: Runtime, buffer: Any, start: int, shape: Shape, dtype: DType) -> HostArray:
    dst = np.empty(shape, dtype)
    if dst.size:
        runtime.read(buffer, start, dst)
    return dst


def _read_bytes(runtime: Runtime, buffer: Any, start: int, size: int) -> bytes:
    return _download(runtime, buffer, start, (size,), np.dtype(np.uint8)).tobytes()


def _refuse_array(runtime: Runtime, refusal: Refusal, buffer: Any, *layout: Any) -> None:
    refusal[0](*refusal[1:], _download(runtime, buffer, *layout))


class Stream:
    def __init__(self, runtime: Runtime, plan: Plan) -> None:
        """No step may keep ``runtime``, which is that of the call that is planned."""
        self.runtime, self.plan, self.limits = runtime, plan, runtime.limits
        self.verbs = type(runtime)
        self._lanes = 0

    def run(self, function: Callable[..., Any], *arguments: Value) -> Value:
        """A step whose first argument is the call's runtime."""
        return self.plan.run(function, SUBMISSION, *arguments)

    def scratch(self, shape: Shape, dtype: DType, is_result: bool = False) -> View:
        if not (size := math.prod(shape) * dtype.itemsize):
            return View(Buffer(None, False), shape, dtype)
        if size > (largest := self.limits.largest_buffer):
            raise MemoryError(f"{size} bytes exceed the device's largest buffer, {largest}")
        step = self.verbs.allocate, SUBMISSION, size, _Result(shape, dtype) if is_result else None
        return View(self.plan.allocate(False, size, not is_result, *step), shape, dtype)

    def launch(self, launch: Launch, *arrays: View | None) -> None:
        group = launch.group or self.limits.group
        compiled = self.runtime.compile(launch, group, [x.start if x else None for x in arrays])
        self.run(self.verbs.launch, compiled, *[each.buffer.memory for each in arrays if each])
        self._lanes += launch.groups * group

    def repeat(self, dst: View, value: Value) -> None:
        """Set every element of the packed ``dst`` to a 0-d array on the host."""
        if dst.buffer.origin + dst.start + dst.nbytes < self.limits.fill_bytes or dst.size == 1:
            self.run(self.verbs.fill, dst.buffer.memory, dst.start, dst.nbytes, value)
            return
        from gradops._gpu.copy import copy  # which imports this module

        one = self.scratch((), dst.dtype)
        self.repeat(one, value)
        copy(self, one, dst)

    def zeros(self, shape: Shape, dtype: DType) -> View:
        dst = self.scratch(shape, dtype)
        self.repeat(dst, np.zeros((), dtype))
        return dst

    def download(self, src: View) -> View:
        """Of a packed array."""
        memory = self.run(_download, src.buffer.memory, src.start, src.shape, src.dtype)
        return View(Buffer(memory, True), src.shape, src.dtype)

    def read(self, src: View) -> Value:
        """The bytes of a flag or a count."""
        return self.run(_read_bytes, src.buffer.memory, src.start, src.nbytes)

    def refuse(self, src: View, refusal: Refusal, unless: tuple[Value, Value]) -> None:
        """With a copy of the packed ``src``."""
        layout = src.buffer.memory, src.start, src.shape, src.dtype
        self.plan.run(_refuse_array, SUBMISSION, refusal, *layout, unless=unless)

    def watch(self, refusal: Refusal) -> tuple[View, Int32]:
        """Where a kernel reports a bad value, as far as the host reads that, and the ticket."""
        check = Check(refusal)
        buffer = self.plan.allocate(
            False, FAULT.size, False, self.verbs.new_fault, SUBMISSION, check
        )
        return View(buffer, (len(NO_TICKET),), np.dtype(np.uint8)), check.ticket

    def expect_no_fault(self, fault: View, refusal: Refusal, of: View) -> None:
        if not self.runtime.defers_checks:
            self.expect(fault, NO_TICKET, refusal, of)

    def expect(self, flags: View, good: bytes, refusal: Refusal, of: View) -> None:
        """Refuses the array ``of``, unless ``flags`` hold these bytes.

        No kernel goes out of bounds whatever they hold. So where nobody would see their results,
        the kernels to come do not wait for the check.
        """
        if self.plan.has_out:
            self.refuse(of, refusal, (self.read(flags), good))
            return
        where = flags.buffer.memory, flags.start, flags.nbytes
        collect = self.run(self.verbs.read_later, *where, self.is_busy)
        self.plan.postponed.append(
            lambda: self.refuse(of, refusal, (self.plan.run(operator.call, collect), good))
        )

    @property
    def is_busy(self) -> bool:
        return self._lanes >= BUSY_LANES


def retrying(run: Callable[Concatenate[Stream, P], R]) -> Callable[Concatenate[Stream, P], R]:
    """Plans again with smaller work-groups, for this plan alone, if a kernel needs them."""

    def planning(stream: Stream, /, *arguments: P.args, **options: P.kwargs) -> R:
        steps, postponed = len(stream.plan.steps), len(stream.plan.postponed)
        while True:
            try:
                return run(stream, *arguments, **options)
            except GroupTooLargeError as error:
                del stream.plan.steps[steps:], stream.plan.postponed[postponed:]
                group = min(stream.limits.group // 2, floor_power_of_two(error.args[0]))
                stream.limits = stream.limits._replace(group=group)

    return planning
