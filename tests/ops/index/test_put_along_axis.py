"""put_along_axis on arrays that threads and work-groups share, and in place."""

import numpy as np
import pytest
from support import twins
from support.arrays import assert_same_bits, exact, random_index
from support.backends import thread_counts
from support.twins.put import REDUCTIONS

import gradops
from gradops._gpu import put


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("axis", [0, 1])
def test_many_duplicates(backend, axis, reduce):
    x, index = np.sign(exact((150, 140))), random_index((150, 140), 30)
    value, options = np.sign(exact(x.shape, seed=1)), {"reduce": reduce, "include_self": axis == 0}
    value.flat[::97] = np.nan
    for _ in thread_counts(backend):
        backend.check("put_along_axis", x, index, value, axis, **options)
        backend.check(
            "put_along_axis_grad", exact(x.shape, seed=2), x, index, value, axis, **options
        )


@pytest.mark.front_end
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_in_place(backend, reduce):
    x, index = exact((4, 50)), random_index((4, 3), 2)
    want, held = twins.put_along_axis(x, index, 2.5, reduce=reduce), backend.put(x.copy())
    assert gradops.put_along_axis(held, index, 2.5, reduce=reduce, out=held) is held
    assert_same_bits(backend.get(held), want)


@pytest.mark.front_end
def test_more_entries_than_can_compete_at_once(backend, monkeypatch):
    monkeypatch.setattr(put, "WINDOW", 7)
    x, index, value = exact((2, 5)), random_index((2, 30), 5), exact((2, 30), seed=1)
    backend.check("put_along_axis", x, index, value)
    backend.check("put_along_axis_grad", x, x, index, value)


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_the_shares_of_a_broadcast_value_are_rounded_once(backend, reduce):
    grad, index = np.float16([1e-4]), np.zeros(4000, int)
    arguments = grad, grad * 0, index, np.ones((), "f2")
    found = backend.run("put_along_axis_grad", *arguments, reduce=reduce, include_self=False)
    assert (found[0].tolist(), found[1]) == ([0], grad[0])


@pytest.mark.parametrize("columns", [65, 200])
def test_an_assignment_to_many_columns(backend, columns):
    x, value = exact((2, 7, columns)), exact((2, 9, columns), seed=1)
    for index in (random_index(value.shape, 7), random_index((1, 9, columns), 7)):
        backend.check("put_along_axis", x, index, value, 1)
        backend.check("put_along_axis_grad", x, x, index, value, 1)
