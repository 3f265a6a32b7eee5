"""`out=`: any strides, overlap with inputs, and sequences."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from support import twins
from support.arrays import (
    OUT_LAYOUTS,
    assert_same_bits,
    blank,
    exact,
    poisoned,
    random_index,
    random_mask,
)
from support.backends import arrays_in, map_arrays, num_threads
from support.operations import OPERATIONS, sample_calls
from support.twins import OPINFO

import gradops

every_operation = pytest.mark.parametrize("name", OPERATIONS)
SEVERAL_RESULTS = [name for name in OPERATIONS if OPINFO[name].returns_tuple]


def blank_like(want, layout="c"):
    return map_arrays(lambda x: blank(x.shape, x.dtype, layout), want)


def first_call(name):
    args, options = sample_calls(name)[0]
    return args, options, getattr(twins, name)(*args, **options)


@pytest.mark.parametrize("layout", OUT_LAYOUTS)
@pytest.mark.dtypes(["float16", "float32"])
@pytest.mark.front_end
def test_any_layout_is_filled_and_returned(backend, dtype, layout):
    if backend.resident and layout in ("unaligned", "record-field"):
        pytest.skip("a device array is aligned")
    for name in OPERATIONS:
        for args, options in sample_calls(name, dtype):
            out = blank_like(getattr(twins, name)(*args, **options), layout)
            backend.check(name, *args, **options, out=out)


@pytest.mark.parametrize("step", [1, 2, -1])
def test_nothing_beside_out_is_written(backend, step):
    for name in OPERATIONS:
        for args, options in sample_calls(name):
            want = getattr(twins, name)(*args, **options)
            if isinstance(want, tuple):
                continue
            memory = poisoned(2 * want.size + 140, want.dtype)
            inside = slice(67, 67 + abs(step) * want.size)
            held, out = backend.share(memory, memory[inside][::step].reshape(want.shape))
            getattr(gradops, name)(*backend.put(args), **options, out=out)
            after = backend.get(held)
            backend.compare(name, after[inside][::step].reshape(want.shape), want, args, options)
            after[inside][::step] = poisoned(1, want.dtype)
            assert_same_bits(after, poisoned(memory.shape, want.dtype), name)


@every_operation
@pytest.mark.parametrize("shift", [0, 1, -1, 7])
@pytest.mark.front_end
def test_overlap_with_each_input(backend, name, shift):
    """`out` lies over one argument at a time, be that the data, the index or the mask."""
    for args, options in sample_calls(name):
        want = getattr(twins, name)(*args, **options)
        if not arrays_in(want):
            continue
        for victim in arrays_in(args):
            result = arrays_in(want)[-1]
            memory = np.zeros(victim.nbytes + result.nbytes + 128, np.uint8)
            over = memory[64:][: victim.nbytes].view(victim.dtype).reshape(victim.shape)
            under = memory[64 + 4 * shift :][: result.nbytes].view(result.dtype)
            over[...] = victim
            _, over, under = backend.share(memory, over, under.reshape(result.shape))

            inputs = map_arrays(partial(replace, backend, victim, over), args)
            out = map_arrays(lambda x, r=result, u=under: u if x is r else None, want)
            got = getattr(gradops, name)(*inputs, **options, out=out)
            backend.compare(name, backend.get(got), want, args, options)


def replace(backend, old, new, x):
    return new if x is old else backend.put(x)


@pytest.mark.parametrize("view", [np.flip, np.transpose], ids=["flipped", "transposed"])
@pytest.mark.parametrize("n", [9, 600])
def test_overlap_with_another_view_of_the_same_memory(backend, view, n):
    x, index = exact((n, n)), random_index(n, n)
    for name, rest in [("cumsum", (0,)), ("expand", ((n, n),)), ("index_select", (index,))]:
        memory = x.flatten()
        _, source, out = backend.share(memory, memory.reshape(n, n), view(memory.reshape(n, n)))
        got = backend.get(getattr(gradops, name)(source, *rest, out=out))
        backend.compare(name, got, getattr(twins, name)(x, *rest), (x, *rest), {})


def test_one_array_as_every_argument(backend):
    x = random_index(5000, 5000)
    held = backend.put(x.copy())
    gradops.index_add(held, held, held, out=held)
    assert_same_bits(backend.get(held), twins.index_add(x, x, x))


@pytest.mark.front_end
def test_x_grad_into_out_grad(backend):
    x, index = exact((40, 9)), random_index(40, 40)
    held = backend.put(x.copy())
    got = backend.get(gradops.index_add_grad(held, index, out=(held, None)))
    backend.compare("index_add_grad", got, twins.index_add_grad(x, index), (x, index), {})


@pytest.mark.front_end
def test_pieces_swap_places_with_their_source(backend):
    memory = np.arange(6, dtype=np.float32)
    held, x, first, second = backend.share(memory, memory.reshape(2, 3), memory[:3], memory[3:])
    gradops.unstack(x, out=[second, first])
    assert backend.get(held).tolist() == [3, 4, 5, 0, 1, 2]
    gradops.stack([second, first], out=x)
    assert backend.get(held).tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.front_end
def test_interleaved_outs_do_not_overlap(backend):
    x, memory = exact((3, 20)), poisoned(60, "float32")
    held, *columns = backend.share(memory, *memory.reshape(20, 3).T)
    gradops.unstack(backend.put(x), out=columns)
    assert_same_bits(backend.get(held), x.T.ravel())


@pytest.mark.parametrize("name", SEVERAL_RESULTS)
@pytest.mark.parametrize("sequence", [list, tuple])
@pytest.mark.front_end
def test_none_entries_are_allocated(backend, name, sequence):
    args, options, want = first_call(name)
    for given in (0, 1, None):
        out = backend.put([blank_like(x) if i % 2 == given else None for i, x in enumerate(want)])
        got = getattr(gradops, name)(*backend.put(args), **options, out=sequence(out))
        assert all(wanted is None or x is wanted for x, wanted in zip(got, out, strict=True))
        backend.compare(name, backend.get(got), want, args, options)


@pytest.mark.front_end
def test_a_broadcast_input_may_be_its_own_out(backend):
    memory, mask = exact(12), random_mask((3, 4))
    want = twins.masked_select(memory[:4], mask, size=12)
    _, x, out = backend.share(memory, memory[:4], memory)
    assert_same_bits(backend.get(gradops.masked_select(x, mask, size=12, out=out)), want)


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "index_add"])
def test_in_place_does_not_copy_x(backend, name):
    x = np.ones((1 << 20, 4), np.float32)
    args = ([5, -1, 5], exact((3, 4))) if name == "index_add" else (0,)
    want = getattr(twins, name)(x, *args)
    tracemalloc.start()
    try:
        with num_threads(2):  # each has scratch of its own
            getattr(gradops, name)(x, *args, out=x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same_bits(x, want)
    assert peak < x.nbytes / 32
