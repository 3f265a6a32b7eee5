"""The declared operations as an autodiff framework offers and runs them: without ``out``."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, get_origin

import gradops
from gradops._core.operation import OPERATIONS
from gradops._core.rules import Arguments
from gradops._core.usage import right_call

# Runs the named operation so that the framework can differentiate it, given every argument.
Trace: TypeAlias = Callable[[str, Arguments], Any]

DERIVATIVES = {name: each.derivative for name, each in OPERATIONS.items() if each.derivative}


@cache
def signature(name: str) -> inspect.Signature:
    parameters = OPERATIONS[name].signature.parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "out"])


def returns_several(name: str) -> bool:
    return get_origin(OPERATIONS[name].signature.return_annotation) is tuple


def run(name: str, arguments: Arguments) -> Any:
    """Call gradops. Of several results, only those that are there: no framework traces ``None``."""
    result = getattr(gradops, name)(**arguments)
    return tuple([each for each in result if each is not None]) if type(result) is tuple else result


_DEFAULTS = {
    name: [(each.name, each.default) for each in signature(name).parameters.values()]
    for name in DERIVATIVES
}


def pick(name: str, first: Any, known: Arguments) -> Arguments:
    """From what ``Framework.run`` is given to every argument of an operation."""
    (head, _), *others = _DEFAULTS[name]
    return {head: first, **{key: known.get(key, default) for key, default in others}}


def _differentiable(
    name: str, trace: Trace, module: str, shortcut: Any, is_compiling: Callable[[], bool]
) -> Callable[..., Any]:
    expected = signature(name)

    def function(*args: Any, **kwargs: Any) -> Any:
        if not is_compiling() and shortcut and (result := shortcut(args, kwargs)) is not None:
            return result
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


def offer(
    module: dict[str, Any],
    trace: Trace,
    shortcuts: dict[str, Any] | None = None,
    is_compiling: Callable[[], bool] = bool,
) -> None:
    """Puts each forward operation among a module's globals, and in its ``__all__``.

    A shortcut takes a call's tuple and dict, and returns ``None`` to leave it to ``trace``.
    """
    module["__all__"] = names = sorted(name for name in DERIVATIVES if not name.endswith("_grad"))
    for name in names:
        shortcut = shortcuts and shortcuts[name]
        module[name] = _differentiable(name, trace, module["__name__"], shortcut, is_compiling)
