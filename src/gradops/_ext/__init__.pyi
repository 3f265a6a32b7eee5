from collections.abc import Callable
from typing import Generic, TypeVar, type_check_only

_Result = TypeVar("_Result")

@type_check_only
class Fused(Generic[_Result]):
    """A Cython function on fused types, specialised by the names of those types."""

    def __getitem__(self, types: str | tuple[str, ...]) -> Callable[..., _Result]: ...
