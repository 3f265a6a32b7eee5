"""Every operation against its twin, over options, dtypes, layouts and random shapes."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from support.arrays import DTYPES, LAYOUTS, lay_out
from support.backends import FEW_DTYPES, map_arrays
from support.operations import OPERATIONS, random_calls, sample_calls, takes


def test_every_option_and_dtype(backend, dtype):
    for name in OPERATIONS:
        for args, options in sample_calls(name, dtype):
            backend.check(name, *args, **options)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.dtypes(["uint8", "bfloat16", "float32", "complex128"])
@pytest.mark.front_end
def test_every_layout(backend, dtype, layout):
    for name in OPERATIONS:
        for args, options in sample_calls(name, dtype):
            backend.check(name, *map_arrays(partial(lay_out, layout=layout), args), **options)


@pytest.mark.parametrize("name", OPERATIONS)
def test_random_calls(backend, name):
    dtypes = [d for d in (DTYPES if backend.on_cpu else FEW_DTYPES) if takes(name, d)]

    @given(random_calls(name, dtypes))
    def agrees(call):
        args, options = call
        backend.check(name, *args, **options)

    agrees()


@pytest.mark.parametrize("wide", ["float64", "complex128"])
def test_float64_runs_on_every_device(backend, wide):
    for name in OPERATIONS:
        if takes(name, np.dtype(wide)) and (backend.every_dtype or "no-fp64" in backend.name):
            args, options = sample_calls(name, wide)[0]
            backend.check(name, *args, **options)
    backend.check("mean", np.arange(5))
    backend.check("stack", [np.ones(2, np.int64), np.ones(2, np.float32)])
