"""Each operator's result without its values, from which PyTorch traces a graph.

The annotations are the operator's schema. Lengths may be symbolic here, so most checks of the
arguments are left to the real call.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.array_utils import normalize_axis_index
from torch import Tensor
from torch.types import Number

import gradops
from gradops.torch._tensors import NUMPY_DTYPES, TORCH_DTYPES

Shape = Sequence[int]


def _result_dtype(reduction: Any, x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    return dtype or TORCH_DTYPES[reduction(np.ones(1, NUMPY_DTYPES[x.dtype])).dtype]


def _replace_axis(shape: Shape, axis: int, lengths: Shape) -> Shape:
    axis = normalize_axis_index(int(axis), len(shape))
    return [*shape[:axis], *lengths, *shape[axis + 1 :]]


def _reduced(shape: Shape, axis: Shape | None, keepdims: bool) -> Shape:
    rank = len(shape)
    axes = range(rank) if axis is None else [normalize_axis_index(int(a), rank or 1) for a in axis]
    return [1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes]


def cumprod(
    x: Tensor, axis: int | None, exclusive: bool, reverse: bool, offsets: Tensor | None
) -> Tensor:
    return x.new_empty([math.prod(x.shape)] if axis is None else x.shape or [1])


def cumprod_grad(
    out_grad: Tensor,
    x: Tensor,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
    offsets: Tensor | None,
) -> Tensor:
    return out_grad.new_empty(x.shape)


logcumsumexp, logcumsumexp_grad = cumprod, cumprod_grad


def cumsum(
    x: Tensor,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
    dtype: torch.dtype | None,
    offsets: Tensor | None,
) -> Tensor:
    shape = cumprod(x, axis, exclusive, reverse, offsets).shape
    return x.new_empty(shape, dtype=_result_dtype(gradops.sum, x, dtype))


def cumsum_grad(
    out_grad: Tensor,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
    x_shape: Shape,
    offsets: Tensor | None,
) -> Tensor:
    return out_grad.new_empty(x_shape)


def linear_recurrence(
    a: Tensor, b: Tensor, axis: int, initial: Tensor | None, reverse: bool
) -> Tensor:
    return b.new_empty(b.shape)


def linear_recurrence_grad(
    out_grad: Tensor,
    a: Tensor,
    h: Tensor,
    axis: int,
    initial: Tensor | None,
    reverse: bool,
    needs: Sequence[bool],
) -> list[Tensor]:
    pairs = zip((a, h, initial), needs, strict=True)
    return [out_grad.new_empty(x.shape) for x, needed in pairs if needed and x is not None]


def unstack(x: Tensor, axis: int, num: int | None) -> list[Tensor]:
    shape = _replace_axis(x.shape, axis, [])
    return [x.new_empty(shape) for _ in range(x.shape[axis])]


def stack(xs: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(xs[0].shape)
    shape.insert(normalize_axis_index(int(axis), len(shape) + 1), len(xs))
    dtype = np.result_type(*{NUMPY_DTYPES[x.dtype] for x in xs})
    return xs[0].new_empty(shape, dtype=TORCH_DTYPES[dtype])


def index_add(x: Tensor, index: Tensor, value: Tensor, axis: int) -> Tensor:
    return x.new_empty(x.shape)


def index_select(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return x.new_empty(_replace_axis(x.shape or [1], axis, index.shape))


def index_select_grad(out_grad: Tensor, index: Tensor, x_shape: Shape, axis: int) -> Tensor:
    return out_grad.new_empty(x_shape)


def take_along_axis(x: Tensor, index: Tensor, axis: int | None) -> Tensor:
    if axis is None:
        return x.new_empty(index.shape)
    return x.new_empty(torch.broadcast_shapes(_replace_axis(x.shape, axis, [1]), index.shape))


def take_along_axis_grad(
    out_grad: Tensor, index: Tensor, x_shape: Shape, axis: int | None
) -> Tensor:
    return out_grad.new_empty(x_shape)


def segment_sum(
    x: Tensor, index: Tensor, num_segments: int, axis: int, dtype: torch.dtype | None
) -> Tensor:
    shape = _replace_axis(x.shape, axis, [num_segments])
    return x.new_empty(shape, dtype=_result_dtype(gradops.sum, x, dtype))


def segment_mean(x: Tensor, index: Tensor, num_segments: int, axis: int) -> Tensor:
    return segment_sum(x, index, num_segments, axis, x.dtype)


def segment_sum_grad(out_grad: Tensor, index: Tensor, axis: int) -> Tensor:
    return index_select(out_grad, index, axis)


def segment_max(
    x: Tensor, index: Tensor, num_segments: int, axis: int, fill_value: Number
) -> Tensor:
    return segment_mean(x, index, num_segments, axis)


def segment_max_grad(out_grad: Tensor, x: Tensor, index: Tensor, axis: int) -> Tensor:
    return out_grad.new_empty(x.shape)


segment_mean_grad = segment_sum_grad
segment_min, segment_min_grad = segment_max, segment_max_grad


def mean_all(x: Tensor) -> Tensor:
    return mean(x, None, False, None)


def mean_all_grad(out_grad: Tensor, x_shape: Shape) -> Tensor:
    return out_grad.new_empty(x_shape)


def mean(x: Tensor, axis: Shape | None, keepdims: bool, dtype: torch.dtype | None) -> Tensor:
    shape = _reduced(x.shape, axis, keepdims)
    return x.new_empty(shape, dtype=_result_dtype(gradops.mean, x, dtype))


def sum(x: Tensor, axis: Shape | None, keepdims: bool, dtype: torch.dtype | None) -> Tensor:
    shape = _reduced(x.shape, axis, keepdims)
    return x.new_empty(shape, dtype=_result_dtype(gradops.sum, x, dtype))


def sum_grad(out_grad: Tensor, x_shape: Shape, axis: Shape | None, keepdims: bool) -> Tensor:
    return out_grad.new_empty(x_shape)


mean_grad = sum_grad


def expand(x: Tensor, shape: Shape) -> Tensor:
    return x.new_empty(x.expand(shape).shape)


expand_grad = mean_all_grad


def masked_select(x: Tensor, mask: Tensor, size: int | None, fill_value: Number) -> Tensor:
    return x.new_empty([torch.library.get_ctx().new_dynamic_size() if size is None else size])


def masked_select_grad(out_grad: Tensor, mask: Tensor, x_shape: Shape, size: int | None) -> Tensor:
    return out_grad.new_empty(x_shape)
