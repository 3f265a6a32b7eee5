"""The gradient of factors that rows or columns share, a window of the axis at a time."""

import pytest
from arrays import exact, factors
from backends import BACKENDS

check = next(backend for backend in BACKENDS if backend.resident).check


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("a_shape", [(257, 1), (3, 257, 1), (257, 2)], ids=str)
def test_windows_pass_the_state_on(queue, monkeypatch, a_shape, reverse):
    monkeypatch.setattr("gradops._opencl.recurrence.PRODUCT_BYTES", 3000)
    grad, h, initial = exact((3, 257, 2)), exact((3, 257, 2), seed=1), exact(2, seed=2)
    a = factors(a_shape, zeros=0)
    check("linear_recurrence_grad", grad, a, h, 1, initial=initial, reverse=reverse)
