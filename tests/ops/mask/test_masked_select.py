"""masked_select and its gradient over broadcast patterns, densities and `size=`."""

from itertools import product

import numpy as np
import pytest
from support import twins
from support.arrays import ONE_PER_ITEM_SIZE, any_bits, assert_same_bits, exact, random_mask
from support.backends import thread_counts

DENSITIES = [0, 0.01, 0.5, 0.99, 1]


def check_both_ways(backend, x, mask, size=None):
    backend.check("masked_select", x, mask, size=size, fill_value=3)
    out_grad = exact(twins.masked_select(x, mask, size=size).shape, x.dtype, seed=1)
    backend.check("masked_select_grad", out_grad, mask, x.shape, size=size)


def broadcast_patterns(shape):
    """Every way to stretch axes of `shape`, and to leave out leading ones."""
    return [*product(*[(n, 1) for n in shape]), *(shape[i:] for i in range(1, len(shape) + 1))]


@pytest.mark.parametrize("x_shape", broadcast_patterns((5, 7, 37)), ids=str)
def test_every_broadcast_pattern(backend, x_shape):
    for seed, mask_shape in enumerate(broadcast_patterns((5, 7, 37))):
        mask = random_mask(mask_shape, 0.6, seed)
        for size in (None, 9, 1400):
            check_both_ways(backend, exact(x_shape), mask, size)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize(
    ("x_shape", "mask_shape"),
    [
        ((400_003,), (400_003,)),
        ((1201, 331), (1201, 1)),
        ((130_003, 3), (130_003, 1)),
        ((1201, 331), (331,)),
        ((1, 331), (1201, 331)),
        ((1201, 1), (1201, 331)),
        ((3,), (130_003, 3)),
    ],
    ids=str,
)
def test_every_density_when_split(backend, x_shape, mask_shape, density):
    x, mask = exact(x_shape), random_mask(mask_shape, density)
    count = twins.masked_select(x, mask).size
    sizes = [count + 5, None, count // 2, None]
    for size, _ in zip(sizes, thread_counts(backend), strict=False):
        check_both_ways(backend, x, mask, size)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_moved_values_keep_their_bits(backend, dtype, density):
    x, mask = any_bits(20_011, dtype), random_mask(20_011, density)
    backend.check("masked_select", x, mask)
    got = backend.run("masked_select_grad", x[mask], mask, x.shape)
    assert_same_bits(got, twins.masked_select_grad(x[mask], mask, x.shape), nan_payloads=True)


@pytest.mark.parametrize("true_at", [slice(0, 1), slice(-1, None), slice(99_000, 201_000)], ids=str)
def test_one_run_of_true(backend, true_at):
    mask = np.zeros(300_001, bool)
    mask[true_at] = True
    check_both_ways(backend, exact(mask.shape), mask)


@pytest.mark.parametrize("mask_shape", [(33, 67), (33, 1), (67,)], ids=str)
def test_size_around_the_count(backend, mask_shape):
    x, mask = exact((33, 67)), random_mask(mask_shape)
    count = twins.masked_select(x, mask).size
    for size in (0, 1, count - 1, count, count + 1, 3 * x.size):
        check_both_ways(backend, x, mask, size)


@pytest.mark.parametrize("mask_type", ["bool", "int8", "uint8"])
def test_every_nonzero_byte_is_true(backend, mask_type):
    mask = (any_bits((40, 257), "uint8") * random_mask((40, 257))).view(mask_type)
    for x_shape in (mask.shape, (257,)):
        check_both_ways(backend, exact(x_shape), mask)
    check_both_ways(backend, exact(mask.shape), mask[:, :1].copy())


def test_padding_of_out_grad_is_never_added(backend):
    out_grad = np.float32([1, 2, np.nan, np.inf])
    got = backend.run("masked_select_grad", out_grad, np.eye(2, dtype=bool), (2,), size=4)
    assert got.tolist() == [1, 2]


def test_mask_is_aligned_on_the_right(backend):
    x = np.float32([[1, 2], [3, 4]])
    assert backend.run("masked_select", x, np.array([True, False])).tolist() == [1, 3]
