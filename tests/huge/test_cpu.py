"""Arrays past 2^31 elements on the CPU, compared in full with NumPy. They need about 12 GiB."""

import numpy as np
import pytest
from arrays import random_index

import gradops
from huge.periodic import data, mask

ROWS, COLUMNS = 2**15 + 3, 2**16 + 5
SIZE = ROWS * COLUMNS


@pytest.fixture(autouse=True)
def on_the_cpu():
    with gradops.device("cpu"):
        yield


def assert_equal(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    step = max(1, len(got) // 256)
    for start in range(0, len(got), step):
        assert np.array_equal(got[start : start + step], want[start : start + step]), start


@pytest.mark.parametrize(
    ("shape", "axis"), [((SIZE,), 0), ((ROWS, COLUMNS), 0), ((ROWS, COLUMNS), 1)], ids=str
)
def test_cumsum_grad(shape, axis):
    """Integers wrap, so differences undo the scan exactly."""
    x = data(*shape)
    sums, terms = (np.moveaxis(each, axis, 0) for each in (gradops.cumsum_grad(x, axis), x))
    assert_equal(sums[-1:], terms[-1:])
    assert_equal(*(np.moveaxis(each, 0, axis) for each in (sums[:-1] - sums[1:], terms[:-1])))


def test_unstack():
    x = data(SIZE // 3, 3)
    for piece, want in zip(gradops.unstack(x, 1), x.T, strict=True):
        assert_equal(piece, want)


@pytest.mark.parametrize("axis", [0, 1])
def test_index_add_grad(axis):
    x = data(ROWS, COLUMNS)
    index = random_index(x.shape[axis], x.shape[axis])
    x_grad, value_grad = gradops.index_add_grad(x, index, axis=axis)
    assert_equal(x_grad, x)
    assert_equal(value_grad, x.take(index, axis))


def test_index_add_of_rows():
    x, index = data(ROWS, COLUMNS), random_index(ROWS, ROWS)
    want = x.copy()
    for destination, row in zip(index, x, strict=True):
        want[destination] += row
    assert_equal(gradops.index_add(x, index, x), want)


def test_index_add_along_a_huge_axis():
    x, index, value = data(SIZE), np.array([-1, 2**31, 0, -1]), data(4)
    got = gradops.index_add(x, index, value)
    np.add.at(x, index, value)
    assert_equal(got, x)


def test_mean_all_grad():
    got = gradops.mean_all_grad(np.float16(60000), (ROWS, COLUMNS))
    want = np.float16(np.float32(60000 / SIZE))
    assert_equal(got.view("u2"), np.broadcast_to(want.view("u2"), got.shape))


def test_masked_select_grad():
    flags, want = mask(ROWS, COLUMNS), np.zeros((ROWS, COLUMNS), np.int8)
    want[flags] = values = data(np.count_nonzero(flags))
    assert values.size > 2**31
    assert_equal(gradops.masked_select_grad(values, flags, flags.shape), want)
    assert_equal(gradops.masked_select_grad(values, flags, (COLUMNS,)), want.sum(0, np.int8))
