"""put_along_axis, masked_scatter, concat and split, with their gradients."""

from typing import Any

import numpy as np

from ..case import Case
from ..data import Draw
from .description import Arguments, Idiom, Operation
from .kits import in_both_modes


def _put(reduce: str, is_grad: bool) -> Operation:
    def arguments(case: Case, draw: Draw) -> Arguments:
        given = {"out_grad": draw.values(case.shape)} if is_grad else {}
        given |= {"x": draw.values(case.shape), "index": draw.lane_indices()}
        value = draw.values(case.with_length(case.index_count))
        return given | {"value": value, "axis": case.axis, "reduce": reduce}

    def forward(torch: Any, a: Any) -> Any:
        if reduce == "assign":
            return a.x.scatter(a.axis, a.index, a.value)
        return a.x.scatter_reduce(a.axis, a.index, a.value, {"max": "amax"}.get(reduce, reduce))

    def backward(torch: Any, a: Any) -> Any:
        """Its gradient of "assign" goes to every duplicate, which is less work."""
        if not hasattr(a, "y"):
            a.x, a.value = a.x.detach().requires_grad_(), a.value.detach().requires_grad_()
            a.y = forward(torch, a)
        x_grad, value_grad = torch.autograd.grad(a.y, (a.x, a.value), a.out_grad, retain_graph=True)
        return x_grad.clone() if reduce == "sum" else x_grad, value_grad

    def in_numpy(xp: Any, a: Any) -> Any:
        out = a.x.copy()
        places = list(xp.indices(a.index.shape, sparse=True))
        places[a.axis] = a.index
        flat = xp.ravel_multi_index(np.broadcast_arrays(*places), out.shape).ravel()
        if reduce == "assign":
            out.ravel()[flat] = a.value.ravel()
        else:
            (xp.maximum if reduce == "max" else xp.add).at(out.ravel(), flat, a.value.ravel())
        counts = 1 + xp.bincount(flat, minlength=out.size) if reduce == "mean" else 1
        shares = (a.out_grad.ravel() / counts).astype(a.dtype) if is_grad else None
        if shares is None:
            return (out.ravel() / counts).astype(a.dtype).reshape(out.shape)
        own, arriving = xp.ones(out.size, a.dtype), xp.ones(len(flat), a.dtype)
        if reduce == "assign":
            own[flat], last = 0, xp.empty(out.size, int)
            last[flat] = xp.arange(len(flat))
            arriving = last[flat] == xp.arange(len(flat))
        elif reduce == "max":
            own, arriving = a.x.ravel() == out.ravel(), a.value.ravel() == out.ravel()[flat]
            shares = (shares / (own + xp.bincount(flat, arriving, out.size))).astype(a.dtype)
        return (shares * own).reshape(out.shape), (shares[flat] * arriving).reshape(a.value.shape)

    idioms = in_both_modes([Idiom("torch", "scatter", backward if is_grad else forward)])
    return Operation(
        "put_along_axis" + "_grad" * is_grad,
        arguments,
        [Idiom("numpy", "flat ufunc.at", in_numpy), *idioms],
        prefix="" if reduce == "assign" else f"{reduce} ",
        rounds=reduce in ("sum", "mean"),
        kinds="ifc" if reduce in ("assign", "sum") else "f",
        scatters=True,
    )


def _masked(case: Case, draw: Draw) -> Arguments:
    mask = draw.mask(case.shape)
    value = draw.values((int(np.count_nonzero(mask.memory)),))
    return {"x": draw.values(case.shape), "mask": mask, "value": value}


def _assign_where(xp: Any, a: Any) -> Any:
    out = a.x.copy()
    out[a.mask] = a.value
    return out


def _sizes(case: Case) -> tuple[int, ...]:
    """Four unequal parts."""
    cuts = [case.length * share // 16 for share in (0, 1, 5, 10, 16)]
    return tuple(map(int, np.diff(cuts)))


def _concat(name: str, argument: str) -> Operation:
    def arguments(case: Case, draw: Draw) -> Arguments:
        pieces = [draw.values(case.with_length(n)) for n in _sizes(case)]
        return {
            argument: pieces,
            **({} if name == "concat" else {"sizes": _sizes(case)}),
            "axis": case.axis,
        }

    idioms = [
        Idiom(
            "numpy cupy torch",
            "concatenate",
            lambda xp, a: xp.concatenate(getattr(a, argument), a.axis),
        ),
        Idiom("paddle", "concat", lambda xp, a: xp.concat(getattr(a, argument), a.axis)),
        Idiom(
            "jax", "concatenate", lambda xp, a: xp.numpy.concatenate(getattr(a, argument), a.axis)
        ),
    ]
    return Operation(name, arguments, idioms)


def _split(name: str, argument: str) -> Operation:
    def copies(xp: Any, a: Any) -> Any:
        return [each.copy() for each in xp.split(getattr(a, argument), a.cuts, a.axis)]

    return Operation(
        name,
        lambda case, draw: {
            argument: draw.values(case.shape),
            "sizes": _sizes(case),
            "axis": case.axis,
        },
        [
            Idiom("numpy cupy", "copy each", copies),
            Idiom(
                "torch",
                "split_with_sizes_copy",
                lambda xp, a: xp.split_with_sizes_copy(getattr(a, argument), a.sizes, a.axis),
            ),
            Idiom(
                "jax", "split", lambda xp, a: xp.lax.split(getattr(a, argument), a.sizes, a.axis)
            ),
        ],
        hints=lambda case, arguments: {"cuts": tuple(np.cumsum(_sizes(case))[:-1].tolist())},
    )


OPERATIONS = [
    *[
        _put(reduce, is_grad)
        for reduce in ("assign", "sum", "mean", "max")
        for is_grad in (False, True)
    ],
    Operation(
        "masked_scatter",
        _masked,
        [
            Idiom("numpy cupy", "assign", _assign_where),
            Idiom("torch", "masked_scatter", lambda xp, a: a.x.masked_scatter(a.mask, a.value)),
        ],
    ),
    Operation(
        "masked_scatter_grad",
        lambda case, draw: {"out_grad": draw.values(case.shape), "mask": draw.mask(case.shape)},
        [
            Idiom(
                "numpy cupy torch",
                "where and select",
                lambda xp, a: (xp.where(a.mask, 0, a.out_grad), a.out_grad[a.mask]),
            ),
            Idiom(
                "numpy",
                "multiply and compress",
                lambda xp, a: (a.out_grad * ~a.mask, a.out_grad.compress(a.mask.ravel())),
            ),
        ],
    ),
    _concat("concat", "xs"),
    _concat("split_grad", "out_grads"),
    _split("split", "x"),
    _split("concat_grad", "out_grad"),
]
