"""Memory stays flat over 10^5 mixed calls, half of which fail."""

import gc
import sys
from functools import partial
from inspect import signature

import numpy as np
import pytest
from support import fresh_python, twins
from support.arrays import exact, poisoned
from support.backends import BACKENDS, arrays_in, map_arrays
from support.operations import OPERATIONS, sample_calls
from support.samples import call

import gradops

CALLS = 100_000
# Python keeps some thousand names of attributes that were looked up, a few more or less each time.
clear_attribute_cache = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def mixed_calls(backend):
    """Pairs of a function and the errors, if any, of which it must raise one."""

    def bound(name, args, options):
        return partial(getattr(gradops, name), *backend.put(args), **backend.put(options))

    def out_of_range(x):
        return np.full_like(x, 1000) if x.dtype.kind in "iu" else x

    for name in OPERATIONS:
        for args, options in sample_calls(name)[:2]:
            want = getattr(twins, name)(*args, **options)
            for dtype, errors in (("float32", ()), ("int8", TypeError)):
                out = map_arrays(lambda x, dtype=dtype: poisoned(x.shape, dtype), want)
                yield bound(name, args, options | {"out": out}), errors
            yield bound(name, args, options), ()
            if "index" in signature(getattr(twins, name)).parameters:  # these fail after a kernel
                yield bound(name, map_arrays(out_of_range, args), options), IndexError
            out = map_arrays(lambda x: poisoned((*x.shape, 2), x.dtype), want)
            yield bound(name, args, options | {"out": out}), ValueError
    yield bound("expand", *call(exact(1), (1 << 16,))), ()  # large enough for the host's cache
    yield bound("expand", *call(exact(1), (1 << 50,))), MemoryError


def stay_flat(backend_name):
    backend = next(each for each in BACKENDS if each.name == backend_name)
    with backend.enter():
        jobs = list(mixed_calls(backend))
        held = [np.dtype("float32"), *arrays_in([job.args for job, _ in jobs])]

        def usage_after(rounds):
            for job, errors in jobs * rounds:
                try:
                    job()
                except errors:
                    continue
                assert not errors, job
            gradops.synchronize()
            gradops.empty_cache()
            gc.collect()
            clear_attribute_cache()
            is_opencl = not (backend.on_cpu or backend.library)
            context = is_opencl and gradops.current_device().queue.context
            return {
                "bytes": fresh_python.memory_in_use().resident,
                "objects": sys.getallocatedblocks(),
                "references": sum(map(sys.getrefcount, held)),
                # In PoCL, each buffer and event holds one.
                "references to the context": context.reference_count if context else 0,
            }

        rounds = -(-CALLS // len(jobs))
        before, after = usage_after(rounds // 8), usage_after(rounds)
    # One object that a single one of the calls loses each time would exceed these.
    allowed = dict.fromkeys(before, rounds // 2) | {"bytes": 4 << 20}
    growth = {what: after[what] - before[what] for what in before}
    assert all(growth[what] < allowed[what] for what in growth), growth


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's view of memory")
@pytest.mark.uninstrumented
@pytest.mark.front_end
def test_memory_stays_flat(backend, pytestconfig):
    if not (backend.on_cpu or backend.resident or pytestconfig.getoption("--exhaustive")):
        pytest.skip("copying to the device and back takes a minute: use --exhaustive")
    fresh_python.run(
        stay_flat, backend.name, GRADOPS_TEST_CUDA=backend.library.name if backend.library else ""
    )
