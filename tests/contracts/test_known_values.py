"""Small inputs that other libraries get wrong, with the right values written out."""

import numpy as np
import pytest
from support.arrays import assert_same_bits, bfloat16, exact
from support.backends import thread_counts
from support.samples import call

import gradops


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


RECORDS = np.array([(1, 10), (2, 20), (3, 30)], [("tag", "u1"), ("value", "f4")])

KNOWN = {
    "cumsum-exclusive-inf": (call(f32(1, np.inf, 2), exclusive=True), f32(0, 1, np.inf)),
    "cumsum-exclusive-huge": (call(f32(1, 1e8, 2), exclusive=True), f32(0, 1, 1e8)),
    "cumsum-exclusive-single": (call(f32(3), exclusive=True), f32(0)),
    "cumsum-reverse-huge": (call(f32(1e8, 1, 1), reverse=True), f32(1e8, 2, 1)),
    "cumsum_grad-huge": (call(f32(1e8, 1, 1), 0), f32(1e8, 2, 1)),
    "cumsum_grad-exclusive-inf": (call(f32(2, np.inf, 1), 0, exclusive=True), f32(np.inf, 1, 0)),
    "cumsum-int8": (call(np.int8([100, 100])), i64(100, 200)),
    "cumsum-big-endian": (call(np.array([10, 20, 30], ">f4")), f32(10, 30, 60)),
    "cumsum-record-field": (call(RECORDS["value"]), f32(10, 30, 60)),
    "cumsum-offset-view": (call(f32(1, 2, 3, 4, 5, 6)[1:]), f32(2, 5, 9, 14, 20)),
    "masked_select-odd-bytes": (
        call(f32(10, 20, 30), np.uint8([255, 0, 2]).view(bool)),
        f32(10, 30),
    ),
    "masked_select_grad-nothing": (call(f32(), np.zeros(2, bool), (2,)), f32(0, 0)),
    "index_select_grad-negative": (call(f32(5, 7), i64(-1, 0), (4,)), f32(7, 0, 0, 5)),
    "unstack_grad-missing": (call([f32(1, 2), None]), np.float32([[1, 2], [0, 0]])),
    "cumsum-offsets": (call(f32(1e8, 1, 1), offsets=[0, 1, 3]), f32(1e8, 1, 2)),
    "cumprod_grad-zero": (call(f32(1, 1, 1), f32(2, 0, 3), 0), f32(1, 8, 0)),
    "logcumsumexp-nan": (call(f32(1, np.nan, 2)), f32(1, np.nan, np.nan)),
    "logcumsumexp_grad-nothing": (call(f32(0, 0, 1), f32(-np.inf, -np.inf, 0), 0), f32(0, 0, 1)),
    "segment_sum-empty": (call(i64(10, 20, 30), i64(0, 2, 2), 3), i64(10, 0, 50)),
}


def assert_rounded(got, want):
    assert_same_bits(np.asarray(got), np.asarray(want))


@pytest.mark.parametrize("label", KNOWN)
def test_known_values(backend, label):
    (args, options), want = KNOWN[label]
    assert_same_bits(backend.run(label.split("-")[0], *args, **options), want)


@pytest.mark.parametrize("length", [2000, 100_000])
def test_discounted_returns(backend, length):
    returns = backend.run("linear_recurrence", 0.9, np.ones(length, np.float32), 0, reverse=True)
    steps_left = np.arange(length, 0, -1)
    assert_rounded(returns[:-200], np.full(length - 200, 10, np.float32))
    np.testing.assert_allclose(returns, 10 * (1 - 0.9**steps_left), rtol=1e-5)


@pytest.mark.parametrize("inner", [1, 2])
def test_a_million_tenths(backend, inner):
    x = np.full((10**6, inner), 0.1, np.float32)
    assert_rounded(backend.run("cumsum", x, 0)[-1], np.full(inner, 1e5, np.float32))
    assert_rounded(backend.run("cumsum_grad", x, 0)[0], np.full(inner, 1e5, np.float32))
    assert_rounded(backend.run("mean", x, 0), x[0])
    assert_rounded(backend.run("mean_all", x), x[0, 0])


