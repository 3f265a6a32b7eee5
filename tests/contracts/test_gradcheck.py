"""Each gradient of an operation that is not linear, against central differences in float64."""

from functools import partial

import numpy as np
import pytest
from support.arrays import random_offsets
from support.samples import SCAN_FLAGS

pytestmark = [pytest.mark.front_end, pytest.mark.dtypes(["float64"])]

SHAPE = (2, 9, 3)
STEP = 1e-6


def normal(shape, seed):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape))


def assert_is_gradient(gradient, function, x, out_grad):
    slopes = np.empty(x.shape)
    for position in np.ndindex(x.shape):
        step = np.zeros(x.shape)
        step[position] = STEP
        high, low = function(x + step), function(x - step)
        changed = high != low  # an exclusive logcumsumexp starts at -inf
        slopes[position] = np.vdot(out_grad[changed], high[changed] - low[changed]) / (2 * STEP)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-7, strict=True)


@pytest.mark.parametrize("offsets", [None, random_offsets(9, 3)], ids=["whole", "segments"])
@pytest.mark.parametrize("name", ["cumprod", "logcumsumexp"])
def test_scans(backend, dtype, name, offsets):
    x, out_grad = normal(SHAPE, 0), normal(SHAPE, 1)
    x[0, 2, 0] = x[1, 0, 1] = x[1, 4, 1] = 0
    for flags in SCAN_FLAGS:
        run = partial(backend.run, axis=1, offsets=offsets, **flags)
        assert_is_gradient(run(f"{name}_grad", out_grad, x), partial(run, name), x, out_grad)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shapes", [(SHAPE, (2, 3)), ((), ()), ((9, 1), (3,))], ids=str)
def test_recurrence(backend, dtype, shapes, reverse):
    inputs = {"a": normal(shapes[0], 0), "b": normal(SHAPE, 1), "initial": normal(shapes[1], 2)}
    out_grad, run = normal(SHAPE, 3), partial(backend.run, axis=1, reverse=reverse)
    h = run("linear_recurrence", **inputs)
    grads = run("linear_recurrence_grad", out_grad, inputs["a"], h, initial=inputs["initial"])
    for (name, x), grad in zip(inputs.items(), grads, strict=True):

        def forward(value, name=name):
            return run("linear_recurrence", **inputs | {name: value})

        assert_is_gradient(grad, forward, x, out_grad)


@pytest.mark.parametrize("reduction", ["sum", "mean", "max", "min"])
def test_segments(backend, dtype, reduction):
    x, out_grad = normal(SHAPE, 0), normal((2, 5, 3), 1)
    run = partial(backend.run, index=np.array([4, 0, 0, 2, 4, 0, 1, 4, 4]), axis=1)
    gradient = run(f"segment_{reduction}_grad", out_grad, *[x][: reduction in ("max", "min")])
    assert_is_gradient(gradient, partial(run, f"segment_{reduction}", num_segments=5), x, out_grad)


def test_take_along_axis(backend, dtype):
    x, out_grad = normal((1, 9, 3), 0), normal((2, 4, 3), 1)
    run = partial(
        backend.run, index=np.array([[[0], [-1], [8], [3]], [[3], [3], [1], [0]]]), axis=1
    )
    gradient = run("take_along_axis_grad", out_grad, x_shape=x.shape)
    assert_is_gradient(gradient, partial(run, "take_along_axis"), x, out_grad)
