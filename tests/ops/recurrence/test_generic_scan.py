"""cumprod, logcumsumexp, linear_recurrence and their gradients, however the work is split."""

from functools import lru_cache

import numpy as np
import pytest
from support import twins
from support.arrays import FLOATS, assert_close, assert_same_bits, exact, factors, random_offsets
from support.backends import arrays_in, thread_counts
from support.samples import SCAN_FLAGS, call

import gradops

INF, NAN = np.inf, np.nan
SCANS = ["cumprod", "cumprod_grad", "logcumsumexp", "logcumsumexp_grad"]

# Each runs along axis 1, and is large enough to be shared among threads.
SHAPES = {
    "one-long-axis": (1, 70_003, 1),
    "few-long-rows": (5, 14_001, 1),
    "many-rows": (261, 301, 1),
    "many-short-rows": (14_001, 5, 1),
    "tall-3": (2, 12_001, 3),
    "tall-37": (1, 2003, 37),
    "two-strips": (1, 601, 150),
    "wide": (1, 139, 1031),
    "many-planes": (47, 140, 11),
}
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def f32(*values):
    return np.array(values, np.float32)


def scan_arguments(name, shape, dtype="float32"):
    if name.startswith("cumprod"):
        x = factors(shape, dtype, zeros=0.3 / shape[1])
    else:  # drifting upwards, so that new peaks keep coming
        x = (exact(shape, "float32") + np.linspace(0, 40, shape[1])[:, None]).astype(dtype)
    return (exact(shape, dtype, seed=1), x, 1) if name.endswith("_grad") else (x, 1)


