"""gradops.jax under jit, beside JAX's own operations and beside the plain functions."""

import argparse
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import gradops
import gradops.jax

from . import timing
from .libraries import cache_off


def _combine(first: Any, second: Any) -> Any:
    return first[0] * second[0], second[0] * first[1] + second[1]


# Of factors, terms, and an index into a tenth of their rows: gradops' call, and JAX's idioms.
CALLS: dict[str, list[Callable[..., Any]]] = {
    "cumsum": [
        lambda ops, a, b, index: ops.cumsum(b, 0),
        lambda a, b, index: jnp.cumsum(b, 0),
        lambda a, b, index: jax.lax.associative_scan(jnp.add, b),
    ],
    "linear_recurrence": [
        lambda ops, a, b, index: ops.linear_recurrence(a, b, 0),
        lambda a, b, index: jax.lax.associative_scan(_combine, (a, b))[1],
    ],
    "segment_sum": [
        lambda ops, a, b, index: ops.segment_sum(b, index, len(b) // 10),
        lambda a, b, index: jax.ops.segment_sum(b, index, len(b) // 10),
    ],
}


def compare(name: str, shape: tuple[int, int], budget: float) -> list[str]:
    """On a GPU, calls follow one another, and only the last is waited for."""
    (ours, *idioms), (rows, _), key = CALLS[name], shape, jax.random.key(0)
    arrays = [
        *jax.random.uniform(key, (2, *shape)),
        jax.random.randint(key, (rows,), 0, rows // 10),
    ]
    xp, wait, count = np, lambda: None, 1
    if jax.default_backend() != "cpu":
        xp, count = importlib.import_module("cupy"), 10
        wait = xp.cuda.get_current_stream().synchronize
    shared = [xp.from_dlpack(each.block_until_ready()) for each in arrays]

    def last_of(call: Callable[[], Any]) -> Any:
        for _ in range(count - 1):
            call()
        return call()

    def compiled(function: Callable[..., Any]) -> Callable[[], Any]:
        (own := partial(jax.jit(function), *arrays))().block_until_ready()
        return lambda: last_of(own).block_until_ready()

    def plain() -> Any:
        return last_of(partial(ours, gradops, *shared)), wait()

    def uncached() -> Any:
        with cache_off():
            return plain()

    calls = [compiled(partial(ours, gradops.jax)), plain, uncached, *map(compiled, idioms)]
    assert (xp.from_dlpack(calls[0]()) == plain()[0]).all()
    own, cached, fresh, *theirs = (
        timing.in_turns(calls, budget)
        if xp is np
        else timing.interleaved([partial(timing.once, each) for each in calls], budget)
    )
    ratios = min(theirs) / own, own / cached, own / fresh
    return [f"{own / count * 1e3:.3g} ms", *[f"{x:.2f}" for x in ratios]]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.in_jax", description=__doc__)
    parser.add_argument("--budget", type=float, default=0.15, help="seconds for each time")
    budget, largest = parser.parse_args().budget, 25 if jax.default_backend() == "cpu" else 27
    print("| Case | Time | Ratio to JAX | Times the plain function | The same, cache off |")
    print("|---|---|---|---|---|")
    for name in CALLS:
        for shape in [(10**5, 1), (10**6 // 64, 64), (1 << largest, 1), (1 << largest - 6, 64)]:
            print(
                f"| `{name}` {shape} |", " | ".join(compare(name, shape, budget)), "|", flush=True
            )


if __name__ == "__main__":
    main()
