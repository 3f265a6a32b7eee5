"""Segments of the lengths that tell orders and kernels apart."""

import numpy as np

from support.twins.bag import PIECE

DEGREES = {
    "around-a-piece": [0, PIECE - 1, PIECE, 0, 0, PIECE + 1, 1, 2 * PIECE, 2 * PIECE + 1, 3, 0],
    "one-huge": [0, 41 * PIECE + 5],
    "hubs": [4000, 4300, 0, 7000, 270 * PIECE + 1, 5],
    "power-law": [2000 // rank**2 for rank in range(1, 70)],
    "many-short": [k % 4 for k in range(700)],
    "sparse": [0] * 900 + [3, PIECE + 9] + [0] * 700,
}


def forms(degrees):
    """The offsets; a shuffled index; and the order that sorts that."""
    index = np.random.default_rng(0).permutation(np.repeat(np.arange(len(degrees)), degrees))
    return np.cumsum([0, *degrees]), index, np.argsort(index, kind="stable")
