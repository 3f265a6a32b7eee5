"""max, min, cummax and cummin on long axes, with ties, zeros and NaN."""

import numpy as np
import pytest
from support.arrays import DTYPES, FLOATS, any_bits, assert_same_bits, exact, random_offsets
from support.backends import thread_counts

INF, NAN = np.inf, np.nan


@pytest.mark.dtypes([each for each in DTYPES if each.kind != "c"])
def test_every_bit_pattern(backend, dtype):
    for shape in [(2, 70_000, 1), (1, 3000, 7), (2, 5, 2100)][: 3 if backend.on_cpu else 1]:
        x = any_bits(shape, dtype)
        if dtype in FLOATS:
            with np.errstate(invalid="ignore"):
                x = np.where(
                    np.isnan(x) & (np.arange(x.size).reshape(shape) < 0.9 * x.size),
                    x.dtype.type(0),
                    x,
                )
        for name in ("max", "min") if backend.on_cpu else ("min",):
            backend.check(name, x, 1)
            backend.check(f"cum{name}", x, 1)


@pytest.mark.cpu_only
@pytest.mark.dtypes([each for each in DTYPES if each.kind != "c"])
def test_many_short_axes(backend, dtype):
    for shape in [(7001, 3, 1), (900, 16, 1), (99, 64, 3), (700, 5, 7), (16, 1, 2), (20, 64, 4)]:
        x, offsets = any_bits(shape, dtype), [0, 0, *[shape[1] // 2] * 2, shape[1]]
        for _ in thread_counts(backend):
            backend.check("max", x, 1)
            backend.check("cummin", x, 1)
            backend.check("cummax", x, 1, reverse=True, offsets=offsets)
            if dtype in FLOATS:
                backend.check("segment_min", x, offsets=offsets, axis=1, fill_value=-3)


@pytest.mark.parametrize("shape", [(1, 40_000, 1), (3, 700, 17)], ids=str)
def test_ties_on_long_axes(backend, shape):
    steps = np.arange(shape[1], dtype="f4")[:, None] // 300
    x, g = np.sign(exact(shape)) + steps, exact(shape, seed=1)
    offsets = random_offsets(shape[1], 4)
    for _ in thread_counts(backend):
        backend.check("max_grad", g[:, 0], x, 1)
        backend.check("min_grad", g[0, :, 0], x, (0, 2))
        backend.check("cummax_grad", g, x, 1)
        backend.check("cummin_grad", g, x, 1, reverse=True, offsets=offsets)


def test_zeros_infinities_and_nan(backend):
    x, g = np.float32([-INF, -0.0, 0, -0.0, NAN, INF, NAN, 1]), np.exp2(np.arange(8, dtype="f4"))
    assert_same_bits(backend.run("cummax", x), np.float32([-INF, -0.0, 0, 0, *[NAN] * 4]))
    assert backend.run("cummax_grad", g, x, 0).tolist() == [1, 2, 4, 8, 48, 0, 192, 0]
    assert_same_bits(backend.run("min", x[1:4]), np.array(-0.0, "f4"))
    assert backend.run("max_grad", g[1], x).tolist() == [0, 0, 0, 0, 1, 0, 1, 0]
    assert backend.run("min_grad", np.float32(6), x[1:4]).tolist() == [2, 2, 2]
    got = backend.run("cummax_grad", np.float32([1, INF, 2]), np.float32([1, 2, 0]), 0)
    assert got.tolist() == [1, INF, 0]


@pytest.mark.front_end
def test_a_long_broadcast_takes_no_time(backend):
    x = np.broadcast_to(np.float32([3, 9]), (2**45, 2))
    assert backend.run("max", x, 0).tolist() == [3, 9]
