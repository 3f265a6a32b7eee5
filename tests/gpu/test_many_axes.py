"""Axes that cannot be merged, more than fit in the arguments that every device takes."""

import numpy as np
import pytest
from support.arrays import exact, factors, random_mask
from support.backends import BACKENDS

check = next(backend for backend in BACKENDS if backend.resident).check

HALF = (2, 1) * 7


def transposed(rank, dtype="float32"):
    return exact((2,) * rank, dtype).T


def calls():
    mask, many = random_mask(HALF), np.broadcast_to(exact((2, 1) * 13, "int8"), (2,) * 26)
    yield "sum", (exact((2,) * 16), tuple(range(0, 16, 2)))
    yield "sum", (transposed(14)[..., ::-1], (0, 5))
    yield "expand", (transposed(17), (2,) * 17)
    yield "expand", (many, many.shape)
    yield "stack", ([transposed(16)] * 5, 3)
    yield "masked_select", (exact(HALF[::-1]), mask)
    yield "masked_select_grad", (exact(mask.sum() * 2**7), mask, HALF[::-1])
    yield "linear_recurrence", (factors((2, 1) * 10), exact((2,) * 20), 9)
    yield "index_select", (transposed(14), np.array([1, 0, 1]))


@pytest.mark.parametrize(("name", "args"), list(calls()), ids=[name for name, _ in calls()])
def test_the_result_within_the_least_limit(queue, name, args, monkeypatch):
    from gradops._opencl.commands import Commands

    def measuring(commands, run, *rest):
        assert sum(len(each) if isinstance(each, bytes) else 8 for each in run.arguments) <= 1024
        return launch(commands, run, *rest)

    launch = Commands.launch
    monkeypatch.setattr(Commands, "launch", measuring)
    check(name, *args)
