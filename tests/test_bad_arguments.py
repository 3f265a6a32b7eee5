"""Valid calls with one or two arguments spoiled. Each gives the twin's result or a proper error.

GRADOPS_TEST_BAD_CALLS sets the number of calls for each operation.
"""

import os
import random
from functools import cache, partial

import numpy as np
import pytest
import samples
import twins
from arrays import DTYPES, poisoned
from backends import BACKENDS, BEST, arrays_in, cpu_at, map_arrays
from hypothesis import given, settings
from hypothesis import strategies as st

import gradops

CALLS = int(os.environ.get("GRADOPS_TEST_BAD_CALLS", 60))
CALLS_FOR_A_SEED = 20
REFUSALS = (ValueError, TypeError, IndexError, MemoryError)
INTEGERS = [-1, 0, 1, 2, 3, -4, 64, 2**62, -(2**63), 2**64, 1.0, "1", None, True, (0, 0), (9,)]
SHAPES = [
    (),
    (-2,),
    (2**62, 2**62),
    (2**40, 2**23),
    (0, 2**62, 2**62),
    (1,) * 65,
    (1.5,),
    "a",
    None,
]

valid_calls = cache(samples.calls)


def spoil_array(rng, x):
    def with_entry(dtype, value):
        spoiled = np.zeros(x.shape, dtype) if x.dtype.kind not in "iu" else x.astype(dtype)
        if x.dtype.kind in "iu" and x.size:
            spoiled.flat[rng.randrange(x.size)] = value
        return spoiled

    changes = [
        lambda: x[None],
        lambda: x[..., None],
        lambda: x.reshape(-1),
        lambda: x.T,
        lambda: np.atleast_1d(x)[:0],
        lambda: np.atleast_1d(x)[1:],
        lambda: np.atleast_1d(x)[..., :1],
        lambda: np.atleast_1d(x)[::-1],
        lambda: np.concatenate([np.atleast_1d(x)] * 2, -1),
        lambda: np.ones((), x.dtype),
        lambda: np.ones(x.shape, rng.choice(DTYPES)),
        lambda: np.zeros(x.shape, rng.choice(["U1", "O", "M8[s]", "V2"])),
        lambda: np.ma.MaskedArray(x),
        lambda: with_entry(np.int64, rng.choice([-(2**63), 2**63 - 1, 2**32, -20, 19])),
        lambda: with_entry(np.uint64, 2**64 - 1),
        lambda: None,
    ]
    return rng.choice(changes)()


def spoil(rng, value):
    if type(value) is np.ndarray and value.dtype in DTYPES:
        return spoil_array(rng, value)
    if isinstance(value, list) and value:
        place = rng.randrange(len(value))
        return [*value[:place], spoil(rng, value[place]), *value[place + 1 :]]
    if isinstance(value, tuple) and not any(isinstance(entry, bool) for entry in value):
        return rng.choice([*SHAPES, value[1:], (*value, 2), value[::-1], (*value[:-1], 0)])
    return rng.choice(INTEGERS) if value is None or type(value) is int else value


def draw_out(rng, result):
    """A function that makes `out` for one run: right, or wrong in one way."""

    def blank(x):
        return poisoned(x.shape, x.dtype)

    def read_only(x):
        out = blank(x)
        out.flags.writeable = False
        return out

    makers = [
        blank,
        read_only,
        lambda x: poisoned((*x.shape, 2), x.dtype),
        lambda x: poisoned(x.shape, "int16" if x.dtype != "int16" else "float32"),
        lambda x: np.lib.stride_tricks.as_strided(blank(x), strides=(0,) * x.ndim),
    ]
    return partial(map_arrays, rng.choice(makers), result) if rng.random() < 0.5 else lambda: None


def draw_call(rng, name, dtypes):
    args, options = rng.choice(valid_calls(name, rng.choice(dtypes)))
    make_out = draw_out(rng, getattr(twins, name)(*args, **options))
    args, options = list(args), dict(options)
    places = [*((args, i) for i in range(len(args))), *((options, key) for key in options)]
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        holder, key = rng.choice(places)
        holder[key] = spoil(rng, holder[key])
    return args, options, make_out


def refusal(backend, name, args, options, out):
    """The error of a call, which must have left `out` alone; None if there is none."""
    placed = backend.put(out)
    try:
        getattr(gradops, name)(*backend.put(args), **options, out=placed)
    except REFUSALS as error:
        assert str(error).startswith(f"{name}: "), error
        for x in arrays_in(backend.get(placed)):
            assert x.tobytes() == poisoned(x.shape, x.dtype).tobytes(), "out was written"
        return type(error)
    return None


@pytest.mark.front_end
@pytest.mark.parametrize("name", samples.OPERATIONS)
def test_a_result_or_the_same_error_everywhere(backend, name):
    dtypes = [d for d in map(np.dtype, ("float32", "int32")) if samples.takes(name, d)]
    plain_cpu = next(each for each in BACKENDS if each.on_cpu)

    @settings(max_examples=CALLS // CALLS_FOR_A_SEED)
    @given(st.integers(0, 2**63))
    def behaves(seed):
        rng = random.Random(seed)
        for _ in range(CALLS_FOR_A_SEED):
            args, options, make_out = draw_call(rng, name, dtypes)
            with cpu_at(BEST):
                expected = refusal(plain_cpu, name, args, options, make_out())
            if expected is None:
                backend.check(name, *args, **options, out=make_out())
            else:
                assert refusal(backend, name, args, options, make_out()) is expected

    behaves()
