"""No kernel acts on memory that nothing has written, as Oclgrind's --uninitialized sees it.

That check cannot follow `frexp`, so the products and recurrences are left out.
"""

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from support import every_kernel, variants
from support.opinfo import Compare
from support.twins import OPINFO

import gradops
from gradops._gpu import sort
from gradops._opencl.commands import Commands
from gradops._opencl.memory import pool_for
from slow.oclgrind.test_kernels import take_report

KEPT = []


@pytest.fixture(autouse=True)
def around_the_blind_spots(monkeypatch):
    """It does not count a fill as a write, and keeps its notes on a buffer that has been freed."""
    pool = pool_for(variants.best_device().queue.device)
    fresh = pool.fresh

    def write(commands, buffer, start, size, pattern, after):
        values = np.tile(pattern, size // pattern.nbytes)
        return cl.enqueue_copy(commands._queue, buffer, values, dst_offset=start)

    monkeypatch.setattr(Commands, "fill", write)
    monkeypatch.setattr(pool, "cap", 0)
    monkeypatch.setattr(pool, "fresh", lambda *args: KEPT.append(fresh(*args)) or KEPT[-1])
    monkeypatch.setattr(sort, "PAIRS_OF_A_UNIT", 100**2)


def test_the_check_is_on(capfd):
    KEPT.append(pyopencl.array.empty(variants.best_device().queue, 8, np.float32))
    gradops.cumsum(KEPT[-1])
    assert "Uninitialized" in take_report(capfd)


@pytest.mark.parametrize("case", ["small", "large-short", "huge-rows"])
def test_every_other_operation(case, capfd):
    limits, calls = every_kernel.limits_and_calls(case)
    with variants.limited(**limits):
        for name, args, options in calls:
            if OPINFO[name].compare is not Compare.CHAIN and name != "cummin_grad":  # a recurrence
                getattr(gradops, name)(*args, **options)
                assert not take_report(capfd), name
