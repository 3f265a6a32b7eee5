"""Registers each differentiable operation as the custom operator ``torch.ops.gradops.<name>``."""

from functools import partial, reduce
from typing import Any

import torch

from gradops._adapters.functions import DERIVATIVES, by_name, run, signature
from gradops._core.derivatives import Arguments, Derivative
from gradops._core.operation import OPERATIONS
from gradops.torch._arguments import convert, refuse_tangent
from gradops.torch._fakes import fake, schema
from gradops.torch._tensors import from_numpy, plain_axes, to_numpy

_LIBRARY = torch.library.Library("gradops", "FRAGMENT")


def _fit(grad: Any, is_complex: Any) -> Any:
    """PyTorch casts a gradient to its input's dtype, but not from complex to real."""
    if isinstance(is_complex, list):
        return [_fit(*pair) for pair in zip(grad, is_complex, strict=True)]
    return grad.real if grad.is_complex() and not is_complex else grad


def _is_complex(value: Any) -> Any:
    if isinstance(value, list):
        return [each.is_complex() for each in value]
    return value is not None and value.is_complex()


def _guard_forward_mode(name: str, parameters: list[str]) -> None:
    """In the operator itself, which is all that an exported or traced graph keeps of a call."""
    differentiate = torch.library.get_kernel(f"gradops::{name}", "AutogradCPU")

    def guarded(keys: Any, *args: Any) -> Any:
        for parameter, value in zip(parameters, args, strict=True):
            refuse_tangent(name, parameter, value)
        return differentiate.call_boxed(keys, *args)

    _LIBRARY.impl(name, guarded, "AutogradCPU", with_keyset=True)


def _register(name: str, rule: Derivative) -> None:
    operation, parameters = OPERATIONS[name], list(signature(name).parameters)

    def kernel(*args: Any) -> Any:
        arguments = dict(zip(parameters, map(to_numpy, args), strict=True))
        if isinstance(axis := arguments.get("axis"), list):
            arguments["axis"] = plain_axes(axis)
        return from_numpy(run(name, arguments))

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        arguments = dict(zip(parameters, inputs, strict=True))
        saved = rule.save(arguments, output)
        ctx.is_complex = [_is_complex(arguments[each]) for each in rule.inputs]
        ctx.dtypes = [
            value.dtype
            for value in map(arguments.get, rule.inputs)
            if isinstance(value, torch.Tensor) and value.requires_grad
        ]
        ctx.tensor_names = [key for key in saved if isinstance(saved[key], torch.Tensor)]
        ctx.save_for_backward(*[saved.pop(key) for key in ctx.tensor_names])
        ctx.options = saved

    def backward(ctx: Any, g: Any) -> tuple[Any, ...]:
        needed = dict(zip(parameters, ctx.needs_input_grad, strict=True))
        saved = ctx.options | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        if isinstance(g, torch.Tensor):  # or a wider input's gradient could overflow on the way
            g = g.to(reduce(torch.promote_types, ctx.dtypes, g.dtype))
        grads = rule.backward(
            by_name(apply), g, saved | {"needs": [needed[each] for each in rule.inputs]}
        )
        found = {
            each: _fit(grad, is_complex)
            for each, grad, is_complex in zip(rule.inputs, grads, ctx.is_complex, strict=True)
            if needed[each]
        }
        return tuple(found.get(each) for each in parameters)

    operator = torch.library.custom_op(
        f"gradops::{name}", kernel, mutates_args=(), device_types="cpu", schema=schema(operation)
    )
    operator.register_fake(partial(fake, operation))
    operator.register_autograd(backward, setup_context=setup_context)
    _guard_forward_mode(name, parameters)


for _each in DERIVATIVES.items():
    _register(*_each)

# Plain values, which torch.compile can trace.
_FORMS = {
    name: [(role.name, role.form, role.is_optional) for role in OPERATIONS[name].roles[:-1]]
    for name in DERIVATIVES
}


def apply(name: str, arguments: Arguments) -> Any:
    args = [
        None if arguments[key] is None and is_optional else convert(name, key, arguments[key], form)
        for key, form, is_optional in _FORMS[name]
    ]
    result = getattr(torch.ops.gradops, name).default(*args)
    return tuple(result) if isinstance(result, list) else result
