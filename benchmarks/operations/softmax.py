"""The softmax and the log-sum-exp of segments. The formulas are PyTorch Geometric's."""

import math
from collections.abc import Callable
from typing import Any

import gradops

from ..case import Case
from ..data import Draw, Input
from .description import Arguments, Idiom, Operation, numba_loop
from .kits import JaxKit, Kit, TorchKit, formula, in_both_modes
from .sorted_segments import along_first, by_index, by_offsets, torch_in_order


class _Unsorted:
    def __init__(self, kit: Any, a: Any) -> None:
        self.kit, self.a, self.np, self.sum = kit, a, kit.np, kit.segment_sum

    def max(self, x: Any) -> Any:
        kit = self.kit
        if isinstance(kit, JaxKit):
            return kit.segment("max", x)
        if not isinstance(kit, TorchKit):
            return kit.reduce_at(kit.xp.maximum, -math.inf, x)
        peaks = x.new_full(self.a.case.shape, -math.inf)
        return peaks.scatter_reduce_(kit.axis, kit.spread_index(x), x, "amax")

    def spread(self, rows: Any) -> Any:
        return self.kit.take(rows, self.a.index)


class _Sorted:
    """In PyTorch. An index that is not sorted has its order."""

    def __init__(self, torch: Any, a: Any) -> None:
        self.np, self.a = torch, a

    def _reduce(self, x: Any, reduction: str) -> Any:
        x = x[self.a.order] if hasattr(self.a, "order") else x
        return self.np.segment_reduce(x, reduction, offsets=self.a.offsets, unsafe=True)

    def sum(self, x: Any) -> Any:
        return self._reduce(x, "sum")

    def max(self, x: Any) -> Any:
        return self._reduce(x, "max")

    def spread(self, rows: Any) -> Any:
        return rows.index_select(0, self.a.index)


def _softmax(by: Any, a: Any) -> Any:
    terms = by.np.exp(a.x - by.spread(by.max(a.x)))
    return terms / by.spread(by.sum(terms))


def _softmax_grad(by: Any, a: Any) -> Any:
    products = a.out_grad * a.y
    return products - a.y * by.spread(by.sum(products))


def _logsumexp(by: Any, a: Any) -> Any:
    peaks = by.max(a.x)
    return peaks + by.np.log(by.sum(by.np.exp(a.x - by.spread(peaks))))


def _logsumexp_grad(by: Any, a: Any) -> Any:
    return by.spread(a.out_grad) * by.np.exp(a.x - by.spread(a.y))


def _logsumexp_grad_unrounded(xp: Any, a: Any) -> Any:
    by = _Unsorted(Kit(xp, a), a)
    return by.spread(a.out_grad) * _softmax(by, a)


def _forms(
    name: str, compute: Callable[[Any, Any], Any], values: Callable[..., Arguments], **more: Any
) -> list[Operation]:
    def arguments(case: Case, draw: Draw) -> Arguments:
        given = values(case, draw, case.with_length(case.index_count))
        count = {} if name == "logsumexp_grad" else {"num_segments": case.length}
        return given | {"index": draw.index(), **count, "axis": case.axis}

    scatters = name != "logsumexp_grad"
    idioms = formula(
        "numpy cupy torch jax", "scatters", lambda kit, a: compute(_Unsorted(kit, a), a)
    )
    idioms = in_both_modes(idioms) if scatters else idioms
    idioms.append(numba_loop(lambda xp, a: getattr(xp, name)(a), along_first))
    more |= {"rounds": True, "kinds": "f", "scatters": scatters}
    plain = Operation(f"segment_{name}", arguments, idioms, **more)
    in_order: list[Idiom] = [
        torch_in_order("segment_reduce", lambda xp, a: compute(_Sorted(xp, a), a))
    ]
    stretches = numba_loop(lambda xp, a: getattr(xp, f"sorted_{name}")(a), along_first, "stretches")
    of_offsets = [*in_order, stretches] if name.startswith("softmax") else in_order
    return [plain, by_offsets(plain, of_offsets), by_index(plain, in_order)]


def _scores(case: Case, draw: Draw, shape: Any) -> Arguments:
    return {"x": draw.values(shape, 0, 4)}


def _forward_result(arguments: Arguments) -> Arguments:
    """As a tape would keep it."""
    x, index, out_grad = (arguments[each].array for each in ("x", "index", "out_grad"))
    axis = arguments["axis"]
    with gradops.device("cpu"):
        return {"y": Input(gradops.segment_logsumexp(x, index, out_grad.shape[axis], axis=axis))}


OPERATIONS = [
    *_forms("softmax", _softmax, _scores),
    *_forms(
        "softmax_grad",
        _softmax_grad,
        # Small results keep the difference in the formula from cancelling.
        lambda case, draw, shape: {
            "out_grad": draw.values(shape, 1, 2),
            "y": draw.values(shape, 0, 0.25 / case.index_count),
        },
    ),
    *_forms("logsumexp", _logsumexp, _scores),
    *_forms(
        "logsumexp_grad",
        _logsumexp_grad,
        lambda case, draw, shape: {
            "out_grad": draw.values(case.shape),
            **_scores(case, draw, shape),
        },
        saved=_forward_result,
        reference=_logsumexp_grad_unrounded,
    ),
]
