"""What each parameter of an operation is, by its annotation and name, and how its value is read."""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradops._core import checks, context, dtypes, inputs
from gradops._core.view import DType, Value
from gradops._ext.dispatch import signature as words


class Scalar(NamedTuple):
    """One value of an array, in a form that a plan can be kept under."""

    dtype: DType
    data: bytes


class VaryingScalar(NamedTuple):
    """One that a plan reads anew on each call."""

    operand: Value
    present: Any  # its value in the call that is being planned


def read_scalar(op: str, name: str, value: Any) -> Any:
    if type(value) in (Scalar, bool, float):
        return value
    if isinstance(value, int):
        return int(value)
    if context.device_array(op, value) is not None:
        raise TypeError(f"{op}: {name} is a device array, expected a scalar")
    array = inputs.host_array(op, name, value)
    dtypes.check_dtype(op, name, array.dtype)
    if array.ndim:
        raise ValueError(f"{op}: {name} has shape {array.shape}, expected a scalar")
    return Scalar(array.dtype, array.tobytes())


def _read_axes(op: str, name: str, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple([checks.check_integer(op, name, each) for each in value])
    return checks.check_integer(op, name, value)


def _read_flags(op: str, name: str, values: Any) -> tuple[bool, ...]:
    return tuple(map(bool, checks.check_sequence(op, name, values)))


def read_choice(op: str, name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{op}: {name} is {value!r}, expected a string")
    return str(value)


# For each form: the dispatcher's kind of parameter, and what checks a value and makes it plain.
_FORMS: dict[str, tuple[int, Callable[[str, str, Any], Any]]] = {
    "array": (words.ARRAY, inputs.host_array),
    "arrays": (words.ARRAYS, checks.check_sequence),
    "out": (words.OUT, inputs.host_array),
    "outs": (words.OUTS, checks.check_sequence),
    "count": (words.SIZES, checks.check_count),
    "shape": (words.SIZES, checks.check_shape),
    "lengths": (words.SIZES, checks.check_integers),
    "axis": (words.OPTION, checks.check_integer),
    "axes": (words.OPTION, _read_axes),
    "flag": (words.OPTION, lambda op, name, value: bool(value)),
    "flags": (words.OPTION, _read_flags),
    "choice": (words.OPTION, read_choice),
    "dtype": (words.OPTION, dtypes.check_dtype),
    "scalar": (words.SCALAR, read_scalar),
}
_BY_ANNOTATION: dict[Any, str] = {
    ArrayLike: "array",
    Sequence[ArrayLike]: "arrays",
    Sequence[ArrayLike | None]: "arrays",
    Sequence[Any]: "outs",
    int: "count",
    checks.ShapeLike: "shape",
    str: "choice",
    bool: "flag",
    Sequence[bool]: "flags",
    DTypeLike: "dtype",
    Any: "scalar",
}
_BY_NAME = {
    ("axis", "count"): "axis",
    ("padding_idx", "count"): "axis",
    ("axis", "shape"): "axes",
    ("shape", "shape"): "lengths",
    ("out", "scalar"): "out",
}


class Role:
    def __init__(self, parameter: inspect.Parameter) -> None:
        self.parameter, self.name, annotation = parameter, parameter.name, parameter.annotation
        form = next(v for k, v in _BY_ANNOTATION.items() if annotation in (k, k | None))
        self.form = _BY_NAME.get((self.name, form), form)
        self.kind, self._read = _FORMS[self.form]
        self.is_optional = types.NoneType in typing.get_args(annotation)
        self.is_index = self.name in ("index", "segments")

    def read(self, op: str, value: Any) -> Any:
        return None if value is None and self.is_optional else self._read(op, self.name, value)

    def read_array(self, op: str, value: Any, entry: int) -> tuple[Any, int]:
        """Anything but a plain NumPy array, with the flags of its word."""
        name = self.name if entry < 0 else f"{self.name}[{entry}]"
        if (borrowed := context.device_array(op, value)) is not None:
            return borrowed, words.ON_DEVICE
        if self.name == "out" and not isinstance(value, np.ndarray):
            raise TypeError(
                f"{op}: {name} is {type(value).__name__}, expected a NumPy, PyOpenCL or CUDA array"
            )
        array = inputs.host_array(op, name, value)
        if not isinstance(value, inputs.PYTHON_VALUES):
            return array, 0
        return array, words.LITERAL | words.INTEGERS * inputs.are_integers(value, array)
