"""Arrays past 2^31 elements on the CPU, checked at both ends or in full. They need about 12 GiB."""

from itertools import pairwise

import numpy as np
import pytest
from support import twins
from support.arrays import random_index

import gradops
from slow.huge.periodic import PERIOD, data, mask, repeated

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


def signs(*shape):
    return np.random.default_rng(0).choice(np.float16([-1, 1]), shape)


def assert_repeats(got, period, rest, ulps=0):
    """`got` is `period` over and over, and then `rest`. All are float16."""
    assert (got.shape, got.dtype) == ((SIZE,), period.dtype)
    for start in range(0, SIZE, PERIOD):
        part = got[start : start + PERIOD]
        want = period if len(part) == PERIOD else rest
        differ = part.view("u2") != want.view("u2")
        error = abs(part[differ].astype("f4") - want[differ])
        assert (error <= ulps * np.spacing(abs(want[differ]))).all(), start


@pytest.mark.parametrize(
    "name", ["cumsum", "cumprod", "cumprod_grad", "logcumsumexp", "logcumsumexp_grad"]
)
def test_segmented_scans(name):
    """Each segment is one period, and a gradient's two inputs are one array."""
    block, inputs = signs(PERIOD), 1 + name.endswith("_grad")
    if name.startswith("log"):
        block += 2  # so that no sum cancels
    scan, offsets = getattr(gradops, name), np.append(np.arange(0, SIZE, PERIOD), SIZE)
    got = scan(*[repeated(block, SIZE)] * inputs, 0, offsets=offsets)
    alone = [scan(*[each] * inputs, 0) for each in (block, block[: SIZE % PERIOD])]
    assert_repeats(got, *alone, ulps=name.startswith("log"))


def test_linear_recurrence_along_a_huge_axis():
    """A zero cuts the chain at the start of each period."""
    block = np.append(np.float16(0), signs(PERIOD - 1))
    x, blocks = repeated(block, SIZE), (block, block[: SIZE % PERIOD])
    for run in (
        lambda a: gradops.linear_recurrence(a, a, 0),
        lambda a: gradops.linear_recurrence_grad(a, a, a, 0, needs=(False, True, False))[1],
    ):
        assert_repeats(run(x), *map(run, blocks))


def test_the_gradient_of_a_discount_for_each_step():
    """With no memory, the gradient of b is out_grad itself."""
    x = repeated(signs(PERIOD), ROWS, COLUMNS)
    a_grad, b_grad, _ = gradops.linear_recurrence_grad(x, np.zeros((ROWS, 1)), x, 0)
    assert_equal(b_grad.view("u2"), x.view("u2"))
    flips = [np.count_nonzero(u != v) for u, v in pairwise(x.view("u2"))]
    assert_equal(a_grad[:, 0], np.float16([0, *(COLUMNS - 2 * np.array(flips))]))


@pytest.mark.parametrize("name", ["segment_sum", "segment_mean", "segment_max"])
def test_segment_reductions(name):
    x, index = repeated(signs(PERIOD), ROWS, COLUMNS), random_index(ROWS, ROWS) % 5
    ends = [0, 1, -2, -1]
    result = getattr(gradops, name)(x, index, 5)
    assert_equal(result[:, ends], getattr(twins, name)(x[:, ends], index, 5))
    values = [x] * (name == "segment_max")
    got = getattr(gradops, f"{name}_grad")(result, *values, index)
    narrow = [each[:, ends] for each in (result, *values)]
    assert_equal(got[:, ends], getattr(twins, f"{name}_grad")(*narrow, index))


@pytest.mark.parametrize("axis", [0, 1])
def test_take_along_axis(axis):
    x = data(ROWS, COLUMNS)
    lanes = np.arange(x.shape[1 - axis])
    index = np.stack([lanes % 7, -1 - lanes % 7], axis)
    taken = gradops.take_along_axis(x, index, axis)
    assert_equal(taken, np.take_along_axis(x, index, axis))
    want = np.zeros_like(x)
    np.put_along_axis(want, index, taken, axis)
    assert_equal(gradops.take_along_axis_grad(taken, index, x.shape, axis), want)
