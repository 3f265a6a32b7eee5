"""embedding_bag: for a recommender, by offsets; and with weights on the edges of a square graph,
unsorted or as `Index`es. A case's shape is that of both the table and the result."""

from typing import Any

import numpy as np

from ..case import Case
from ..data import Draw, Input, Prepared
from .description import Arguments, Idiom, Operation, numba_loop
from .kits import DETERMINISTIC_MODE, formula, in_both_modes
from .sorted_segments import labels_of, offsets_of, sorted_forms


def _weighed(rows: Any, a: Any) -> Any:
    return rows if a.weights is None else rows * a.weights[:, None]


def _add_rows(kit: Any, a: Any, rows: Any, targets: Any) -> Any:
    if hasattr(rows, "index_add_"):
        return rows.new_zeros(a.table.shape).index_add_(0, targets, rows)
    if hasattr(rows, "at"):
        return kit.xp.ops.segment_sum(rows, targets, len(a.table), mode="promise_in_bounds")
    kit.xp.add.at(out := kit.xp.zeros(a.table.shape, rows.dtype), targets, rows)
    return out


def _gather_and_add(kit: Any, a: Any) -> Any:
    return _add_rows(kit, a, _weighed(kit.take(a.table, a.index), a), a.segments)


def _gather_and_add_back(kit: Any, a: Any) -> Any:
    rows = kit.take(a.out_grad, a.segments)
    dots = None if a.weights is None else (rows * kit.take(a.table, a.index)).sum(1)
    return _add_rows(kit, a, _weighed(rows, a), a.index), dots


def _sorted_by(torch: Any, a: Any, name: str) -> tuple[Any, Any]:
    """The order, unless the entries are in it, and the offsets. An `Index` has them for free."""
    prefix = "" if name == "segments" else "row_"
    if hasattr(a, f"{prefix}offsets"):
        return getattr(a, f"{prefix}order", None), getattr(a, f"{prefix}offsets")
    keys, order = getattr(a, name).sort(stable=True)
    return order, torch.searchsorted(keys, torch.arange(len(a.table) + 1, device=keys.device))


def _bags(torch: Any, a: Any, table: Any, rows: Any, by: str) -> Any:
    (order, offsets), weights = _sorted_by(torch, a, by), a.weights
    if order is not None:
        rows, weights = rows[order], None if weights is None else weights[order]
    options = {"mode": "sum", "per_sample_weights": weights, "include_last_offset": True}
    return torch.nn.functional.embedding_bag(rows, table, offsets, **options)


def _torch_dots(torch: Any, a: Any) -> Any:
    if a.weights is None:
        return None
    backward = torch.ops.aten._embedding_bag_per_sample_weights_backward
    return backward(a.out_grad, a.table, a.index, a.segments[:1], a.segments, 0)


def _torch_backward(torch: Any, a: Any) -> Any:
    """What autograd calls, with what its tape has kept."""
    tape = a.offsets[:-1], a.segments, a.lengths, a.lengths[:0]
    options = len(a.table), False, 0, False, None
    return torch.ops.aten._embedding_bag_backward(a.out_grad, a.index, *tape, *options), None


def _matrix(sparse: Any, a: Any, is_transposed: bool) -> Any:
    """Only its pattern can be kept, where there are weights."""
    prefix, columns = ("row_", a.segments) if is_transposed else ("", a.index)
    shape, order = (len(a.table),) * 2, getattr(a, f"{prefix}order", None)
    if not hasattr(a, "matrix"):
        values = np.ones(len(columns), a.dtype)
        if order is not None:
            parts = values, columns[order], getattr(a, f"{prefix}offsets")
            a.matrix = sparse.csr_array(parts, shape=shape)
        else:
            has_offsets = hasattr(a, "offsets")
            parts = (values, a.index, a.offsets) if has_offsets else (values, (a.segments, a.index))
            a.matrix = (sparse.csr_array if has_offsets else sparse.coo_array)(parts, shape=shape)
            a.matrix = a.matrix.T if is_transposed else a.matrix
    if a.weights is not None:
        a.matrix.data = a.weights if order is None else a.weights[order]
    return a.matrix


def _scipy_back(sparse: Any, a: Any) -> Any:
    rows = () if a.weights is None else (a.out_grad[a.segments], a.table[a.index])
    return _matrix(sparse, a, True) @ a.out_grad, np.einsum("ij,ij->i", *rows) if rows else None


_EVERYWHERE = "numpy cupy torch jax"
_FORWARD = [
    *in_both_modes(formula(_EVERYWHERE, "gather and add", _gather_and_add)),
    Idiom(
        "torch",
        f"{DETERMINISTIC_MODE} embedding_bag",
        lambda xp, a: _bags(xp, a, a.table, a.index, "segments"),
    ),
    Idiom("scipy", "sparse product", lambda xp, a: _matrix(xp, a, False) @ a.table),
    numba_loop(lambda xp, a: xp.bag(a.table, a.index, a.segments, a.weights)),
]
_BACKWARD = [
    *in_both_modes(formula(_EVERYWHERE, "gather and add", _gather_and_add_back)),
    Idiom(
        "torch",
        f"{DETERMINISTIC_MODE} embedding_bag, transposed",
        lambda xp, a: (_bags(xp, a, a.out_grad, a.segments, "index"), _torch_dots(xp, a)),
    ),
    Idiom("scipy", "sparse product", _scipy_back),
    numba_loop(lambda xp, a: xp.bag_grad(a.out_grad, a.table, a.index, a.segments, a.weights)),
]


def _describe(prefix: str, is_grad: bool) -> Operation:
    def arguments(case: Case, draw: Draw) -> Arguments:
        shape = case.length, case.elements // max(case.length, case.index_count)
        given: Arguments = {"out_grad": draw.values(shape)} if is_grad else {}
        given |= {"table": draw.values(shape), "index": draw.index(), "weights": None}
        segments = draw.index()
        if not prefix:
            return given | {"offsets": Input(offsets_of(segments.memory, case.length))}
        given |= {"segments": segments, "num_segments": case.length}
        for name in ("index", "segments") if prefix == "Index " else ():
            given[name] = Prepared(given[name].memory, size=case.length)
        return given | {"weights": draw.values((case.index_count,))}

    def saved(given: Arguments) -> Arguments:
        if not prefix:
            bounds = given["offsets"].memory
            return {"segments": Input(labels_of(bounds)), "lengths": Input(np.diff(bounds))}
        name, own = ("index", "row_") if is_grad else ("segments", "")
        is_kept = prefix == "Index "
        return sorted_forms(given[name].memory, given["num_segments"], own) if is_kept else {}

    idioms = _BACKWARD if is_grad else _FORWARD
    if is_grad and not prefix:
        idioms = [*idioms, Idiom("torch", f"{DETERMINISTIC_MODE} backward", _torch_backward)]
    name = "embedding_bag" + "_grad" * is_grad
    return Operation(
        name,
        arguments,
        idioms,
        hints=lambda case, given: {"axis": 0},
        saved=saved,
        prefix=prefix,
        rounds=True,
        kinds="f",
        is_rows=True,
        scatters=True,
    )


OPERATIONS = [
    _describe(form, is_grad) for form in ("", "edges ", "Index ") for is_grad in (False, True)
]
