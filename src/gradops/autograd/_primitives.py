"""Makes a primitive of each operation that declares a derivative."""

from collections.abc import Callable, Sequence
from typing import Any

import autograd.builtins
import autograd.numpy as anp
import numpy as np
from autograd.extend import defjvp_argnums, defvjp_argnums, primitive
from autograd.tracer import getval, isbox

from gradops._adapters.filling import with_traced_fill
from gradops._adapters.functions import DERIVATIVES, pick, run, signature
from gradops._adapters.widening import widened
from gradops._core import dtypes
from gradops._core.rules import Arguments, Derivative
from gradops._core.view import DType, Shape


def _is_sequence(value: Any) -> bool:
    return isinstance(getval(value), list | tuple)


def _holds_box(value: Any) -> bool:
    return isbox(value) or (_is_sequence(value) and any(map(_holds_box, value)))


def _traceable(value: Any) -> Any:
    """Autograd does not look inside a list for what it traces."""
    return anp.array(value) if _is_sequence(value) and _holds_box(value) else value


class _Autograd:
    xp = anp

    def run(self, name: str, first: Any, known: Arguments) -> Any:
        return apply(name, pick(name, first, known))

    def dtype(self, x: Any) -> DType:
        return np.asarray(getval(x)).dtype.newbyteorder("=")

    def cast(self, x: Any, dtype: DType) -> Any:
        x = x if isbox(x) else np.asarray(x)
        if self.dtype(x).kind == "c" and dtype.kind != "c":
            x = anp.real(x)
        return x if self.dtype(x) == dtype else _cast(x, dtype)

    def constant(self, x: Any) -> Any:
        return getval(x)

    def full(self, shape: Shape, value: int, dtype: DType) -> Any:
        return np.full(shape, value, dtype)

    def arange(self, length: int) -> Any:
        return np.arange(length)


_OPS = _Autograd()
# Autograd's own ``astype`` has no forward mode.
_cast = primitive(lambda x, dtype: dtypes.cast(np.asarray(x), dtype))
defvjp_argnums(_cast, lambda _, y, args, __: lambda g: [_fit(g, args[0])])
defjvp_argnums(_cast, lambda _, tangents, y, args, __: _fit(tangents[0], y))


def _fit(grad: Any, value: Any) -> Any:
    """A derivative in the dtype of the value that it belongs to. ``None`` stands for zeros."""
    value = getval(value)
    if isinstance(value, list | tuple):
        return autograd.builtins.tuple([_fit(*pair) for pair in zip(grad, value, strict=True)])
    dtype = _OPS.dtype(value)
    if grad is None:
        return np.zeros(np.shape(value), dtype)
    return _OPS.cast(grad, dtype if dtype in dtypes.INEXACT else _OPS.dtype(grad))


def _conjugate(x: Any) -> Any:
    """Autograd's complex gradients are the conjugates of ours."""
    if _is_sequence(x):
        return [_conjugate(each) for each in x]
    return anp.conj(x) if x is not None and _OPS.dtype(x).kind == "c" else x


def _define(name: str, rule: Derivative) -> Callable[..., Any]:
    parameters = list(signature(name).parameters)
    # A linear rule cannot tell the two conventions apart.
    convert = _conjugate if rule.keeps else lambda x: x

    # Every argument is positional, since Autograd does not trace a keyword.
    def kernel(*args: Any) -> Any:
        return run(name, dict(zip(parameters, args, strict=True)))

    def read(argnums: Sequence[int], args: Sequence[Any]) -> tuple[list[str], Arguments]:
        traced = [parameters[i] for i in argnums]
        for each in traced:
            if each not in rule.inputs:
                raise NotImplementedError(f"{name}: there is no derivative with respect to {each}")
        return traced, dict(zip(parameters, args, strict=True))

    def make_vjp(argnums: Sequence[int], result: Any, args: Sequence[Any], _: Any) -> Any:
        traced, arguments = read(argnums, args)
        saved, wanted = rule.save(arguments, result), [each in traced for each in rule.inputs]

        def vjp(g: Any) -> list[Any]:
            g = _fit(g, result)
            if not _is_sequence(g) and "xs" not in traced:
                g = widened(_OPS, g, [_OPS.dtype(arguments[each]) for each in traced])
            found = rule.backward(_OPS, convert(g), saved, wanted)
            grads = dict(zip(rule.inputs, convert(found), strict=True))
            return [_fit(grads[each], arguments[each]) for each in traced]

        return vjp

    def jvp(argnums: Sequence[int], given: Any, result: Any, args: Sequence[Any], _: Any) -> Any:
        traced, arguments = read(argnums, args)
        tangents = {k: _fit(each, arguments[k]) for k, each in zip(traced, given, strict=True)}
        saved = rule.save(arguments, result) | {"op": name, "result": result}
        return _fit(rule.tangent(_OPS, list(map(tangents.get, rule.inputs)), saved), result)

    kernel.__name__ = name
    defined: Callable[..., Any] = primitive(kernel)
    defvjp_argnums(defined, make_vjp)
    defjvp_argnums(defined, jvp)
    return defined


_PRIMITIVES = {name: _define(name, rule) for name, rule in DERIVATIVES.items()}


def _argument(key: str, value: Any) -> Any:
    if key == "xs":  # forward mode finds no zero tangent for a Python integer
        pieces = [np.asarray(x) if type(x) in (int, bool) else _traceable(x) for x in value]
        return autograd.builtins.tuple(pieces)
    return int(value) if key == "axis" and isinstance(value, np.integer) else _traceable(value)


def apply(name: str, arguments: Arguments) -> Any:
    arguments = {key: _argument(key, value) for key, value in arguments.items()}
    if isbox(arguments.get("fill_value")):
        x = arguments["x"]
        return with_traced_fill(_OPS, name, arguments | {"x": _OPS.cast(x, _OPS.dtype(x))})
    return _PRIMITIVES[name](*arguments.values())
