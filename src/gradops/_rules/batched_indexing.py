"""Gathers, scatters and selections for a batch of samples."""

import math
from typing import Any

from gradops._core.checks import (
    check_axis,
    check_mask_dtype,
    check_mask_shape,
    check_rank,
    check_same_shape,
)
from gradops._core.layout import pad_rank, shape_along, splice
from gradops._core.rules import Batch, Batching
from gradops._core.view import Shape
from gradops._rules.joining import joined, joined_index, parted


def indexed(table: str | None, entries: str | None, *, gathers: bool) -> Batching:
    """The index points into the array named ``table``, and labels the one named ``entries``.

    The result is like the entries if the operation ``gathers``, and otherwise like the table.
    """

    def rule(batch: Batch) -> Any:
        shape = batch.shape(table) if table else tuple(batch.arguments["x_shape"])
        lanes, index = shape or (1,), batch.shape("index")
        axis = check_axis(batch.op, batch.arguments["axis"], len(lanes))
        taken, arrays = splice(lanes, axis, *index), {}
        if table:
            arrays[table] = batch.whole(table, lanes)
        if entries:
            check_same_shape(batch.op, entries, batch.shape(entries), taken)
            arrays[entries] = batch.whole(entries)
        if "index" not in batch.varying:
            result = batch.run(**arrays, axis=axis + 1, x_shape=(batch.size, *lanes))
            return batch.reshaped(result, taken if gathers else shape)
        length, count = lanes[axis], math.prod(index)
        if entries:
            arrays[entries] = batch.whole(entries, splice(lanes, axis, count))
        result = batch.run(
            **{name: joined(batch, each, axis) for name, each in arrays.items()},
            index=joined_index(batch, length, True),
            axis=axis,
            x_shape=splice(lanes, axis, batch.size * length),
        )
        result = parted(batch, result, axis, count if gathers else length)
        return batch.reshaped(result, taken if gathers else shape)

    return rule


def index_select(batch: Batch) -> Any:
    if "x" in batch.varying:
        return indexed("x", None, gathers=True)(batch)
    # One table serves all, as in an embedding, and is not repeated.
    axis = check_axis(batch.op, batch.arguments["axis"], len(batch.shape("x")) or 1)
    return batch.ops.xp.moveaxis(batch.run(), axis, 0)


def along_axis(batch: Batch) -> Any:
    given, index = batch.arguments, batch.padded("index", len(batch.shape("index")))
    shape = batch.shape("x") if "x" in given else tuple(given["x_shape"])
    lanes = (math.prod(shape),) if given["axis"] is None else shape
    axis = check_axis(batch.op, given["axis"] or 0, len(lanes)) + 1
    if "x" in given:
        x = batch.ops.xp.reshape(given["x"], (batch.size if "x" in batch.varying else 1, *lanes))
        return batch.run(x=x, index=index, axis=axis)
    g, x_shape = batch.whole("out_grad"), (batch.size, *lanes)
    return batch.reshaped(batch.run(out_grad=g, index=index, x_shape=x_shape, axis=axis), shape)


def put(batch: Batch) -> Any:
    given, shape, index = batch.arguments, batch.shape("x"), batch.shape("index")
    lanes = (math.prod(shape),) if given["axis"] is None else shape
    axis = check_axis(batch.op, given["axis"] or 0, len(lanes))
    value = batch.aligned("value", shape_along(lanes, index, axis))
    value = batch.ops.xp.broadcast_to(value, (batch.size, *value.shape[1:]))
    arrays = {name: batch.whole(name, lanes) for name in ("out_grad", "x") if name in given}
    found = batch.run(**arrays, index=batch.padded("index", len(index)), value=value, axis=axis + 1)
    if "needs" not in given:
        return batch.reshaped(found, shape)
    wanted = [name for name, needed in zip(("x", "value"), given["needs"], strict=True) if needed]
    return [batch.reshaped(x, batch.shape(name)) for x, name in zip(found, wanted, strict=True)]


