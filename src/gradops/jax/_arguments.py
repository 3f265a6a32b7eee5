"""From what a caller passes to the operands and options of a primitive."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import gradops
from gradops._adapters.indices import check_index_size, with_num_segments
from gradops._core import dtypes, inputs
from gradops._core.checks import check_mask_dtype, check_mask_shape, check_sequence
from gradops._core.operation import OPERATIONS
from gradops._core.roles import Role, Scalar
from gradops._core.rules import Arguments
from gradops.jax._calls import Call

_COEFFICIENTS = "a", "initial", "weights"


def holds_jax_array(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_jax_array, value))
    return isinstance(value, jax.Array)


def _host_array(op: str, name: str, value: Any, like: Any) -> Any:
    """Python integers are read by what they are for, as in the plain functions."""
    array = inputs.host_array(op, name, value)
    if isinstance(value, inputs.PYTHON_VALUES) and inputs.are_integers(value, array):
        roles = {"value": like, "mask": np.dtype(bool) if not array.size else array.dtype}
        roles |= dict.fromkeys(_COEFFICIENTS, dtypes.FLOAT64)
        if name in roles or name in ("index", "segments", "offsets"):
            array = inputs.cast_by_value(op, name, value, array, roles.get(name, dtypes.INT64))
    dtypes.check_dtype(op, name, array.dtype)
    dtype = jax.dtypes.canonicalize_dtype(dtypes.NATIVE[array.dtype])
    if dtype.kind in "iu" and dtype.itemsize < array.itemsize:  # JAX would wrap them
        return inputs.cast_by_value(op, name, array, array, dtype)
    return gradops.to_host(array)


def _array(op: str, name: str, value: Any, like: Any = None) -> Any:
    if not holds_jax_array(value):
        return _host_array(op, name, value, like)
    array = jnp.asarray(value)
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.extended):
        raise TypeError(f"{op}: {name} has the unsupported dtype {array.dtype}")
    dtypes.check_dtype(op, name, array.dtype)
    if array.weak_type and array.dtype.kind == "i":  # a Python integer that jit has traced
        return array.astype(float if name in _COEFFICIENTS else like if name == "value" else int)
    return array


def _option(op: str, role: Role, value: Any) -> Any:
    if any(isinstance(each, jax.core.Tracer) for each in jax.tree.leaves(value)):
        raise TypeError(f"{op}: {role.name} is traced, expected a static value")
    value = role.read(op, value)
    return np.frombuffer(value.data, value.dtype).item() if type(value) is Scalar else value


def _count_selected(op: str, x: Any, mask: Any) -> int:
    if isinstance(mask, jax.core.Tracer):
        raise ValueError(
            f"{op}: mask is traced, so the result's length is not known; expected a size"
        )
    check_mask_dtype(op, mask.dtype)
    shape = check_mask_shape(op, mask.shape, x.shape)
    return int(np.count_nonzero(np.broadcast_to(np.asarray(mask), shape)))


def read(op: str, arguments: Arguments) -> tuple[Call, list[Any]]:
    arguments, options = with_num_segments(arguments), {}
    arrays: Arguments = {}
    for role in OPERATIONS[op].roles[:-1]:
        name, value = role.name, arguments[role.name]
        if role.form == "arrays":
            pieces = check_sequence(op, name, value)
            arrays[name] = [_array(op, f"{name}[{i}]", each) for i, each in enumerate(pieces)]
            if not pieces:
                raise ValueError(f"{op}: {name} is empty, expected at least one array")
        elif role.form == "array" and not (value is None and role.is_optional):
            arrays[name] = _array(op, name, value, arrays["x"].dtype if "x" in arrays else None)
        else:
            options[name] = _option(op, role, value)
    for name, value in arguments.items():
        if isinstance(value, gradops.Index):
            check_index_size(op, name, value, arrays | options)
    if op == "masked_select" and options["size"] is None:
        options["size"] = _count_selected(op, arrays["x"], arrays["mask"])
    if "xs" in arrays:
        return Call(op, options, ["xs"] * len(arrays["xs"])), arrays["xs"]
    return Call(op, options, list(arrays)), list(arrays.values())
