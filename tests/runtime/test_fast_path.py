"""Small, ordinary calls on the CPU skip the general front end, and other tests rely on that."""

import numpy as np
import pytest
from support.arrays import exact
from support.backends import BEST, cpu_at

import gradops
from gradops._core.call import Call

X, INDEX, MASK = exact((4, 3)), np.array([2, 0, 2, 1]), exact((4, 3)) > 0
CALLS = {
    "cumsum": (X, 0),
    "cumsum_grad": (X, 0),
    "expand": (X, (2, 4, 3)),
    "expand_grad": (X, (3,)),
    "index_add": (X, INDEX, X),
    "index_add_grad": (X, INDEX),
    "index_select": (X, INDEX),
    "index_select_grad": (X, INDEX, (3, 3)),
    "masked_select": (X, MASK),
    "masked_select_grad": (X[MASK], MASK, X.shape),
    "mean": (X, 1),
    "mean_all": (X,),
    "mean_all_grad": (X[0, 0], (5,)),
    "mean_grad": (X, (4, 3, 2), 2),
    "segment_sum": (X, INDEX, 3),
    "stack": ([X, X],),
    "stack_grad": (X,),
    "sum": (X, 1),
    "sum_grad": (X, (4, 3, 2), 2),
    "unstack": (X,),
    "unstack_grad": ([X, X],),
}


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize("name", CALLS)
def test_the_way_that_a_call_takes(name, shortcuts, monkeypatch):
    begun, begin = [], Call.__init__
    monkeypatch.setattr(Call, "__init__", lambda *args: begun.append(args) or begin(*args))
    with cpu_at(BEST, shortcuts):
        getattr(gradops, name)(*CALLS[name])
    assert bool(begun) != shortcuts
