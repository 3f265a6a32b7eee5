"""The declared operations as an autodiff framework offers and runs them: without ``out``."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import gradops
from gradops._core.derivatives import Apply, Arguments
from gradops._core.operation import OPERATIONS
from gradops._core.usage import right_call

# Runs the named operation so that the framework can differentiate it, given every argument.
Trace: TypeAlias = Callable[[str, Arguments], Any]

DERIVATIVES = {name: each.derivative for name, each in OPERATIONS.items() if each.derivative}


@cache
def signature(name: str) -> inspect.Signature:
    parameters = OPERATIONS[name].signature.parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "out"])


def run(name: str, arguments: Arguments) -> Any:
    """Call gradops. Of several results, only those that are there: no framework traces ``None``."""
    result = getattr(gradops, name)(**arguments)
    return tuple([each for each in result if each is not None]) if type(result) is tuple else result


def by_name(trace: Trace) -> Apply:
    """For a backward pass."""

    def apply(name: str, first: Any, known: Arguments) -> Any:
        head, *others = signature(name).parameters.values()
        return trace(
            name, {head.name: first, **{p.name: known.get(p.name, p.default) for p in others}}
        )

    return apply


def _differentiable(name: str, trace: Trace, module: str) -> Callable[..., Any]:
    expected = signature(name)

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = expected.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}: {error}; {right_call(name, expected)}") from None
        bound.apply_defaults()
        return trace(name, dict(bound.arguments))

    # torch.compile limits how often it compiles one code object, so each function gets its own.
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    function.__module__ = module
    function.__doc__ = f"The differentiable form of :func:`gradops.{name}`."
    function.__signature__ = expected  # type: ignore[attr-defined]
    return function


def offer(module: dict[str, Any], trace: Trace) -> None:
    """Puts each forward operation among a module's globals, and in its ``__all__``."""
    module["__all__"] = names = sorted(name for name in DERIVATIVES if not name.endswith("_grad"))
    module.update({name: _differentiable(name, trace, module["__name__"]) for name in names})
