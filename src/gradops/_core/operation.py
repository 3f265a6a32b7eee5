"""What surrounds every public operation. A back end can see a call here before it is checked."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from gradops._core.usage import explain
from gradops._ext.caller import enter, leave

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
        changed_mode = 0
        try:
            changed_mode = enter()
            if _interceptor is None:
                return run(*arguments, **options)
            result: R = _interceptor(run, arguments, options)
            return result
        except MemoryError as error:  # scratch is allocated where the operation is not known
            if str(error).startswith(run.__name__):
                raise
            raise MemoryError(f"{run.__name__}: {error}") from error
        except (TypeError, ValueError) as error:
            if type(error) in (TypeError, ValueError):  # an AxisError makes its own message
                explain(error, run, arguments, options)
            raise
        finally:
            if changed_mode:
                leave(changed_mode)

    return public
