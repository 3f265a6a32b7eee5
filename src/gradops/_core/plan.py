"""Writing a plan: the steps of a call, which _ext/dispatch/plan.pyx then runs for each like it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from gradops._core.groups import CheckedIndex
from gradops._core.sizes import Size, Trace
from gradops._core.view import Buffer, Value, View
from gradops._ext.dispatch import plan as compiled

T = TypeVar("T")
# A function that raises, and its first arguments. The last is what was found.
Refusal: TypeAlias = tuple[Any, ...]

SUBMISSION: Value = compiled.slot(0)


class HopelessError(Exception):
    """Ends the planning of a call after a check that no values can pass. That names the fault."""


class Plan:
    """All memory is taken before the first step, so none can run out after a write."""

    def __init__(self, slots: int, sizes: Sequence[int] = (), has_out: bool = True) -> None:
        """``sizes`` are those that may differ in a later call."""
        self.trace = Trace(sizes)
        self.has_out = has_out  # whether the caller would see what a failed call had written
        self.steps: list[Any] = []
        self.postponed: list[Callable[[], object]] = []  # each adds steps at the very end
        self._sizes, self._given, self._slots = len(sizes), slots, slots
        self._allocations: dict[Buffer, tuple[int, int, tuple[Any, ...]]] = {}
        self._shared: dict[bool, list[Buffer]] | None = None  # by ``on_host``
        self._taken: dict[bool, int] = {}

    def run(
        self, function: Any, *arguments: Value, unless: tuple[Value, Value] | None = None
    ) -> Value:
        """A step, which is left out when the pair ``unless`` is equal. Returns what it will.

        ``function`` is a compiled kernel or a Python function. That gets a ``View`` as a NumPy
        array and a list as a tuple, and must hold no ``Size`` of its own.
        """
        self.steps.append(compiled.Step(function, arguments, self._slots, self.trace, unless))
        self._slots += 1
        return compiled.slot(self._slots - 1)

    def allocate(self, on_host: bool, nbytes: int, is_scratch: bool, *step: Any) -> Buffer:
        """``step`` is a function that returns the memory, and its arguments."""
        shared = self._shared[on_host] if is_scratch and self._shared else None
        if shared is not None:
            turn = self._taken[on_host] = self._taken.get(on_host, -1) + 1
            if turn < len(shared):
                slot, held, _ = self._allocations[shared[turn]]
                if held < nbytes:
                    self._allocations[shared[turn]] = slot, nbytes, step
                return shared[turn]
        buffer = Buffer(compiled.slot(self._slots), on_host)
        self._allocations[buffer] = self._slots, nbytes, step
        self._slots += 1
        if shared is not None:
            shared.append(buffer)
        return buffer

    def sharing_scratch(self, turns: Iterable[T]) -> Iterator[T]:
        """The n-th scratch of each turn is the same buffer."""
        self._shared = {True: [], False: []}
        for turn in turns:
            self._taken.clear()
            yield turn
        self._shared = None

    def finish(self, result: Value) -> Any:
        for add_steps in self.postponed:
            add_steps()
        self.postponed.clear()
        trace, allocations = self.trace, self._allocations.values()
        steps = [compiled.Step(step[0], step[1:], slot, trace) for slot, _, step in allocations]
        return compiled.Plan(
            trace, self._sizes, self._given, self._slots, steps + self.steps, result
        )


def _view(trace: Trace, array: View) -> Any:
    first = trace.lay_out((array.start, *array.shape, *array.strides))
    return compiled.view(array.buffer.memory, array.dtype, array.ndim, first)


compiled.CONVERTERS.update(
    {View: _view, CheckedIndex: _view, Size: lambda _, size: compiled.number(size.register)}
)
