"""The operators of PyTorch that ``accelerate`` serves. Every spelling of one arrives there."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch

import gradops.torch as ops
from gradops.torch import _pooling, _scattering
from gradops.torch._servable import (
    ANY,
    FLOATS,
    INEXACT,
    NUMBERS,
    check_dim,
    check_dtype,
    check_tensors,
    is_differentiated,
    is_traced,
    is_transformed,
    require,
)

# Of an operator's positional arguments, valid or not.
Work: TypeAlias = Callable[[tuple[Any, ...]], Any]


class Spelling(NamedTuple):
    operator: str  # in ``torch.ops.aten``
    serve: Callable[..., Any]
    work: Work  # the elements that it moves
    gains_from: tuple[int, int]  # log2 of that, on the CPU and on CUDA: see benchmarks/limits.py


def _scan(name: str, allowed: set[Any], x: Any, dim: int, *, dtype: Any = None) -> Any:
    check_tensors(x)
    check_dtype(ANY, x)
    dim, dtype = check_dim(x, dim), dtype or (x.dtype if x.dtype in INEXACT else torch.int64)
    require(dtype in allowed, f"the dtype {dtype}")
    if dtype in INEXACT:
        return getattr(ops, name)(x.to(dtype), dim)
    require(x.dtype not in INEXACT, "a cast to integers")
    return ops.cumsum(x.to(dtype), dim, dtype=dtype)


def _scan_in_place(serve: Callable[..., Any], x: Any, dim: int, *, dtype: Any = None) -> Any:
    require(dtype in (None, x.dtype), "dtypes that differ")
    return serve(x, dim, dtype=x.dtype)


def _cumprod_in_place(x: Any, dim: int, *, dtype: Any = None) -> Any:
    """Its gradient reads what is about to be overwritten."""
    return _scan_in_place(_CUMPROD, x.clone() if is_differentiated(x) else x, dim, dtype=dtype)


def _in_place(serve: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Any:
    """``copy_`` has PyTorch's rules for leaves, views and versions."""
    others = [each for each in args if isinstance(each, torch.Tensor)]
    check_tensors(x, *others)
    require(not is_transformed(), "in place under torch.func")
    if not is_traced(x):
        require(not any(torch._C._is_alias_of(x, each) for each in others), "shared memory")
    return x.copy_(serve(x, *args, **options))


def _first(args: tuple[Any, ...]) -> Any:
    return args[0].numel()


def _third(args: tuple[Any, ...]) -> Any:
    return args[2].numel()


def _fourth(args: tuple[Any, ...]) -> Any:
    return args[3].numel()


def _beyond_a_copy(work: Work) -> Work:
    return lambda args: max(0, work(args) - args[0].numel())


def _rows(x: Any, dim: int, index: Any) -> Any:
    shape = x.shape
    return index.numel() * x.numel() // (shape[dim] or 1) if -len(shape) <= dim < len(shape) else 0


def _indexed(args: tuple[Any, ...]) -> Any:
    x, indices = args
    own = indices[-1] if indices else None
    return x.numel() if own is None or own.dtype == torch.bool else _rows(x, len(indices) - 1, own)


def _embedded(args: tuple[Any, ...]) -> Any:
    return _rows(args[0], 0, args[1])


_CUMSUM, _CUMPROD = partial(_scan, "cumsum", NUMBERS), partial(_scan, "cumprod", INEXACT)
_SUM, _PRODUCT, _GATHER, _SCATTER = (17, 22), (18, 22), (19, 24), (20, 24)

SPELLINGS = [
    Spelling("cumsum", _CUMSUM, _first, _SUM),
    Spelling("cumsum_", partial(_scan_in_place, _CUMSUM), _first, _SUM),
    Spelling("cumprod", _CUMPROD, _first, _PRODUCT),
    Spelling("cumprod_", _cumprod_in_place, _first, _PRODUCT),
    Spelling("logcumsumexp", partial(_scan, "logcumsumexp", FLOATS), _first, (11, 16)),
    Spelling("index_select", _scattering.index_select, lambda args: _rows(*args), _GATHER),
    Spelling("index.Tensor", _scattering.index, _indexed, (16, 22)),
    Spelling("gather", _scattering.gather, _third, _SCATTER),
    Spelling("masked_select", _scattering.masked_select, _first, (14, 22)),
    Spelling("index_add", _scattering.index_add, _fourth, _SCATTER),
    Spelling("index_add_", _scattering.index_add, _beyond_a_copy(_fourth), _SCATTER),
    Spelling("scatter_add", _scattering.scatter_add, _third, _SCATTER),
    Spelling("scatter_add_", _scattering.scatter_add, _beyond_a_copy(_third), _SCATTER),
    Spelling("scatter_reduce.two", _scattering.scatter_reduce, _third, _SCATTER),
    Spelling("scatter_reduce_.two", _scattering.scatter_reduce, _beyond_a_copy(_third), _SCATTER),
    Spelling("embedding", _pooling.embedding, _embedded, (18, 24)),
    Spelling("embedding_bag.padding_idx", _pooling.embedding_bag, _embedded, (18, 24)),
    Spelling("segment_reduce", _pooling.segment_reduce, _first, (17, 24)),
]


def serve(spelling: Spelling, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if spelling.operator.partition(".")[0].endswith("_"):
        return _in_place(spelling.serve, *args, **options)
    return spelling.serve(*args, **options)
