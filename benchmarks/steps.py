"""Whole training steps of unchanged models, with and without gradops.torch.accelerate()."""

import argparse
import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

import gradops
from gradops.torch import accelerate

from . import timing
from .libraries import cache_off
from .memory import peak_growth
from .models import Task, Training, tasks

Block = Callable[[], AbstractContextManager[Any]]
RUNS, STEPS = 20, 10
LOSS_TOLERANCE = 1e-4


@contextmanager
def deterministic() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def uncached() -> Iterator[None]:
    with cache_off(), accelerate():
        yield


def _blocks(device: str) -> dict[str, Block]:
    blocks: dict[str, Block] = {"PyTorch": nullcontext, "`accelerate()`": accelerate}
    if device == "cpu":
        return blocks | {"Cache off": uncached}
    everything = partial(accelerate, min_elements=0)
    return blocks | {"Deterministic PyTorch": deterministic, "`min_elements=0`": everything}


def _peak_bytes(training: Training, device: str) -> int:
    """Beyond the model and its data, and with all that the result cache comes to hold."""
    training.model.zero_grad()
    if device == "cpu":
        gradops.empty_cache()
        ctypes.CDLL(None).malloc_trim(0)
        return peak_growth(training.step)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    training.step()
    return int(torch.cuda.max_memory_allocated() - before)


def compare(make: Callable[[], Task], device: str, budget: float) -> list[str]:
    blocks, losses, peaks = list(_blocks(device).values()), [], []
    for block in blocks:
        training = Training(make, device)
        with block():
            losses.append([training.step().item() for _ in range(2)])
            peaks.append(_peak_bytes(training, device))
    torch.testing.assert_close(losses, losses[:1] * len(losses), rtol=LOSS_TOLERANCE, atol=0)

    def turn(block: Block) -> float:
        with block():
            return timing.warm_median(lambda: training.step().item(), budget / 20)

    own, *others = timing.interleaved([partial(turn, block) for block in blocks], budget)
    ratios = [f"{own / each:.2f}" for each in others]
    return [f"{own * 1e3:,.1f} ms", *ratios, f"{peaks[0] >> 20:,} → {peaks[1] >> 20:,}"]


def count_outcomes(make: Callable[[], Task], device: str) -> list[str]:
    def train(block: Block) -> bytes:
        training = Training(make, device)
        with block():
            for _ in range(STEPS):
                training.step()
        return b"".join(x.detach().cpu().numpy().tobytes() for x in training.model.parameters())

    blocks = nullcontext, partial(accelerate, min_elements=0)
    return [str(len({train(block) for _ in range(RUNS)})) for block in blocks]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.steps", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("-k", default="", help="only the models whose names hold this")
    parser.add_argument("--budget", type=float, default=1, help="seconds for each time")
    parser.add_argument(
        "--outcomes", action="store_true", help=f"count the distinct weights of {RUNS} runs instead"
    )
    options = parser.parse_args()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # the deterministic mode needs it
    header = [*_blocks(options.device), "Peak MiB"]
    measure = partial(compare, budget=options.budget)
    if options.outcomes:
        header, measure = ["PyTorch", "`min_elements=0`"], count_outcomes  # type: ignore[assignment]
    print(f"| Model | {' | '.join(header)} |\n|---|{'---|' * len(header)}")
    for name, make in tasks(options.device == "cuda").items():
        if options.k in name:
            print(f"| {name} | {' | '.join(measure(make, options.device))} |", flush=True)


if __name__ == "__main__":
    main()