@lru_cache(maxsize=1)
def scan_cases(name, shape):
    args, turn = scan_arguments(name, shape), list(SHAPES.values()).index(shape)
    segmented = {"offsets": random_offsets(shape[1], (3, 1 + shape[1] // 40)[turn % 2])}
    choices = [SCAN_FLAGS[turn % 4], SCAN_FLAGS[3 - turn % 4] | segmented]
    return [(args, options, getattr(twins, name)(*args, **options)) for options in choices]


def assert_right_and_reproducible(backend, name, args, options, want):
    results = [backend.run(name, *args, **options) for _ in thread_counts(backend)]
    backend.compare(name, results[0], want, args, options)
    for again in results[1:] or [backend.run(name, *args, **options)]:
        for x, y in zip(arrays_in(again), arrays_in(results[0]), strict=True):
            assert_same_bits(x, y, name)


@every_shape
@pytest.mark.parametrize("name", SCANS)
def test_scans_at_every_thread_count(backend, name, shape):
    for case in scan_cases(name, shape):
        assert_right_and_reproducible(backend, name, *case)


@lru_cache(maxsize=1)
def recurrence_cases(shape):
    outer, length, inner = shape
    turn, cases = list(SHAPES.values()).index(shape), []
    b, out_grad = exact(shape), exact(shape, seed=1)
    partly = [(outer, length, 1), (length, inner), (outer, 1, inner), (length, 1)]
    for i, (a_shape, initial_shape) in enumerate(
        [(shape, (outer, inner)), ((), ()), (partly[turn % 4], (inner,))]
    ):
        a = factors(a_shape, zeros=0) * np.float32(0.97)
        options = {"initial": exact(initial_shape, seed=2), "reverse": (turn + i) % 2 == 1}
        h = twins.linear_recurrence(a, b, 1, **options)
        grads = twins.linear_recurrence_grad(out_grad, a, h, 1, **options)
        cases.append(("linear_recurrence", (a, b, 1), options, h))
        cases.append(("linear_recurrence_grad", (out_grad, a, h, 1), options, grads))
    return cases


@every_shape
def test_recurrences_at_every_thread_count(backend, shape):
    for case in recurrence_cases(shape):
        assert_right_and_reproducible(backend, *case)


@pytest.mark.dtypes(FLOATS)
def test_each_dtype_on_a_long_axis(backend, dtype):
    for shape in [(1, 2100, 1), (1, 700, 20)]:
        for name in SCANS:
            backend.check(name, *scan_arguments(name, shape, dtype), reverse=True)
        a, b = factors(shape, dtype), exact(shape, dtype)
        backend.check("linear_recurrence", a, b, 1)
        backend.check("linear_recurrence_grad", b, a, b, 1)


@pytest.mark.parametrize("name", ["cumprod", "logcumsumexp", "linear_recurrence"])
def test_in_place(backend, name):
    x, _ = scan_arguments(name, SHAPES["few-long-rows"])
    held, rest = backend.put(x.copy()), (0.5,) if name == "linear_recurrence" else ()
    options = {"reverse": True} if rest else {"exclusive": True}
    getattr(gradops, name)(*rest, held, 1, **options, out=held)
    assert_same_bits(backend.get(held), backend.run(name, *rest, x, 1, **options))


def test_coefficients_are_not_rounded_to_the_dtype_of_b(backend):
    a, zeros = np.float32(1 - 2**-13), np.zeros(4000, np.float16)
    want = (float(a) ** np.arange(1, 4001)).astype(np.float16)
    for factor in (float(a), a, np.full(4000, a)):
        assert_close(backend.run("linear_recurrence", factor, zeros, 0, initial=1), want)
    for initial in (1e6, np.float32(1e6)):
        assert backend.run("linear_recurrence", 2**-10, zeros[:1], 0, initial=initial) == 976.5


def test_a_gradient_has_the_dtype_of_out_grad(backend):
    out_grad, x = exact((3, 40), "float16"), factors((3, 40))
    backend.check("cumprod_grad", out_grad, x, 1)
    backend.check("logcumsumexp_grad", out_grad, x, 1)
    backend.check("linear_recurrence_grad", out_grad, x[0], x, 1, initial=x[:, 0])


@pytest.mark.dtypes(["bfloat16"])
def test_a_nan_with_a_full_payload_survives_rounding(backend, dtype):
    ones, x = np.ones((5, 3), dtype), np.full((5, 3), 0x7FFFFFFF, np.uint32).view(np.float32)
    results = [
        backend.run("cumprod_grad", ones, x, 0),
        backend.run("logcumsumexp_grad", ones, x, 0),
        backend.run("linear_recurrence", x, ones, 0),
        *backend.run("linear_recurrence_grad", ones, x[:, :1], x, 0, initial=x[0, 0])[::2],
    ]
    assert all(np.isnan(each.astype(np.float32)).all() for each in results)


ONES = f32(1, 1, 1, 1)
KNOWN = {
    "cumprod-signed-zero": (call(f32(-2, 0, -3)), f32(-2, -0.0, 0)),
    "cumprod-exclusive": (call(f32(0, INF, NAN), exclusive=True), f32(1, 0, NAN)),
    "cumprod-segments": (call(f32(NAN, INF, 0, 2), offsets=[0, 1, 2, 3, 4]), f32(NAN, INF, 0, 2)),
    "cumprod_grad-two-zeros": (call(ONES, f32(2, 0, 3, 0), 0), f32(1, 8, 0, 0)),
    "cumprod_grad-unused": (call(ONES, f32(2, 3, 4, NAN), 0, exclusive=True), f32(16, 10, 6, 0)),
    "cumprod_grad-unused-after-nan": (
        call(ONES, f32(NAN, 2, NAN, 3), 0, exclusive=True, offsets=[0, 2, 4]),
        f32(1, 0, 1, 0),
    ),
    "cumprod_grad-zero-absorbs": (call(ONES, f32(5, 0, INF, 1), 0), f32(1, INF, 0, NAN)),
    "cumprod_grad-segments": (
        call(f32(1, 1, NAN, 1), f32(2, 3, NAN, 1), 0, offsets=[0, 2, 4]),
        f32(4, 2, NAN, NAN),
    ),
    "logcumsumexp-nothing": (call(f32(-INF, -INF, 3, -INF)), f32(-INF, -INF, 3, 3)),
    "logcumsumexp-infinite": (call(f32(1, INF, INF, -INF, NAN)), f32(1, INF, INF, INF, NAN)),
    "logcumsumexp-huge": (call(f32(-3e38, 3e38, 3e38)), f32(-3e38, 3e38, 3e38)),
    "logcumsumexp-exclusive": (call(f32(2, NAN), exclusive=True), f32(-INF, 2)),
    "logcumsumexp-segments": (call(f32(NAN, INF, 2), offsets=[0, 1, 2, 3]), f32(NAN, INF, 2)),
    "logcumsumexp_grad-nothing": (call(ONES, f32(-INF, -INF, 3, -INF), 0), f32(0, 0, 2, 0)),
    "logcumsumexp_grad-huge": (call(ONES[:2], f32(1e30, 1e30), 0), f32(1.5, 0.5)),
    "logcumsumexp_grad-infinite": (call(ONES, f32(0, INF, INF, 0), 0), f32(1, 2, 1, 0)),
    "logcumsumexp_grad-nan": (call(ONES, f32(0, -INF, NAN, -INF), 0), f32(NAN, 0, NAN, 0)),
    "logcumsumexp_grad-unused": (call(ONES[:2], f32(0, NAN), 0, exclusive=True), f32(1, 0)),
    "linear_recurrence-nan": (call(f32(1, 0, 0), f32(1, NAN, 1), 0), f32(1, NAN, 1)),
    "linear_recurrence-infinite": (call(f32(1, -1, 0), f32(INF, 1, 1), 0), f32(INF, -INF, 1)),
}


@pytest.mark.parametrize("label", KNOWN)
def test_zeros_infinities_and_nan(backend, label):
    (args, options), want = KNOWN[label]
    name = label.split("-")[0]
    compare = assert_same_bits if name == "cumprod" else assert_close
    compare(backend.run(name, *args, **options), want)


def test_a_small_logarithm_keeps_its_digits(backend):
    assert_close(backend.run("logcumsumexp", f32(0, -40))[1:], np.exp(f32(-40)), ulps=4)


@pytest.mark.parametrize("inner", [1, 20])
@pytest.mark.parametrize("special", [-INF, NAN])
def test_long_runs_of_special_logarithms(backend, special, inner):
    x = exact((9000, inner))
    x[:3000] = x[5000:7000] = -INF
    x[8000] = special
    for flags in SCAN_FLAGS[::3]:
        backend.check("logcumsumexp", x, 0, **flags)
        backend.check("logcumsumexp_grad", exact(x.shape, seed=1), x, 0, **flags)


def runs(*pairs, dtype="float32"):
    return np.concatenate([np.full(count, value, dtype) for value, count in pairs])


# Products of some stretches of these leave every floating range, though the running one does not.
EXTREME_FACTORS = {
    "small": runs((1, 50), (2**-20, 30_000)),
    "zeros": runs((1, 5000), (0, 9000), (1, 16_000)),
    "large-after-a-zero": runs((1, 777), (0, 1), (2**60, 30_000)),
    "swinging": np.concatenate([f32(2**-100), np.tile(runs((2**50, 4), (2**-50, 4)), 4000)]),
}


@pytest.mark.parametrize("label", EXTREME_FACTORS)
def test_what_is_finite_in_order_stays_finite(backend, label):
    a = EXTREME_FACTORS[label]
    for reverse, x in [(False, a), (True, a[::-1].copy())]:
        want = twins.cumprod(x, reverse=reverse)
        assert np.isfinite(want).all()
        np.testing.assert_allclose(backend.run("cumprod", x, reverse=reverse), want, atol=1e-37)
        states = backend.run("linear_recurrence", x, 0 * x, 0, initial=1, reverse=reverse)
        np.testing.assert_allclose(states, want, atol=1e-37)


@pytest.mark.parametrize("last", [1, 0, NAN])
def test_an_infinite_state_crosses_a_long_axis(backend, last):
    x = factors(9000, zeros=0)
    x[100], x[7000] = INF, last
    backend.check("cumprod", x)
    backend.check("linear_recurrence", x, exact(9000), 0)
    backend.check("linear_recurrence", -x, exact(9000), 0, reverse=True)
    backend.check("linear_recurrence_grad", exact(9000), x, np.ones_like(x), 0, initial=1)


@pytest.mark.parametrize("exclusive", [False, True])
def test_overflow_beyond_a_zero_does_not_cross_it(backend, exclusive):
    x = EXTREME_FACTORS["large-after-a-zero"]
    got = backend.run("cumprod_grad", np.ones_like(x), x, 0, exclusive=exclusive)
    assert_same_bits(got[:777], np.arange(777, 0, -1, dtype=np.float32))
    assert got[777] == INF
    assert not got[778:].any()


@pytest.mark.dtypes(["float64"])
def test_float64_factors_from_end_to_end_of_the_range(backend, dtype):
    swings = np.tile(runs((2.0**500, 4), (2.0**-500, 4), dtype=dtype), 3000)
    for x in (np.append(2.0**-1000, swings), np.append(2.0**1000, 1 / swings)):
        assert_same_bits(backend.run("cumprod", x), np.cumprod(x))
        assert_same_bits(backend.run("linear_recurrence", x, 0 * x, 0, initial=1), np.cumprod(x))
    slow = runs((2.0**1000, 1), (2.0**-20, 100), (1, 9000), (2.0**20, 100), (1, 999), dtype=dtype)
    assert_same_bits(backend.run("cumprod", slow), np.cumprod(slow))


def test_an_unstable_fixed_point_holds(backend):
    ones = np.ones(30_000)
    assert_same_bits(backend.run("linear_recurrence", 2, -ones, 0, initial=1), ones)


@pytest.mark.dtypes(["float64"])
def test_exp_and_log_over_their_whole_range(backend, dtype):
    gaps = -np.concatenate([np.geomspace(1e-18, 700, 20_000), [0]])
    pairs = np.stack([np.zeros_like(gaps), gaps], axis=1)
    assert_close(backend.run("logcumsumexp", pairs, 1)[:, 1], np.log1p(np.exp(gaps)), ulps=8)
    counts = np.arange(1.0, 20_000)
    assert_close(backend.run("logcumsumexp", 0 * counts), np.log(counts), ulps=4)


def test_a_products_gradient_is_nan_only_after_the_product_is(backend):
    x = np.array([[0, np.inf, 2], [2, 0, np.inf], [np.inf, 2, 0]])
    got = backend.run("cumprod_grad", np.ones((3, 3)), x, 1)
    want = [[np.inf, 0, np.nan], [1, np.inf, 0], [3, np.inf, np.inf]]
    assert_same_bits(got, np.array(want))
