"""Products, log-sum-exps and recurrences have the bits of their model, wherever they run."""

import pickle
from functools import lru_cache

import numpy as np
import pytest
from support import run_order
from support.arrays import assert_same_bits, random_offsets
from support.backends import arrays_in, thread_counts

SCANS = ["cumprod", "cumprod_grad", "logcumsumexp", "logcumsumexp_grad"]
NAMES = [*SCANS, "linear_recurrence", "linear_recurrence_grad"]
every_name = pytest.mark.parametrize("name", NAMES)


def _sprinkled(rng, values, special):
    return np.where(rng.random(values.shape) < 0.002, rng.choice(special, values.shape), values)


# The factors, and with them every way in which a state can pass a map or be refused.
KINDS = {
    "decaying": lambda rng, shape: rng.uniform(0.9, 1, shape) * rng.choice([1, -1], shape),
    "near-one": lambda rng, shape: rng.uniform(0.99, 1.01, shape),
    "few-bits": lambda rng, shape: rng.choice([1, 1, 1, 1, 0.5, -1, 0.75], shape),
    "whole-range": lambda rng, shape: np.ldexp(
        rng.normal(size=shape), rng.integers(-400, 400, shape)
    ),
    "special": lambda rng, shape: _sprinkled(
        rng, rng.uniform(0.5, 1, shape), [0, 0, 0, -0.0, 3, np.inf, -np.inf, np.nan]
    ),
}


def arguments(name, shape, kind="decaying", dtype="float64"):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        a, b, h = KINDS[kind](rng, shape), KINDS[kind](rng, shape), rng.normal(size=shape)
        if np.dtype(dtype).kind == "c":
            a, b, h = (x * np.exp(1j * rng.uniform(0, 7, shape)) for x in (a, b, h))
        a, b, h = (x.astype(dtype) for x in (a, b, h))
    if name in SCANS:
        return (b, a) if name.endswith("_grad") else (a,)
    return (b, a, h) if name.endswith("_grad") else (a, b)


def options_for(name, shape, turn):
    options = {"reverse": bool(turn & 1)}
    if turn & 2:
        options["offsets"] = random_offsets(shape[1], 3, turn)
    if name in SCANS:
        return options | {"exclusive": turn in (1, 2)}
    states = (len(options["offsets"]) - 1, 1) if turn & 2 else shape[::2]
    return options | {"initial": np.random.default_rng(1).integers(-3, 4, states) / 2}


_modelled = {}


def model(name, *args, **options):
    """The model is slow, so the back ends share its results for small arrays."""
    key = pickle.dumps((name, args, options))
    if key not in _modelled:
        _modelled[key] = getattr(run_order, name)(*args, **options)
    return _modelled[key]


@lru_cache(maxsize=8)
def case(name, shape, kind, dtype, turn):
    args, options = (*arguments(name, shape, kind, dtype), 1), options_for(name, shape, turn)
    return args, options, getattr(run_order, name)(*args, **options)


def assert_all_same(got, want, label=""):
    for x, y in zip(arrays_in(got), arrays_in(want), strict=True):
        assert_same_bits(x, y, label)


def assert_has_the_models_bits(backend, name, *key):
    args, options, want = case(name, *key)
    for count in thread_counts(backend):
        assert_all_same(backend.run(name, *args, **options), want, f"{options}, {count} threads")


@every_name
@pytest.mark.parametrize(
    ("shape", "turn"),
    [((5, 31, 1), 1), ((2, 300, 3), 2), ((1, 2200, 9), 0), ((2, 9001, 1), 3), ((1, 140_001, 1), 1)],
    ids=str,
)
def test_each_level(backend, name, shape, turn):
    assert_has_the_models_bits(backend, name, shape, "decaying", "float64", turn)


@pytest.mark.parametrize("name", ["cumprod", "linear_recurrence_grad"])
def test_the_top_level(backend, name):
    kind = "near-one" if name == "cumprod" else "decaying"
    assert_has_the_models_bits(backend, name, (1, 4_300_000, 1), kind, "float64", 0)


@every_name
@pytest.mark.parametrize("kind", list(KINDS)[1:])
@pytest.mark.dtypes(["float32", "float64"])
def test_each_kind_of_factor(backend, name, kind, dtype):
    assert_has_the_models_bits(backend, name, (1, 4200, 1), kind, dtype, NAMES.index(name) % 2)


@pytest.mark.parametrize("name", NAMES[-2:])
@pytest.mark.parametrize(
    ("shape", "kind", "real", "options"),
    [
        *(
            ((2, 2100, 67), kind, "float64", {"reverse": turn % 2 == 1})
            for turn, kind in enumerate(KINDS)
        ),
        ((2, 70, 1100), "special", "float32", {"reverse": True}),
        ((3, 100, 150), "near-one", "float32", {"offsets": [0, 3, 3, 35, 100], "reverse": True}),
        ((40, 5, 17), "special", "float32", {}),
        ((9, 3, 90), "decaying", "float16", {}),
    ],
    ids=str,
)
def test_recurrences_over_wide_rows(backend, name, shape, kind, real, options):
    """The model is slow, so three columns are repeated."""

    def widened(x):
        return x if x is None else np.ascontiguousarray(x[..., np.arange(shape[2]) % 3])

    args = arguments(name, (*shape[:2], 3), kind, real)
    initial = None if "offsets" in options else args[0][:, 0]
    want = model(name, *args, 1, initial=initial, **options)
    for count in thread_counts(backend):
        got = backend.run(name, *map(widened, args), 1, initial=widened(initial), **options)
        assert_all_same(got, [widened(x) for x in arrays_in(want)], f"{count} threads")


