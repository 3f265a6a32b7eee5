"""Each gradient is its operation's transpose: <f(x), g> = <x, f_grad(g)>, with no twin involved."""

from itertools import product

import numpy as np
import pytest
from support.arrays import random_index, random_mask
from support.backends import arrays_in
from support.samples import SCAN_FLAGS

# Powers of two, so that means of small integers are exact too.
SHAPE = (4, 32, 2)


def small_integers(shape, seed):
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


X = small_integers(SHAPE, 0)


def inner_product(left, right):
    pairs = list(zip(arrays_in(left), arrays_in(right), strict=True))
    assert all(a.shape == b.shape for a, b in pairs)
    return sum(np.vdot(a.astype(np.float64), b) for a, b in pairs)


def assert_adjoint(backend, inputs, result, gradient_of):
    grads = [small_integers(x.shape, 10 + i) for i, x in enumerate(arrays_in(result))]
    back = gradient_of(grads if isinstance(result, tuple) else grads[0])
    assert inner_product(result, grads) == inner_product(inputs, back)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_cumsum(backend, axis):
    for flags in SCAN_FLAGS:
        assert_adjoint(
            backend,
            X,
            backend.run("cumsum", X, axis, **flags),
            lambda g, flags=flags: backend.run("cumsum_grad", g, axis, x_shape=SHAPE, **flags),
        )


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_stack_and_unstack(backend, axis):
    pieces = backend.run("unstack", X, axis)
    assert_adjoint(backend, X, pieces, lambda g: backend.run("unstack_grad", g, axis))
    stacked = backend.run("stack", list(X), axis)
    assert_adjoint(backend, list(X), stacked, lambda g: backend.run("stack_grad", g, axis))


@pytest.mark.parametrize(("axis", "index_shape"), list(product([0, 1, -1], [(50,), (3, 4), ()])))
def test_index_add_and_select(backend, axis, index_shape):
    index = random_index(index_shape, SHAPE[axis])
    selected = backend.run("index_select", X, index, axis=axis)
    assert_adjoint(
        backend, X, selected, lambda g: backend.run("index_select_grad", g, index, SHAPE, axis=axis)
    )
    value = small_integers(selected.shape, 1)
    assert_adjoint(
        backend,
        (X, value),
        backend.run("index_add", X, index, value, axis=axis),
        lambda g: backend.run("index_add_grad", g, index, axis=axis),
    )


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (1, True), ((0, -1), False)])
def test_reductions(backend, name, axis, keepdims):
    assert_adjoint(
        backend,
        X,
        backend.run(name, X, axis, keepdims=keepdims),
        lambda g: backend.run(f"{name}_grad", g, SHAPE, axis, keepdims=keepdims),
    )


def test_mean_all(backend):
    mean = backend.run("mean_all", X)
    assert_adjoint(backend, X, mean, lambda g: backend.run("mean_all_grad", g, SHAPE))


@pytest.mark.parametrize("x_shape", [(), (2,), (32, 1), (4, 1, 2), SHAPE])
def test_expand(backend, x_shape):
    x = small_integers(x_shape, 2)
    expanded = backend.run("expand", x, SHAPE)
    assert_adjoint(backend, x, expanded, lambda g: backend.run("expand_grad", g, x_shape))


@pytest.mark.parametrize("size", [None, 11, 300])
@pytest.mark.parametrize("shapes", [(SHAPE, SHAPE), (SHAPE, (32, 1)), ((32, 1), (4, 1, 2))])
def test_masked_select(backend, shapes, size):
    x, mask = small_integers(shapes[0], 3), random_mask(shapes[1])
    assert_adjoint(
        backend,
        x,
        backend.run("masked_select", x, mask, size=size),
        lambda g: backend.run("masked_select_grad", g, mask, x.shape, size=size),
    )
