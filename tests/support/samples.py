"""The parts that sample calls are made of."""

from itertools import product

import numpy as np

from support.arrays import exact

SHAPE = (3, 19, 5)
SCAN_FLAGS = [{"exclusive": e, "reverse": r} for e, r in product((False, True), repeat=2)]

# The arguments of each `OpInfo.valid`.
X, ROW, ROWS = exact((3, 5)), exact(5), exact((2, 5))
INDEX, MASK = np.array([2, 0]), np.arange(15).reshape(X.shape) < 11


def call(*args, **options):
    return args, options
