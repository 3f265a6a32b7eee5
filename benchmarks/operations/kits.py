"""Steps that the libraries spell differently, so that a formula need be written only once."""

from collections.abc import Callable
from typing import Any

from .description import Idiom, Run, When, anywhere, on_cpu


class Kit:
    """NumPy's and CuPy's spelling, for one call. `a` holds the operation's arguments."""

    def __init__(self, xp: Any, a: Any) -> None:
        self.xp, self.np, self.a, self.axis = xp, xp, a, a.axis

    def flip(self, x: Any) -> Any:
        return self.np.flip(x, (self.axis,))

    def cumsum_back(self, x: Any) -> Any:
        return self.flip(self.flip(x).cumsum(self.axis))

    def logcumsumexp_back(self, x: Any) -> Any:
        return self.flip(self.xp.logaddexp.accumulate(self.flip(x), self.axis))

    def cast(self, x: Any) -> Any:
        return x if x.dtype == self.a.dtype else x.astype(self.a.dtype)

    def take(self, x: Any, index: Any) -> Any:
        return x.take(index, self.axis)

    def at_least(self, x: Any, low: float) -> Any:
        return self.np.maximum(x, low)

    def along_axis(self, vector: Any) -> Any:
        return vector.reshape(-1, *[1] * (len(self.a.case.shape) - self.axis - 1))

    def counts(self) -> Any:
        """Of each segment, at least 1, to broadcast along the axis."""
        counts = self.xp.bincount(self.a.index, minlength=self.a.case.length)
        return self.along_axis(self.at_least(self.cast(counts), 1))

    def reduce_at(self, ufunc: Any, start: float, x: Any) -> Any:
        """By a flat index, which is ufunc.at's fast path."""
        case, arange = self.a.case, self.xp.arange
        out, places = self.xp.full(case.shape, start, x.dtype), self.a.index
        if case.inner > 1:
            places = (places[:, None] * case.inner + arange(case.inner)).ravel()
        if self.axis:
            places = (arange(0, out.size, case.length * case.inner)[:, None] + places).ravel()
        ufunc.at(out.ravel(), places, x.ravel())
        return out

    def segment_sum(self, x: Any) -> Any:
        return self.reduce_at(self.xp.add, 0, x)


class TorchKit(Kit):
    def logcumsumexp_back(self, x: Any) -> Any:
        return self.flip(self.flip(x).logcumsumexp(self.axis))

    def cast(self, x: Any) -> Any:
        return x.to(self.a.dtype)

    def take(self, x: Any, index: Any) -> Any:
        if x.ndim > 1 and self.a.case.inner == 1:  # quicker than index_select on the last axis
            return x.gather(self.axis, index.expand(*x.shape[:-1], -1))
        return x.index_select(self.axis, index)

    def at_least(self, x: Any, low: float) -> Any:
        return x.clamp(min=low)

    def spread_index(self, x: Any) -> Any:
        return self.along_axis(self.a.index).expand(x.shape)

    def segment_sum(self, x: Any) -> Any:
        return x.new_zeros(self.a.case.shape).scatter_add_(self.axis, self.spread_index(x), x)


class JaxKit(Kit):
    def __init__(self, xp: Any, a: Any) -> None:
        super().__init__(xp, a)
        self.np = xp.numpy

    def cumsum_back(self, x: Any) -> Any:
        return self.xp.lax.cumsum(x, self.axis, reverse=True)

    def logcumsumexp_back(self, x: Any) -> Any:
        return self.xp.lax.cumlogsumexp(x, self.axis, reverse=True)

    def take(self, x: Any, index: Any) -> Any:
        return x.at[(*[slice(None)] * self.axis, index)].get(mode="promise_in_bounds")

    def counts(self) -> Any:
        counts = self.np.bincount(self.a.index, length=self.a.case.length)
        return self.along_axis(self.at_least(self.cast(counts), 1))

    def segment(self, reduction: str, x: Any) -> Any:
        reduce = getattr(self.xp.ops, f"segment_{reduction}")
        rows = reduce(
            x.swapaxes(0, self.axis), self.a.index, self.a.case.length, mode="promise_in_bounds"
        )
        return rows.swapaxes(0, self.axis)

    def segment_sum(self, x: Any) -> Any:
        return self.segment("sum", x)


KITS = {"numpy": Kit, "cupy": Kit, "torch": TorchKit, "jax": JaxKit}
DETERMINISTIC_MODE = "deterministic"


def formula(
    libraries: str, name: str, compute: Callable[[Any, Any], Any], when: When = anywhere
) -> list[Idiom]:
    """`compute(kit, a)` in each of the libraries."""

    def idiom(library: str) -> Idiom:
        return Idiom(library, name, lambda xp, a: compute(KITS[library](xp, a), a), when)

    return [idiom(library) for library in libraries.split()]


def deterministically(run: Run) -> Run:
    def run_in_that_mode(xp: Any, a: Any) -> Any:
        xp.set_deterministic_debug_mode("error")
        try:
            return run(xp, a)
        finally:
            xp.set_deterministic_debug_mode("default")

    return run_in_that_mode


def in_both_modes(idioms: list[Idiom]) -> list[Idiom]:
    """On a GPU, each of PyTorch's scatters runs with atomics and in deterministic mode."""

    def modes(idiom: Idiom) -> list[Idiom]:
        if idiom.libraries != "torch":
            return [idiom]
        ordered = deterministically(idiom.run)
        return [
            Idiom("torch", idiom.name, idiom.run, on_cpu),
            Idiom("torch", f"atomic {idiom.name}", idiom.run, lambda _, on_gpu: on_gpu),
            Idiom("torch", f"{DETERMINISTIC_MODE} {idiom.name}", ordered, lambda _, on_gpu: on_gpu),
        ]

    return [each for idiom in idioms for each in modes(idiom)]
