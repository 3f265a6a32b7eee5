"""PyTorch's embeddings and segment reductions, by gradops. The arguments are its operators'."""

import math
from typing import Any

import torch

import gradops.torch as ops
from gradops.torch._servable import (
    FLOATS,
    check_dtype,
    check_fits,
    check_index,
    check_tensors,
    is_differentiated,
    is_traced,
    is_transformed,
    require,
    unwatched,
    without_wrapping,
)


def _check_table(weight: Any, indices: Any, scales: bool, sparse: bool, *others: Any) -> None:
    check_tensors(weight, indices, *others)
    check_dtype(FLOATS, weight)
    check_index(indices)
    require(weight.ndim == 2, "a weight that is not 2-D")
    if is_differentiated(weight):
        require(not sparse, "a sparse gradient")
        require(not scales, "scale_grad_by_freq")


def embedding(
    weight: Any, indices: Any, padding_idx: int = -1, scales: bool = False, sparse: bool = False
) -> Any:
    _check_table(weight, indices, scales, sparse)

    def drop_padding(grad: Any) -> None:
        if grad is not None:
            grad[padding_idx] = 0  # it is a new array, which nothing else has seen

    if 0 <= padding_idx < weight.shape[0] and is_differentiated(weight):
        require(not is_transformed(), "padding under torch.func")
        if (weight := weight.view_as(weight)).requires_grad:
            weight.register_hook(drop_padding)
    return ops.index_select(weight, without_wrapping(indices))


def embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    scales: bool,
    mode: int,
    sparse: bool,
    factors: Any,
    includes_last: bool,
    padding_idx: int | None,
) -> Any:
    """Its other results are undocumented, and only for PyTorch's own backward pass."""
    given = [] if factors is None else [factors]
    _check_table(weight, indices, scales, sparse, offsets, *given)
    check_dtype(FLOATS, weight, *given)
    check_index(offsets)
    require(mode in (0, 1), "a maximum, where PyTorch prefers the first row and passes over NaN")
    require(indices.ndim == offsets.ndim == 1, "ranks that differ")
    require(not given or (not mode and factors.shape == indices.shape), "weights that do not fit")
    rows = weight.shape[0]
    require(padding_idx is None or -rows <= padding_idx < rows, "a padding_idx out of range")
    has_rest = includes_last and is_traced(weight)  # a bag for any entries beyond the last offset
    if has_rest or not includes_last:
        offsets = torch.cat([offsets, offsets.new_full((1,), indices.shape[0])])
    if not is_differentiated(*given):
        weight = unwatched(weight)  # max_norm changes it on every call
    options = {"weights": factors, "mode": ("sum", "mean")[mode], "padding_idx": padding_idx}
    pooled = ops.embedding_bag(weight, without_wrapping(indices), offsets=offsets, **options)
    return pooled[:-1] if has_rest else pooled, None, None, None


def segment_reduce(
    data: Any,
    reduce: str,
    *,
    lengths: Any = None,
    indices: Any = None,
    offsets: Any = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Any = None,
) -> Any:
    require(indices is None and (lengths is None) != (offsets is None), "not one form of segments")
    bounds = offsets if lengths is None else lengths
    check_tensors(data, bounds)
    check_dtype(FLOATS, data)
    check_index(bounds)
    require(bounds.ndim == 1 and axis in (0, -data.ndim), "segments for each lane")
    require(
        not is_traced(data) or not (unsafe or lengths is None), "bounds that may leave rows out"
    )
    require(reduce in ("sum", "mean", "max", "min"), f"the reduction {reduce!r}")
    check_fits(initial or 0, data)
    if lengths is not None:
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    if reduce in ("max", "min"):
        require(
            not is_differentiated(data), "ties, of which PyTorch shares only a positive gradient"
        )
        options = {"offsets": offsets, "fill_value": -math.inf if reduce == "max" else math.inf}
        result = getattr(ops, f"segment_{reduce}")(data, **options)
        limit = {"min" if reduce == "max" else "max": initial}
        return result if initial is None else result.clamp(**limit)
    result = getattr(ops, f"segment_{reduce}")(data, offsets=offsets)
    if reduce == "sum":
        return result + initial if initial else result
    counts = offsets.diff().view(-1, *[1] * (data.ndim - 1))
    if initial is None:
        return result.masked_fill(counts == 0, math.nan)
    return result + (initial / counts.clamp(min=1).double()).to(data.dtype) if initial else result