def masked_scatter(batch: Batch) -> Any:
    """If one sample's mask has the wrong count, so does that of all."""
    shape, mask = batch.shape("x"), batch.aligned("mask", batch.shape("x"))
    check_rank(batch.op, "value", batch.shape("value"), 1)
    check_mask_dtype(batch.op, batch.ops.dtype(mask))
    if "mask" in batch.varying:
        (length,), flags = batch.shape("value"), _flattened(batch, "mask", shape) != 0
        is_wrong = (flags.sum(1) != length).sum() != 0
        mask = batch.reshaped(batch.ops.xp.where(is_wrong, length == 0, flags), shape)
    return batch.run(x=batch.whole("x"), mask=mask, value=joined(batch, batch.whole("value"), 0))


def _mask_shape(batch: Batch, x_shape: Shape) -> Shape:
    """What a sample's mask and ``x`` broadcast to."""
    mask, size = batch.shape("mask"), batch.arguments["size"]
    if size is None and "mask" in batch.varying:
        raise ValueError(
            f"{batch.op}: under vmap each sample has its own mask, so the results would differ in "
            "length; expected a size"
        )
    check_mask_dtype(batch.op, batch.ops.dtype(batch.arguments["mask"]))
    return check_mask_shape(batch.op, mask, x_shape)


def _flattened(batch: Batch, name: str, shape: Shape) -> Any:
    whole = batch.ops.xp.broadcast_to(batch.padded(name, len(shape)), (batch.size, *shape))
    return batch.reshaped(whole, (math.prod(shape),))


def _even_mask(batch: Batch, shape: Shape) -> tuple[Any, Any]:
    """Rows that each select exactly ``size``, with so many further columns, and their padding."""
    xp, size = batch.ops.xp, batch.arguments["size"]
    flags = _flattened(batch, "mask", shape) != 0
    is_padding = batch.ops.arange(size) >= flags.sum(1)[:, None]
    return xp.concatenate([flags & (flags.cumsum(1) <= size), is_padding], 1), is_padding


def masked_select(batch: Batch) -> Any:
    ops, size, shape = batch.ops, batch.arguments["size"], _mask_shape(batch, batch.shape("x"))
    if size is None:
        selected = batch.run(x=batch.padded("x", len(shape)))
        if batch.size:
            return batch.reshaped(selected, (selected.shape[0] // batch.size,))
        flags = ops.xp.broadcast_to(batch.arguments["mask"], shape) != 0
        return batch.reshaped(selected, (int(flags.sum()),))
    x, (mask, is_padding) = _flattened(batch, "x", shape), _even_mask(batch, shape)
    x = ops.xp.concatenate([x, ops.full((batch.size, size), 0, ops.dtype(x))], 1)
    selected = batch.run(x=x, mask=mask, size=batch.size * size + 1)  # the last is the fill value
    return ops.xp.where(is_padding, selected[-1], batch.reshaped(selected[:-1], (size,)))


def masked_select_grad(batch: Batch) -> Any:
    given, own = batch.arguments, tuple(batch.arguments["x_shape"])
    size, shape = given["size"], _mask_shape(batch, own)
    check_rank(batch.op, "out_grad", batch.shape("out_grad"), 1)
    g, x_shape = joined(batch, batch.whole("out_grad"), 0), (batch.size, *pad_rank(own, len(shape)))
    if size is None:
        return batch.reshaped(batch.run(out_grad=g, x_shape=x_shape), own)
    mask, _ = _even_mask(batch, shape)
    spread = batch.run(out_grad=g, mask=mask, x_shape=tuple(mask.shape), size=batch.size * size)
    spread = batch.reshaped(spread[:, : math.prod(shape)], shape)
    if x_shape[1:] != shape:
        spread = batch.ops.run("expand_grad", spread, {"x_shape": x_shape})
    return batch.reshaped(spread, own)
