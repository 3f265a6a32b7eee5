"""A plan serves every call that is like its own, gives the bits of a fresh one, and no more."""

import itertools
import operator
import random
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import plans, shaped
from support.arrays import assert_same_bits, cancelling, exact, lay_out
from support.backends import arrays_in, map_arrays
from support.operations import OPERATIONS, sample_calls

import gradops
from gradops._core.checks import ShapeLike
from gradops._core.operation import dispatcher


@pytest.fixture
def planned(monkeypatch):
    with gradops.device("cpu"):
        yield plans.note_planning(monkeypatch)


def run(name, args, options):
    return arrays_in(getattr(gradops, name)(*args, **options))


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_repeated_call_is_planned_once(planned, name):
    for args, options in sample_calls(name):
        run(name, args, options)
        planned.clear()
        run(name, map_arrays(np.copy, args), options)
        assert not planned


@pytest.mark.parametrize("layout", ["c", "fortran", "strided"])
def test_changing_shapes_share_a_few_plans(planned, layout):
    for length in range(20, 140):
        if length == 100:
            assert set(planned) == {name for name, _, _ in shaped.calls((3, length, 4))}
            planned.clear()
        for name, args, options in shaped.calls((3, length, 4)):
            run(name, map_arrays(lambda x: lay_out(x, layout), args), options)
    assert len(planned) <= 10, planned


def test_any_number_of_pieces_shares_a_plan(planned):
    for count in range(2, 50):
        x = exact((count, 3))
        pieces = [each.copy() for each in gradops.unstack(x)]
        assert_same_bits(gradops.stack(pieces, 1), x.T.copy())
        gradops.unstack(x, out=list((columns := np.empty_like(x.T, order="C")).T))
        assert_same_bits(columns.T.copy(), x)
    assert len(planned) <= 8, planned


@pytest.mark.parametrize("layout", ["c", "fortran", "reversed"])
def test_a_plan_of_other_sizes_gives_the_bits_of_a_fresh_one(layout):
    def noisy(shape, dtype):
        return np.random.default_rng(shape).standard_normal(shape).astype(dtype)

    choose = random.Random(0).choice
    shapes = [(choose([1, 2, 9]), choose([1, 2, 17, 700]), choose([1, 3, 20])) for _ in range(14)]
    calls = [
        (name, map_arrays(lambda x: lay_out(x, layout), args), options)
        for shape in shapes
        for name, args, options in shaped.calls(shape, data=noisy)
    ]
    for call, got in zip(calls, [run(*call) for call in calls], strict=True):
        plans.forget()
        for x, y in zip(got, run(*call), strict=True):
            assert_same_bits(x, y, call[0])


def test_values_and_lengths_are_checked_on_every_call(planned):
    x = exact(4)
    for good, bad, error in [
        (np.array([0, 3]), np.array([0, 4]), IndexError),
        ([0, 3], [0, 2**70], IndexError),
    ]:
        gradops.index_select(x, good)
        with pytest.raises(error, match="length 4"):
            gradops.index_select(x, bad)
    with pytest.raises(IndexError, match=r"index 3 .* length 3"):
        gradops.index_select(x[:3], np.array([0, 3]))
    gradops.cumsum(x, offsets=np.array([0, 1, 4]))
    with pytest.raises(ValueError, match=r"ends at 4, .* length, 3"):
        gradops.cumsum(x[:3], offsets=np.array([0, 1, 4]))
    gradops.masked_select_grad(x[:2], np.array([True, False, True]), (3,))
    with pytest.raises(ValueError, match="2 elements, but mask selects 3"):
        gradops.masked_select_grad(x[:2], np.array([True, True, True]), (3,))
    gradops.mean_all_grad(x[0], (2, 3))
    for shape, error in [((-2, -3), ValueError), ((1 << 32, 1 << 32), MemoryError)]:
        with pytest.raises(error, match="mean_all_grad"):
            gradops.mean_all_grad(x[0], shape)


