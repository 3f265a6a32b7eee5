"""Scans and recurrences for a batch of samples."""

from typing import Any

from gradops._core import dtypes
from gradops._core.checks import check_axis, check_same_shape
from gradops._core.layout import scanned_shape, splice
from gradops._core.rules import Batch
from gradops._rules.arithmetic import wide
from gradops._rules.joining import joined, joined_offsets, parted


def scan(batch: Batch) -> Any:
    given = batch.arguments
    names = [name for name in ("out_grad", "x") if name in given]
    shape = batch.shape(names[-1]) if given.get("x_shape") is None else given["x_shape"]
    lanes = scanned_shape(shape, given["axis"])
    axis = check_axis(batch.op, given["axis"] or 0, len(lanes))
    if "out_grad" in given:
        check_same_shape(batch.op, "out_grad", batch.shape("out_grad") or (1,), lanes)
    arrays = {name: batch.whole(name, lanes) for name in names}
    if "offsets" in batch.varying:
        arrays = {name: joined(batch, each, axis) for name, each in arrays.items()}
        offsets = joined_offsets(batch, lanes[axis])
        result = batch.run(**arrays, axis=axis, offsets=offsets, x_shape=None)
        result = parted(batch, result, axis, lanes[axis])
    else:
        result = batch.run(**arrays, axis=axis + 1, x_shape=None)
    return batch.reshaped(result, shape) if "out_grad" in given else result


def _wanted(batch: Batch) -> list[str]:
    """The arguments that the results are shaped like."""
    given = batch.arguments
    if "b" in given:
        return ["b"]
    names = zip(("a", "h", "initial"), given["needs"], strict=True)
    return [name for name, needed in names if needed and given[name] is not None]


def _recur_packed(batch: Batch, arrays: dict[str, Any], axis: int, length: int) -> list[Any]:
    """For samples with their own offsets, which need a factor for every step, and so on."""
    ops, offsets, wanted = batch.ops, joined_offsets(batch, length), _wanted(batch)
    lengths = dict.fromkeys(arrays, length) | {"initial": batch.shape("offsets")[0] - 1}
    shapes = {name: (batch.size, *each.shape[1:]) for name, each in arrays.items()}
    full = {name: splice(shape, axis + 1, lengths[name]) for name, shape in shapes.items()}
    packed = {k: joined(batch, ops.xp.broadcast_to(x, full[k]), axis) for k, x in arrays.items()}
    is_summed = any(full[name] != shapes[name] for name in wanted)
    if is_summed:  # so that each sum is rounded once
        packed["out_grad"] = wide(ops, packed["out_grad"])
    results = batch.run(**packed, axis=axis, offsets=offsets)
    results = zip(wanted, [results] if "b" in arrays else results, strict=True)
    found = {name: parted(batch, each, axis, lengths[name]) for name, each in results}
    if is_summed:
        has_complex = any(ops.dtype(each).kind == "c" for each in arrays.values())
        dtype = dtypes.complex_if(has_complex, ops.dtype(arrays["out_grad"]))
        for name, each in found.items():
            own = dtype if ops.dtype(each).kind == "c" else dtypes.real_parts(dtype)[0]
            if full[name] != shapes[name]:
                each = ops.run("expand_grad", each, {"x_shape": shapes[name]})
            found[name] = ops.cast(each, own)
    return list(found.values())


def recurrence(batch: Batch) -> Any:
    given, wanted = batch.arguments, _wanted(batch)
    names: list[str] = ["b"] if "b" in given else ["out_grad", "h"]
    arrays = {name: batch.whole(name) for name in names}
    shape = batch.shape(next(iter(arrays)))
    axis = check_axis(batch.op, given["axis"], len(shape))
    segments = [] if given["offsets"] is None else [n - 1 for n in batch.shape("offsets")]
    for name, target in [("a", shape), ("initial", splice(shape, axis, *segments))]:
        if given[name] is not None:
            own = batch.aligned(name, target)
            # Each sample has its own gradient, even of what they share.
            full = batch.size if name in wanted else own.shape[0], *own.shape[1:]
            arrays[name] = batch.ops.xp.broadcast_to(own, full)
    if "offsets" in batch.varying:
        results = _recur_packed(batch, arrays, axis, shape[axis])
    else:
        results = batch.run(**arrays, axis=axis + 1)
        results = [results] if "b" in given else results
    results = [batch.reshaped(x, batch.shape(k)) for k, x in zip(wanted, results, strict=True)]
    return results[0] if "b" in given else results
