"""index_add, index_select and their gradients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..case import Case
from ..data import Draw
from .description import Arguments, Idiom, Operation, Run, blank, numba_loop, on_cpu

DETERMINISTIC = "deterministic index_add"
SMALL = 2**12  # NumPy's add.at on slices beats building a flat index only below this


def _at(a: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * a.axis, a.index)


def _spread_index(a: Any) -> Any:
    """The index of every element, as the view that PyTorch's gather and scatter take."""
    trailing = [1] * (len(a.case.shape) - a.axis - 1)
    return a.index.view(-1, *trailing).expand(a.case.with_length(a.case.index_count))


def _copy(library: str, xp: Any, x: Any) -> Any:
    if library == "torch":
        return x.clone(memory_format=xp.contiguous_format)
    return x.copy()


def _gathers(result: Callable[[str, Any, Any, Any], Any], argument: str) -> list[Idiom]:
    """`result(library, xp, x, gathered)` is what the operation returns."""

    def idiom(libraries: str, name: str, gather: Run) -> Idiom:
        def run(xp: Any, a: Any) -> Any:
            x = getattr(a, argument)
            return result(libraries, xp, x, gather(x, a))

        return Idiom(libraries, name, run)

    return [
        idiom("numpy cupy", "take", lambda x, a: x.take(a.index, a.axis)),
        idiom("torch", "index_select", lambda x, a: x.index_select(a.axis, a.index)),
        idiom("torch", "gather", lambda x, a: x.gather(a.axis, _spread_index(a))),
        idiom("jax", "take", lambda x, a: x.at[_at(a)].get(mode="promise_in_bounds")),
    ]


def _scatters(start: Callable[[str, Any, Any], Any], argument: str) -> list[Idiom]:
    """`start(library, xp, a)` makes the new array that is added into."""

    def add_at(xp: Any, a: Any) -> Any:
        out = start("numpy", xp, a)
        xp.add.at(out, _at(a), getattr(a, argument))
        return out

    def flat_add_at(xp: Any, a: Any) -> Any:
        out, inner = start("numpy", xp, a), a.case.inner
        slab = (a.index[:, None] * inner + xp.arange(inner)).ravel()
        places = xp.arange(0, out.size, a.case.length * inner)[:, None] + slab if a.axis else slab
        xp.add.at(out.ravel(), places.ravel(), getattr(a, argument).ravel())
        return out

    def index_add(xp: Any, a: Any) -> Any:
        return start("torch", xp, a).index_add_(a.axis, a.index, getattr(a, argument))

    def scatter_add(xp: Any, a: Any) -> Any:
        return start("torch", xp, a).scatter_add_(a.axis, _spread_index(a), getattr(a, argument))

    def deterministic(xp: Any, a: Any) -> Any:
        xp.set_deterministic_debug_mode("error")
        try:
            return index_add(xp, a)
        finally:
            xp.set_deterministic_debug_mode("default")

    def jax_add(xp: Any, a: Any) -> Any:
        return (
            start("jax", xp.numpy, a).at[_at(a)].add(getattr(a, argument), mode="promise_in_bounds")
        )

    return [
        Idiom("numpy", "flat add.at", flat_add_at, lambda case, _: len(case.shape) > 1),
        Idiom(
            "numpy cupy",
            "add.at",
            add_at,
            lambda case, on_gpu: on_gpu or len(case.shape) == 1 or case.elements < SMALL,
        ),
        Idiom("torch", "index_add", index_add, on_cpu),
        Idiom("torch", "scatter_add", scatter_add, on_cpu),
        Idiom("torch", "atomic index_add", index_add, lambda _, on_gpu: on_gpu),
        Idiom("torch", "atomic scatter_add", scatter_add, lambda _, on_gpu: on_gpu),
        Idiom("torch", DETERMINISTIC, deterministic, lambda _, on_gpu: on_gpu),
        Idiom("jax", "at.add", jax_add),
    ]


def _zeros(library: str, xp: Any, a: Any) -> Any:
    return a.out_grad.new_zeros(a.x_shape) if library == "torch" else xp.zeros(a.x_shape, a.dtype)


def _indexed(case: Case, draw: Draw, **arguments: Any) -> Arguments:
    return {**arguments, "index": draw.index(), "axis": case.axis}


def _slices(case: Case, draw: Draw) -> Any:
    return draw.values(case.with_length(case.index_count))


def _selected_slices_once(case: Case, arguments: Arguments) -> int:
    index = arguments["index"].memory
    selected = np.zeros(case.length, bool)
    selected[index] = True
    elements = math.prod(case.with_length(int(np.count_nonzero(selected))))
    return int(index.nbytes + elements * np.dtype(case.dtype).itemsize)


def _paddle_index_add_grad(xp: Any, a: Any) -> Any:
    value = blank(xp, a.case.with_length(a.case.index_count), a.dtype)
    return xp._C_ops.index_add_grad(a.index, value, a.out_grad, a.axis)


def _paddle_index_select_grad(xp: Any, a: Any) -> Any:
    return xp._C_ops.index_select_grad(blank(xp, a.x_shape, a.dtype), a.index, a.out_grad, a.axis)


OPERATIONS = [
    Operation(
        "index_add",
        lambda case, draw: _indexed(
            case, draw, x=draw.values(case.shape), value=_slices(case, draw)
        ),
        [
            *_scatters(lambda library, xp, a: _copy(library, xp, a.x), "value"),
            Idiom("paddle", "index_add", lambda xp, a: xp.index_add(a.x, a.index, a.axis, a.value)),
            numba_loop(lambda xp, a: xp.index_add(a.x, a.index, a.value, a.axis)),
        ],
        rounds=True,
        scatters=True,
    ),
    Operation(
        "index_add_grad",
        lambda case, draw: _indexed(case, draw, out_grad=draw.values(case.shape)),
        [
            *_gathers(lambda library, xp, x, taken: (_copy(library, xp, x), taken), "out_grad"),
            Idiom("paddle", "index_add_grad", _paddle_index_add_grad),
            numba_loop(lambda xp, a: xp.index_add_grad(a.out_grad, a.index, a.axis, a.value_shape)),
        ],
        hints=lambda case, arguments: {"value_shape": case.with_length(case.index_count)},
        near_floor=True,
    ),
    Operation(
        "index_select",
        lambda case, draw: _indexed(case, draw, x=draw.values(case.shape)),
        [
            *_gathers(lambda library, xp, x, taken: taken, "x"),
            Idiom("paddle", "index_select", lambda xp, a: xp.index_select(a.x, a.index, a.axis)),
        ],
        bytes_read=_selected_slices_once,
    ),
    Operation(
        "index_select_grad",
        lambda case, draw: _indexed(case, draw, out_grad=_slices(case, draw), x_shape=case.shape),
        [
            *_scatters(_zeros, "out_grad"),
            Idiom("paddle", "index_select_grad", _paddle_index_select_grad),
            numba_loop(lambda xp, a: xp.segment_sum(a.out_grad, a.index, a.axis, a.x_shape)),
        ],
        rounds=True,
        scatters=True,
    ),
]
