"""Giving a result that has been computed its place in PyTorch's graph, in both modes."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import torch
from torch.autograd import forward_ad

from gradops._adapters.functions import DERIVATIVES
from gradops._core.rules import Arguments, Framework
from gradops._cuda.torch_arrays import describe
from gradops._ext.adapters.eager import Eager, Plain
from gradops.torch._layouts import Layout
from gradops.torch._tensors import BORROWER, NUMPY_DTYPES, cast

# For a device, and whether the indices, offsets and masks of its calls have been checked.
Frameworks: TypeAlias = Callable[[Any, bool], Framework]

_PLAIN = Plain(torch, BORROWER, NUMPY_DTYPES, describe)


def _primal(x: Any) -> Any:
    """PyTorch has one level of tangents. ``torch.func`` nests them by wrapping tensors."""
    return forward_ad.unpack_dual(x, level=0).primal


def eager_route(name: str, framework: Frameworks) -> Any:
    """With its node, which acts on one level of ``torch.func`` at a time."""
    rule, layout = DERIVATIVES[name], Layout(name)
    route, takes_pieces, gives_several = (
        Eager(_PLAIN, layout),
        layout.takes_pieces,
        layout.gives_several,
    )

    def restored(ctx: Any, tensors: Sequence[Any]) -> Arguments:
        values, places, _ = ctx.call
        names = [key for i, key in enumerate(layout.saved) if places >> i & 1]
        saved = {key: values[i] for i, key in enumerate(layout.saved)}
        return {**saved, **{key: tensors[i] for i, key in enumerate(names)}}

    def pull_back(ctx: Any, tensors: Sequence[Any], grads: Any) -> tuple[Any, ...]:
        dtypes, wanted = ctx.call[2], ctx.needs_input_grad[1:]
        if not (present := [each for each in grads if each is not None]):
            return (None,) * (1 + len(wanted))
        ops = framework(present[0].device, True)
        g = grads if gives_several else grads[0]
        if dtypes and not gives_several:  # or a wider input's gradient could overflow on the way
            needed = [dtypes[i] for i, is_wanted in enumerate(wanted) if is_wanted]
            g = g.to(reduce(torch.promote_types, needed, g.dtype))
        found = rule.backward(ops, g, restored(ctx, tensors), wanted)
        found = found[0] if takes_pieces else found
        found = [grad if wanted[i] else None for i, grad in enumerate(found)]
        if dtypes:  # the engine casts a gradient too, but not from complex to real
            found = [x if x is None else cast(x, dtypes[i]) for i, x in enumerate(found)]
        return None, *found

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        """For compiled autograd, which traces it."""
        return pull_back(ctx, ctx.saved_tensors, grads)

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch switches forward mode off here, which would give an outer level a zero derivative.
        with forward_ad._set_fwd_grad_enabled(True):
            tensors = list(map(_primal, ctx.saved_tensors))
            results = tensors[ctx.call[1].bit_count() :]
            saved = restored(ctx, tensors)
            saved |= {"op": name, "result": results if gives_several else results[0]}
            ops = framework(results[0].device, True)
            found = rule.tangent(ops, [tangents] if takes_pieces else tangents, saved)
            fitted = [
                torch.zeros_like(result) if each is None else cast(each, result.dtype)
                for each, result in zip(found if gives_several else [found], results, strict=True)
            ]
        return tuple(fitted) if gives_several else fitted[0]

    functions: list[Any] = [route.forward, backward, jvp]
    methods = {each.__name__: staticmethod(each) for each in functions}
    node: Any = type(name.title().replace("_", ""), (torch.autograd.Function,), methods)
    # ``Function.apply`` only adds the handling of ``torch.func``, which the operators have done.
    route.apply = super(torch.autograd.Function, node).apply
    node._backward_cls.apply = route.shortcut(pull_back)
    return route
