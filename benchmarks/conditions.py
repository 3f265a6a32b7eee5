"""gradops on the CPU under worse conditions: a lower SIMD level, or a core that is taken."""

import importlib
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import gradops

from .case import Case
from .contest import Contest
from .libraries import Library
from .problem import Problem
from .results import Goal, Record

LEVELS = ("portable", "avx2", "avx512")
AVX2_LIMIT = 1.5
BUSY_LIMIT = 3
SPIN = "print(flush=True)\nwhile True: pass"


def simd_levels(contest: Contest, case: Case, record: Record) -> None:
    kernels = importlib.import_module("gradops._cpu").kernels
    levels = [level for level in LEVELS if level in kernels.available_levels()]
    problem = Problem(case, on_gpu=False)
    seconds = {}
    try:
        for level in levels:
            kernels.use(level)
            seconds[level] = contest.time(contest.checked_call(problem)[0])
    finally:
        kernels.use(levels[-1])
    contest.time_peer(Library(), problem, record)
    record.seconds = seconds["portable"]
    if record.ratio:
        record.goals.append(Goal("portable, ratio to NumPy", record.ratio, 1, at_least=True))
    if "avx512" in seconds:
        record.goals.append(Goal("AVX2 ÷ AVX-512", seconds["avx2"] / seconds["avx512"], AVX2_LIMIT))


@contextmanager
def _spinning_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", SPIN], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield
        finally:
            process.kill()


def busy_core(contest: Contest, case: Case, record: Record) -> None:
    call, _ = contest.checked_call(Problem(case, on_gpu=False))
    gradops.set_num_threads(1)
    try:
        alone = contest.time(call)
    finally:
        gradops.set_num_threads(None)
    with _spinning_process():
        record.seconds = contest.time(call)
    record.goals.append(Goal("busy ÷ one idle thread", record.seconds / alone, BUSY_LIMIT))
