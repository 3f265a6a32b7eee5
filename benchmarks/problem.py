"""A case's data, its reference result, and the checks against that."""

from functools import partial
from typing import Any

import numpy as np

import gradops

from .case import Case
from .data import Array, Draw, Input, agrees, is_inexact
from .libraries import Gradops, Library, map_arrays, pieces_of
from .operations import ALL_OPERATIONS
from .operations.description import Arguments, Idiom

LARGE = 2**22  # elements
PEER_CHECK_LIMIT = 2**20  # larger results of peers are checked for shape and dtype alone
PEER_TOLERANCE = 1e-2


class WrongResultError(Exception):
    """A result is not the one expected."""


class Problem:
    """A case's data on the host, and the result that is expected of it."""

    def __init__(self, case: Case, on_gpu: bool) -> None:
        self.case = case
        self.operation = ALL_OPERATIONS[case.operation]
        self.arguments = self.operation.arguments(case, Draw(case))
        self.for_peers = {**self.arguments, **self.operation.saved(self.arguments)}
        self.hints = {**self.operation.hints(case, self.arguments), "case": case}
        self.dtype = np.dtype(case.dtype)
        if self.operation.widens_integers and not is_inexact(self.dtype):
            self.dtype = np.zeros(1, self.dtype).sum().dtype
        if on_gpu and case.elements > LARGE:
            # NumPy would take seconds. It checks the CPU back end, in the runs on the CPU.
            with gradops.device("cpu"):
                self.expected = pieces_of(self.gradops_call(Gradops())())
        else:
            self.expected = self._numpy_reference()

    def idioms(self, library: Library) -> list[Idiom]:
        return [idiom for idiom in self.operation.idioms if library.runs(idiom, self.case)]

    def gradops_call(self, ours: Gradops) -> "partial[Any]":
        return partial(getattr(gradops, self.operation.name), **ours.place(self.arguments))

    def place(self, peer: Library) -> Arguments:
        return {**peer.place(self.for_peers), **self.hints, "dtype": peer.dtype(self.dtype)}

    def _numpy_reference(self) -> list[Array]:
        widen = self.operation.rounds and is_inexact(self.dtype)
        wide = np.promote_types(self.dtype, np.float64) if widen else self.dtype

        def widened(value: Any) -> Any:
            if widen and isinstance(value, Input) and is_inexact(value.memory.dtype):
                return Input(value.memory.astype(wide, copy=False), value.layout)
            return value

        numpy = Library()
        placed = numpy.place({name: map_arrays(widened, v) for name, v in self.for_peers.items()})
        run = self.operation.reference or self.idioms(numpy)[0].run
        result = numpy.bind(run, {**placed, **self.hints, "dtype": wide})()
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
