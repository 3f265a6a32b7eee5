"""Operations on segments and on bags, for a batch of samples."""

import math
from typing import Any

from gradops._core.checks import check_axis, check_rank, check_same_shape
from gradops._core.layout import splice
from gradops._core.rules import Arguments, Batch, Batching
from gradops._rules.joining import joined, joined_index, joined_offsets, parted


def _joined_segments(batch: Batch, name: str, entries: int, count: Any) -> tuple[Arguments, int]:
    """The arguments that give the segments of all samples, and how many each has."""
    if batch.arguments["offsets"] is not None:
        return {"offsets": joined_offsets(batch, entries)}, batch.shape("offsets")[0] - 1
    check_rank(batch.op, name, batch.shape(name), 1)
    index = joined_index(batch, count, False, name)
    return {name: index, "num_segments": batch.size * count}, count


def segmented(*entries: str, table: str | None = None, reduces: bool = False) -> Batching:
    """The arrays named ``entries`` have a slice for each entry, and ``table`` for each segment."""
    names = [*entries, table] if table else list(entries)

    def rule(batch: Batch) -> Any:
        given, arrays = batch.arguments, {name: batch.whole(name) for name in names}
        axis = check_axis(batch.op, given["axis"], len(batch.shape(names[0])))
        shape = batch.shape(entries[0]) if entries else given["x_shape"]
        if "index" not in batch.varying and "offsets" not in batch.varying:
            return batch.run(**arrays, axis=axis + 1, x_shape=shape and (batch.size, *shape))
        length = shape[axis] if shape else batch.shape("index")[0]
        count = batch.shape(table)[axis] if table else given["num_segments"]
        form, count = _joined_segments(batch, "index", length, count)
        arrays = {name: joined(batch, each, axis) for name, each in arrays.items()}
        x_shape = shape and splice(tuple(shape), axis, batch.size * length)
        result = batch.run(**arrays, **form, axis=axis, x_shape=x_shape)
        return parted(batch, result, axis, count if reduces else length)

    return rule


def _with_own_tables(batch: Batch, length: int) -> Arguments:
    """All padding takes the first sample's row."""
    index, padding = joined_index(batch, length, True), batch.arguments["padding_idx"]
    if padding is not None:
        padding = range(length)[padding]
        is_padding = (index % length == padding) & (index < batch.size * length)
        index = batch.ops.xp.where(is_padding, padding, index)
    table = joined(batch, batch.whole("table"), 0)
    return {"table": table, "index": index, "padding_idx": padding if batch.size else None}


def bags(batch: Batch) -> Any:
    given, xp, shape = batch.arguments, batch.ops.xp, batch.shape("index")
    (length, width), needs = batch.shape("table"), given.get("needs", (False, False))
    has_own_tables = "table" in batch.varying or needs[0]
    changes = _with_own_tables(batch, length) if has_own_tables else {"index": batch.whole("index")}
    changes["index"] = xp.reshape(changes["index"], (batch.size * shape[0], *shape[1:]))
    count = shape[0]
    if given["offsets"] is not None or given["segments"] is not None:
        form, count = _joined_segments(batch, "segments", math.prod(shape), given["num_segments"])
        changes |= form
    for name, expected in [("weights", shape), ("out_grad", (count, width))]:
        if given.get(name) is not None:
            check_same_shape(batch.op, name, batch.shape(name), expected)
            changes[name] = joined(batch, batch.whole(name), 0)
    results = batch.run(**changes)
    if "needs" not in given:
        return batch.reshaped(results, (count, width))
    wanted = [x for x, needed in zip(("table", "weights"), needs, strict=True) if needed]
    return [batch.reshaped(x, batch.shape(k)) for x, k in zip(results, wanted, strict=False)]
