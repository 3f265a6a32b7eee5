"""The rest of a plan, where its launches depend on an integer that the device finds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradops._core.plan import Plan
from gradops._core.view import Buffer, Value, View
from gradops._ext.dispatch.plan import slot
from gradops._gpu.runtime import Runtime
from gradops._gpu.stream import Stream, retrying


class Branch:
    """A step that runs ``rest(stream, value, *arrays)``, and keeps the plan for the last value."""

    def __init__(self, stream: Stream, rest: Callable[..., Value], *arrays: View) -> None:
        """``rest`` may hold no array itself. These are packed."""
        self._limits, self._rest = stream.limits, retrying(rest)
        self._last: tuple[bytes, Any, bool] = b"", None, False
        self._arrays = [
            View(
                Buffer(slot(i), False, each.buffer.address, each.buffer.origin),
                each.shape,
                each.dtype,
                each.start,
            )
            for i, each in enumerate(arrays, 1)
        ]

    def take(self, runtime: Runtime, found: bytes, *buffers: Any) -> Any:
        expected, plan, _ = self._last
        if found != expected:
            stream: Any = runtime.backend(Plan(1 + len(buffers)))
            stream.limits, value = self._limits, int.from_bytes(found, "little")
            plan = stream.plan.finish(self._rest(stream, value, *self._arrays))
        self._last = found, plan, found == expected
        return plan(runtime, *buffers)

    def run_ahead(self, runtime: Runtime, on: Any, start: int, aside: bool, *buffers: Any) -> Any:
        """Reads the value, an int64. Once one has recurred, its plan is tried without waiting, so
        that must be harmless for any other."""
        expected, plan, has_recurred = self._last
        if has_recurred:
            collect = runtime.read_later(on, start, len(expected), aside)
            result = plan(runtime, *buffers)
            if collect() == expected:
                return result
        # This also waits for a wrong guess, before its memory goes back to the caller's allocator.
        runtime.read(on, start, found := np.empty((), np.int64))
        return self.take(runtime, found.tobytes(), *buffers)
