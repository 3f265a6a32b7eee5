"""What the CUDA runtime adds to the kernels: to a small call, to a large one, and to the first."""

import importlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from timeit import Timer
from unittest import mock

from gradops._ext.cuda.call import OPENED

import gradops

from . import cases, fixed, timing
from .case import Case
from .contest import Contest
from .libraries import Gradops, Torch, pieces_of
from .operations import public_operations
from .problem import Problem
from .results import Goal, Record, noting_failure

SMALL_SHAPE, MOST_SMALL = (64, 64), 2  # times PyTorch's own
MOST_LARGE = 1.05  # times OpenCL's
MOST_FIRST_SECONDS = 2
CALLS = 100
OPENCL = "gradops through OpenCL"


def small_cases(on_gpu: bool) -> list[Case]:
    return [Case(name, SMALL_SHAPE, 0) for name in public_operations()]


def _made_contiguous(call: Callable[[], object]) -> list[object]:
    return [piece.contiguous() for piece in pieces_of(call())]


def small(contest: Contest, case: Case, record: Record) -> None:
    """Calls follow one another, and only the last is waited for."""
    problem, torch = Problem(case, on_gpu=True), Torch(on_gpu=True)
    call, placed = contest.checked_call(problem)[0], problem.place(torch)

    def waited(batch: Callable[[], object]) -> Callable[[], float]:
        return partial(timing.once, torch.waiting(batch))

    batches = {"": waited(fixed.batch(call.func, call.keywords, CALLS))}
    for idiom in problem.idioms(torch):
        with noting_failure(record.peer_notes, label := f"torch {idiom.name}"):
            bound = torch.bind(idiom.run, placed)
            if not all(map(torch.is_contiguous, pieces_of(bound()))):
                bound = partial(_made_contiguous, bound)
            batches[label] = waited(partial(Timer(bound).timeit, CALLS))
    times = [each / CALLS for each in timing.interleaved(list(batches.values()), contest.budget)]
    record.seconds, record.peers = times[0], dict(zip(list(batches)[1:], times[1:], strict=True))
    if record.peers:
        record.fastest = min(record.peers, key=record.peers.__getitem__)
        record.goals.append(Goal("times PyTorch's", times[0] / min(times[1:]), MOST_SMALL))


def large_cases(on_gpu: bool) -> list[Case]:
    others = "cumprod", "logcumsumexp_grad", "linear_recurrence", "linear_recurrence_grad"
    rows = "segment_mean", "segment_max_grad", "take_along_axis"
    return [
        *cases.GPU_TABLE,
        *[Case(name, (64, 2048, 512), 1) for name in others],
        *[Case(name, (2**19, 128), 0) for name in rows],
    ]


def beside_opencl(contest: Contest, case: Case, record: Record) -> None:
    problem = Problem(case, on_gpu=True)
    through_cuda = contest.ours.waiting(contest.checked_call(problem)[0])
    with gradops.device("opencl"):
        ours = Gradops(on_gpu=True)
        through_opencl = ours.waiting(problem.gradops_call(ours))
    batches = [
        partial(timing.warm_median, call, contest.budget / 8)
        for call in (through_cuda, through_opencl)
    ]
    record.seconds, record.peers[OPENCL] = timing.interleaved(batches, contest.budget)
    record.fastest = OPENCL
    record.goals.append(Goal("times OpenCL's", record.seconds / record.peers[OPENCL], MOST_LARGE))
    ours.release()
    contest.ours.release()


def first_cases(on_gpu: bool) -> list[Case]:
    """The main operations, and those with the longest programs."""
    shape = (3, 5000, 5)
    slowest = "cumprod_grad", "linear_recurrence_grad"
    return [
        *[
            Case(name, (4096, 512), 0)
            for name in (*cases.MAIN_OPERATIONS, "index_add", "mean_grad")
        ],
        *[Case(name, shape, 1, dtype) for name in slowest for dtype in ("float32", "complex64")],
        *[Case(name, (2**22,)) for name in (*slowest, "logcumsumexp_grad", "segment_max_grad")],
    ]


def first_call(contest: Contest, case: Case, record: Record) -> None:
    call = contest.ours.waiting(Problem(case, on_gpu=True).gradops_call(contest.ours))
    compiler = importlib.import_module("gradops._cuda.compiler")
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, GRADOPS_KERNEL_CACHE=folder),
        mock.patch.dict(OPENED, clear=True),
        mock.patch.object(compiler, "OPTIONS", [*compiler.OPTIONS, "--no-cache"]),  # NVRTC's own
    ):
        record.seconds = timing.once(call)
    record.goals.append(Goal("seconds", record.seconds, MOST_FIRST_SECONDS))
