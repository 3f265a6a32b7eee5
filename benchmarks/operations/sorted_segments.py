"""Segment reductions by offsets, and by an `Index`. For either, peers get every form of the
segments for free: the index, the order that sorts it, and the offsets."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..case import Case
from ..data import Array, Draw, Input, Prepared
from . import segment
from .description import Arguments, Idiom, Operation, numba_loop, on_cpu
from .kits import DETERMINISTIC_MODE


def offsets_of(index: Array, length: int) -> Array:
    return np.concatenate([[0], np.cumsum(np.bincount(index, minlength=length))])


def labels_of(offsets: Array) -> Array:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def sorted_forms(index: Array, length: int, prefix: str = "") -> Arguments:
    order = np.argsort(index.astype(np.int32), kind="stable")
    return {f"{prefix}order": Input(order), f"{prefix}offsets": Input(offsets_of(index, length))}


def along_first(case: Case, on_gpu: bool) -> bool:
    return case.axis == 0 and len(case.shape) <= 2


def torch_in_order(name: str, run: Callable[[Any, Any], Any]) -> Idiom:
    """One that is deterministic in every mode."""
    return Idiom("torch", f"{DETERMINISTIC_MODE} {name}", run, along_first)


def by_offsets(plain: Operation, idioms: list[Idiom]) -> Operation:
    def arguments(case: Case, draw: Draw) -> Arguments:
        given = plain.arguments(case, draw)
        given.pop("num_segments", None)
        given["offsets"] = Input(offsets_of(given.pop("index").memory, case.length))
        if plain.name in ("segment_sum_grad", "segment_mean_grad"):
            given["x_shape"] = case.with_length(case.index_count)
        return given

    def saved(arguments: Arguments) -> Arguments:
        bounds = arguments["offsets"].memory
        forms = {"index": Input(labels_of(bounds)), "lengths": Input(np.diff(bounds))}
        return forms | plain.saved(arguments | forms)

    idioms = [*plain.idioms, *idioms]
    return replace(plain, prefix="offsets ", arguments=arguments, idioms=idioms, saved=saved)


def by_index(plain: Operation, idioms: list[Idiom]) -> Operation:
    def arguments(case: Case, draw: Draw) -> Arguments:
        given = plain.arguments(case, draw)
        return given | {"index": Prepared(given["index"].memory, size=case.length)}

    def saved(arguments: Arguments) -> Arguments:
        index = arguments["index"]
        return sorted_forms(index.memory, index.size) | plain.saved(arguments)

    idioms = [*plain.idioms, *idioms]
    return replace(plain, prefix="Index ", arguments=arguments, idioms=idioms, saved=saved)


def reduce_segments(torch: Any, x: Any, reduction: str, a: Any) -> Any:
    """The values are positive, so an empty segment's 0 changes no other."""
    initial = 0 if reduction in ("mean", "max") else None
    return torch.segment_reduce(x, reduction, offsets=a.offsets, unsafe=True, initial=initial)


def _reduce_at(ufunc: Any, a: Any) -> Any:
    out, filled = np.zeros(a.case.shape, a.dtype), a.lengths > 0
    out[filled] = ufunc.reduceat(a.x, a.offsets[:-1][filled])
    return out


def _multiply(sparse: Any, a: Any) -> Any:
    if not hasattr(a, "matrix"):
        order = getattr(a, "order", np.arange(len(a.x)))
        parts = np.ones(len(a.x), a.dtype), order, a.offsets
        a.matrix = sparse.csr_array(parts, shape=(a.case.length, len(a.x)))
    return a.matrix @ a.x


_SPARSE = Idiom("scipy", "CSR product", _multiply, along_first)


def _forward(plain: Operation, reduction: str) -> list[Operation]:
    def bag(torch: Any, a: Any) -> Any:
        rows, options = a.x.reshape(len(a.x), -1), {"mode": reduction, "include_last_offset": True}
        pooled = torch.nn.functional.embedding_bag(a.order, rows, a.offsets, **options)
        return pooled.reshape(a.case.shape)

    ufunc = np.maximum if reduction == "max" else np.add
    of_offsets = [
        torch_in_order("segment_reduce", lambda xp, a: reduce_segments(xp, a.x, reduction, a)),
        numba_loop(
            lambda xp, a: xp.reduce_stretches(a.x, a.offsets, reduction), along_first, "stretches"
        ),
    ]
    if reduction != "mean":
        of_offsets.append(
            Idiom("numpy", "reduceat", lambda _, a: _reduce_at(ufunc, a), along_first)
        )
    of_index = [
        torch_in_order("embedding_bag", bag),
        torch_in_order(
            "segment_reduce", lambda xp, a: reduce_segments(xp, a.x[a.order], reduction, a)
        ),
    ]
    both = [_SPARSE] if reduction == "sum" else []
    return [by_offsets(plain, of_offsets + both), by_index(plain, of_index + both)]


def repeated(torch: Any, rows: Any, a: Any) -> Any:
    return torch.repeat_interleave(rows, a.lengths, a.axis, output_size=len(a.index))


_PLAIN = {each.name: each for each in segment.OPERATIONS}
_REPEATS = [
    Idiom("numpy", "repeat", lambda xp, a: xp.repeat(a.out_grad, a.lengths, a.axis), on_cpu),
    Idiom("torch", "repeat_interleave", lambda xp, a: repeated(xp, a.out_grad, a)),
]
OPERATIONS = [
    *[
        each
        for name in ("sum", "mean", "max")
        for each in _forward(_PLAIN[f"segment_{name}"], name)
    ],
    by_offsets(_PLAIN["segment_sum_grad"], _REPEATS),
    *[by_offsets(_PLAIN[f"segment_{name}_grad"], []) for name in ("mean", "max")],
    *[by_index(_PLAIN[f"segment_{name}_grad"], []) for name in ("sum", "mean", "max")],
]
