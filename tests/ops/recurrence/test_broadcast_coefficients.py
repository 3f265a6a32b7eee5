"""linear_recurrence and its gradient, however `a` and `initial` are broadcast."""

import tracemalloc

import numpy as np
import pytest
from support.arrays import exact, factors
from support.backends import num_threads

import gradops


def check_both(backend, a, b, axis, **options):
    backend.check("linear_recurrence", a, b, axis, **options)
    backend.check("linear_recurrence_grad", b, a, -b, axis, **options)


@pytest.mark.parametrize("axis", [0, 1, 2, 3])
def test_every_way_of_broadcasting(backend, axis):
    shape = (5, 9, 7, 45)
    b, without_axis = exact(shape), np.delete(shape, axis)
    for pattern in np.ndindex(2, 2, 2, 2):
        a, initial = factors(np.where(pattern, shape, 1)), np.where(pattern[1:], without_axis, 1)
        check_both(backend, a, b, axis, initial=exact(initial), reverse=pattern[0])


@pytest.mark.parametrize("length", [4, 530], ids=["short", "split"])
@pytest.mark.parametrize("before", [0, 2, 5])
def test_axes_that_are_broadcast_by_turns(backend, before, length):
    others = (2, 3, 2, 2, 3)
    b = exact(np.insert(others, before, length))
    for turn in (0, 1):
        kept = np.arange(5) % 2 == turn
        a = factors(np.insert(np.where(kept, others, 1), before, length))
        check_both(backend, a, b, before, initial=exact(np.where(kept, 1, others)), reverse=turn)


def test_a_broadcast_view_has_a_gradient_of_its_whole_shape(backend):
    b = exact((3, 40, 5))
    for own in [(), (40, 1), (3, 1, 5)]:
        a, initial = np.broadcast_to(factors(own), b.shape), np.broadcast_to(exact(5), (3, 5))
        check_both(backend, a, b, 1, initial=initial)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("initial_shape", [(2,), (5, 2)], ids=str)
@pytest.mark.parametrize("a_shape", [(257, 1), (5, 257, 1), (257, 2), (5, 1, 2)], ids=str)
def test_windows_pass_the_state_on(backend, monkeypatch, a_shape, initial_shape, reverse):
    monkeypatch.setattr("gradops._core.backend.SPARE_BYTES", 0 if len(a_shape) == 3 else 3000)
    grad, h, initial = exact((5, 257, 2)), exact((5, 257, 2), seed=1), exact(initial_shape, seed=2)
    a = factors(a_shape, zeros=0)
    backend.check("linear_recurrence_grad", grad, a, h, 1, initial=initial, reverse=reverse)


@pytest.mark.parametrize(
    ("shape", "axis", "a_shape"),
    [
        ((4, 4096, 128), 1, (4096, 128)),
        ((64, 256, 8, 16), 1, (64, 256, 1, 16)),
        ((8, 64, 4096), 2, (64, 4096)),
        ((2**14, 16, 8), 1, (2**14, 16, 1)),
        ((8, 2**18), 0, (2**18,)),
    ],
    ids=str,
)
def test_nothing_is_built_at_full_size(monkeypatch, shape, axis, a_shape):
    monkeypatch.setattr("gradops._core.backend.SPARE_BYTES", 0)
    a, b = np.full(a_shape, 0.5, np.float32), np.ones(shape, np.float32)
    h, outs = np.empty_like(b), (np.empty_like(a), np.empty_like(b), None)
    tracemalloc.start()
    try:
        with gradops.device("cpu"), num_threads(1):
            gradops.linear_recurrence(a, b, axis, out=h)
            gradops.linear_recurrence_grad(b, a, h, axis, out=outs)
        assert tracemalloc.get_traced_memory()[1] < b.nbytes // 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("spare", [0, 8 << 20])
@pytest.mark.parametrize("shape", [(1,), (3, 1), (3, 1, 2)], ids=str)
def test_one_step_among_empty_segments(backend, monkeypatch, shape, spare):
    monkeypatch.setattr("gradops._core.backend.SPARE_BYTES", spare)
    b, axis = exact(shape), min(1, len(shape) - 1)
    for reverse in (False, True):
        options = {"initial": exact(shape, seed=1), "offsets": [0, 0, 0, 1, 1], "reverse": reverse}
        check_both(backend, np.float32(0.5), b, axis, **options)
