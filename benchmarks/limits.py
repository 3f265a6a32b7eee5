"""Where accelerate() begins to gain, for each of PyTorch's operators. Its limits come from this."""

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from torch.nn import functional

from gradops.torch import accelerate

from . import timing

CLEAR_GAIN = 5  # where a row ends
# Of x, an index into a tenth of its rows, that expanded, and a mask. The work is the size of x.
CALLS: dict[str, Callable[..., torch.Tensor]] = {
    "cumsum": lambda x, i, wide, mask: x.cumsum(0),
    "cumsum, last axis": lambda x, i, wide, mask: x.cumsum(1),
    "cumprod": lambda x, i, wide, mask: x.cumprod(0),
    "logcumsumexp": lambda x, i, wide, mask: x.logcumsumexp(0),
    "masked_select": lambda x, i, wide, mask: x.masked_select(mask),
    "index_add": lambda x, i, wide, mask: _zeros(x).index_add(0, i, x),
    "scatter_add": lambda x, i, wide, mask: _zeros(x).scatter_add_(0, wide, x),
    "scatter_reduce": lambda x, i, wide, mask: _zeros(x).scatter_reduce_(0, wide, x, "amax"),
    "segment_reduce": lambda x, i, wide, mask: torch.segment_reduce(x, "sum", offsets=_bounds(x)),
}
# Here x is that tenth.
GATHERS: dict[str, Callable[..., torch.Tensor]] = {
    "index_select": lambda x, i, wide, mask: x.index_select(0, i),
    "index": lambda x, i, wide, mask: x[i],
    "gather": lambda x, i, wide, mask: x.gather(0, wide),
    "embedding": lambda x, i, wide, mask: functional.embedding(i, x),
    "embedding_bag": lambda x, i, wide, mask: functional.embedding_bag(i.view(-1, 10), x),
}


def _zeros(x: torch.Tensor) -> torch.Tensor:
    return x.new_zeros(len(x) // 10, x.shape[1])


def _bounds(x: torch.Tensor) -> torch.Tensor:
    return torch.arange(0, len(x) + 1, 10, device=x.device)


def ratio(name: str, elements: int, width: int, device: str, budget: float) -> float:
    """PyTorch's time for both passes, divided by that within the block."""
    rows = max(1, elements // width // 10)
    x = torch.rand(rows * (1 if name in GATHERS else 10), width, device=device, requires_grad=True)
    index = torch.randint(rows, (10 * rows,), device=device)
    call = partial((CALLS | GATHERS)[name], x, index, index[:, None].expand(-1, width), x < 0.5)
    grad = torch.rand_like(call())

    def steps() -> None:
        for _ in range(3):
            found = torch.autograd.grad(call(), x, grad)[0]
        found[0, 0].item()

    def turn(block: Any) -> float:
        with block():
            return timing.once(steps)

    blocks = nullcontext, partial(accelerate, min_elements=0)
    theirs, ours = timing.interleaved([partial(turn, block) for block in blocks], budget)
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.limits", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--budget", type=float, default=0.02, help="seconds for each time")
    options = parser.parse_args()
    powers = range(12, 23, 2) if options.device == "cpu" else range(18, 29, 2)
    print(f"{'':28}", *[f"{f'2^{power}':>6}" for power in powers])
    for name in CALLS | GATHERS:
        for width in (1, 4, 64):
            ratios = (ratio(name, 1 << k, width, options.device, options.budget) for k in powers)
            found = takewhile(lambda x: x < CLEAR_GAIN, ratios)
            print(f"{f'{name}, width {width}':28}", *[f"{x:6.2f}" for x in found], flush=True)


if __name__ == "__main__":
    main()
