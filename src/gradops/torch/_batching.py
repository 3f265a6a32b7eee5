"""An operator under ``vmap``: that of ``torch.func``, and the older one of ``is_grads_batched``."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from gradops._core.operation import Operation
from gradops._core.rules import Batch, Framework
from gradops.torch._fakes import named


def _raise_for_a_sample(batch: Batch) -> None:
    """Its error speaks of the shapes, axes and indices that the caller knows."""
    for i in range(batch.size):
        own = {name: batch.arguments[name] for name in batch.arguments if name in batch.varying}
        try:
            batch.run(**tree_map(lambda x, i=i: x[i], own))
        except (TypeError, ValueError, IndexError) as error:
            error.add_note(f"It is in sample {i} of a vmap.")
            raise error from None


def run_batch(
    ops: Framework, operation: Operation, size: int, axes: Sequence[Any], args: Sequence[Any]
) -> Any:
    """``axes`` tell where each argument has its samples. The results have them first."""

    def in_front(x: Any, axis: int | None) -> Any:
        return x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0)

    arguments, varying = named(operation, args), []
    for (name, value), axis in zip(arguments.items(), axes, strict=True):
        if name == "xs" or isinstance(axis, int):
            whole = tuple(map(in_front, value, axis)) if name == "xs" else in_front(value, axis)
            arguments[name] = whole
            varying.append(name)
    batch = Batch(ops, operation.name, size, arguments, varying)
    assert operation.batching
    try:
        result = operation.batching(batch)
    except (TypeError, ValueError, IndexError, RuntimeError):
        _raise_for_a_sample(batch)
        raise
    return result if isinstance(result, torch.Tensor) else list(result)


def run_older_batch(ops: Framework, operation: Operation, *args: Any) -> Any:
    """Its tensors tell neither their level nor their size, so the innermost is found by trial."""
    is_batched = torch._C._functorch.is_legacy_batchedtensor
    batched = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor) and is_batched(x)]

    def size_at(level: int, x: Any) -> int:
        return len(torch._remove_batch_dim(x, level, 0, 0)) if is_batched(x) else 0

    def innermost(x: Any) -> tuple[int, int]:
        """The depth of nesting is no help: a GPU's backward pass has a thread of its own."""
        level = 0
        while is_batched(x):
            x = torch._remove_batch_dim(x, level := level + 1, 1, 0)
        return level, len(x)

    level, size = max(map(innermost, batched))
    axes = tree_map(lambda x: 0 if torch.is_tensor(x) and size_at(level, x) else None, args)
    bare = tree_map_only(
        torch.Tensor,
        lambda x: torch._remove_batch_dim(x, level, size, 0) if size_at(level, x) else x,
        args,
    )
    result = run_batch(ops, operation, size, axes, bare)
    return tree_map(lambda x: torch._add_batch_dim(x, 0, level), result)
