"""Against exact arithmetic: never worse than the plain loop, and products keep their range."""

import decimal
from decimal import Decimal
from itertools import accumulate
from operator import mul

import numpy as np
import pytest
from support.arrays import assert_close, assert_same_bits

INF, NAN, EPS, TINY = np.inf, np.nan, Decimal(2) ** -52, Decimal(2) ** -1074
LENGTHS = [40, 700, 2100, 4500]
every_seed = pytest.mark.parametrize("seed", range(4))


@pytest.fixture(autouse=True)
def _many_digits():
    """Fractions would grow by 53 bits a step. These digits outlast any amplification here."""
    with decimal.localcontext(prec=800, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX):
        yield


def exactly(x):
    return [Decimal(each) for each in np.asarray(x).tolist()]


def loop(a, b, h):
    return [h := gain * h + term for gain, term in zip(a, b, strict=True)]


def assert_within(got, want, bounds):
    assert np.isfinite(got).all()
    triples = enumerate(zip(exactly(got), want, bounds, strict=True))
    assert not [i for i, (x, y, bound) in triples if abs(x - y) > bound]


def stretches(rng, length, makers):
    """Of random lengths, each from one of the makers."""
    sizes = np.diff(np.r_[0, np.sort(rng.integers(0, length, 5)), length])
    return np.concatenate([makers[rng.integers(len(makers))](size) for size in sizes])


def hard_recurrence(rng, length):
    a = stretches(
        rng,
        length,
        [
            lambda n: rng.uniform(0.9, 1, n),
            lambda n: rng.uniform(-1, 1, n),
            lambda n: np.full(n, 1 + 30 / length),
            lambda n: rng.uniform(0.5, 1.5, n),
            lambda n: rng.uniform(0.9, 1, n) * (rng.random(n) < 0.98),
            lambda n: np.full(n, 1 - 1e-9),
        ],
    )
    scale = rng.choice([1, 1e280, 1e-305])
    b = stretches(rng, length, [np.zeros, np.ones, lambda n: rng.normal(size=n)]) * scale
    h = scale
    for t in range(length):  # now and then a term cancels nearly all of the state
        b[t] = -a[t] * h * (1 + 1e-12) if rng.random() < 0.01 else b[t]
        h = a[t] * h + b[t]
    return a, b, scale


def assert_as_good_as_the_loop(got, a, b, start):
    """Each step of the loop rounds its product and its sum, and later factors amplify that."""
    a, b = exactly(a), exactly(b)
    want = loop(a, b, Decimal(start))
    rounded = [EPS * (abs(h - term) + abs(h)) / 2 + TINY for h, term in zip(want, b, strict=True)]
    assert_within(got, want, [4 * bound for bound in loop(map(abs, a), rounded, 0)])


@every_seed
def test_a_recurrence_is_as_accurate_as_the_loop(backend, seed):
    rng = np.random.default_rng(seed)
    for length in LENGTHS:
        a, b, start = hard_recurrence(rng, length)
        got = backend.run("linear_recurrence", a, b, 0, initial=start)
        assert_as_good_as_the_loop(got, a, b, start)
        shifted = np.roll(a[::-1], 1)
        got = backend.run("linear_recurrence_grad", b[::-1], shifted, b, 0, needs=(0, 1, 0))[1]
        assert_as_good_as_the_loop(got[::-1], a, b, 0)


@every_seed
def test_where_the_loop_is_exact_so_is_the_result(backend, seed):
    rng = np.random.default_rng(seed)
    for choices in ([1 - 2**-10], [0.75, -0.5, 1, 0.875], [2, 3, 0.5, -1], [1.25, 0, 1, 1, 1]):
        a, h = rng.choice(choices, 9000), rng.integers(1, 1 << 20, 9001) / 64
        b = h[1:] - a * h[:-1]
        assert_same_bits(backend.run("linear_recurrence", a, b, 0, initial=h[0]), h[1:])


def test_fixed_points_hold(backend):
    for a, length in [(1 + 2**-10, 10**6), (2, 73), (1 - 2**-10, 10**5)]:
        got = backend.run("linear_recurrence", a, np.full(length, 1.0 - a), 0, initial=1.0)
        assert_same_bits(got, np.ones(length))
    b = np.r_[2.0**60, np.zeros(31), -(2.0**60), np.ones(63)]
    assert_same_bits(backend.run("linear_recurrence", 1.0, b, 0), np.cumsum(b))
    principal = 1234.56
    payment = np.full(10**5, principal - 1.01 * principal)
    assert (
        backend.run("linear_recurrence", 1.01, payment, 0, initial=principal) == principal
    ).all()
    x, grad = np.full(5000, 1 + 2**-7), np.r_[np.full(4999, -(2.0**-7)), 1]
    assert_close(backend.run("cumprod_grad", grad, x, 0), x ** np.arange(5000), ulps=5000)


