"""The public functions as an autodiff framework offers and runs them: without ``out``."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import gradops
from gradops._core.usage import right_call

Arguments: TypeAlias = dict[str, Any]
# Runs the named operation so that the framework can differentiate it, given every argument.
Apply: TypeAlias = Callable[[str, Arguments], Any]


@cache
def signature(name: str) -> inspect.Signature:
    parameters = inspect.signature(getattr(gradops, name)).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "out"])


def run(name: str, arguments: Arguments) -> Any:
    """Call gradops. Of several results, only those that are there: no framework traces ``None``."""
    result = getattr(gradops, name)(**arguments)
    return tuple([each for each in result if each is not None]) if type(result) is tuple else result


def differentiable(name: str, apply: Apply, module: str) -> Callable[..., Any]:
    """The function that ``module`` offers under ``name``."""
    expected = signature(name)

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = expected.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}: {error}; {right_call(name, expected)}") from None
        bound.apply_defaults()
        return apply(name, dict(bound.arguments))

    # torch.compile limits how often it compiles one code object, so each function gets its own.
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    function.__module__ = module
    function.__doc__ = f"The differentiable form of :func:`gradops.{name}`."
    function.__signature__ = expected  # type: ignore[attr-defined]
    return function
