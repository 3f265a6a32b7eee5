"""Arrays past 2^32 elements on an OpenCL device, compared in full with the CPU's results.

They need a device whose buffers can hold 9 GiB, and about 48 GiB on the host.
"""

import numpy as np
import pytest
from support import variants
from support.arrays import assert_same_bits, cancelling, random_index
from support.backends import arrays_in, map_arrays
from support.samples import call

import gradops
from slow.huge.periodic import data, mask, repeated

ROWS, COLUMNS = 2**16 + 3, 2**16 + 5
SIZE = ROWS * COLUMNS


def masked(mask, x_shape):
    return call(data(np.count_nonzero(mask)), mask, x_shape)


CASES = {
    "cumsum_grad-flat": lambda: call(data(SIZE), 0),
    "cumsum_grad-rows": lambda: call(data(ROWS, COLUMNS), 1),
    "cumsum_grad-columns": lambda: call(data(ROWS, COLUMNS), 0),
    "unstack-last": lambda: call(data(SIZE // 3, 3), 1),
    "index_add_grad-rows": lambda: call(data(ROWS, COLUMNS), random_index(ROWS, ROWS)),
    "index_add_grad-long-axis": lambda: call(data(SIZE), np.array([-1, 2**32, 0, 2**31])),
    "index_add-rows": lambda: call(x := data(ROWS, COLUMNS), random_index(ROWS, ROWS), x),
    "index_add-long-axis": lambda: call(data(SIZE), np.array([-1, 2**32, 0, -1]), data(4)),
    "mean_all_grad-fill": lambda: call(np.float16(60000), (ROWS, COLUMNS)),
    "masked_select_grad-whole": lambda: masked(mask(SIZE), (SIZE,)),
    "masked_select_grad-summed": lambda: masked(mask(ROWS, COLUMNS), (1, COLUMNS)),
}


def assert_as_on_the_cpu(name, args, options):
    with gradops.device("cpu"):
        want = arrays_in(getattr(gradops, name)(*args, **options))
    got = getattr(gradops, name)(*map_arrays(gradops.to_device, args), **options)
    for x, y in zip(arrays_in(got), want, strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        x, y = gradops.to_host(x).reshape(-1), y.reshape(-1)
        for start in range(0, y.size, 1 << 22):
            part = slice(start, start + (1 << 22))
            assert_same_bits(x[part], y[part], f"{name}, from element {start}", nan_payloads=True)


@pytest.fixture(autouse=True)
def large_device():
    with variants.limited() as device:
        if device.queue.device.max_mem_alloc_size < 2 * SIZE:
            pytest.skip("the device's buffers are too small")
        yield
    gradops.empty_cache()


@pytest.mark.parametrize("label", CASES)
def test_past_two_to_the_32(label):
    assert_as_on_the_cpu(label.split("-")[0], *CASES[label]())


@pytest.mark.parametrize(
    "shape", [(1, 2**28, 1), (2**14, 2**14, 1), (1, 2**14, 2**14), (1, 2**24 + 1, 5)], ids=str
)
def test_cumsum_has_the_bits_of_the_cpu_on_cancelling_values(shape):
    block = cancelling((7 * 1021, min(shape[2], 1024)))
    x = repeated(np.tile(block, (1, shape[2] // block.shape[1])).ravel(), *shape)
    assert_as_on_the_cpu("cumsum", (x, 1), {})
    assert_as_on_the_cpu("cumsum_grad", (x, 1), {"exclusive": True})


@pytest.mark.parametrize("skewed", [False, True], ids=["uniform", "skewed"])
@pytest.mark.parametrize("shape", [(1, 2**20, 64), (2**12, 2**13, 1), (1, 2**24, 1)], ids=str)
def test_index_add_has_the_bits_of_the_cpu_on_cancelling_values(shape, skewed):
    """Seven entries in a row share a destination, and the huge values among them cancel."""
    outer, count, inner = shape
    count, length, rng = count // 7 * 7, count // 16, np.random.default_rng(0)
    slots = rng.zipf(1.2, count // 7) % length if skewed else rng.integers(length, size=count // 7)
    value = repeated(cancelling((7 * 1021, inner)).ravel(), outer, count, inner)
    x = rng.standard_normal((outer, length, inner), np.float32)
    assert_as_on_the_cpu("index_add", (x, slots.repeat(7), value), {"axis": 1})


@pytest.mark.parametrize(("dtype", "size"), [("u1", 2**31), ("u1", SIZE), ("f4", 2**30 + 3)])
def test_a_fill_of_two_gibibytes_or_more(dtype, size):
    """With nothing to select, the whole result is filled."""
    args, options = call(np.ones(0, dtype), np.ones(0, bool), size=size, fill_value=7)
    assert_as_on_the_cpu("masked_select", args, options)
