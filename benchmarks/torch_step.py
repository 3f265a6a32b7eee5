"""A forward and a backward pass through gradops.torch, beside the same step in PyTorch's own."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from . import timing
from .case import Case
from .contest import Contest
from .results import Record

_LARGE = [
    Case("cumsum", (4096, 8192), 1),
    Case("cumsum", (4096, 8192), 0),
    Case("unstack", (2**22, 8), 1),
    Case("index_add", (2**18, 128), 0),
    Case("index_select", (2**18, 128), 0),
    Case("mean_all", (2**25,)),
    Case("masked_select", (2**25,)),
]
CASES = [*_LARGE, replace(_LARGE[0], shape=(1024, 1024)), replace(_LARGE[0], shape=(8, 8))]

Forward = Callable[..., Any]


def _forwards(torch: Any, ops: Any, case: Case) -> tuple[Forward, Forward]:
    """Ours and PyTorch's, as functions of the inputs that get a gradient."""
    axis = case.axis
    match case.operation:
        case "cumsum":
            return lambda x: ops.cumsum(x, axis), lambda x: x.cumsum(axis)
        case "unstack":
            return lambda x: ops.unstack(x, axis), lambda x: torch.unbind_copy(x, axis)
        case "mean_all":
            return ops.mean_all, torch.mean
        case "masked_select":
            mask = torch.rand(case.shape) < case.density
            return lambda x: ops.masked_select(x, mask), lambda x: x.masked_select(mask)
    index = torch.randint(case.length, (case.length,))
    if case.operation == "index_add":
        return (
            lambda x, value: ops.index_add(x, index, value, axis=axis),
            lambda x, value: x.index_add(axis, index, value),
        )
    return lambda x: ops.index_select(x, index, axis=axis), lambda x: x.index_select(axis, index)


def measure(contest: Contest, case: Case, record: Record) -> None:
    torch, ops = map(importlib.import_module, ("torch", "gradops.torch"))
    torch.manual_seed(0)
    ours, theirs = _forwards(torch, ops, case)
    count = 2 if case.operation == "index_add" else 1
    inputs = [torch.rand(case.shape, requires_grad=True) for _ in range(count)]
    results = theirs(*inputs)
    cotangents = [torch.rand_like(y) for y in (results if type(results) is tuple else [results])]
    del results

    def step(forward: Forward) -> tuple[Any, Any]:
        results = forward(*inputs)
        return results, torch.autograd.grad(results, inputs, cotangents)

    torch.testing.assert_close(step(ours), step(theirs), rtol=1e-4, atol=0)
    timing.let_threads_idle()
    record.seconds = contest.time(partial(step, ours))
    timing.let_threads_idle()
    record.fastest = "torch"
    record.peers["torch"] = contest.time(partial(step, theirs))
