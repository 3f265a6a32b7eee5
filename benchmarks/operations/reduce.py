"""Sums, means and expand, and their gradients."""

import math
from typing import Any

from ..case import Case
from .description import Idiom, Operation, Run, numba_loop

BLAS_DTYPES = ("float32", "float64", "complex64", "complex128")


def _suits_blas(case: Case, on_gpu: bool) -> bool:
    return case.dtype in BLAS_DTYPES and case.layout == "C" and len(case.shape) > 1


def _reductions(argument: str, method: str) -> list[Idiom]:
    def reduce(xp: Any, a: Any) -> Any:
        return getattr(getattr(a, argument), method)(a.case.axis, dtype=a.dtype, keepdims=True)

    def paddle_reduce(xp: Any, a: Any) -> Any:
        return getattr(xp, method)(getattr(a, argument), a.case.axis, keepdim=True)

    def product(xp: Any, a: Any) -> Any:
        x, length, inner = getattr(a, argument), a.case.length, a.case.inner
        weight = 1 / length if method == "mean" else 1
        weights = xp.full((length,), weight, dtype=a.dtype, device=x.device)
        if inner == 1:
            return (x.reshape(-1, length) @ weights).reshape(a.case.with_length(1))
        return (weights @ x.reshape(-1, length, inner)).reshape(a.case.with_length(1))

    return [
        Idiom("numpy cupy torch jax", method, reduce),
        Idiom("numpy torch", "matmul", product, _suits_blas),
        Idiom("paddle", method, paddle_reduce),
    ]


def _broadcasts(source: Run) -> list[Idiom]:
    def assign(xp: Any, a: Any) -> Any:
        out = xp.empty(a.case.shape, a.dtype)
        out[...] = source(xp, a)
        return out

    return [
        Idiom("numpy cupy", "assign", assign),
        Idiom("numpy", "repeat", lambda xp, a: source(xp, a).repeat(a.case.length, a.case.axis)),
        Idiom("torch", "expand", lambda xp, a: source(xp, a).expand(a.case.shape).contiguous()),
        Idiom("paddle", "expand", lambda xp, a: xp.expand(source(xp, a), a.case.shape)),
        Idiom("jax", "broadcast", lambda xp, a: xp.numpy.broadcast_to(source(xp, a), a.case.shape)),
    ]


def _reduction(name: str) -> Operation:
    return Operation(
        name,
        lambda case, draw: {"x": draw.values(case.shape), "axis": case.axis, "keepdims": True},
        _reductions("x", name),
        rounds=True,
        widens_integers=True,
        kinds="fc" if name == "mean" else "ifc",
        near_floor=True,
    )


def _reduction_grad(name: str, source: Run) -> Operation:
    return Operation(
        name,
        lambda case, draw: {
            "out_grad": draw.values(case.with_length(1)),
            "x_shape": case.shape,
            "axis": case.axis,
            "keepdims": True,
        },
        _broadcasts(source),
        rounds=name == "mean_grad",
        kinds="fc" if name == "mean_grad" else "ifc",
        near_floor=True,
    )


def _jax_full(xp: Any, a: Any) -> Any:
    # From the argument and not the hint, which XLA would fold into a constant.
    return xp.numpy.full(a.x_shape, a.out_grad * (1 / a.case.elements), a.dtype)


def _torch_full(xp: Any, a: Any) -> Any:
    return a.out_grad.new_full(a.x_shape, a.share)


def _share(xp: Any, a: Any) -> Any:
    share = a.out_grad * (1 / a.case.length)
    return share if share.dtype == a.dtype else share.astype(a.dtype)


OPERATIONS = [
    Operation(
        "mean_all",
        lambda case, draw: {"x": draw.values(case.shape)},
        [
            Idiom("numpy cupy torch jax", "mean", lambda xp, a: a.x.mean()),
            Idiom("paddle", "mean", lambda xp, a: a.x.mean()),
            Idiom("paddle", "mean_all", lambda xp, a: xp._C_ops.mean_all(a.x)),
        ],
        rounds=True,
        kinds="fc",
        near_floor=True,
    ),
    Operation(
        "mean_all_grad",
        lambda case, draw: {"out_grad": draw.values(()), "x_shape": case.shape},
        [
            Idiom("numpy cupy paddle", "full", lambda xp, a: xp.full(a.x_shape, a.share, a.dtype)),
            Idiom("torch", "full", _torch_full),
            Idiom("jax", "full", _jax_full),
            numba_loop(lambda xp, a: xp.mean_all_grad(a.out_grad, a.x_shape)),
        ],
        hints=lambda case, arguments: {
            "share": arguments["out_grad"].memory.item() / math.prod(case.shape)
        },
        kinds="fc",
        has_layout=False,
        near_floor=True,
    ),
    _reduction("mean"),
    _reduction_grad("mean_grad", _share),
    _reduction("sum"),
    _reduction_grad("sum_grad", lambda xp, a: a.out_grad),
    Operation(
        "expand",
        lambda case, draw: {"x": draw.values(case.with_length(1)), "shape": case.shape},
        _broadcasts(lambda xp, a: a.x),
        near_floor=True,
    ),
    Operation(
        "expand_grad",
        lambda case, draw: {"out_grad": draw.values(case.shape), "x_shape": case.with_length(1)},
        _reductions("out_grad", "sum"),
        rounds=True,
        near_floor=True,
    ),
]
