"""Valid calls with one or two arguments spoiled. Each gives the twin's result or a proper error.

GRADOPS_TEST_BAD_CALLS sets the least number of such calls in a run with --exhaustive.
"""

import contextlib
import math
import os
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import samples, spoiling, twins, variants
from support.arrays import assert_same_bits, exact
from support.backends import BACKENDS, BEST, arrays_in, cpu_at
from support.operations import OPERATIONS

import gradops

CALLS = int(os.environ.get("GRADOPS_TEST_BAD_CALLS", 10_000))
TESTS = len(OPERATIONS) * sum(backend.main for backend in BACKENDS)
CALLS_FOR_A_SEED = 40  # Hypothesis takes longer over an example than gradops over a call.
REFUSALS = (ValueError, TypeError, IndexError, MemoryError)


def bytes_of(array):
    """Without gradops, which refuses a dtype that the device lacks."""
    if isinstance(array, np.ndarray):
        return array.tobytes()
    if not hasattr(array, "base_data"):
        return gradops.to_host(array).tobytes()
    if array.base_data is None:
        return b""
    whole = type(array)(array.queue, array.base_data.size, np.uint8, data=array.base_data)
    whole.events += array.events
    return whole.get().tobytes()


def outcome(backend, name, options, place):
    """The results of a call on the host, or the type of its error, which leaves `out` alone."""
    args, out = place(backend)
    before = list(map(bytes_of, arrays_in(out)))
    try:
        got = getattr(gradops, name)(*args, **backend.put(options), out=out)
    except (*REFUSALS, gradops.DeviceError) as error:
        assert str(error).startswith(f"{name}: "), error
        assert list(map(bytes_of, arrays_in(out))) == before, "out was written"
        return type(error)
    assert {*map(id, arrays_in(out))} <= {*map(id, arrays_in(got))}
    return backend.get(got)


@pytest.mark.front_end
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_result_or_the_same_error_everywhere(backend, name, record_property):
    refused = []

    @settings(max_examples=math.ceil(CALLS / TESTS / CALLS_FOR_A_SEED))
    @given(st.integers(0, 2**63))
    def behaves(seed):
        # The same calls on any processor.
        rng = random.Random(f"{seed} {name} {'cpu' if backend.on_cpu else backend.name}")
        calls = [spoiling.draw(rng, name, not backend.library) for _ in range(CALLS_FOR_A_SEED)]
        with cpu_at(BEST):
            on_the_cpu = [outcome(BACKENDS[0], name, *call[1:]) for call in calls]
        for (args, options, place), expected in zip(calls, on_the_cpu, strict=True):
            got = outcome(backend, name, options, place)
            refused.append(isinstance(got, type) or isinstance(expected, type))
            if refused[-1]:
                assert got is expected, (args, options)
            else:
                backend.compare(name, got, getattr(twins, name)(*args, **options), args, options)

    behaves()
    assert any(refused)
    assert not all(refused)
    record_property("calls", len(refused))
    record_property("refused", sum(refused))


@pytest.mark.parametrize("name", ["device", "synchronize", "set_num_threads"])
def test_settings(name):
    for value in [*spoiling.INTEGERS, *spoiling.SHAPES, "opencl:-1", "opencl:" + "9" * 30, ""]:
        try:
            with getattr(gradops, name)(value) or contextlib.nullcontext():
                assert gradops.sum(np.ones(9)) == 9
        except (TypeError, ValueError, gradops.DeviceError) as error:
            assert str(error).startswith(f"{name}: "), error
        finally:
            gradops.set_num_threads(None)


@pytest.mark.parametrize("name", ["to_host", "to_device"])
def test_transfers(name):
    if name == "to_device":
        variants.best_device()
    rng = random.Random(0)
    for _ in range(200):
        x = spoiling.spoil(rng, exact(samples.SHAPE))
        try:
            moved = getattr(gradops, name)(x)
        except (TypeError, gradops.DeviceError) as error:
            assert str(error).startswith(f"{name}: "), error
        else:
            assert_same_bits(gradops.to_host(moved), x)
