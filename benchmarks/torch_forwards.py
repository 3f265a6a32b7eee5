"""Each forward operation in gradops.torch and in PyTorch's own idioms, which Autograd derives."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .case import Case

Forward = Callable[..., Any]
_MOST_LOOPED = 200  # steps; a longer Python loop has no chance
_BAG = 4  # rows


class Forwards(NamedTuple):
    inputs: list[Any]  # those that get a gradient
    ours: Forward
    theirs: dict[str, Forward]


def _recurrence(torch: Any, ops: Any, case: Case, x: Any) -> Forwards:
    """The closed form divides by a product, so the factors are such that it stays in range."""
    axis, a = case.axis, (1 - torch.rand(case.shape) / case.length).requires_grad_()

    def closed_form(a: Any, b: Any) -> Any:
        products = a.cumprod(axis)
        return products * (b / products).cumsum(axis)

    def loop(a: Any, b: Any) -> Any:
        h, steps = 0, zip(a.unbind(axis), b.unbind(axis), strict=True)
        return torch.stack([h := factor * h + term for factor, term in steps], axis)

    theirs = {"cumprod, cumsum": closed_form} | (
        {"loop": loop} if case.length <= _MOST_LOOPED else {}
    )
    return Forwards([a, x], lambda a, b: ops.linear_recurrence(a, b, axis), theirs)


def _indexed(torch: Any, ops: Any, case: Case, x: Any) -> Forwards:
    name, axis, count = case.operation, case.axis, case.length
    index = torch.randint(count, (case.index_count,))
    values = torch.rand(case.with_length(len(index)), requires_grad=True)
    spread = index.reshape(-1, *[1] * (x.ndim - axis - 1)).expand(values.shape)
    function = getattr(ops, name)
    if name == "index_select":
        theirs = {
            name: lambda x: x.index_select(axis, index),
            "gather": lambda x: x.gather(axis, spread),
        }
        return Forwards([x], lambda x: function(x, index, axis=axis), theirs)
    if name == "take_along_axis":
        theirs = {"gather": lambda x: x.gather(axis, spread)}
        return Forwards([x], lambda x: function(x, spread, axis), theirs)
    if name == "index_add":
        theirs = {
            name: lambda x, value: x.index_add(axis, index, value),
            "scatter_add": lambda x, value: x.scatter_add(axis, spread, value),
        }
        return Forwards([x, values], lambda x, value: function(x, index, value, axis=axis), theirs)
    if name == "put_along_axis":
        theirs = {"scatter_add": lambda x, value: x.scatter_add(axis, spread, value)}
        return Forwards(
            [x, values], lambda x, y: function(x, spread, y, axis, reduce="sum"), theirs
        )
    if name in ("segment_softmax", "segment_logsumexp"):

        def scatters(x: Any) -> Any:
            peaks = x.new_full(case.shape, -torch.inf)
            peaks.scatter_reduce_(axis, spread, x.detach(), "amax")
            terms = (x - peaks.gather(axis, spread)).exp()
            sums = x.new_zeros(case.shape).scatter_add_(axis, spread, terms)
            is_softmax = name == "segment_softmax"
            return terms / sums.gather(axis, spread) if is_softmax else sums.log() + peaks

        theirs = {"scatters": scatters}
    elif name == "segment_sum":
        theirs = {
            "index_add": lambda x: x.new_zeros(case.shape).index_add_(axis, index, x),
            "scatter_add": lambda x: x.new_zeros(case.shape).scatter_add_(axis, spread, x),
        }
    else:
        how = {"segment_mean": "mean", "segment_max": "amax", "segment_min": "amin"}[name]
        theirs = {
            "scatter_reduce": lambda x: x.new_zeros(case.shape).scatter_reduce(
                axis, spread, x, how, include_self=False
            )
        }
    return Forwards([values], lambda x: function(x, index, count, axis=axis), theirs)


def _masked(torch: Any, ops: Any, case: Case, x: Any) -> Forwards:
    mask = torch.rand(case.with_length(1) if case.broadcast else case.shape) < case.density
    if case.operation == "masked_scatter":
        value = torch.rand(int(mask.sum()), requires_grad=True)
        own = {"masked_scatter": lambda x, value: x.masked_scatter(mask, value)}
        return Forwards([x, value], lambda x, value: ops.masked_scatter(x, mask, value), own)
    theirs = {"masked_select": lambda x: x.masked_select(mask)}
    if case.broadcast:
        theirs["rows"] = lambda x: (
            x.flatten(0, -2).index_select(0, mask.flatten().nonzero()[:, 0]).flatten()
        )
    else:
        theirs["x[mask]"] = lambda x: x[mask]
    return Forwards([x], lambda x: ops.masked_select(x, mask), theirs)


def forwards(torch: Any, ops: Any, case: Case) -> Forwards:
    name, axis, x = case.operation, case.axis, torch.rand(case.shape, requires_grad=True)
    function, sizes = getattr(ops, name), (1, case.length - 1)
    match name:
        case "cumsum" | "cumprod" | "logcumsumexp" | "sum" | "mean":
            own = getattr(torch, name)
            return Forwards([x], lambda x: function(x, axis), {name: lambda x: own(x, axis)})
        case "max" | "min":
            own = getattr(torch, f"a{name}")
            return Forwards([x], lambda x: function(x, axis), {f"a{name}": lambda x: own(x, axis)})
        case "cummax" | "cummin":
            own = getattr(torch, name)
            return Forwards([x], lambda x: function(x, axis), {name: lambda x: own(x, axis)[0]})
        case "mean_all":
            return Forwards([x], function, {"mean": torch.mean})
        case "expand":
            shape = (2, *case.shape)
            theirs = {name: lambda x: x.expand(shape).contiguous()}
            return Forwards([x], lambda x: function(x, shape), theirs)
        case "unstack":
            theirs = {
                "unbind_copy": lambda x: torch.unbind_copy(x, axis),
                "clone, unbind": lambda x: (
                    x.movedim(axis, 0).clone(memory_format=torch.contiguous_format).unbind()
                ),
            }
            return Forwards([x], lambda x: function(x, axis), theirs)
        case "stack":
            pieces = [each.detach().clone().requires_grad_() for each in x.unbind(axis)]
            theirs = {name: lambda *xs: torch.stack(xs, axis)}
            return Forwards(pieces, lambda *xs: function(xs, axis), theirs)
        case "concat":
            pieces = [each.detach().clone().requires_grad_() for each in x.split(sizes, axis)]
            theirs = {"cat": lambda *xs: torch.cat(xs, axis)}
            return Forwards(pieces, lambda *xs: function(xs, axis), theirs)
        case "split":
            theirs = {"copies": lambda x: tuple(torch.split_with_sizes_copy(x, sizes, axis))}
            return Forwards([x], lambda x: function(x, sizes, axis), theirs)
        case "embedding_bag":
            bags = torch.randint(case.length, (case.length, _BAG))
            theirs = {name: lambda x: torch.nn.functional.embedding_bag(bags, x, mode="sum")}
            return Forwards([x], lambda x: function(x, bags), theirs)
        case "linear_recurrence":
            return _recurrence(torch, ops, case, x)
        case "masked_select" | "masked_scatter":
            return _masked(torch, ops, case, x)
    return _indexed(torch, ops, case, x)
