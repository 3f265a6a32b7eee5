"""What gradops asks of a library of CUDA arrays."""

from collections.abc import Sequence
from typing import Any, Protocol

from gradops._core.view import DType, Shape


class Library(Protocol):
    """Between ``enter`` and ``leave``, the GPU's primary context is current."""

    name: str

    def enter(self, gpu: int) -> tuple[int, Any]:
        """The current stream of this thread on that GPU, and what ``leave`` takes if it is due."""

    def leave(self, previous: Any) -> None: ...

    def empty(self, shape: Shape, dtype: DType) -> tuple[Any, int]:
        """A packed array for that stream, and its address."""

    def rows(self, block: Any, count: int, shape: Shape) -> Sequence[Any]:
        """An array for each slice of a new one along its first axis."""

    def note_write(self, out: Any) -> None: ...

    def explain(self, op: str, error: BaseException) -> None:
        """It may raise another error in the place of one of the library's."""
