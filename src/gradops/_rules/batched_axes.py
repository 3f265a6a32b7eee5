"""Reductions, broadcasts and stacks for a batch of samples, which only have to count axes anew."""

from typing import Any

from gradops._core.checks import check_axes, check_axis, check_broadcasts
from gradops._core.layout import expanded_shape
from gradops._core.rules import Batch
from gradops._core.view import Shape


def _axes(batch: Batch, shape: Shape) -> Shape:
    axis = batch.arguments.get("axis")
    if not shape and not batch.op.startswith("mean") and axis in (0, -1):
        return ()  # NumPy lets a scalar have one axis
    return tuple([each + 1 for each in check_axes(batch.op, axis, len(shape))])


def reduction(batch: Batch) -> Any:
    op = batch.op.replace("_all", "")
    return batch._replace(op=op).run(axis=_axes(batch, batch.shape("x")))


def reduction_grad(batch: Batch) -> Any:
    op, shape = batch.op.replace("_all", ""), tuple(batch.arguments["x_shape"])
    g = batch.whole("out_grad", None if op == batch.op else ())
    x_shape, axes = (batch.size, *shape), _axes(batch, shape)
    return batch._replace(op=op).run(out_grad=g, x_shape=x_shape, axis=axes)


def extreme_grad(batch: Batch) -> Any:
    arrays = {name: batch.whole(name) for name in ("out_grad", "x")}
    return batch.run(**arrays, axis=_axes(batch, batch.shape("x")))


def expand(batch: Batch) -> Any:
    shape = expanded_shape(batch.shape("x"), batch.arguments["shape"])
    if any(n < 0 for n in shape):
        raise ValueError(f"{batch.op}: shape is {shape}, expected no negative length")
    return batch.run(x=batch.aligned("x", shape), shape=(batch.size, *shape))


def expand_grad(batch: Batch) -> Any:
    shape = tuple(batch.arguments["x_shape"])
    kept = check_broadcasts(batch.op, "x_shape", shape, batch.shape("out_grad"))
    return batch.reshaped(batch.run(x_shape=(batch.size, *kept)), shape)


def stack(batch: Batch) -> Any:
    """Every piece has the samples' axis."""
    rank = batch.arguments["xs"][0].ndim - (batch.op == "concat")
    return batch.run(axis=check_axis(batch.op, batch.arguments["axis"], rank) + 1)


def unstack(batch: Batch) -> Any:
    return batch.run(axis=check_axis(batch.op, batch.arguments["axis"], len(batch.shape("x"))) + 1)
