"""Giving a result that has been computed its place in PyTorch's graph, in both modes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from gradops._adapters.differentiating import widened
from gradops._adapters.functions import DERIVATIVES
from gradops._core.rules import Arguments, Framework
from gradops._ext.adapters.eager import Eager, Plain
from gradops.torch._layouts import Layout
from gradops.torch._tensors import BORROWER, NUMPY_DTYPES

_OBSERVERS = (
    torch._C._are_functorch_transforms_active,
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
    torch._C._is_tracing,
)
_PLAIN = Plain(torch, BORROWER, NUMPY_DTYPES, _OBSERVERS)


def _primal(x: Any) -> Any:
    """PyTorch has one level of tangents. ``torch.func`` nests them by wrapping tensors."""
    return forward_ad.unpack_dual(x, level=0).primal


def _fit(ops: Framework, x: Any, dtype: Any) -> Any:
    return x if x is None or x.dtype == dtype else ops.cast(x, NUMPY_DTYPES[dtype])


def _restored(ctx: Any, tensors: Sequence[Any]) -> list[Any]:
    saved, places, _ = ctx.call
    return [tensors[places.index(i)] if i in places else each for i, each in enumerate(saved)]


def eager_route(name: str, ops: Framework) -> Any:
    """With the node as its ``record``, which acts on one level of ``torch.func`` at a time."""
    rule, layout = DERIVATIVES[name], Layout(name)
    route, takes_pieces, gives_several = (
        Eager(_PLAIN, layout),
        layout.takes_pieces,
        layout.gives_several,
    )

    def by_name(saved: list[Any]) -> Arguments:
        return dict(zip(layout.saved, saved, strict=False))

    def pull_back(ctx: Any, saved: list[Any], grads: Any) -> tuple[Any, ...]:
        dtypes, wanted = ctx.call[2], ctx.needs_input_grad[1:]
        if all(each is None for each in grads):
            return (None,) * (1 + len(wanted))
        g = grads if gives_several else grads[0]
        if dtypes and not gives_several:
            needed = [NUMPY_DTYPES[each] for each, w in zip(dtypes, wanted, strict=True) if w]
            g = widened(ops, g, needed)
        found = rule.backward(ops, g, by_name(saved), wanted)
        pairs = zip(found[0] if takes_pieces else found, wanted, strict=True)
        found = [grad if is_wanted else None for grad, is_wanted in pairs]
        if dtypes:  # the engine casts a gradient too, but not from complex to real
            found = [_fit(ops, *pair) for pair in zip(found, dtypes, strict=True)]
        return None, *found

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        """For compiled autograd, which traces it."""
        return pull_back(ctx, _restored(ctx, ctx.saved_tensors), grads)

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch switches forward mode off here, which would give an outer level a zero derivative.
        with forward_ad._set_fwd_grad_enabled(True):
            tensors = list(map(_primal, ctx.saved_tensors))
            results = tensors[len(ctx.call[1]) :]
            saved = by_name(_restored(ctx, tensors))
            saved |= {"op": name, "result": results if gives_several else results[0]}
            found = rule.tangent(ops, [tangents] if takes_pieces else tangents, saved)
            fitted = [
                torch.zeros_like(result) if each is None else _fit(ops, each, result.dtype)
                for each, result in zip(found if gives_several else [found], results, strict=True)
            ]
        return tuple(fitted) if gives_several else fitted[0]

    functions: list[Any] = [route.forward, backward, jvp]
    methods = {each.__name__: staticmethod(each) for each in functions}
    node: Any = type(name.title().replace("_", ""), (torch.autograd.Function,), methods)
    # ``Function.apply`` only adds the handling of ``torch.func``, which the operators have done.
    route.record = super(torch.autograd.Function, node).apply
    node._backward_cls.apply = route.shortcut(pull_back)
    return route
