"""Seeded random inputs, and the check of a result. Both are quick on arrays of a gibibyte."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .case import Case, Layout, Shape

Array = NDArray[Any]
T = TypeVar("T")

# Values and masks repeat after this many elements, which saves most of the time to draw them.
# It is a prime, so no shape lines up with it, and far longer than a branch predictor's memory.
PERIOD = 1_048_573
ZIPF_EXPONENT = 1.2


def _in_chunks(work: Callable[[slice], T], size: int) -> list[T]:
    chunks = [slice(start, min(start + PERIOD, size)) for start in range(0, size, PERIOD)]
    if len(chunks) <= 1:
        return [work(chunk) for chunk in chunks]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(work, chunks))


def is_inexact(dtype: Any) -> bool:
    return np.dtype(dtype).kind not in "biu"


@dataclass(frozen=True)
class Input:
    """An array argument, as contiguous memory and the way in which it is viewed."""

    memory: Array
    layout: Layout = "C"

    @property
    def array(self) -> Array:
        if self.layout == "strided":
            return self.memory[..., ::2]
        return self.memory.T if self.layout == "fortran" else self.memory

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes // (2 if self.layout == "strided" else 1)


@dataclass(frozen=True)
class Prepared(Input):
    """An index that gradops gets as an `Index` of this size."""

    size: int = 0


class Draw:
    """The random inputs of one case."""

    def __init__(self, case: Case, seed: int = 0) -> None:
        self._case = case
        self._random = np.random.default_rng(seed)

    def values(self, shape: Shape, low: float = 0, high: float = 1) -> Input:
        """Non-negative, so that no sum cancels and every result has a relative tolerance."""
        dtype = np.dtype(self._case.dtype)

        def block(size: int) -> Array:
            if not is_inexact(dtype):
                return self._random.integers(2 if dtype.kind == "b" else 100, size=size)
            real = self._random.uniform(low, high, size)
            if dtype.kind != "c":
                return real
            return real + 1j * self._random.uniform(0, high - low, size)  # so products stay finite

        layout = self._case.layout if shape else "C"
        if layout == "fortran":
            shape = shape[::-1]
        elif layout == "strided":
            shape = (*shape[:-1], 2 * shape[-1])
        return Input(_repeated(block, shape, dtype), layout)

    def mask(self, shape: Shape) -> Input:
        def block(size: int) -> Array:
            return self._random.permutation(size) < math.ceil(self._case.density * size)

        if self._case.layout == "fortran":
            return Input(_repeated(block, shape[::-1], np.dtype(bool)), "fortran")
        return Input(_repeated(block, shape, np.dtype(bool)))

    def index(self) -> Input:
        length, count = self._case.length, self._case.index_count
        if self._case.skew == "uniform":
            return Input(self._random.integers(length, size=count))
        if self._case.skew == "zipf":
            return Input((self._random.zipf(ZIPF_EXPONENT, count) - 1) % length)
        return Input(np.full(count, length // 2))

    def lane_indices(self) -> Input:
        """An index for each element."""
        case = self._case
        draw = partial(self._random.integers, 0, case.length)
        return Input(_repeated(draw, case.with_length(case.index_count), np.dtype(np.int64)))

    def offsets(self, mean_length: int) -> Input:
        length = self._case.length
        cuts = self._random.integers(length + 1, size=max(0, length // mean_length - 1))
        return Input(np.concatenate([[0], np.sort(cuts), [length]]))


def _repeated(draw: Callable[[int], Array], shape: Shape, dtype: np.dtype[Any]) -> Array:
    flat = np.empty(math.prod(shape), dtype)
    block = draw(min(flat.size, PERIOD)).astype(dtype)
    _in_chunks(lambda chunk: np.copyto(flat[chunk], block[: chunk.stop - chunk.start]), flat.size)
    return flat.reshape(shape)


def agrees(result: Array, expected: Array, tolerance: float = 1e-5) -> bool:
    """Whether they are equal: floats to `tolerance`, or to two roundings if that is more."""
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    flat, flat_expected = result.ravel(), expected.ravel()

    def chunk_agrees(chunk: slice) -> bool:
        ours, theirs = flat[chunk], flat_expected[chunk]
        if np.array_equal(ours.view(np.uint8), theirs.view(np.uint8)):
            return True
        if not is_inexact(result.dtype):
            return False
        limits = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
        wide = np.complex128 if result.dtype.kind == "c" else np.float64
        relative = max(tolerance, 2 * float(limits.eps))
        absolute = float(limits.smallest_subnormal)
        return np.allclose(ours.astype(wide), theirs.astype(wide), relative, absolute)

    return all(_in_chunks(chunk_agrees, flat.size))