def test_the_cache_is_bounded(planned):
    x, axes = exact((2,) * 12), list(itertools.combinations(range(12), 6))
    calls = [(x.astype(dtype), each) for each in axes for dtype in ("f4", "i8")]  # 15 MB of plans
    tracemalloc.start()
    try:
        for call in calls:
            gradops.sum(*call)
        assert tracemalloc.get_traced_memory()[0] < 10 << 20
    finally:
        tracemalloc.stop()
    planned.clear()
    gradops.sum(*calls[-1])
    assert not planned
    gradops.sum(*calls[0])
    assert planned


def test_threads_plan_run_and_evict_at_once():
    def work(seed):
        for turn in range(300):
            x = cancelling(1 + (seed * 37 + turn) % 50)
            got = gradops.masked_select(x, x > 0, size=60, fill_value=turn % 3)
            want = np.full(60, turn % 3, x.dtype)
            want[: (x > 0).sum()] = x[x > 0]
            assert_same_bits(got, want)
            if turn % 40 == seed:
                plans.forget()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(operator, name) for name in ("add", "sub", "mul", "lt", "le", "eq", "ne")),
        lambda a, b: (a // b, a % b, 7 // b) if b else -a,
        lambda a, b: (min(a, b), abs(a), 3 - a, a * 2**62 // 2**61),
    ],
)
def test_sizes_compute_as_python_does(function):
    def planner(call, shape: ShapeLike):
        return function(*shape)

    compute = dispatcher("test", planner, None)
    numbers = [5, 0, 1, -1, -7, 3, 2**31, 2**62, -(2**63), 2**63 - 1, 2**64]
    for pair in [(a, b) for a in numbers for b in numbers]:
        assert compute((pair,), {}) == function(*pair), pair


def test_mixed_sequences_of_any_length_share_a_few_plans(planned):
    choose, x = random.Random(0).choice, exact((700, 4))
    kinds = [None, x[:, 0], x[:, 1].copy(), x[:, 2].astype(">f4"), np.broadcast_to(x[0, 0], 700)]
    kinds += [x[:, 3].astype(np.float64), list(range(700))]
    for count in range(40, 140):
        pieces = [*kinds, *(choose(kinds) for _ in range(count))]
        want = np.array([np.zeros(700) if each is None else each for each in pieces], np.float32)
        assert_same_bits(gradops.unstack_grad(pieces, dtype="float32"), want)
    assert len(planned) <= 6, planned


def test_every_pattern_of_broadcast_axes_keeps_its_plan(planned):
    shapes = list(itertools.product((1, 2), repeat=7))
    for _ in range(2):
        planned.clear()
        for shape in shapes:
            x = exact(shape)
            assert_same_bits(gradops.expand(x, (2,) * 7), np.broadcast_to(x, (2,) * 7).copy())
    assert not planned


def test_a_fill_value_needs_no_plan_of_its_own(planned):
    for fill in (2, 2.5, np.float32(7), 9):
        assert gradops.segment_max(exact(1), [0], 2, fill_value=fill)[1] == fill
        assert gradops.masked_select(exact(1), [True], size=2, fill_value=fill)[1] == fill
    assert len(planned) == 2
    with pytest.raises(TypeError, match="fill_value"):
        gradops.segment_max(exact(1), [0], 2, fill_value=1j)


def test_a_result_has_nothing_of_the_dtype_of_an_earlier_call(backend):
    mask = np.array([True, False, True])
    for dtype in ("Q", "L", np.dtype("f4", metadata={"unit": "m"}), "f4"):
        got = backend.run("masked_select", np.ones(3, dtype), mask)
        assert (got.dtype.char, got.dtype.metadata) == (np.dtype(np.dtype(dtype).name).char, None)


@pytest.mark.parametrize("out", [0.0, np.float64(0)], ids=repr)
def test_a_scalar_is_no_out(out):
    with pytest.raises(TypeError, match=r"sum: out is float"):
        gradops.sum(np.ones(3), out=out)
    with pytest.raises(TypeError, match=r"unstack: out\[0\] is float"):
        gradops.unstack(np.ones(2), out=[out, out])
