"""The derivatives of embedding_bag and of its gradient.

Wherever ties stay as they are, the result times its gradient is linear in each of the table, the
weights and that gradient. Every derivative of this form leaves one of the three open.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradops._core import dtypes
from gradops._core.rules import Arguments, Derivative, Framework
from gradops._rules.arithmetic import at_places, plus, wide
from gradops._rules.piecewise import weighed

MODES = "sum", "mean", "max"


def _gradients(ops: Framework, g: Any, at: Arguments, needs: Sequence[bool]) -> list[Any]:
    found = ops.run("embedding_bag_grad", g, {**at, "needs": tuple(needs)})
    return at_places(found, (needs[0], needs[1] and at["weights"] is not None))


class _Form:
    """That of a sum or a mean. Weights of ``None`` are ones."""

    def __init__(self, ops: Framework, at: Arguments, bags: int) -> None:
        self.ops, self.at = ops, at

    def bags(self, table: Any, weights: Any) -> Any:
        return self.ops.run("embedding_bag", wide(self.ops, table), self.at | {"weights": weights})

    def table(self, g: Any, weights: Any) -> Any:
        at = self.at | {"table": self.ops.constant(self.at["table"]), "weights": weights}
        return _gradients(self.ops, wide(self.ops, g), at, (True, False))[0]

    def weights(self, g: Any, table: Any) -> Any:
        at = self.at | {"table": table, "weights": self.ops.constant(self.at["weights"])}
        return _gradients(self.ops, wide(self.ops, g), at, (False, True))[1]


class _MaximumForm(_Form):
    """It does hold the gathered rows, since no call takes its ties from other arguments."""

    def __init__(self, ops: Framework, at: Arguments, bags: int) -> None:
        super().__init__(ops, at, bags)
        xp, self.shape = ops.xp, tuple(np.shape(at["index"]))
        (length, width), self.entries = np.shape(at["table"]), math.prod(self.shape)
        rows = ops.run("index_select", ops.arange(length), {"index": at["index"]})
        if len(self.shape) == 2:
            labels = xp.broadcast_to(ops.arange(bags)[:, None], self.shape)
        else:
            form = {"index": at["segments"], "offsets": at["offsets"], "x_shape": self.shape}
            labels = ops.run("segment_sum_grad", ops.arange(bags), form)
        self.rows, self.labels = [xp.reshape(each, (self.entries,)) for each in (rows, labels)]
        self.count, rivals = bags, self.labels
        if at["padding_idx"] is not None:  # which gets a bag of its own, with no gradient
            rivals = xp.where(self.rows == at["padding_idx"] % length, bags, rivals)
        ones = xp.broadcast_to(
            ops.cast(ops.arange(bags + 1) < bags, dtypes.FLOAT64)[:, None], (bags + 1, width)
        )
        values = ops.constant(self._scaled(self._taken(at["table"], self.rows), at["weights"]))
        self.shares = ops.run("segment_max_grad", ones, {"x": values, "index": rivals})

    def _taken(self, rows: Any, index: Any) -> Any:
        return wide(self.ops, self.ops.run("index_select", rows, {"index": index}))

    def _scaled(self, rows: Any, weights: Any) -> Any:
        if weights is None:
            return rows
        return rows * self.ops.xp.reshape(wide(self.ops, weights), (self.entries, 1))

    def _added(self, rows: Any, index: Any, count: int) -> Any:
        terms = weighed(self.ops, rows, self.shares)
        return self.ops.run("segment_sum", terms, {"index": index, "num_segments": count})

    def bags(self, table: Any, weights: Any) -> Any:
        rows = self._scaled(self._taken(table, self.rows), weights)
        return self._added(rows, self.labels, self.count)

    def table(self, g: Any, weights: Any) -> Any:
        rows = self._scaled(self._taken(g, self.labels), weights)
        return self._added(rows, self.rows, np.shape(self.at["table"])[0])

    def weights(self, g: Any, table: Any) -> Any:
        products = self._taken(g, self.labels) * self._taken(table, self.rows)
        sums = self.ops.run("sum", weighed(self.ops, products, self.shares), {"axis": 1})
        return self.ops.xp.reshape(sums, self.shape)


def _form(ops: Framework, at: Arguments, like: Any) -> _Form:
    return (_MaximumForm if at["mode"] == "max" else _Form)(ops, at, np.shape(like)[0])


def _product_rule(part: Any, x: Any, x_change: Any, y: Any, y_change: Any) -> Any:
    return plus(
        None if x_change is None else part(x_change, y),
        None if y_change is None else part(x, y_change),
    )


def _tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
    form = _form(ops, at, at["result"])
    return _product_rule(form.bags, at["table"], tangents[0], at["weights"], tangents[1])


def _present(at: Arguments) -> tuple[bool, bool]:
    return at["needs"][0], at["needs"][1] and at["weights"] is not None


def _gradient_backward(ops: Framework, u: Any, at: Arguments, wanted: Sequence[bool]) -> Any:
    (table, weights), g, form = (
        at_places(u, _present(at)),
        at["out_grad"],
        _form(ops, at, at["out_grad"]),
    )
    return (
        _product_rule(form.bags, at["table"], table, at["weights"], weights) if wanted[0] else None,
        form.table(g, weights) if wanted[1] and weights is not None else None,
        form.weights(g, table) if wanted[2] and table is not None else None,
    )


def _gradient_tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
    (g, table, weights), form = tangents, _form(ops, at, at["out_grad"])
    parts = (form.table, at["weights"], weights), (form.weights, at["table"], table)
    return [
        _product_rule(part, at["out_grad"], g, other, change)
        for (part, other, change), is_present in zip(parts, _present(at), strict=True)
        if is_present
    ]


_INPUTS = "table", "weights"
BAG = Derivative(_INPUTS, _gradients, _tangent, _INPUTS, "embedding_bag_grad")
BAG_GRAD = Derivative(
    ("out_grad", *_INPUTS), _gradient_backward, _gradient_tangent, ("out_grad", *_INPUTS)
)
