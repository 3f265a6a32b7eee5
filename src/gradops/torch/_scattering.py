"""PyTorch's gathers and scatters, by gradops. The arguments are those of its operators."""

from typing import Any

import torch
from torch.autograd import forward_ad

import gradops.torch as ops
from gradops.torch._servable import (
    ANY,
    FLOATS,
    INEXACT,
    check_dim,
    check_dtype,
    check_fits,
    check_index,
    check_tensors,
    is_differentiated,
    is_transformed,
    require,
    unwatched,
    without_wrapping,
)

# Up to 2.7, gather and the scatters refuse an int32 index.
_TAKES_INT32 = torch.__version__ >= (2, 8)


def _read_vector(x: Any, dim: int, index: Any, *others: Any) -> tuple[int, Any]:
    check_tensors(x, index, *others)
    check_dtype(ANY, x, *others)
    check_index(index)
    require(index.ndim <= 1, "an index of several axes")
    return check_dim(x, dim), without_wrapping(index if index.ndim else index[None])


def index_select(x: Any, dim: int, index: Any) -> Any:
    dim, index = _read_vector(x, dim, index)
    return ops.index_select(x, index, axis=dim)


def index_add(x: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
    dim, index = _read_vector(x, dim, index, source)
    require(
        source.shape == (*x.shape[:dim], index.shape[0], *x.shape[dim + 1 :]), "shapes that differ"
    )
    if alpha != 1:
        if x.dtype in INEXACT:
            check_fits(alpha, x)
        else:
            is_small = type(alpha) is int and 0 <= alpha < 128 and x.dtype != torch.bool
            require(is_small, f"the value {alpha}")
        source = source * alpha
    return ops.index_add(x, index, source, axis=dim)


def index(x: Any, indices: list[Any]) -> Any:
    """``x[:, index]`` and ``x[:, mask]``."""
    given = [(dim, each) for dim, each in enumerate(indices) if each is not None]
    require(len(given) == 1, "several index tensors")
    ((dim, own),) = given
    check_tensors(x, own := own.to(x.device) if own.is_cpu else own)
    check_dtype(ANY, x)
    require(len(indices) <= x.ndim, "more indices than axes")
    if own.dtype != torch.bool:
        check_index(own)
        return ops.index_select(x, own, axis=dim)
    require(own.ndim and own.shape == x.shape[dim : dim + own.ndim], "a mask of another shape")
    require(not is_transformed(), "a mask under torch.func")
    if own.ndim == x.ndim:
        return ops.masked_select(x, own)
    rows = x.flatten(dim, dim + own.ndim - 1)
    return ops.index_select(rows, own.flatten().nonzero()[:, 0], axis=dim)


def masked_select(x: Any, mask: Any) -> Any:
    check_tensors(x, mask)
    check_dtype(ANY, x)
    check_dtype({torch.bool}, mask)
    pairs = zip(x.shape[::-1], mask.shape[::-1], strict=False)
    require(all(m == n or 1 in (m, n) for m, n in pairs), "a mask of another shape")
    require(not is_transformed(), "a mask under torch.func")
    return ops.masked_select(x, mask)


def _corner(x: Any, shape: Any, but: int = -1) -> Any:
    for dim, length in enumerate(shape):
        if dim != but and length != x.shape[dim]:
            x = x.narrow(dim, 0, length)
    return x


class _Lanes:
    """An index for each lane of ``x``, which may leave out the last ones."""

    def __init__(self, x: Any, dim: int, index: Any, *others: Any) -> None:
        check_tensors(x, index, *others)
        check_dtype(ANY, x, *others)
        check_index(index)
        require(_TAKES_INT32 or index.dtype == torch.int64, f"an index of {index.dtype}")
        self.dim, self.shape = check_dim(x, dim), index.shape
        for place, each in enumerate((x, *others)):
            require(each.ndim == index.ndim, "ranks that differ")
            axes = [k for k in range(x.ndim) if place or k != self.dim]
            require(all(index.shape[k] <= each.shape[k] for k in axes), "too large an index")
        steps = enumerate(index.stride())
        lengths = [1 if k != self.dim and not step else index.shape[k] for k, step in steps]
        index = _corner(index, lengths)
        self.is_shared = index.numel() == index.shape[self.dim]
        self.index = without_wrapping(index)

    def within(self, x: Any) -> Any:
        return _corner(x, self.shape, self.dim)

    def take(self, x: Any) -> Any:
        if self.is_shared:
            return ops.index_select(x, self.index.reshape(-1), axis=self.dim)
        return ops.take_along_axis(x, self.index, self.dim)

    def put(self, x: Any, values: Any, reduce: str, include_self: bool = True) -> Any:
        if self.is_shared and reduce == "sum" and include_self:
            return ops.index_add(x, self.index.reshape(-1), values, axis=self.dim)
        options = {"reduce": reduce, "include_self": include_self}
        return ops.put_along_axis(unwatched(x), self.index, unwatched(values), self.dim, **options)


def gather(x: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    require(not sparse_grad, "a sparse gradient")
    lanes = _Lanes(x, dim, index)
    return lanes.take(lanes.within(x))


class _Extremes(torch.autograd.Function):  # type: ignore[misc]
    """In PyTorch's gradient, ``x`` counts among the ties even where it takes no part."""

    @staticmethod
    def forward(ctx: Any, x: Any, values: Any, lanes: _Lanes, reduce: str, with_self: bool) -> Any:
        result = lanes.put(x, values, reduce, with_self)
        # Neither is saved by itself, since the call may be in place.
        ctx.save_for_backward(x == result, values == lanes.take(result), lanes.index)
        ctx.lanes, ctx.with_self = lanes, with_self
        return result

    @staticmethod
    def backward(ctx: Any, g: Any) -> tuple[Any, ...]:
        (x_ties, values_tie, _), lanes = ctx.saved_tensors, ctx.lanes
        shares = g / lanes.put(x_ties.to(g.dtype), values_tie.to(g.dtype), "sum")
        x_grad = x_ties * shares if ctx.needs_input_grad[0] else None
        if x_grad is not None and not ctx.with_self:
            x_grad = lanes.put(x_grad, g.new_zeros(()), "assign")
        return x_grad, values_tie * lanes.take(shares), None, None, None


def scatter_reduce(
    x: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Any:
    require(reduce in ("sum", "mean", "amax", "amin"), f"the reduction {reduce!r}")
    lanes, reduce = _Lanes(x, dim, index, src), reduce.removeprefix("a")
    if reduce != "sum":
        check_dtype(FLOATS, x)
    require(src.shape == index.shape or not is_differentiated(src), "a src larger than the index")
    part, values = lanes.within(x), _corner(src, index.shape)
    if reduce in ("max", "min") and is_differentiated(x, src):
        require(not is_transformed() and forward_ad._current_level < 0, "ties under a transform")
        result = _Extremes.apply(part, values, lanes, reduce, include_self)
    else:
        result = lanes.put(part, values, reduce, include_self)
    if part is x:
        return result
    lanes.within(whole := x.clone()).copy_(result)
    return unwatched(whole)  # of version 0


def scatter_add(x: Any, dim: int, index: Any, src: Any) -> Any:
    return scatter_reduce(x, dim, index, src, "sum")
