"""A NumPy model of the order in which cumsum adds, to compare bits with.

Groups of 8 are scanned Sklansky's way. Their totals are chained within blocks of 16 groups, those
blocks' totals within blocks of 16, those within blocks of 32, and the rest without limit. An
output is c4 + (c3 + (c2 + (c1 + local))), each carry starting at -0.0.
"""

from functools import partial

import numpy as np

from support.twins.scan import scan_with

GROUP = 8
CHAINS = (16, 16, 32)


def _split(rows, *block_shape):
    """Cut the last axis into blocks, padding with -0.0, which changes no sum."""
    size = int(np.prod(block_shape))
    blocks = -(-rows.shape[-1] // size)
    padded = np.full((*rows.shape[:-1], blocks * size), -0.0)
    padded[..., : rows.shape[-1]] = rows
    return padded.reshape(*rows.shape[:-1], blocks, *block_shape)


def _join(blocks, like):
    return blocks.reshape(*like.shape[:-1], -1)[..., : like.shape[-1]]


def prefix_sums(rows, chains=CHAINS):
    """Inclusive prefix sums along the last axis of a wide array."""
    if rows.dtype.kind != "f" or rows.size == 0:
        return np.add.accumulate(rows, axis=-1, dtype=rows.dtype)

    sums = rows
    for half in (1, 2, 4):
        halves = _split(sums, 2, half)
        halves[..., 1, :] += halves[..., 0, -1:]
        sums = _join(halves, rows)

    length, size = rows.shape[-1], GROUP
    for links in (*chains, length):
        links = min(links, -(-length // size))
        blocks = _split(sums, links, size)
        carries = np.add.accumulate(blocks[..., :-1, -1], axis=-1)
        blocks[..., 1:, :] += carries[..., None]
        sums, size = _join(blocks, rows), size * links
    return sums


@np.errstate(all="ignore")
def in_range(rows):
    """Where those overflow on the way, the sums of smaller terms take their place."""
    if rows.dtype.kind == "c":
        sums = np.empty_like(rows)
        sums.real, sums.imag = in_range(rows.real), in_range(rows.imag)
        return sums
    sums = prefix_sums(rows)
    if np.isfinite(sums).all():
        return sums
    return np.where(np.isfinite(sums), sums, prefix_sums(rows * 2.0**-64) * 2.0**64)


cumsum = partial(scan_with, in_range)


def cumsum_grad(out_grad, axis, *, exclusive=False, reverse=False, x_shape=None, offsets=None):
    dtype = out_grad.dtype.newbyteorder("=")
    grad = cumsum(
        out_grad, axis, exclusive=exclusive, reverse=not reverse, dtype=dtype, offsets=offsets
    )
    return grad if x_shape is None else grad.reshape(x_shape)
