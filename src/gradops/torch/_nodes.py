"""Giving a result that has been computed its place in PyTorch's graph, in both modes."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from gradops._adapters.differentiating import widened
from gradops._adapters.functions import returns_several
from gradops._core.rules import Arguments, Derivative, Framework
from gradops.torch._tensors import NUMPY_DTYPES


def _primal(x: Any) -> Any:
    """PyTorch has one level of tangents. ``torch.func`` nests them by wrapping tensors."""
    return forward_ad.unpack_dual(x, level=0).primal


def _fit(ops: Framework, x: Any, dtype: Any) -> Any:
    return x if x is None or dtype is None else ops.cast(x, NUMPY_DTYPES[dtype])


def recorder(name: str, rule: Derivative, ops: Framework) -> Callable[..., Any]:
    """Takes a tuple of the arguments, the result and whether tangents may come; then the inputs.

    Like PyTorch's own nodes, it acts on one level of ``torch.func`` at a time.
    """
    takes_pieces, gives_several = rule.inputs == ("xs",), returns_several(name)

    def forward(ctx: Any, call: tuple[Arguments, Any, bool], *inputs: Any) -> Any:
        arguments, result, may_be_dual = call
        saved, tensors = rule.save(arguments, result), {}
        for key, value in saved.items():
            if isinstance(value, torch.Tensor):
                tensors[key], saved[key] = value, None
        if tensors:
            ctx.save_for_backward(*tensors.values())
        if may_be_dual:
            ctx.save_for_forward(*tensors.values(), *(result if gives_several else [result]))
        ctx.set_materialize_grads(False)
        ctx.call = saved, tuple(tensors), [getattr(each, "dtype", None) for each in inputs]
        return result

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        saved, names, dtypes = ctx.call
        wanted = ctx.needs_input_grad[1:]
        g: Any = grads if gives_several else grads[0]
        if g is None or (gives_several and all(each is None for each in g)):
            return (None,) * (1 + len(dtypes))
        if names:
            saved = saved | dict(zip(names, ctx.saved_tensors, strict=True))
        is_mixed = gives_several or dtypes.count(g.dtype) + dtypes.count(None) < len(dtypes)
        if is_mixed and not gives_several:
            needed = [NUMPY_DTYPES[each] for each, w in zip(dtypes, wanted, strict=True) if w]
            g = widened(ops, g, needed)
        found = rule.backward(ops, g, saved, wanted)
        found = found[0] if takes_pieces else found
        if is_mixed:
            triples = zip(found, dtypes, wanted, strict=True)
            found = [_fit(ops, grad, dtype) if w else None for grad, dtype, w in triples]
        return None, *found

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        saved, names, _dtypes = ctx.call
        # PyTorch switches forward mode off here, which would give an outer level a zero derivative.
        with forward_ad._set_fwd_grad_enabled(True):
            tensors = list(map(_primal, ctx.saved_tensors))
            results = tensors[len(names) :]
            saved = saved | dict(zip(names, tensors, strict=False))
            saved |= {"op": name, "result": results if gives_several else results[0]}
            found = rule.tangent(ops, [tangents] if takes_pieces else tangents, saved)
            fitted = [
                torch.zeros_like(result) if each is None else _fit(ops, each, result.dtype)
                for each, result in zip(found if gives_several else [found], results, strict=True)
            ]
        return tuple(fitted) if gives_several else fitted[0]

    functions: list[Any] = [forward, backward, jvp]
    methods = {each.__name__: staticmethod(each) for each in functions}
    node: Any = type(name.title().replace("_", ""), (torch.autograd.Function,), methods)
    # ``Function.apply`` only adds the handling of ``torch.func``, which the operators have done.
    apply: Callable[..., Any] = super(torch.autograd.Function, node).apply
    return apply
