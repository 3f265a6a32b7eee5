"""The scans that a specialist would write in Triton: a program walks along a tile of tracks."""

import math
from typing import Any

import torch
import triton
import triton.language as tl

TILE = 4096  # elements
LEAST_PROGRAMS = 256


@triton.jit
def _combine(early_gain, early_state, gain, state):
    return early_gain * gain, gain * early_state + state


@triton.jit
def _scan(
    factors,
    terms,
    states,
    tracks,
    length,
    inner,
    steps: tl.constexpr,
    width: tl.constexpr,
    wide: tl.constexpr,
    reverse: tl.constexpr,
):
    track = tl.program_id(0) * width + tl.arange(0, width)[None, :]
    origin = (track // inner).to(tl.int64) * length * inner + track % inner
    step, tiles = tl.arange(0, steps)[:, None], tl.cdiv(length, steps)
    carry = tl.zeros((1, width), wide)
    for tile in range(tiles):
        position = (tiles - 1 - tile if reverse else tile) * steps + step
        at, within = origin + position * inner, (position < length) & (track < tracks)
        own = tl.load(terms + at, within, 0).to(wide)
        if factors is None:
            own = tl.cumsum(own, 0, reverse) + carry
        else:
            gain = tl.load(factors + at, within, 1).to(wide)
            gain, own = tl.associative_scan((gain, own), 0, _combine, reverse)
            own += gain * carry
        tl.store(states + at, own, within)
        carry = tl.sum(tl.where(step == (0 if reverse else steps - 1), own, 0), 0, keep_dims=True)


def scan(factors: Any, terms: Any, axis: int, reverse: bool) -> Any:
    """A recurrence, or without factors a cumulative sum."""
    terms, factors = terms.contiguous(), None if factors is None else factors.contiguous()
    length, inner = terms.shape[axis], math.prod(terms.shape[axis + 1 :])
    tracks, states = terms.numel() // length, torch.empty_like(terms)
    side_by_side = min(inner, 32 if tracks >= 32 * LEAST_PROGRAMS else 8)
    steps = min(triton.next_power_of_2(length), TILE // triton.next_power_of_2(side_by_side))
    wide = tl.float64 if terms.dtype == torch.float64 else tl.float32
    options = steps, TILE // steps, wide, reverse
    _scan[(triton.cdiv(tracks, TILE // steps),)](
        factors, terms, states, tracks, length, inner, *options, num_warps=8
    )
    return states
