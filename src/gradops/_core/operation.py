"""The mark of a public operation, by which a back end can see a call before it is checked."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
Interceptor = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_interceptor: Interceptor | None = None


def intercept(interceptor: Interceptor) -> None:
    global _interceptor
    _interceptor = interceptor


def operation(run: Callable[P, R]) -> Callable[P, R]:
    @wraps(run)
    def public(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            if _interceptor is None:
                return run(*arguments, **options)
            result: R = _interceptor(run, arguments, options)
            return result
        except MemoryError as error:  # scratch is allocated where the operation is not known
            if str(error).startswith(run.__name__):
                raise
            raise MemoryError(f"{run.__name__}: {error}") from error

    return public
