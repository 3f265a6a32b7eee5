"""Scratch for kernels that run after an ``out`` has been written, and so must not run out of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gradops._core.plan import Plan
from gradops._core.view import Value, View


class Reserve:
    """Runs the kernels whose last two arguments are those of ``reserved_bytes`` in cache.pxd."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._memory: Value = None
        self._rehearsals: list[Any] = []
        self._seen: list[Any] = []

    @contextmanager
    def taken_first(self) -> Iterator[None]:
        if self._memory is not None or not self._plan.has_out:
            yield
            return
        self._memory, start = self._plan.run(list), len(self._plan.steps)
        yield
        self._plan.steps[start:start] = self._rehearsals
        self._memory, self._rehearsals, self._seen = None, [], []

    def _repeats(self, step: tuple[Value, ...]) -> bool:
        """As the windows of an array do."""
        likeness = [(x.shape, x.strides, x.dtype) if isinstance(x, View) else x for x in step]
        seen = likeness in self._seen
        self._seen += [] if seen else [likeness]
        return seen

    def run(self, *step: Value, unless: tuple[Value, Value] | None = None) -> Value:
        if self._memory is not None and not self._repeats(step):
            self._plan.run(*step, self._memory, True)
            self._rehearsals.append(self._plan.steps.pop())
        return self._plan.run(*step, self._memory, False, unless=unless)
