"""A repeated call on device arrays runs the plan of the first, and nobody can tell."""

from functools import partial

import numpy as np
import pytest
from support import twins
from support.arrays import assert_same_bits, exact, poisoned
from support.backends import BACKENDS, arrays_in, map_arrays
from support.operations import OPERATIONS, sample_calls
from support.plans import note_planning

import gradops

RESIDENT = next(backend for backend in BACKENDS if backend.resident)
X = exact((6, 5))


@pytest.fixture
def plans(queue, monkeypatch):
    """The names of the calls that were checked and planned."""
    return note_planning(monkeypatch)


@pytest.mark.parametrize("with_out", [False, True], ids=["new", "out"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_other_values_in_the_same_layouts(plans, name, with_out):
    def vary(x, turn):
        """Indices and masks too, which a plan must read afresh."""
        return np.asarray(x * 2**turn if x.dtype.kind == "f" else np.roll(x, turn))

    # `check` leaves options on the host, from where they would be uploaded every time.
    args, options = next(call for call in sample_calls(name) if not arrays_in(call[1]))
    for turn in range(3):
        plans.clear()
        varied = map_arrays(partial(vary, turn=turn), args)
        want = getattr(twins, name)(*varied, **options)
        out = {"out": map_arrays(lambda x: poisoned(x.shape, x.dtype), want)} if with_out else {}
        RESIDENT.check(name, *varied, **options, **out)
        assert (name in plans) == (turn == 0)


def test_a_python_float_is_read_each_time(plans):
    for turn, discount in enumerate([0.5, 0.25, 0.5, 0.25]):
        initial = X[turn].copy()
        got = RESIDENT.run("linear_recurrence", discount, X, 0, initial=initial)
        assert_same_bits(got, twins.linear_recurrence(discount, X, 0, initial=initial))
    assert plans.count("linear_recurrence") == 1


def test_results_are_new_each_time(plans):
    first, second = (gradops.cumsum(gradops.to_device(X * k), 0) for k in (1, 2))
    assert plans.count("cumsum") == 1
    assert_same_bits(second.get(), 2 * first.get())


@pytest.mark.parametrize("axis", [1.0, True, [1]], ids=repr)
def test_an_option_that_only_equals_a_planned_one_is_still_checked(queue, axis):
    x = gradops.to_device(X)
    gradops.cumsum(x, 1)
    with pytest.raises(TypeError):
        gradops.cumsum(x, axis)


def test_a_bad_index_after_a_good_one(plans):
    x, value = gradops.to_device(X), gradops.to_device(X[:2])
    gradops.index_add(x, gradops.to_device([0, 1]), value, out=x)
    before = x.get()
    with pytest.raises(IndexError, match="index 6"):
        gradops.index_add(x, gradops.to_device([0, 6]), value, out=x)
    assert_same_bits(x.get(), before)


@pytest.mark.parametrize("bad", [6, -7, 2**40])
def test_a_bad_index_is_found_although_the_kernels_ran_ahead(plans, bad):
    x = gradops.to_device(X)
    gradops.index_select(x, gradops.to_device([0, 1]))
    with pytest.raises(IndexError, match=f"index {bad}"):
        gradops.index_select(x, gradops.to_device([0, bad]))
    assert_same_bits(gradops.index_select(x, gradops.to_device([5, 0])).get(), X[[5, 0]])


def test_a_bad_index_leaves_the_plan_in_use(plans):
    x, good, bad = map(gradops.to_device, (X, np.array([1, 2]), np.array([1, 99])))
    gradops.index_select(x, good)
    with pytest.raises(IndexError):
        gradops.index_select(x, bad)
    plans.clear()
    result = gradops.index_select(x, good)
    assert not plans
    assert_same_bits(result.get(), X[1:3])


def test_a_mask_with_another_count(plans):
    for count in (3, 3, 3, 7, 3, 3, 3, 0, 0, 0, 30, 3):
        mask = np.arange(X.size).reshape(X.shape) < count
        RESIDENT.check("masked_select", X, mask)
    grad = gradops.to_device(exact(3))
    gradops.masked_select_grad(grad, gradops.to_device(mask), X.shape)
    with pytest.raises(ValueError, match="selects 27"):
        gradops.masked_select_grad(grad, gradops.to_device(~mask), X.shape)


def test_arrays_that_overlap_only_the_second_time(plans):
    index = gradops.to_device(np.arange(6)[::-1])
    x, other = gradops.to_device(X), gradops.to_device(X)
    for out in (other, x):
        assert gradops.index_select(x, index, out=out) is out
        assert_same_bits(out.get(), X[::-1])
    assert plans.count("index_select") == 2


def test_out_is_returned_even_if_it_was_x_before(plans):
    x = gradops.to_device(X)
    for out in (x, x[:], x):
        assert gradops.cumsum(x, 0, out=out) is out


def test_a_plan_keeps_no_array_alive(queue, plans):
    from gradops._opencl.memory import pool_for

    arrays = arrays_in([x := gradops.to_device(X), gradops.cumsum(x, 0)])
    gradops.empty_cache()
    del x, arrays
    assert pool_for(queue.device).held == 2 * 512


@pytest.mark.filterwarnings("ignore:Call .get")
def test_an_array_that_serves_as_a_flag_is_read_each_time(queue):
    x = gradops.to_device(X)
    for reverse in (0, 1):
        got = gradops.cumsum(x, 0, reverse=gradops.to_device(np.int8(reverse)))
        assert_same_bits(got.get(), twins.cumsum(X, 0, reverse=reverse))


def test_an_array_that_serves_as_several_outs_is_not_written_before_an_error(queue):
    x = gradops.to_device(X[0])
    gradops.index_add_grad(x, gradops.to_device(np.arange(5)), out=gradops.to_device(X[:2]))
    out = gradops.to_device(X[2:4])
    with pytest.raises(IndexError):
        gradops.index_add_grad(x, gradops.to_device(np.arange(1, 6)), out=out)
    assert_same_bits(out.get(), X[2:4])


def test_a_wrong_guess_of_a_count_is_not_freed_while_it_is_written(cl, queue):
    other, pool = (
        cl.CommandQueue(queue.context),
        cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue)),
    )
    size = 1 << 20
    x = cl.array.to_device(queue, np.ones(size, np.float32), allocator=pool)
    every, half = (gradops.to_device(np.arange(size) < n) for n in (size, size // 2))
    for _ in range(8):
        for _ in range(3):
            gradops.masked_select(x, every).finish()
        kept = gradops.masked_select(x, half)
        mine = cl.array.to_device(other, np.zeros(size, np.float32), allocator=pool)
        kept.finish()
        assert not mine.get().any()


def test_checks_that_are_read_aside(queue, monkeypatch):
    """As they are behind kernels that keep the device busy."""
    monkeypatch.setattr("gradops._gpu.stream.BUSY_LANES", 0)
    x, value = gradops.to_device(X), gradops.to_device(X[:2])
    for count in (4, 4, 4, 9):
        RESIDENT.check("masked_select", X, np.arange(X.size).reshape(X.shape) < count)
    RESIDENT.check("index_add", X, np.array([5, 5]), X[:2])
    with pytest.raises(IndexError, match="index 6"):
        gradops.index_add(x, gradops.to_device([0, 6]), value)
