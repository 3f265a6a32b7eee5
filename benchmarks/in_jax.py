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
    rng, (ours, *idioms) = np.random.default_rng(0), CALLS[name]
    host = [*rng.random((2, *shape), "f4"), rng.integers(shape[0] // 10, size=shape[0], dtype="i4")]
    arrays, wait = jax.device_put(host), lambda: None
    if jax.default_backend() != "cpu":
        cupy = importlib.import_module("cupy")
        host, wait = list(map(cupy.asarray, host)), cupy.cuda.get_current_stream().synchronize

    def compiled(function: Callable[..., Any]) -> Callable[[], Any]:
        (own := jax.jit(function))(*arrays).block_until_ready()
        return lambda: own(*arrays).block_until_ready()

    def plain() -> Any:
        return ours(gradops, *host), wait()

    def uncached() -> Any:
        gradops.empty_cache()
        return plain()

    calls = [compiled(partial(ours, gradops.jax)), plain, uncached, *map(compiled, idioms)]
    np.testing.assert_array_equal(calls[0](), gradops.to_host(plain()[0]))
    own, cached, fresh, *theirs = timing.in_turns(calls, budget)
    return [
        f"{own * 1e3:.3g} ms",
        *[f"{x:.2f}" for x in (min(theirs) / own, own / cached, own / fresh)],
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.in_jax", description=__doc__)
    parser.add_argument("--budget", type=float, default=0.15, help="seconds for each time")
    budget, largest = parser.parse_args().budget, 25 if jax.default_backend() == "cpu" else 28
    print("| Case | Time | Ratio to JAX | Times the plain function | The same, cache off |")
    print("|---|---|---|---|---|")
    for name in CALLS:
        for elements in (10**5, 10**6, 1 << largest):
            for shape in ((elements, 1), (elements // 64, 64)):
                print(
                    f"| `{name}` {shape} | {' | '.join(compare(name, shape, budget))} |", flush=True
                )


if __name__ == "__main__":
    main()
