"""Gathers and stacks on a device skip passes: they read any strides, and an unchecked index."""

import numpy as np
import pytest
from support import variants
from support.arrays import any_bits, random_index
from support.backends import BACKENDS

import gradops

RESIDENT = next(backend for backend in BACKENDS if backend.resident)
VIEWS = {
    "every-other": lambda x: x[..., ::2],
    "window": lambda x: x[:, 1:, 4:36],
    "flipped": lambda x: x[::-1, ::-1],
    "transposed": lambda x: x.T,
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
}


@pytest.fixture(autouse=True, params=["small", "huge"])
def _limits(request):
    huge = {"small": 0, "huge": 0, "units": 1, "local_bytes": 32768}
    with variants.limited(**huge if request.param == "huge" else {}):
        yield


@pytest.mark.parametrize("view", VIEWS)
def test_a_gather_from_a_view(view):
    x = VIEWS[view](any_bits((7, 9, 40)))
    for axis in range(3):
        RESIDENT.check("index_select", x, random_index(2, x.shape[axis]), axis=axis)


@pytest.mark.parametrize("view", VIEWS)
def test_a_stack_of_views(view):
    pieces = [VIEWS[view](any_bits((7, 9, 40), seed=seed)) for seed in range(3)]
    for axis in (0, 1, 3):
        RESIDENT.check("unstack_grad", [*pieces, None], axis)
    RESIDENT.check("stack", [pieces[0].copy(), *pieces[1:]], 1)


@pytest.mark.parametrize(
    ("dtype", "bad"), [("i8", 33), ("i8", -34), ("i8", -(2**63)), ("u8", 2**64 - 1), ("u1", 255)]
)
def test_a_bad_index_is_named_and_leaves_out_alone(dtype, bad):
    x, index = any_bits((40, 33)), random_index((40, 50), 33, dtype=dtype)
    RESIDENT.check("take_along_axis", x, index, 1)
    index[-1, -1] = bad
    out = RESIDENT.put(np.ones(index.shape, x.dtype))
    for options in ({}, {"out": out}):
        with pytest.raises(IndexError, match=f"index {bad} "):
            gradops.take_along_axis(*RESIDENT.put([x, index]), 1, **options)
    assert (out.get() == 1).all()
