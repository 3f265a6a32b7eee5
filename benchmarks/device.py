"""What only an OpenCL device has: the cost of getting there, and a memory of its own."""

import importlib
from functools import partial

import gradops

from .case import Case
from .contest import Contest
from .libraries import Gradops, pieces_of
from .memory import GROWTH, MIB, TIME_GROWTH_LIMIT, allowance
from .problem import Problem
from .results import Goal, Record

CPU = "gradops on the CPU"


def transfers(contest: Contest, case: Case, record: Record) -> None:
    """NumPy arrays in and out, beside the same call on the CPU and on arrays that stay."""
    problem = Problem(case, on_gpu=True)
    record.peers["with the arrays on the device"] = contest.time(contest.checked_call(problem)[0])
    call = problem.gradops_call(Gradops())
    problem.check(Gradops(), call())
    record.seconds = contest.time(call)
    with gradops.device("cpu"):
        record.peers[CPU] = contest.time(call)
    record.fastest = CPU


def memory(contest: Contest, case: Case, record: Record) -> None:
    """All that a call with out= allocates ends up in the pool, which starts empty."""
    pool = importlib.import_module("gradops._opencl.memory").pool_for(contest.ours.queue.device)
    seconds = []
    for label, sized in (("", case), (f" at {GROWTH}x", case.scaled(GROWTH))):
        problem = Problem(sized, on_gpu=True)
        call, result = contest.checked_call(problem)
        call = partial(call, out=call.keywords["x"] if case.in_place else result)
        gradops.empty_cache()
        call()
        allowed = allowance(sized, problem.arguments, pieces_of(result))
        record.goals.append(Goal(f"extra MiB{label}", pool.held / MIB, allowed / MIB))
        seconds.append(contest.time(call))
    record.seconds = seconds[0]
    growth = seconds[1] / seconds[0]
    record.goals.append(Goal(f"growth in time at {GROWTH}x", growth, TIME_GROWTH_LIMIT))
