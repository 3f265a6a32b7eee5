"""Showing the right call to someone who has put an argument in the wrong place."""

import inspect
from typing import Any


def right_call(name: str, signature: inspect.Signature) -> str:
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"the call is {name}{inspect.Signature(bare)}"


def explain(
    error: Exception,
    name: str,
    signature: inspect.Signature,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> None:
    """Extends the message of a failed call, if its arguments look like another library's."""
    try:
        given = signature.bind(*arguments, **options).arguments
    except TypeError as mismatch:
        error.args = (f"{name}: {mismatch}; {right_call(name, signature)}",)
        return
    if "shape" in str(error) and not isinstance(given.get("x_shape", ()), tuple | list | None):
        remark = ", where x_shape is the shape of the forward's input"
    elif type(given.get("index")) is int and not isinstance(given.get("axis"), int | None):
        remark = ", with the index before the axis"
    else:
        return
    error.args = (f"{error}; {right_call(name, signature)}{remark}",)
