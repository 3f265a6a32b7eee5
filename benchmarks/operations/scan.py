"""cumsum and its gradient."""

import importlib
from typing import Any

from ..case import Case
from .description import Idiom, Operation, numba_loop

WIDE_SLICE = 256  # from here on, a loop over the slices can beat a library's own strided scan
LONG_SERIAL_SCAN = 2**17  # PyTorch gives a GPU thread a whole strided lane: seconds, beyond this


def _wide(case: Case, on_gpu: bool) -> bool:
    return not on_gpu and case.inner >= WIDE_SLICE


def _torch_scans_in_place(case: Case, on_gpu: bool) -> bool:
    return not (on_gpu and case.inner > 1 and case.length > LONG_SERIAL_SCAN)


def suits_triton(case: Case, on_gpu: bool) -> bool:
    is_parallel = case.length <= max(LONG_SERIAL_SCAN, 1024 * case.elements // case.length)
    return on_gpu and is_parallel and "float" in case.dtype


def triton_scan(factors: Any, terms: Any, axis: int, reverse: bool) -> Any:
    return importlib.import_module("..triton_scans", __package__).scan(
        factors, terms, axis, reverse
    )


def _scan(name: str, argument: str, reverse: bool) -> Operation:
    step = -1 if reverse else 1

    def numpy_scan(xp: Any, a: Any) -> Any:
        x = getattr(a, argument)
        out = xp.empty(x.shape, a.dtype)
        order = (*[slice(None)] * a.axis, slice(None, None, step))
        x[order].cumsum(a.axis, a.dtype, out[order])
        return out

    def numpy_loop(xp: Any, a: Any) -> Any:
        x = getattr(a, argument)
        out = xp.empty(x.shape, a.dtype)
        terms, sums = x.swapaxes(0, a.axis)[::step], out.swapaxes(0, a.axis)[::step]
        sums[0] = terms[0]
        for before, term, total in zip(sums, terms[1:], sums[1:], strict=False):
            xp.add(before, term, out=total)
        return out

    def torch_scan(x: Any, axis: int, dtype: Any) -> Any:
        if reverse:
            return x.flip(axis).cumsum(axis, dtype=dtype).flip(axis)
        return x.cumsum(axis, dtype=dtype)

    def torch_transposed(xp: Any, a: Any) -> Any:
        rows = getattr(a, argument).swapaxes(a.axis, -1).contiguous()
        return torch_scan(rows, -1, a.dtype).swapaxes(a.axis, -1)

    def paddle_scan(xp: Any, a: Any) -> Any:
        x = getattr(a, argument)
        x = x if x.dtype == a.dtype else x.astype(a.dtype)
        return xp._C_ops.cumsum(x, a.axis, False, False, reverse)

    def jax_scan(xp: Any, a: Any) -> Any:
        return xp.lax.cumsum(getattr(a, argument).astype(a.dtype), a.axis, reverse)

    def jax_loop(xp: Any, a: Any) -> Any:
        terms = getattr(a, argument).astype(a.dtype).swapaxes(0, a.axis)
        start = xp.numpy.zeros_like(terms[0])
        _, sums = xp.lax.scan(
            lambda total, term: (total + term,) * 2, start, terms, reverse=reverse
        )
        return sums.swapaxes(0, a.axis)

    return Operation(
        name,
        lambda case, draw: {argument: draw.values(case.shape), "axis": case.axis},
        [
            Idiom("numpy", "loop of add", numpy_loop, _wide),
            Idiom("numpy cupy", "cumsum", numpy_scan),
            Idiom(
                "torch",
                "cumsum",
                lambda xp, a: torch_scan(getattr(a, argument), a.axis, a.dtype),
                _torch_scans_in_place,
            ),
            Idiom("torch", "transposed cumsum", torch_transposed, lambda case, _: case.inner > 1),
            Idiom(
                "torch",
                "Triton scan",
                lambda xp, a: triton_scan(None, getattr(a, argument), a.axis, reverse),
                suits_triton,
            ),
            Idiom(
                "cupy",
                "CUB scan",
                lambda xp, a: xp.cumsum(getattr(a, argument)[::step], dtype=a.dtype)[::step],
                lambda case, _: len(case.shape) == 1,
            ),
            Idiom("paddle", "cumsum", paddle_scan),
            Idiom("jax", "cumsum", jax_scan),
            Idiom("jax", "scan", jax_loop, lambda case, on_gpu: not on_gpu and case.inner > 1),
            numba_loop(lambda xp, a: getattr(xp, name)(getattr(a, argument), a.axis)),
        ],
        rounds=True,
        widens_integers=not reverse,
        near_floor=True,
    )


OPERATIONS = [_scan("cumsum", "x", reverse=False), _scan("cumsum_grad", "out_grad", reverse=True)]
