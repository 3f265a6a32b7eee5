"""The floor: the time that a case's bytes need at the best rates that any library reaches."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import timing
from .case import Case
from .data import Draw
from .libraries import Library
from .operations.description import Idiom
from .results import noting_failure

NEGLIGIBLE = 0.01  # a case that reads, or writes, less than this share is a pure write, or read
BUDGET = 0.1

PROBES = [
    Idiom("gradops", "copy", lambda xp, a: xp.expand(a.x, a.x.shape, out=a.out)),
    Idiom("gradops", "fill", lambda xp, a: xp.mean_all_grad(a.one, a.x.shape, out=a.out)),
    Idiom("gradops", "read", lambda xp, a: xp.mean_all(a.x, out=a.one)),
    Idiom("numpy cupy", "copy", lambda xp, a: xp.copyto(a.out, a.x)),
    Idiom("numpy cupy", "fill", lambda xp, a: a.out.fill(1)),
    Idiom("numpy", "read", lambda xp, a: a.x.max()),
    Idiom("numpy", "read", lambda xp, a: a.x @ a.x),
    Idiom("torch", "copy", lambda xp, a: a.out.copy_(a.x)),
    Idiom("torch paddle", "fill", lambda xp, a: a.out.fill_(1)),
    Idiom("paddle", "copy", lambda xp, a: xp.assign(a.x, a.out)),
    Idiom("jax", "copy", lambda xp, a: a.x.copy(), lambda _, on_gpu: on_gpu),
    Idiom("torch paddle jax cupy", "read", lambda xp, a: a.x.sum()),
]
OPENCL_PROBES = [
    # The driver's own, so that a run without peers does not judge gradops by itself alone.
    Idiom(
        "gradops",
        "copy",
        lambda xp, a: a.cl.enqueue_copy(
            a.x.queue, a.out.base_data, a.x.base_data, byte_count=a.x.nbytes
        ),
    ),
    Idiom(
        "gradops",
        "fill",
        lambda xp, a: a.cl.enqueue_fill_buffer(
            a.x.queue, a.out.base_data, np.float32(1), 0, a.x.nbytes
        ),
    ),
]


@dataclass(frozen=True)
class Floor:
    rates: dict[str, tuple[float, str]]  # bytes moved a second, and who reached that
    failures: dict[str, str]

    def seconds(self, read: int, written: int) -> float | None:
        moved = read + written
        pure = min(read, written) < NEGLIGIBLE * moved
        kind = "copy" if not pure else "read" if read > written else "fill"
        return moved / self.rates[kind][0] if kind in self.rates else None

    def __str__(self) -> str:
        rates = [
            f"{kind} {rate / 1e9:.1f} GB/s ({who})" for kind, (rate, who) in self.rates.items()
        ]
        return ", ".join(rates + [f"{who}: {why}" for who, why in self.failures.items()])


def measure_floor(libraries: Sequence[Library], elements: int) -> Floor:
    case = Case("expand", (elements,))
    draw = Draw(case)
    arguments = {
        "x": draw.values(case.shape),
        "out": draw.values(case.shape),
        "one": draw.values(()),
    }
    floor = Floor({}, {})
    for library in libraries:
        with noting_failure(floor.failures, library.name):
            placed = library.place(arguments)
            probes = PROBES
            if getattr(library, "queue", None):
                placed["cl"], probes = importlib.import_module("pyopencl"), PROBES + OPENCL_PROBES
            for probe in (probe for probe in probes if library.runs(probe, case)):
                with noting_failure(floor.failures, f"{library.name} {probe.name}"):
                    call = library.waiting(library.bind(probe.run, placed))
                    moved = arguments["x"].nbytes * (2 if probe.name == "copy" else 1)
                    timing.let_threads_idle()
                    rate = (moved / timing.warm_median(call, BUDGET), library.name)
                    floor.rates[probe.name] = max(rate, floor.rates.get(probe.name, rate))
    return floor
