"""The operators of PyTorch that ``accelerate`` serves. Every spelling of one arrives there."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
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


class Gain(NamedTuple):
    """Where it begins, by benchmarks/limits.py: the log2 of the work, on each device."""

    cpu: int
    cuda: int
    width: Work | None = None  # the elements for each position. On few, a GPU's atomics win
    cpu_if_wide: int = 0  # where it begins for many, if that is later
    # The log2 of the positions that are enough on a GPU, if one of PyTorch's passes gathers rows.
    # It gives a block of threads to each that is made of whole vectors, however short.
    cuda_rows: int = 63


class Spelling(NamedTuple):
    operator: str  # in ``torch.ops.aten``
    serve: Callable[..., Any]
    work: Work  # the elements that it moves
    gain: Gain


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
        axes = sorted((step, n) for step, n in zip(x.stride(), x.shape, strict=True) if n > 1)
        require(all(b >= a * n for (a, n), (b, _) in pairwise([(1, 1), *axes])), "shared memory")
    return x.copy_(serve(x, *args, **options))


def _first(args: tuple[Any, ...]) -> Any:
    return args[0].numel()


def _third(args: tuple[Any, ...]) -> Any:
    return args[2].numel()


def _fourth(args: tuple[Any, ...]) -> Any:
    return args[3].numel()


def _beyond_a_copy(work: Work) -> Work:
    return lambda args: max(0, work(args) - args[0].numel())


def _across(x: Any, dim: int) -> Any:
    shape = x.shape
    return x.numel() // (shape[dim] or 1) if -len(shape) <= dim < len(shape) else 0


def _slice(args: tuple[Any, ...]) -> Any:
    return _across(args[0], args[1])


def _row(args: tuple[Any, ...]) -> Any:
    return _across(args[0], 0)


def _repeats(args: tuple[Any, ...]) -> Any:
    index = args[2]
    return math.prod(n for n, step in zip(index.shape, index.stride(), strict=True) if not step)


def _selected(args: tuple[Any, ...]) -> Any:
    return args[2].numel() * _across(args[0], args[1])


def _embedded(args: tuple[Any, ...]) -> Any:
    return args[1].numel() * _across(args[0], 0)


def _indexed(args: tuple[Any, ...]) -> Any:
    x, indices = args
    if not indices or (own := indices[-1]) is None or own.dtype is torch.bool:
        return x.numel()
    return own.numel() * _across(x, len(indices) - 1)


_CUMSUM, _CUMPROD = partial(_scan, "cumsum", NUMBERS), partial(_scan, "cumprod", INEXACT)
_LOGCUMSUMEXP = partial(_scan, "logcumsumexp", FLOATS)
_SUM, _PRODUCT = Gain(17, 20), Gain(18, 18)
_ROWS, _LANES = Gain(17, 27, _slice, 20, 21), Gain(17, 27, _repeats, 20, 21)

SPELLINGS = [
    Spelling("cumsum", _CUMSUM, _first, _SUM),
    Spelling("cumsum_", partial(_scan_in_place, _CUMSUM), _first, _SUM),
    Spelling("cumprod", _CUMPROD, _first, _PRODUCT),
    Spelling("cumprod_", _cumprod_in_place, _first, _PRODUCT),
    Spelling("logcumsumexp", _LOGCUMSUMEXP, _first, Gain(11, 18)),
    Spelling("index_select", _scattering.index_select, _selected, _ROWS._replace(cpu_if_wide=19)),
    Spelling("index.Tensor", _scattering.index, _indexed, Gain(16, 23)),
    Spelling("gather", _scattering.gather, _third, _LANES),
    Spelling("masked_select", _scattering.masked_select, _first, Gain(14, 24)),
    Spelling("index_add", _scattering.index_add, _fourth, _ROWS),
    Spelling("index_add_", _scattering.index_add, _beyond_a_copy(_fourth), _ROWS),
    Spelling("scatter_add", _scattering.scatter_add, _third, _LANES),
    Spelling("scatter_add_", _scattering.scatter_add, _beyond_a_copy(_third), _LANES),
    Spelling("scatter_reduce.two", _scattering.scatter_reduce, _third, _LANES),
    Spelling("scatter_reduce_.two", _scattering.scatter_reduce, _beyond_a_copy(_third), _LANES),
    Spelling("embedding", _pooling.embedding, _embedded, Gain(18, 23)),
    Spelling("embedding_bag.padding_idx", _pooling.embedding_bag, _embedded, Gain(18, 26)),
    Spelling("segment_reduce", _pooling.segment_reduce, _first, Gain(17, 26, _row)),
]


def serve(spelling: Spelling, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if spelling.operator.partition(".")[0].endswith("_"):
        return _in_place(spelling.serve, *args, **options)
    return spelling.serve(*args, **options)
