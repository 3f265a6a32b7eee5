"""Lengths on both sides of every power of two, where vectors, blocks and threads change over."""

from functools import lru_cache

import numpy as np
import pytest
from support import scan_order, twins
from support.arrays import ONE_PER_ITEM_SIZE, any_bits, cancelling, exact, random_index, random_mask
from support.backends import num_threads
from support.samples import call

import gradops


def calls_of_length(n):
    """Every primitive, with `n` as its one long dimension."""
    x, mask, index = exact(n), random_mask(n), random_index(n, n)
    tall, wide = exact((n, 3)), exact((2, n))
    yield "cumsum", call(cancelling((n,)))
    yield "cumsum_grad", call(cancelling((n,)), 0, exclusive=True)
    yield "cumsum_grad", call(cancelling((n, 2)), 0)
    yield "cumsum", call(wide, 0, exclusive=True)
    for axis in (0, 1):
        yield "sum", call(tall, axis)
        yield "sum", call(wide, axis)
    yield "mean_all", call(x)
    yield "mean_all_grad", call(exact(()), (n,))
    yield "mean_grad", call(x, (n, 3), 1)
    yield "expand", call(x, (2, n))
    yield "unstack", call(tall, 1)
    yield "unstack", call(wide, 0)
    yield "stack", call(list(wide), 1)
    yield "index_add", call(x, index, wide[0])
    yield "index_add", call(wide, np.array([1, 1]), wide)
    yield "index_add_grad", call(x, index)
    yield "index_select", call(wide, np.array([1, 0, 1]))
    yield "masked_select", call(x, mask)
    yield "masked_select_grad", call(x[mask], mask, (n,))


@lru_cache(maxsize=1)
def cases_around(power):
    return [
        (name, args, options, getattr(scan_order, name, getattr(twins, name))(*args, **options))
        for n in (2**power - 1, 2**power, 2**power + 1)
        for name, (args, options) in calls_of_length(n)
    ]


@pytest.mark.parametrize("power", range(3, 19))
def test_around_a_power_of_two(backend, power):
    with num_threads(3):
        for name, args, options, want in cases_around(power):
            got = backend.get(getattr(gradops, name)(*backend.put(args), **options))
            backend.compare(name, got, want, args, options)


@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_every_short_row_moves_its_bits(backend, dtype):
    """NaN payloads included, and with a tail of every length after the widest vector."""
    for n in range(1, 131) if backend.on_cpu else (1, 2, 3, 4, 7, 8, 31, 64, 65, 130):
        x, mask = any_bits((5, n), dtype, n), random_mask((5, n), seed=n)
        backend.check("expand", x[:, :1], x.shape)
        backend.check("expand", x.T, x.T.shape)
        backend.check("index_select", x, np.array([4, 0, 4]))
        backend.check("index_select", x, random_index(n, n), axis=1)
        backend.check("masked_select", x, mask)
        backend.check("masked_select_grad", x[mask], mask, x.shape)


@pytest.mark.cpu_only
@pytest.mark.dtypes(["bool", "int8", "int32", "float16", "bfloat16", "float32", "complex64"])
def test_every_short_row_adds_up(backend, dtype):
    for n in range(1, 71):
        x = exact((9, n), dtype, n)
        for axis in (0, 1):
            backend.check("sum", x, axis, dtype=dtype)
            backend.check("cumsum_grad", x, axis, exclusive=n % 2 == 0, reverse=n % 3 == 0)
        backend.check("index_add", x[:4], random_index(9, 4), x)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 3)], ids=str)
@pytest.mark.dtypes(["int64", "float32"])
def test_no_elements(backend, dtype, shape):
    x, no_index = exact(shape, dtype), np.array([], np.int64)
    for axis in range(len(shape)):
        for name in ("cumsum", "cumsum_grad", "sum", "mean", "unstack", "stack_grad"):
            backend.check(name, x, axis)
        backend.check("stack", [x, x], axis)
        backend.check("sum_grad", twins.sum(x, axis), shape, axis)
        backend.check("index_add_grad", x, no_index, axis=axis)
        selected = twins.index_select(x, no_index, axis=axis)
        backend.check("index_add", x, no_index, selected, axis=axis)
        backend.check("index_select_grad", selected, no_index, shape, axis=axis)
    backend.check("mean_all", x)
    backend.check("mean_all_grad", exact(()), shape)
    backend.check("expand", exact(1, dtype), shape)
    backend.check("expand_grad", x, (1,))
    backend.check("masked_select", x, np.array(True), size=2, fill_value=7)
    backend.check("masked_select_grad", x.ravel(), np.ones(shape, bool), (1,))


def test_no_dimensions(backend):
    x = np.array(2.5, np.float32)
    for axis in (None, 0, -1):
        backend.check("cumsum", x, axis)
        backend.check("sum", x, axis)
        backend.check("cumsum_grad", x.reshape(1), axis, x_shape=())
    for name in ("sum", "mean", "mean_all"):
        backend.check(name, x)
    for name in ("sum_grad", "mean_grad", "mean_all_grad", "expand", "expand_grad"):
        backend.check(name, x, ())
    backend.check("stack", [x, x])
    backend.check("masked_select", x, np.array(True))
    backend.check("masked_select_grad", x.reshape(1), np.array(True), ())


@pytest.mark.front_end
def test_many_dimensions_that_cannot_be_merged(backend):
    x = exact((2,) * 12).transpose(np.random.default_rng(0).permutation(12))
    alternate = (2, 1) * 6
    backend.check("cumsum", x, 5)
    backend.check("unstack", x, 7)
    backend.check("sum", x, tuple(range(0, 12, 2)))
    backend.check("expand", exact(alternate), x.shape)
    mask = random_mask(alternate[::-1])
    backend.check("masked_select_grad", twins.masked_select(x, mask), mask, alternate)
