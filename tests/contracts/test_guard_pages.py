"""Kernels move whole vectors, but never touch a byte outside an array: here that would crash."""

import ctypes
import mmap
import sys
from functools import partial

import numpy as np
import pytest
from support import shaped, twins
from support.arrays import exact, factors, random_index, random_mask
from support.backends import map_arrays
from support.operations import OPERATIONS, sample_calls, takes
from support.samples import call

pytestmark = [
    pytest.mark.cpu_only,
    pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect"),
    pytest.mark.dtypes(["int8", "float16", "float32", "float64", "complex128"]),
    pytest.mark.parametrize("side", ["start", "end"]),
]


def guarded(x, side):
    """A copy of `x`, in its order, that touches an inaccessible page on one side."""
    page = mmap.PAGESIZE
    size = -(-x.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for guard in (0, page + size):
        address = ctypes.c_void_p(memory.ctypes.data + guard)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    offset = page if side == "start" else page + size - x.nbytes
    order = "F" if x.flags.f_contiguous else "C"
    copy = np.ndarray(x.shape, x.dtype, memory, offset, order=order)
    copy[...] = x
    return copy


def check_guarded(backend, side, name, args, options):
    guard = partial(map_arrays, partial(guarded, side=side))
    out = guard(
        map_arrays(lambda x: np.zeros(x.shape, x.dtype), getattr(twins, name)(*args, **options))
    )
    backend.check(name, *guard(args), **options, out=out)


def test_every_operation(backend, dtype, side):
    for name in OPERATIONS:
        for args, options in sample_calls(name, dtype):
            check_guarded(backend, side, name, args, options)


def test_every_operation_on_lines_and_on_odd_rows(backend, dtype, side):
    for shape in ((3, 43, 1), (1, 5, 37), (1, 5, 53)):
        for name, args, options in shaped.calls(shape, dtype):
            check_guarded(backend, side, name, args, options)


@pytest.mark.dtypes(["uint8", "float16", "float32", "float64"])
def test_unstack_of_a_few_columns(backend, dtype, side):
    for columns in range(2, 10):
        for rows in (32, 64, 259):
            check_guarded(backend, side, "unstack", *call(exact((rows, columns), dtype), 1))


def ragged_calls(shape, dtype):
    x, mask = exact(shape, dtype), random_mask(shape, 0.9)
    for axis, length in enumerate(shape):
        for reverse in (False, True):
            yield "cumsum_grad", call(x, axis, reverse=reverse, exclusive=axis == 0)
        yield "sum", call(x, axis)
        yield "unstack", call(x, axis)
        yield "stack", call(list(twins.unstack(x, axis)), axis)
        yield "expand", call(x.take([0], axis), shape)
        yield "index_add", call(x, random_index(length, length), x, axis=axis)
        yield "index_select", call(x, np.array([-1, 0, -1]), axis=axis)
    yield "expand", call(x.T, shape[::-1])
    yield "masked_select", call(x, mask)
    yield "masked_select", call(x, mask[:1])
    yield "masked_select_grad", call(x[mask], mask, shape)
    yield "masked_select_grad", call(x[mask], mask, (1, shape[1]))


def test_ragged_ends(backend, dtype, side):
    for shape in ((1, 1), (1, 7), (3, 2), (9, 3), (5, 17), (33, 5), (2, 131), (41, 1)):
        for name, (args, options) in ragged_calls(shape, dtype):
            check_guarded(backend, side, name, args, options)


def test_short_last_runs_of_a_split_axis(backend, dtype, side):
    if not takes("cumprod", dtype):
        pytest.skip("chains are floating")
    for shape in ((1301, 1), (1301, 3), (1301, 37)):
        x, a = exact(shape, dtype), factors((shape[0], 1), dtype)
        for reverse in (False, True):
            options = {"reverse": reverse}
            if takes("logcumsumexp", dtype):
                check_guarded(backend, side, "logcumsumexp_grad", (x, x, 0), options)
            check_guarded(backend, side, "linear_recurrence_grad", (x, a, x, 0), options)


@pytest.mark.parametrize("step", [2, 3, -1])
def test_items_that_are_packed_with_vectors(backend, dtype, side, step):
    for count in (32, 64, 65):
        x = guarded(exact((count - 1) * abs(step) + 1, dtype), side)[::step]
        backend.check("expand", x, x.shape)
