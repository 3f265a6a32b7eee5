"""max, min, cummax and cummin. For a gradient, peers get what their tapes would keep."""

from typing import Any

import numpy as np

from ..data import Input
from .description import Arguments, Idiom, Operation
from .kits import in_both_modes


def _family(name: str) -> list[Operation]:
    ufunc = getattr(np, f"{name}imum")

    def share(xp: Any, a: Any) -> Any:
        ties = a.x == a.y
        return ties * (
            a.out_grad.reshape(a.y.shape) / ties.sum(a.axis, keepdims=True, dtype=a.dtype)
        )

    def extremes(given: Arguments) -> Arguments:
        return {"y": Input(ufunc.reduce(given["x"].array, given["axis"], keepdims=True).copy())}

    def records(given: Arguments) -> Arguments:
        x, axis = given["x"].array, given["axis"]
        steps = np.indices(x.shape, sparse=True)[axis]
        latest = np.where(x == ufunc.accumulate(x, axis), steps, 0)
        return {"index": Input(np.maximum.accumulate(latest, axis).copy())}

    def add_at(xp: Any, a: Any) -> Any:
        out, places = xp.zeros(a.x.shape, a.dtype), list(xp.indices(a.x.shape, sparse=True))
        places[a.axis] = a.index
        xp.add.at(out, tuple(places), a.out_grad)
        return out

    def scatter_add(torch: Any, a: Any) -> Any:
        return torch.zeros_like(a.x).scatter_add_(a.axis, a.index, a.out_grad)

    def values(case: Any, draw: Any, **others: Any) -> Arguments:
        return {**others, "x": draw.values(case.shape), "axis": case.axis}

    return [
        Operation(
            name,
            values,
            [
                Idiom("numpy cupy jax", name, lambda xp, a: getattr(a.x, name)(a.axis)),
                Idiom("torch", f"a{name}", lambda xp, a: getattr(a.x, f"a{name}")(a.axis)),
                Idiom("paddle", name, lambda xp, a: getattr(xp, name)(a.x, a.axis)),
            ],
            kinds="if",
        ),
        Operation(
            f"{name}_grad",
            lambda case, draw: values(case, draw, out_grad=draw.values(case.with_length())),
            [Idiom("numpy cupy torch jax", "compare, count and divide", share)],
            saved=extremes,
            rounds=True,
            kinds="f",
        ),
        Operation(
            f"cum{name}",
            values,
            [
                Idiom("numpy", "accumulate", lambda xp, a: ufunc.accumulate(a.x, a.axis)),
                Idiom("torch", f"cum{name}", lambda xp, a: getattr(a.x, f"cum{name}")(a.axis)[0]),
                Idiom(
                    "jax", f"cum{name}", lambda xp, a: getattr(xp.lax, f"cum{name}")(a.x, a.axis)
                ),
            ],
            kinds="if",
        ),
        Operation(
            f"cum{name}_grad",
            lambda case, draw: values(case, draw, out_grad=draw.values(case.shape)),
            in_both_modes(
                [Idiom("numpy", "add.at", add_at), Idiom("torch", "scatter_add", scatter_add)]
            ),
            saved=records,
            rounds=True,
            kinds="f",
            scatters=True,
        ),
    ]


OPERATIONS = [*_family("max"), *_family("min")]
