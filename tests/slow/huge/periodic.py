"""Huge arrays that are quick to make."""

import numpy as np
from support.arrays import any_bits, random_mask

PERIOD = 1_048_573  # a prime, so that an offset that wraps around meets other values


def repeated(block, *shape):
    return np.resize(block, shape)


def data(*shape):
    return repeated(any_bits(PERIOD, "int8"), *shape)


def mask(*shape):
    """So dense that the number of true positions is huge too."""
    return repeated(random_mask(PERIOD, 0.99995), *shape)
