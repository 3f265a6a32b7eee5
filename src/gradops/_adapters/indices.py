"""What is lost where a framework's operator takes only the values of an ``Index``."""

import math
from typing import Any

import gradops
from gradops._core.rules import Arguments
from gradops._ops.indexing import check_size


def with_num_segments(arguments: Arguments) -> Arguments:
    labels = arguments.get("segments" if "segments" in arguments else "index")
    if isinstance(labels, gradops.Index) and arguments.get("num_segments", 0) is None:
        return {**arguments, "num_segments": labels._size}
    return arguments


def _indexed_length(name: str, arguments: Arguments) -> Any:
    """In a forward operation, unless its axis is wrong."""
    if name == "index" and "table" in arguments:
        return arguments["table"].shape[0] if arguments["table"].ndim else None
    if "num_segments" in arguments or "x" not in arguments or "out_grad" in arguments:
        return arguments.get("num_segments")
    shape, axis = tuple(arguments["x"].shape) or (1,), arguments["axis"]
    if axis is None:
        return math.prod(shape)
    return shape[axis] if -len(shape) <= axis < len(shape) else None


def check_index_size(op: str, name: str, index: Any, arguments: Arguments) -> None:
    if name in ("index", "segments") and (length := _indexed_length(name, arguments)) is not None:
        check_size(op, name, index._size, length)
