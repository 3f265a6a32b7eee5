"""One case, from its data to its record: check gradops, time it, then time every peer."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gradops

from . import timing
from .case import Case
from .data import Array, Draw, Input, agrees, is_inexact
from .floor import Floor
from .libraries import Call, Gradops, Library, map_arrays, pieces_of
from .operations import OPERATIONS
from .operations.description import Arguments, Idiom
from .results import Goal, Record

HOPELESS = 2  # an idiom this many times slower than the best so far is not repeated
COLD_HOPELESS = 3  # nor even run warm, on the CPU, where a first call costs little more
COLD_ALLOWANCE = 0.05  # seconds that such a first call may spend on loading code
NUMPY_REFERENCE_LIMIT = 2**22  # for larger GPU cases, gradops' CPU back end is the reference
PEER_CHECK_LIMIT = 2**20  # larger results of peers are checked for shape and dtype alone
PEER_TOLERANCE = 1e-2


class WrongResultError(Exception):
    """A result is not the one expected."""


class Problem:
    """A case's data on the host, and the result that is expected of it."""

    def __init__(self, case: Case, on_gpu: bool) -> None:
        self.case = case
        self.operation = OPERATIONS[case.operation]
        self.arguments = self.operation.arguments(case, Draw(case))
        self.hints = {**self.operation.hints(case, self.arguments), "case": case}
        self.dtype = np.dtype(case.dtype)
        if self.operation.widens_integers and not is_inexact(self.dtype):
            self.dtype = np.zeros(1, self.dtype).sum().dtype
        if on_gpu and case.elements > NUMPY_REFERENCE_LIMIT:
            with gradops.device("cpu"):
                self.expected = pieces_of(self.gradops_call(Gradops())())
        else:
            self.expected = self._numpy_reference()

    def idioms(self, library: Library) -> list[Idiom]:
        return [
            idiom
            for idiom in self.operation.idioms
            if library.name in idiom.libraries.split() and idiom.when(self.case, library.on_gpu)
        ]

    def gradops_call(self, ours: Gradops) -> "partial[Any]":
        return partial(getattr(gradops, self.operation.name), **ours.place(self.arguments))

    def place(self, peer: Library) -> Arguments:
        return {**peer.place(self.arguments), **self.hints, "dtype": peer.dtype(self.dtype)}

    def _numpy_reference(self) -> list[Array]:
        widen = self.operation.rounds and is_inexact(self.dtype)
        wide = np.promote_types(self.dtype, np.float64) if widen else self.dtype

        def widened(value: Any) -> Any:
            if widen and isinstance(value, Input) and is_inexact(value.memory.dtype):
                return Input(value.memory.astype(wide, copy=False), value.layout)
            return value

        numpy = Library()
        placed = numpy.place({name: map_arrays(widened, v) for name, v in self.arguments.items()})
        result = numpy.bind(self.idioms(numpy)[0].run, {**placed, **self.hints, "dtype": wide})()
        return [np.asarray(piece, self.dtype, order="C") for piece in pieces_of(result)]

    def check(self, ours: Gradops, result: Any) -> None:
        for piece, expected in zip(pieces_of(result), self.expected, strict=True):
            if not agrees(ours.download(piece), expected):
                raise WrongResultError("it differs from the reference")

    def peer_is_accurate(self, peer: Library, result: Any) -> bool:
        """A peer with other values still competes, but not one with another shape or dtype."""
        pairs = list(zip(pieces_of(result), self.expected, strict=True))
        for piece, expected in pairs:
            if tuple(piece.shape) != expected.shape or piece.dtype != peer.dtype(expected.dtype):
                raise WrongResultError(f"it gives {piece.dtype} of shape {tuple(piece.shape)}")
        return self.case.elements > PEER_CHECK_LIMIT or all(
            agrees(peer.download(piece), expected, PEER_TOLERANCE) for piece, expected in pairs
        )


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