def test_ones_after_two_to_the_24(backend):
    x = f32(2**24, *[1] * 1000)
    slot = np.zeros(len(x), np.int64)
    for got in (
        backend.run("cumsum", x)[-1],
        backend.run("sum", x),
        backend.run("index_add", x[:1], slot[1:], x[1:])[0],
    ):
        assert_rounded(got, np.float32(16_778_216))


@pytest.mark.dtypes(["float16", "bfloat16"])
def test_half_ones_do_not_stall(backend, dtype):
    for count in (1000,) if dtype == bfloat16 else (3000, 5000):
        ones, slot = np.ones(count, dtype), np.zeros(count, np.int64)
        totals = [
            backend.run("cumsum", ones)[-1:],
            backend.run("cumsum", ones.repeat(3).reshape(-1, 3), 0)[-1, :1],
            backend.run("sum", ones, keepdims=True),
            backend.run("expand_grad", ones, (1,)),
            backend.run("index_add", np.zeros(1, dtype), slot, ones),
            backend.run("index_select_grad", ones, slot, (1,)),
            backend.run("masked_select_grad", ones, np.ones(count, bool), (1,)),
        ]
        assert [float(total[0]) for total in totals] == [count] * len(totals)


@pytest.mark.dtypes(["float16", "bfloat16"])
def test_half_mean_gradient_divides_by_the_exact_count(backend, dtype):
    count = 257 if dtype == bfloat16 else 70_000
    want = np.full(count, 1 / count, np.float32).astype(dtype)
    for name in ("mean_all_grad", "mean_grad"):
        assert_same_bits(backend.run(name, np.ones((), dtype), (count,)), want)


def test_mean_of_values_whose_sum_overflows(backend):
    assert backend.run("mean_all", f32(3e38, 3e38)) == np.float32(3e38)
    assert (backend.run("mean", np.full((9, 20), 3e38, np.float32), 0) == np.float32(3e38)).all()


@pytest.mark.parametrize("shape", [(10**5, 1), (300_001, 1), (70_001, 3), (2100, 50)], ids=str)
@pytest.mark.dtypes(["float32", "float64"])
def test_cumsum_never_decreases_and_is_flat_at_zeros(backend, dtype, shape):
    rng = np.random.default_rng(0)
    x = rng.random(shape, dtype) * (rng.random(shape) < 0.5)
    for _ in thread_counts(backend):
        for sums in (backend.run("cumsum", x, 0), backend.run("cumsum_grad", x[::-1], 0)[::-1]):
            steps = np.diff(sums, axis=0)
            assert (steps >= 0).all()
            assert (steps[x[1:] == 0] == 0).all()


@pytest.mark.parametrize("length", [16, 18])
def test_out_grad_shorter_or_longer_than_the_selection(backend, length):
    with pytest.raises(ValueError, match=rf"(?=.*\b17\b)(?=.*\b{length}\b)"):
        backend.run("masked_select_grad", exact(length), np.arange(40) < 17, (40,))


def test_bad_index_leaves_x_unchanged_in_place(backend):
    x, index, value = backend.put([f32(10, 20, 30), i64(0, 3), f32(1, 1)])
    with pytest.raises(IndexError):
        gradops.index_add(x, index, value, out=x)
    assert backend.get(x).tolist() == [10, 20, 30]


def test_writing_into_x_grad_leaves_out_grad(backend):
    out_grad = backend.put(f32(1, 2, 3))
    x_grad, _ = gradops.index_add_grad(out_grad, backend.put(i64(0)))
    backend.overwrite(x_grad, 0)
    assert backend.get(out_grad).tolist() == [1, 2, 3]


def test_cumsum_into_a_shifted_view_of_its_input(backend):
    ones = np.ones(5, np.float32)
    memory, x, out = backend.share(ones, ones[:4], ones[1:])
    gradops.cumsum(x, out=out)
    assert backend.get(memory).tolist() == [1, 1, 2, 3, 4]


@pytest.mark.front_end
def test_device_array_without_a_queue(backend):
    if not backend.resident or backend.library:
        pytest.skip("only device arrays have a queue")
    x = backend.put(f32(1, 2, 3)).with_queue(None)
    assert backend.get(gradops.cumsum(x)).tolist() == [1, 3, 6]
