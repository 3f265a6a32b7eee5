"""A forward and a backward pass through gradops.torch, beside the same step in PyTorch's own."""

import importlib
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from timeit import Timer
from typing import Any

from gradops._adapters.functions import DERIVATIVES

from . import timing, working
from .case import Case
from .contest import Contest
from .results import Goal, Record
from .torch_forwards import Forward, forwards

LARGE = [
    Case("cumsum", (4096, 8192), 1),
    Case("cumsum", (4096, 8192), 0),
    Case("unstack", (2**22, 8), 1),
    Case("index_add", (2**18, 128), 0),
    Case("index_select", (2**18, 128), 0),
    Case("mean_all", (2**25,)),
    Case("masked_select", (2**25,)),
]
MEAN_TARGET, LEAST = 1.2, 0.4
MOST_OVERHEAD = 1.3  # times a Function that does nothing
CALLS = 50  # in one timing of a tiny step


def tiny_cases(on_gpu: bool) -> list[Case]:
    return [Case(name, (8, 8)) for name in DERIVATIVES if not name.endswith("_grad")]


def working_cases(on_gpu: bool) -> list[Case]:
    return [
        replace(case, operation=case.operation.removesuffix("_grad"), target=LEAST)
        for case in working.cases(on_gpu)
    ]


def _tensors(nested: Any) -> list[Any]:
    return [x for each in nested for x in _tensors(each)] if type(nested) is tuple else [nested]


class _Steps:
    """Each is a forward and a backward pass on the same tensors. gradops' have been checked."""

    def __init__(self, case: Case) -> None:
        self.torch, ops = map(importlib.import_module, ("torch", "gradops.torch"))
        self.torch.manual_seed(0)
        self.inputs, ours, theirs = forwards(self.torch, ops, case)
        results = ours(*self.inputs)
        self.cotangents = [
            self.torch.rand_like(y) for y in (results if type(results) is tuple else [results])
        ]
        del results
        self.ours = partial(self.step, ours)
        self.theirs = {f"torch {name}": partial(self.step, each) for name, each in theirs.items()}
        wide = [x.detach().double().requires_grad_() for x in self.inputs]
        results = next(iter(theirs.values()))(*wide)
        expected = results, self.torch.autograd.grad(results, wide, self.cotangents)
        for got, want in zip(*map(_tensors, (self.ours(), expected)), strict=True):
            slack = 1e-6 * want.abs().max().item() if want.numel() else 0
            self.torch.testing.assert_close(got, want.to(got.dtype), rtol=0, atol=slack)

    def step(self, forward: Forward) -> tuple[Any, Any]:
        results = forward(*self.inputs)
        return results, self.torch.autograd.grad(results, self.inputs, self.cotangents)

    def doing_nothing(self) -> Callable[[], object]:
        """With as many inputs and results, all of which are there already."""
        results, grads = self.ours()
        ready = [y.detach() for y in results] if type(results) is tuple else results.detach()

        class Nothing(self.torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, *inputs: Any) -> Any:
                return tuple([y.detach() for y in ready]) if type(ready) is list else ready.detach()

            @staticmethod
            def backward(ctx: Any, *cotangents: Any) -> Any:
                return grads

        return partial(self.step, Nothing.apply)


def _note(record: Record, steps: _Steps, times: Sequence[float]) -> None:
    record.seconds, *theirs = times
    record.peers = dict(zip(steps.theirs, theirs, strict=True))
    record.fastest = min(steps.theirs, key=record.peers.__getitem__)


def measure(contest: Contest, case: Case, record: Record) -> None:
    steps = _Steps(case)
    _note(record, steps, timing.in_turns([steps.ours, *steps.theirs.values()], contest.budget))
    record.uncached = contest.time_uncached(steps.ours)
    contest.judge(case, record)


def measure_tiny(contest: Contest, case: Case, record: Record) -> None:
    steps = _Steps(case)
    calls = [steps.doing_nothing(), steps.ours, *steps.theirs.values()]
    batches = [partial(Timer(call).timeit, CALLS) for call in calls]
    nothing, *times = [each / CALLS for each in timing.interleaved(batches, contest.budget)]
    _note(record, steps, times)
    record.goals.append(Goal("times an empty Function", times[0] / nothing, MOST_OVERHEAD))


def goals(records: Sequence[Record], on_gpu: bool) -> list[Goal]:
    found = []
    for cache, time in (("", "seconds"), ("uncached ", "uncached")):
        if ratios := [ratio for each in records if (ratio := each.ratio_to(getattr(each, time)))]:
            what = f"geometric mean of {len(ratios)} {cache}ratios"
            found += [
                Goal(what, statistics.geometric_mean(ratios), MEAN_TARGET, at_least=True),
                Goal(f"least {cache}ratio", min(ratios), LEAST, at_least=True),
            ]
    return found
