"""Random shapes of several tiles each, with narrow, odd and long axes in any order."""

import math
from itertools import product

import numpy as np
import pytest
import twins
from arrays import ONE_PER_ITEM_SIZE, any_bits, exact, random_mask
from backends import num_threads

pytestmark = pytest.mark.cpu_only
LENGTHS = [1, 2, 3, 4, 5, 7, 16, 17, 33, 64, 65, 130, 257, 600, 2100, 9000]


def shapes(count, seed):
    rng = np.random.default_rng(seed)
    while count:
        shape = tuple(rng.choice(LENGTHS, rng.integers(2, 5)).tolist())
        if 10_000 < math.prod(shape) < 150_000:
            count -= 1
            yield rng, shape


def narrowed(rng, shape):
    return tuple(n if rng.random() < 0.5 else 1 for n in shape)


@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_moves(backend, dtype):
    with num_threads(3):
        for rng, shape in shapes(12, dtype.itemsize):
            x, axis = any_bits(shape, dtype), int(rng.integers(len(shape)))
            view = x[..., :: rng.choice([1, 1, 2, 3, -1])].transpose(rng.permutation(x.ndim))
            backend.check("expand", view, view.shape)
            backend.check("expand", any_bits(narrowed(rng, shape), dtype), shape)
            mask = random_mask(narrowed(rng, shape), rng.choice([0.03, 0.5]))
            backend.check("masked_select", x, mask)
            backend.check("masked_select_grad", twins.masked_select(x, mask), mask, shape)
            if shape[axis] <= 600:
                pieces = list(twins.unstack(x, axis))
                backend.check("unstack", x, axis, out=list(map(np.zeros_like, pieces)))
                backend.check("unstack_grad", [*pieces[1:], None, pieces[0]], axis)


@pytest.mark.dtypes(["int8", "bfloat16", "float32", "complex128"])
def test_sums(backend, dtype):
    with num_threads(3):
        for rng, shape in shapes(12, dtype.itemsize):
            x, kept, mask = exact(shape, dtype), narrowed(rng, shape), random_mask(shape)
            backend.check("expand_grad", x, kept)
            backend.check("mean", x, int(rng.integers(len(shape))))
            backend.check("cumsum_grad", x, int(rng.integers(len(shape))), exclusive=shape[0] < 9)
            backend.check("masked_select_grad", x[mask], mask, kept)


@pytest.mark.dtypes(["int8", "float32"])
def test_sums_on_both_sides_of_an_axis_of_any_width(backend, dtype):
    for rows, width, length in product((2, 9), (3, 63, 2049, 4100), (1, 2, 7, 17)):
        x = exact((rows, width, length), dtype)
        backend.check("sum", x, (0, 2))
        backend.check("mean", x, (0, 2))
