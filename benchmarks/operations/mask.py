"""masked_select and its gradient."""

import math
from typing import Any

import numpy as np

from ..case import Case, Shape
from ..data import Draw, Input
from .description import Arguments, Idiom, Operation, Run, blank, numba_loop


def _shape_of(argument: str, case: Case) -> Shape:
    return case.with_length(1) if case.broadcast == argument else case.shape


def _selected(case: Case, mask: Input) -> int:
    return int(np.count_nonzero(mask.memory)) * (case.length if case.broadcast == "mask" else 1)


def _masks_rows(case: Case, on_gpu: bool) -> bool:
    return case.broadcast == "mask" and case.inner == 1


def _full(xp: Any, a: Any, argument: str) -> Any:
    array = getattr(a, argument)
    return xp.broadcast_to(array, a.case.shape) if a.case.broadcast == argument else array


def _mask_and_selection(case: Case, arguments: Arguments) -> int:
    selection = _selected(case, arguments["mask"]) * np.dtype(case.dtype).itemsize
    return int(arguments["mask"].nbytes + min(selection, arguments["x"].nbytes))


def _take(xp: Any, a: Any) -> Any:
    return _full(xp, a, "x").take(xp.flatnonzero(_full(xp, a, "mask")))


def _jax_take(xp: Any, a: Any) -> Any:
    places = xp.numpy.flatnonzero(_full(xp.numpy, a, "mask"), size=a.selected)
    return _full(xp.numpy, a, "x").ravel().at[places].get(mode="promise_in_bounds")


def _jax_take_rows(xp: Any, a: Any) -> Any:
    rows = xp.numpy.flatnonzero(a.mask, size=a.selected // a.case.length)
    return a.x.reshape(-1, a.case.length).at[rows].get(mode="promise_in_bounds").ravel()


def _grad_arguments(case: Case, draw: Draw) -> Arguments:
    mask = draw.mask(_shape_of("mask", case))
    out_grad = draw.values((_selected(case, mask),))
    return {"out_grad": out_grad, "mask": mask, "x_shape": _shape_of("x", case)}


def _zeros(xp: Any, a: Any) -> Any:
    if xp.__name__ == "torch":
        return a.out_grad.new_zeros(a.case.shape)
    return xp.zeros(a.case.shape, a.dtype)


def _summed(spread: Run) -> Run:
    """`spread` gives the gradient at full size, which is then summed where x was broadcast."""

    def run(xp: Any, a: Any) -> Any:
        full = spread(xp, a)
        if a.case.broadcast == "x":
            return full.sum(a.case.axis, dtype=a.dtype, keepdims=True)
        return full

    return run


def _assign(xp: Any, a: Any) -> Any:
    out = _zeros(xp, a)
    out[_full(xp, a, "mask")] = a.out_grad
    return out


def _assign_places(xp: Any, a: Any) -> Any:
    out = _zeros(xp, a)
    out.ravel()[xp.flatnonzero(_full(xp, a, "mask"))] = a.out_grad
    return out


def _assign_rows(xp: Any, a: Any) -> Any:
    out = _zeros(xp, a)
    out.reshape(-1, a.case.length)[a.mask.ravel()] = a.out_grad.reshape(-1, a.case.length)
    return out


def _masked_scatter(xp: Any, a: Any) -> Any:
    return _zeros(xp, a).masked_scatter_(a.mask, a.out_grad)


def _jax_gather(xp: Any, a: Any) -> Any:
    """A running count says which entry, or which row, each true position gets."""
    rows = _masks_rows(a.case, False)
    mask = (a.mask if rows else _full(xp.numpy, a, "mask")).ravel()
    entries = a.out_grad.reshape(-1, a.case.length if rows else 1)
    gathered = entries.at[mask.cumsum(dtype="int32") - 1].get(mode="clip")
    return xp.numpy.where(mask[:, None], gathered, xp.numpy.zeros((), a.dtype)).reshape(
        a.case.shape
    )


def _add_at(xp: Any, a: Any) -> Any:
    out = xp.zeros(math.prod(a.x_shape), a.dtype)
    xp.add.at(out, xp.flatnonzero(a.mask) % out.size, a.out_grad)
    return out.reshape(a.x_shape)


def _paddle_grad(xp: Any, a: Any) -> Any:
    return xp._C_ops.masked_select_grad(blank(xp, a.x_shape, a.dtype), a.mask, a.out_grad)


OPERATIONS = [
    Operation(
        "masked_select",
        lambda case, draw: {
            "x": draw.values(_shape_of("x", case)),
            "mask": draw.mask(_shape_of("mask", case)),
        },
        [
            Idiom(
                "numpy cupy torch", "rows", lambda xp, a: a.x[a.mask[..., 0]].ravel(), _masks_rows
            ),
            Idiom("numpy", "take", _take),
            Idiom("numpy cupy", "x[mask]", lambda xp, a: _full(xp, a, "x")[_full(xp, a, "mask")]),
            Idiom("torch paddle", "masked_select", lambda xp, a: xp.masked_select(a.x, a.mask)),
            Idiom("jax", "rows", _jax_take_rows, _masks_rows),
            Idiom("jax", "take", _jax_take, lambda case, on_gpu: not _masks_rows(case, on_gpu)),
        ],
        bytes_read=_mask_and_selection,
        hints=lambda case, arguments: {"selected": _selected(case, arguments["mask"])},
    ),
    Operation(
        "masked_select_grad",
        _grad_arguments,
        [
            Idiom("numpy cupy torch", "assign rows", _assign_rows, _masks_rows),
            Idiom("numpy", "assign at flatnonzero", _summed(_assign_places)),
            Idiom("numpy cupy torch", "assign at mask", _summed(_assign)),
            Idiom(
                "numpy", "add.at", _add_at, lambda case, _: case.broadcast == "x" and not case.axis
            ),
            Idiom("torch", "masked_scatter", _summed(_masked_scatter)),
            Idiom("paddle", "masked_select_grad", _paddle_grad),
            Idiom("jax", "cumsum, gather", _summed(_jax_gather)),
            numba_loop(
                lambda xp, a: xp.masked_select_grad(a.out_grad, a.mask, a.x_shape),
                lambda case, on_gpu: not case.broadcast or _masks_rows(case, on_gpu),
            ),
            numba_loop(
                lambda xp, a: xp.masked_select_grad_branchless(a.out_grad, a.mask),
                lambda case, _: not case.broadcast,
                "branchless loop",
            ),
        ],
        rounds=True,
    ),
]