@pytest.mark.parametrize("name", [each for each in NAMES if "log" not in each])
@pytest.mark.parametrize(("shape", "turn"), [((1, 4200, 1), 1), ((1, 100, 9), 2)], ids=str)
@pytest.mark.dtypes(["complex64", "complex128"])
def test_complex_numbers(backend, name, shape, turn, dtype):
    assert_has_the_models_bits(backend, name, shape, "decaying", dtype, turn)


@every_name
def test_a_lane_alone_in_a_batch_and_in_any_layout(backend, name):
    arrays = arguments(name, (2500, 70))
    batch = arrays_in(backend.run(name, *arrays, 0))
    assert_all_same(backend.run(name, *map(np.asfortranarray, arrays), 0), batch)
    assert_all_same(backend.run(name, *[x.T.copy() for x in arrays], 1), [x.T for x in batch])
    assert_all_same(backend.run(name, *[x[:, 66] for x in arrays], 0), [x[:, 66] for x in batch])


@every_name
def test_a_segment_alone_and_packed(backend, name):
    arrays, own = arguments(name, (9000,)), slice(77, 4400)
    for reverse in (False, True):
        packed = backend.run(name, *arrays, 0, reverse=reverse, offsets=[0, 5, 77, 4400, 9000])
        alone = backend.run(name, *[x[own] for x in arrays], 0, reverse=reverse)
        assert_all_same(alone, [x[own] for x in arrays_in(packed)])


@pytest.mark.parametrize("name", ["cumprod", "logcumsumexp"])
def test_a_result_depends_only_on_what_comes_before(backend, name):
    (x,) = arguments(name, (5000,))
    whole = backend.run(name, x)
    assert_same_bits(backend.run(name, x[:2048]), whole[:2048])
    assert_same_bits(backend.run(name, x, exclusive=True)[1:], whole[:-1])


@pytest.mark.parametrize("spare", [0, 8 << 20], ids=["in-windows", "at-once"])
@pytest.mark.parametrize("a_shape", [(), (3,), (4, 1, 1), (301, 1), (4, 301, 1)], ids=str)
def test_sums_over_a_broadcast(backend, monkeypatch, a_shape, spare):
    monkeypatch.setattr("gradops._core.backend.SPARE_BYTES", spare)
    grad, _, h = arguments("linear_recurrence_grad", (4, 301, 3))
    (a,) = arguments("cumprod", a_shape)
    for options in (
        {"initial": h[0, 0]},
        {"reverse": True},
        {"initial": h[0, :3, :1], "offsets": [0, 70, 70, 301], "reverse": True},
    ):
        want = model("linear_recurrence_grad", grad, a, h, 1, **options)
        assert_all_same(backend.run("linear_recurrence_grad", grad, a, h, 1, **options), want)


def test_real_and_complex_operands_mix(backend):
    grad, a, h = arguments("linear_recurrence_grad", (70, 3), dtype="complex128")
    for args, initial in [((a, h.real.astype("f4")), 1), ((a.real, h), 2), ((0.5, h.real), 1j)]:
        want = run_order.linear_recurrence(*args, 0, initial=initial)
        assert want.dtype.kind == "c"
        assert_same_bits(backend.run("linear_recurrence", *args, 0, initial=initial), want)
    for args in [(grad, a.real, h), (grad.real, a[0], h)]:
        want = run_order.linear_recurrence_grad(*args, 0, initial=h[0].real)
        assert_all_same(backend.run("linear_recurrence_grad", *args, 0, initial=h[0].real), want)
    for args in [(grad.real, a), (grad, a.real)]:
        assert_same_bits(backend.run("cumprod_grad", *args, 0), run_order.cumprod_grad(*args, 0))


@every_name
@pytest.mark.cpu_only
@pytest.mark.parametrize("line", [(2, 1), (3, 1), (4, 1), (5, 1), (6, 1), (2, 2)], ids=str)
def test_many_short_lines_have_the_bits_of_columns(backend, name, line):
    for turn, dtype in enumerate(["float32"] * 3 + ["float64", "float16", "bfloat16"]):
        args = arguments(name, (300, *line), "special", dtype)
        options = {"reverse": turn == 1, **({"exclusive": turn == 2} if name in SCANS else {})}
        columns = backend.run(name, *[x.swapaxes(0, 1).copy() for x in args], 0, **options)
        want = [x.swapaxes(0, 1) for x in arrays_in(columns)]
        assert_all_same(backend.run(name, *args, 1, **options), want)
