"""Makes a primitive of each operation that declares a derivative."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import autograd.builtins
import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import getval, isbox

from gradops._adapters.functions import DERIVATIVES, by_name, run, signature
from gradops._core.derivatives import Arguments, Derivative


def _is_sequence(value: Any) -> bool:
    return isinstance(getval(value), list | tuple)


def _holds_box(value: Any) -> bool:
    return isbox(value) or (_is_sequence(value) and any(map(_holds_box, value)))


def _traceable(value: Any) -> Any:
    """Autograd does not look inside a list for what it traces."""
    return anp.array(value) if _is_sequence(value) and _holds_box(value) else value


def _fit(grad: Any, value: Any) -> Any:
    """A gradient in the dtype of the value that it belongs to. ``None`` stands for zeros."""
    value = getval(value)
    if isinstance(value, list | tuple):
        return autograd.builtins.tuple([_fit(*pair) for pair in zip(grad, value, strict=True)])
    dtype = np.asarray(value).dtype
    if grad is None:
        return np.zeros(np.shape(value), dtype)
    grad = grad if isbox(grad) else np.asarray(grad)
    if grad.dtype.kind == "c" and dtype.kind != "c":
        grad = anp.real(grad)
    return grad if grad.dtype == dtype or dtype.kind in "biu" else grad.astype(dtype)


def _widened(g: Any, inputs: Sequence[Any]) -> Any:
    """To hold the values of these too, or a wider input's gradient could overflow on the way."""
    if _is_sequence(g) or any(map(_is_sequence, inputs)):
        return g
    others = {np.asarray(each).dtype for each in inputs} - {g.dtype}
    if not any(each.kind not in "biu" and each.itemsize >= g.dtype.itemsize for each in others):
        return g
    # NumPy finds no common type for the two half types, unless each meets float32 first.
    return g.astype(reduce(np.promote_types, (g.dtype, *others), np.dtype(np.float32)))


def _define(name: str, rule: Derivative) -> Callable[..., Any]:
    parameters = list(signature(name).parameters)

    # Every argument is positional, since Autograd does not trace a keyword.
    def kernel(*args: Any) -> Any:
        return run(name, dict(zip(parameters, args, strict=True)))

    def make_vjp(argnums: Sequence[int], result: Any, args: Sequence[Any], _: Any) -> Any:
        traced = [parameters[i] for i in argnums]
        for each in traced:
            if each not in rule.inputs:
                raise NotImplementedError(f"{name}: there is no derivative with respect to {each}")
        arguments = dict(zip(parameters, args, strict=True))
        saved = rule.save(arguments, result) | {"needs": [each in traced for each in rule.inputs]}

        def vjp(g: Any) -> list[Any]:
            g = _widened(_fit(g, result), [getval(arguments[each]) for each in traced])
            # Autograd's complex gradients are the conjugates of ours. A linear rule cannot tell.
            convert = anp.conj if rule.keeps and np.iscomplexobj(getval(g)) else lambda x: x
            found = rule.backward(by_name(apply), convert(g), saved)
            grads = dict(zip(rule.inputs, found, strict=True))
            return [_fit(convert(grads[each]), arguments[each]) for each in traced]

        return vjp

    kernel.__name__ = name
    defined: Callable[..., Any] = primitive(kernel)
    defvjp_argnums(defined, make_vjp)
    return defined


_PRIMITIVES = {name: _define(name, rule) for name, rule in DERIVATIVES.items()}


def apply(name: str, arguments: Arguments) -> Any:
    args = [
        autograd.builtins.tuple(map(_traceable, value)) if key == "xs" else _traceable(value)
        for key, value in arguments.items()
    ]
    return _PRIMITIVES[name](*args)
