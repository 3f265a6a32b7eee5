"""Without the memory for a result or for scratch, a call is a MemoryError and writes nothing."""

import contextlib
import itertools
import sys
import time
from functools import partial
from unittest import mock

import numpy as np
import pytest
from support import fresh_python, plans, shaped, variants
from support.arrays import assert_same_bits, blank, exact, factors, lay_out, poisoned
from support.backends import BACKENDS, arrays_in, map_arrays
from support.samples import call

import gradops
from gradops._core import backend as core_backend

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
HUGE = 1 << 44


@contextlib.contextmanager
def memory_cap(spare_bytes):
    import resource

    gradops.empty_cache()
    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = fresh_python.memory_in_use().mapped + spare_bytes
    resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def impossible_calls():
    one, index = np.ones(1, np.float32), np.zeros(1, np.int64)
    x, indices, mask = (np.broadcast_to(each, HUGE) for each in (one, index, True))
    for name in ("cumsum", "cumsum_grad", "cumprod", "logcumsumexp", "unstack", "stack_grad"):
        yield name, call(x, 0)
    for name in ("cumprod_grad", "logcumsumexp_grad", "linear_recurrence"):
        yield name, call(x, x, 0)
    yield "linear_recurrence_grad", call(x, one, x, 0)
    yield "unstack", call(np.empty((HUGE, 0), np.float32))
    yield "stack", call([x, x])
    yield "unstack_grad", call([None], x_shape=(1, HUGE), dtype="float32")
    yield "index_add", call(x, index, one)
    yield "index_add_grad", call(x, index)
    for name in ("index_select", "take_along_axis", "segment_sum_grad", "segment_mean_grad"):
        yield name, call(one, indices)
    for name in ("sum", "mean"):
        yield name, call(np.empty((HUGE, 0), np.float32), 1)
        yield f"{name}_grad", call(one[0], (HUGE,))
    for name in ("expand", "mean_all_grad"):
        yield name, call(one, (HUGE,))
        yield name, call(one, (HUGE, HUGE))
    yield "expand_grad", call(np.empty((0, HUGE), np.float32), (HUGE,))
    for name in ("index_select_grad", "take_along_axis_grad"):
        yield name, call(one, index, (HUGE,))
    for name in ("segment_sum", "segment_mean", "segment_max", "segment_min"):
        yield name, call(one, index, HUGE)
    for name in ("segment_max_grad", "segment_min_grad"):
        yield name, call(one, x, indices)
    yield "masked_select", call(one, mask)
    yield "masked_select", call(one, np.array(True), size=HUGE)
    yield "masked_select_grad", call(one[:0], np.array(False), (HUGE,))


def refuse_impossible_sizes(device):
    with gradops.device(device):
        for name, (args, options) in impossible_calls():
            for _ in range(2):  # The first may build a kernel.
                start = time.process_time()
                with memory_cap(1 << 30), pytest.raises(MemoryError, match=rf"^{name}: .*\d"):
                    getattr(gradops, name)(*args, **options)
            assert time.process_time() - start < 1, name


@needs_linux
@pytest.mark.uninstrumented
@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_an_impossible_size_is_refused_at_once(device):
    if device == "opencl":
        variants.best_device()
    fresh_python.run(refuse_impossible_sizes, device)


def count_refusals(backend, name, args, options, layout, shortages):
    """Makes the call under each shortage in turn, until one lets it succeed."""
    operation = partial(getattr(gradops, name), *backend.put(args), **options)
    want = backend.get(operation())
    out = backend.put(map_arrays(lambda x: blank(x.shape, x.dtype, layout), want))
    label = f"{name}{map_arrays(lambda x: (x.shape, x.strides), args)}, out {layout}"
    for refusals, shortage in enumerate(shortages):
        try:
            with shortage:
                operation(out=out)
        except MemoryError as error:
            assert str(error).startswith(f"{name}: "), f"{label}: {error}"
            for x in arrays_in(backend.get(out)):
                assert_same_bits(x, poisoned(x.shape, x.dtype), f"{label} was written")
        else:
            for x, y in zip(arrays_in(backend.get(out)), arrays_in(want), strict=True):
                assert_same_bits(x, y, label)
            return refusals


def assert_refusals_write_nothing(backend, shape, shortages):
    """Strided inputs need packing, and a strided `out` a temporary."""
    refusals = 0
    for name, args, options in shaped.calls(shape):
        for given, out in (("c", "c"), ("strided", "c"), ("c", "strided")):
            laid_out = map_arrays(partial(lay_out, layout=given), args)
            refusals += count_refusals(backend, name, laid_out, options, out, shortages())
    assert refusals > 50


def starve_the_host(shape):
    gradops.set_num_threads(2)
    steps = partial(itertools.count, 64 << 10, 128 << 10)
    assert_refusals_write_nothing(BACKENDS[0], shape, lambda: map(memory_cap, steps()))


@needs_linux
@pytest.mark.uninstrumented
@pytest.mark.parametrize("shape", [(1, 70_000, 1), (2, 20_000, 5), (2, 3, 20_000)], ids=str)
def test_scratch_on_the_host(shape):
    # Otherwise malloc serves large requests from what it has kept.
    fresh_python.run(starve_the_host, shape, MALLOC_MMAP_THRESHOLD_="32768")


def broadcast_gradients(length):
    """Their sums are made a window at a time, along the axis or along the rows."""
    for shape, a_shape, initial_shape in [
        ((4, length, 8), (length, 8), (8,)),
        ((4, length, 8), (), ()),
        ((length, 4, 8), (length, 4, 1), (length, 1)),
    ]:
        x = exact(shape)
        yield (x, factors(a_shape), x, 1), {"initial": exact(initial_shape)}


def assert_windows_write_nothing(backend, length, shortages):
    with mock.patch.object(core_backend, "SPARE_BYTES", 32 * length):
        plans.forget()
        for args, options in broadcast_gradients(length):
            name = "linear_recurrence_grad"
            assert count_refusals(backend, name, args, backend.put(options), "c", shortages())


def starve_windows():
    steps = partial(itertools.count, 0, 32 << 10)
    assert_windows_write_nothing(BACKENDS[0], 30_001, lambda: map(memory_cap, steps()))


@needs_linux
@pytest.mark.uninstrumented
def test_scratch_of_windows_on_the_host():
    fresh_python.run(starve_windows, MALLOC_MMAP_THRESHOLD_="32768")


def test_scratch_on_opencl(monkeypatch):
    queue = variants.best_device().queue
    from gradops._opencl.memory import pool_for

    pool = pool_for(queue.device)
    monkeypatch.setattr(pool, "cap", 0)

    @contextlib.contextmanager
    def only(buffers):
        taken, fresh = itertools.count(), pool.fresh

        def grudging(allocate, size):
            if next(taken) >= buffers:
                raise MemoryError(f"cannot allocate {size} bytes on the device")
            return fresh(allocate, size)

        with monkeypatch.context() as patch:
            patch.setattr(pool, "fresh", grudging)
            yield

    backend = next(each for each in BACKENDS if each.resident)
    with backend.enter():
        assert_refusals_write_nothing(backend, (2, 2100, 5), lambda: map(only, itertools.count()))
        assert_windows_write_nothing(backend, 2101, lambda: map(only, itertools.count()))