def wandering_factors(rng, length):
    """Their running product leaves the range at both ends, and comes back."""
    powers = np.round(1500 * np.sin(np.linspace(0, rng.uniform(7, 40), length + 1)))
    steps = np.diff(powers + rng.integers(-200, 200, length + 1) * (rng.random(length + 1) < 0.1))
    factors = rng.uniform(1, 2, length) ** rng.choice([1, -1], length)
    return np.ldexp(factors * rng.choice([1, -1], length), np.clip(steps, -1000, 1000).astype(int))


def assert_true_where_representable(got, want, scales):
    fits = np.array([scale < Decimal(2) ** 1023 for scale in scales])
    bounds = [len(got) * EPS * scale + TINY for scale in scales]
    assert fits.any()
    assert_within(got[fits], np.array(want)[fits], np.array(bounds)[fits])
    beyond = np.array(
        [
            abs(x) > max(Decimal(2) ** 1025, scale / 10**6)
            for x, scale in zip(want, scales, strict=True)
        ]
    )
    assert (got[beyond] == np.array(want)[beyond].astype(float)).all()


@every_seed
def test_products_keep_their_range(backend, seed):
    rng = np.random.default_rng(seed)
    for length in LENGTHS:
        x, grad = wandering_factors(rng, length), np.zeros(length)
        x[-3] *= seed % 2
        products = list(accumulate(exactly(x), mul))
        assert_true_where_representable(
            backend.run("cumprod", x), products, list(map(abs, products))
        )

        modest = np.array([abs(each) < 1e100 for each in products])
        grad[modest] = rng.normal(size=modest.sum())

        def gradient(x, grad):
            after = loop([0, *x[:0:-1]], grad[::-1], 0)[::-1]
            return list(map(mul, [1, *accumulate(x[:-1], mul)], after))

        want, scales = (gradient(exactly(f(x)), exactly(f(grad))) for f in (np.array, abs))
        assert_true_where_representable(backend.run("cumprod_grad", grad, x, 0), want, scales)


@every_seed
def test_log_sums_and_their_gradient(backend, seed):
    rng = np.random.default_rng(seed)
    makers = [np.zeros, lambda n: rng.normal(0, 5, n), lambda n: np.linspace(-800, 900, n)]
    x, grad = stretches(rng, 2200, makers) + [0, 1e6, -700, 0][seed], rng.normal(size=2200)
    with decimal.localcontext(prec=40):
        terms = [each.exp() for each in exactly(x)]
        sums = list(accumulate(terms))
        want = [each.ln() for each in sums]
        assert_within(backend.run("logcumsumexp", x), want, [8 * EPS * (1 + abs(y)) for y in want])

        def gradient(grad):
            shares = [g / total for g, total in zip(exactly(grad), sums, strict=True)]
            return list(map(mul, terms, list(accumulate(shares[::-1]))[::-1]))

        # The difference of two elements is rounded, and may reach some hundreds.
        bounds = [1000 * EPS * scale + 2200 * TINY for scale in gradient(abs(grad))]
        assert_within(backend.run("logcumsumexp_grad", grad, x, 0), gradient(grad), bounds)


@every_seed
def test_sums_are_as_accurate_as_the_loop(backend, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(seed % 2, 1, 9000) * [1, 1e304, 1e-310, 1][seed]
    sums, sizes = list(accumulate(exactly(x))), list(accumulate(exactly(abs(x))))
    assert_within(backend.run("cumsum", x), sums, [4 * EPS * size for size in sizes])
    assert_within(backend.run("sum", x)[None], sums[-1:], [4 * EPS * sizes[-1]])


def test_partial_results_beyond_the_range(backend):
    assert backend.run("cumprod", np.array([1e200, 1e200, 0])).tolist() == [1e200, INF, 0]
    got = backend.run("cumprod_grad", np.eye(4)[3], np.array([1e-200, 1e-100, 1e200, 1e200]), 0)
    assert_close(got, np.array([1e300, 1e200, 1e-100, 1e-100]), ulps=2)
    assert backend.run("cumsum", np.array([-1e308, 0, 1e308, 1e308]))[-1] == 1e308
    assert backend.run("mean_all", np.full(10**6, 1e33, np.float32)) == np.float32(1e33)
    assert_close(backend.run("logcumsumexp", np.array([0, -720.0]))[1:], np.exp([-720.0]))


@pytest.mark.parametrize("poison", [NAN, INF])
@pytest.mark.parametrize("cut", [1, 32, 2047, 2048, 4400])
def test_a_zero_factor_cuts(backend, cut, poison):
    a, b = np.full(4500, 0.5), np.ones(4500)
    a[cut] = 0
    clean, before = backend.run("linear_recurrence", a, b, 0), np.arange(4500) < cut
    got = backend.run("linear_recurrence", a, np.where(before, poison, b), 0, initial=poison)
    assert got[cut : cut + 2].tolist() == [1, 1.5]
    assert_same_bits(got[cut:], clean[cut:])

    want = backend.run("linear_recurrence_grad", b, a, clean, 0, initial=1.0)
    got = backend.run(
        "linear_recurrence_grad", np.where(before, b, poison), a, clean, 0, initial=1.0
    )
    for x, y in zip(got, want, strict=True):
        assert_same_bits(x.reshape(-1)[:cut], y.reshape(-1)[:cut])
