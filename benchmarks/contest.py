"""One case, from its data to its record: check gradops, time it, then time every peer."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import timing
from .case import Case
from .floor import Floor
from .libraries import Call, Gradops, Library, cache_off, pieces_of
from .problem import LARGE, PEER_TOLERANCE, Problem
from .results import Goal, Record, noting_failure

HOPELESS = 2  # an idiom this many times slower than the best so far is not repeated
COLD_HOPELESS = 3  # and at this many, a large case's warm-up on the CPU stands as its time


@dataclass(frozen=True)
class Contest:
    ours: Gradops
    peers: Sequence[Library]
    floor: Floor
    budget: float  # seconds for each contestant

    def run(self, case: Case, record: Record) -> None:
        problem = Problem(case, self.ours.on_gpu)
        record.elements = case.elements
        call = self._time_gradops(problem, record)
        finalists: dict[str, Call] = {}
        for peer in self.peers:
            finalists |= self.time_peer(peer, problem, record)
        if finalists:
            self._time_final(call, finalists, record)
        self.judge(case, record)

    def checked_call(self, problem: Problem) -> tuple["partial[Any]", Any]:
        """gradops' call and its result, which is right."""
        call = problem.gradops_call(self.ours)
        result = self.ours.waiting(call)()
        problem.check(self.ours, result)
        timing.let_threads_idle()
        return call, result

    def time(self, call: Call) -> float:
        return timing.warm_median(self.ours.waiting(call), self.budget)

    def time_uncached(self, call: Call) -> float:
        with cache_off():  # a device's cache is emptied instead
            call()
            return timing.median(call, self.budget, before=self.ours.release)

    def _time_gradops(self, problem: Problem, record: Record) -> Call:
        call, result = self.checked_call(problem)
        record.with_out = self.time(partial(call, out=result))
        del result
        record.seconds = self.time(call)
        record.uncached = self.time_uncached(self.ours.waiting(call))
        read = problem.operation.bytes_read(problem.case, problem.arguments)
        written = sum(piece.nbytes for piece in problem.expected)
        record.bytes_moved = read + written
        if not problem.case.microsecond_limit:  # a tiny call is all overhead
            record.floor = self.floor.seconds(read, written)
        self.ours.release()
        return call

    def _time_final(self, ours: Call, finalists: dict[str, Call], record: Record) -> None:
        """A shared processor's speed drifts, so gradops and its closest peers take turns."""
        best = min(record.peers[label] for label in finalists)
        close = [label for label in finalists if record.peers[label] < HOPELESS * best]
        ours()  # fills the result cache again
        record.seconds, *times = timing.in_turns(
            [ours, *map(finalists.__getitem__, close)], self.budget
        )
        record.peers.update(zip(close, times, strict=True))
        record.fastest = min(finalists, key=record.peers.__getitem__)
        self.ours.release()

    def time_peer(self, peer: Library, problem: Problem, record: Record) -> dict[str, Call]:
        """Returns the idioms that count, on the CPU; a GPU has no room for all their arrays."""
        case, calls = problem.case, {}
        idioms = {f"{peer.name} {idiom.name}": idiom for idiom in problem.idioms(peer)}
        if case.rivals_alone:
            idioms = {label: idiom for label, idiom in idioms.items() if case.counts(label)}
        if not idioms:
            return {}
        with noting_failure(record.peer_notes, peer.name):
            placed = problem.place(peer)
            for label, idiom in idioms.items():
                with noting_failure(record.peer_notes, label):
                    calls[label] = self._time_idiom(
                        peer, label, peer.bind(idiom.run, placed), problem, record
                    )
                if peer.on_gpu or not case.counts(label):
                    calls.pop(label, None)
            del placed
            peer.release()
        return calls

    def _time_idiom(
        self, peer: Library, label: str, bound: Call, problem: Problem, record: Record
    ) -> Call:
        best = record.peers[record.fastest] if record.fastest else math.inf
        timing.let_threads_idle()
        call = peer.waiting(bound)
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        if not problem.peer_is_accurate(peer, result):
            record.peer_notes[label] = f"off by more than {PEER_TOLERANCE:.0%}"
        contiguous = all(map(peer.is_contiguous, pieces_of(result)))
        del result
        if not contiguous:
            call = peer.waiting(lambda: [peer.contiguous(piece) for piece in pieces_of(bound())])
            seconds = timing.once(call)
        if peer.on_gpu:
            seconds = timing.median(call, self.budget, hopeless=HOPELESS * best)
        elif problem.case.elements <= LARGE or seconds < COLD_HOPELESS * best:
            seconds = timing.median(call, self.budget / timing.ROUNDS, hopeless=0)
        record.peers[label] = seconds
        if problem.case.counts(label) and seconds < best:
            record.fastest = label
        return call

    def judge(self, case: Case, record: Record) -> None:
        assert record.seconds
        if case.target and record.ratio:
            what, ratio = "ratio", record.ratio
            if case.allows_views and self.ours.queue:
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
        array: Any = type(whole)
        view = partial(array, whole.queue, (2, 2), whole.dtype, data=whole.base_data)
        offsets = range(0, whole.nbytes, whole.strides[0])
        return timing.warm_median(lambda: [view(offset=offset) for offset in offsets], self.budget)
