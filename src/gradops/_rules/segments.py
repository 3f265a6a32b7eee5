"""The derivatives of the segments' softmax and log-sum-exp, and of their gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradops._core.rules import Arguments, Derivative, Framework
from gradops._rules.arithmetic import plus, times, wide
from gradops._rules.nonlinear import through


def with_count(at: Arguments, shape: Any) -> Arguments:
    """``shape`` has a slice for each segment."""
    return {"num_segments": shape[at["axis"]] if at["offsets"] is None else None}


def counting_segments(saved: Arguments) -> Arguments:
    return with_count(saved, saved["out_grad_shape"])


def _spread(ops: Framework, sums: Any, like: Any, at: Arguments) -> Any:
    return ops.run("segment_sum_grad", sums, at | {"x_shape": tuple(np.shape(like))})


def _dots(ops: Framework, x: Any, y: Any, at: Arguments) -> Any:
    """For each entry, the sum of the products in its segment."""
    return _spread(ops, ops.run("segment_sum", times(ops, x, y), at), x, at)


def _through_softmax(ops: Framework, u: Any, y: Any, at: Arguments) -> Any:
    """The Jacobian is symmetric."""
    return ops.run("segment_softmax_grad", wide(ops, u), at | {"y": y})


SOFTMAX = through(
    "segment_softmax_grad", lambda ops, t, at: _through_softmax(ops, t[0], at["y"], at), keeps="y"
)


def _change_of_y(ops: Framework, u: Any, at: Arguments, is_adjoint: bool) -> Any:
    """The gradient is ``y * (g - dots(g, y))``."""
    g, y = wide(ops, at["out_grad"]), at["y"]
    own, other = (g, y) if is_adjoint else (y, g)
    return times(ops, u, g - _dots(ops, g, y, at)) - times(ops, own, _dots(ops, u, other, at))


def _softmax_grad_backward(ops: Framework, u: Any, at: Arguments, wanted: Sequence[bool]) -> Any:
    return (
        _through_softmax(ops, u, at["y"], at) if wanted[0] else None,
        _change_of_y(ops, u, at, True) if wanted[1] else None,
    )


def _softmax_grad_tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
    g, y = tangents
    return plus(
        None if g is None else _through_softmax(ops, g, at["y"], at),
        None if y is None else _change_of_y(ops, y, at, False),
    )


SOFTMAX_GRAD = Derivative(
    ("out_grad", "y"), _softmax_grad_backward, _softmax_grad_tangent, ("out_grad", "y")
)


def _weights(ops: Framework, at: Arguments) -> Any:
    return ops.run("segment_softmax", wide(ops, at["x"]), at)


def _weighted_sum(ops: Framework, u: Any, at: Arguments) -> Any:
    return ops.run("segment_sum", times(ops, _weights(ops, at), u), at)


def _curvature(ops: Framework, u: Any, at: Arguments) -> Any:
    change = _through_softmax(ops, u, _weights(ops, at), at)
    return times(ops, _spread(ops, at["out_grad"], u, at), change)


def _logsumexp_grad_backward(ops: Framework, u: Any, at: Arguments, wanted: Sequence[bool]) -> Any:
    at = at | with_count(at, np.shape(at["out_grad"]))
    return (
        _weighted_sum(ops, u, at) if wanted[0] else None,
        _curvature(ops, u, at) if wanted[1] else None,
    )


def _logsumexp_grad_tangent(ops: Framework, tangents: Sequence[Any], at: Arguments) -> Any:
    (g, x), at = tangents, at | with_count(at, np.shape(at["out_grad"]))
    return plus(
        None if g is None else ops.run("segment_logsumexp_grad", wide(ops, g), at),
        None if x is None else _curvature(ops, x, at),
    )


LOGSUMEXP = through("segment_logsumexp_grad", lambda ops, t, at: _weighted_sum(ops, t[0], at))
LOGSUMEXP_GRAD = Derivative(
    ("out_grad", "x"), _logsumexp_grad_backward, _logsumexp_grad_tangent, ("out_grad", "x")
)