@contextmanager
def _noting_failure(record: Record, label: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        record.peer_notes[label] = describe(error)


@dataclass(frozen=True)
class Contest:
    ours: Gradops
    peers: Sequence[Library]
    floor: Floor
    budget: float  # seconds for each contestant

    def run(self, case: Case, record: Record) -> None:
        problem = Problem(case, self.ours.on_gpu)
        self._time_gradops(problem, record)
        for peer in self.peers:
            self.time_peer(peer, problem, record)
        self._judge(case, record)

    def checked_call(self, problem: Problem) -> tuple["partial[Any]", Any]:
        """gradops' call and its result, which is right."""
        call = problem.gradops_call(self.ours)
        result = self.ours.waiting(call)()
        problem.check(self.ours, result)
        timing.let_threads_idle()
        return call, result

    def time(self, call: Call) -> float:
        return timing.warm_median(self.ours.waiting(call), self.budget)

    def _time_gradops(self, problem: Problem, record: Record) -> None:
        call, result = self.checked_call(problem)
        record.with_out = self.time(partial(call, out=result))
        del result
        record.seconds = self.time(call)
        record.uncached = timing.median(
            self.ours.waiting(call), self.budget, before=self.ours.release
        )
        read = problem.operation.bytes_read(problem.case, problem.arguments)
        written = sum(piece.nbytes for piece in problem.expected)
        record.bytes_moved = read + written
        record.floor = self.floor.seconds(read, written)
        del call
        self.ours.release()

    def time_peer(self, peer: Library, problem: Problem, record: Record) -> None:
        case = problem.case
        idioms = {f"{peer.name} {idiom.name}": idiom for idiom in problem.idioms(peer)}
        if case.rivals_alone:
            idioms = {label: idiom for label, idiom in idioms.items() if case.counts(label)}
        if not idioms:
            return
        with _noting_failure(record, peer.name):
            placed = problem.place(peer)
            for label, idiom in idioms.items():
                with _noting_failure(record, label):
                    self._time_idiom(peer, label, peer.bind(idiom.run, placed), problem, record)
            del placed
            peer.release()

    def _time_idiom(
        self, peer: Library, label: str, bound: Call, problem: Problem, record: Record
    ) -> None:
        best = record.peers[record.fastest] if record.fastest else math.inf
        timing.let_threads_idle()
        call = peer.waiting(bound)
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        if not problem.peer_is_accurate(peer, result):
            record.peer_notes[label] = f"off by more than {PEER_TOLERANCE:.0%}"
        if not all(map(peer.is_contiguous, pieces_of(result))):
            call = peer.waiting(lambda: [peer.contiguous(piece) for piece in pieces_of(bound())])
        del result
        if peer.on_gpu or seconds < COLD_HOPELESS * best + COLD_ALLOWANCE:
            seconds = timing.median(call, self.budget, hopeless=HOPELESS * best)
        record.peers[label] = seconds
        if problem.case.counts(label) and seconds < best:
            record.fastest = label

    def _judge(self, case: Case, record: Record) -> None:
        assert record.seconds
        if case.target and record.ratio:
            what, ratio = "ratio", record.ratio
            if case.allows_views:
                what = "ratio, views allowed for"
                ratio += self._time_views(case.length) / record.seconds
            record.goals.append(Goal(what, ratio, case.target, at_least=True))
        if case.floor_limit and record.floors:
            record.goals.append(Goal("floors", record.floors, case.floor_limit))
        if case.microsecond_limit:
            record.goals.append(Goal("µs", record.seconds * 1e6, case.microsecond_limit))

    def _time_views(self, count: int) -> float:
        """By PyOpenCL's constructor, which is quicker than indexing."""
        whole = self.ours.upload(np.zeros((count, 2, 2), np.float32))
        view = partial(type(whole), whole.queue, (2, 2), whole.dtype, data=whole.base_data)
        offsets = range(0, whole.nbytes, whole.strides[0])
        return timing.warm_median(lambda: [view(offset=offset) for offset in offsets], self.budget)
