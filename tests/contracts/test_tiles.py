"""Random shapes of several tiles each, with narrow, odd and long axes in any order."""

import math
from itertools import product

import numpy as np
import pytest
from support import twins
from support.arrays import ONE_PER_ITEM_SIZE, any_bits, assert_same_bits, exact, random_mask
from support.backends import num_threads

import gradops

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


@pytest.mark.dtypes(["int8", "bfloat16", "float32", "complex128"])
def test_sums_within_small_slabs(backend, dtype):
    for length, depth in product((2, 3, 7, 31), (1, 2, 3, 4, 5, 9)):
        x = exact((2, 1031, length, depth), dtype)
        backend.check("sum", x, 2)
        backend.check("mean", x, (0, 2))


@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_moves_within_small_slabs(backend, dtype):
    for length, inner in product((2, 3, 4, 5), (1, 3)):
        x, index = any_bits((9001, length, inner), dtype), np.array([length - 1, 0, 0])
        backend.check("unstack", x, 1)
        backend.check("stack", list(twins.unstack(x, 1)), 1)
        backend.check("expand", x[:, :1].copy(), x.shape)
        backend.check("index_add_grad", x, index, axis=1)


@pytest.mark.dtypes(["int8", "float64", "complex64"])
def test_a_sliced_array_sums_to_the_bits_of_its_copy(backend, dtype):
    with num_threads(3):
        for rng, shape in shapes(16, dtype.itemsize):
            x = (50 * rng.standard_normal(shape)).astype(dtype)
            steps = rng.choice([1, 2, -1], x.ndim)
            view = x[tuple(slice(None, None, step) for step in steps)][..., shape[-1] // 4 :]
            for axis in (None, *range(x.ndim)):
                assert_same_bits(gradops.mean(view, axis), gradops.mean(view.copy(), axis))


def test_copies_at_every_small_distance_within_a_page(backend):
    memory = any_bits(40_000, "uint8")
    for distance in range(34):
        start = 5 * 4096 + distance
        backend.check("expand", memory[:10_000], (10_000,), out=memory[start : start + 10_000])
