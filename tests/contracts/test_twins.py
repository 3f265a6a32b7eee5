"""Every operation against its twin, over options, dtypes, layouts and random shapes."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from support.arrays import DTYPES, LAYOUTS, NEED_FLOAT64, lay_out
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


@pytest.mark.parametrize("wide", NEED_FLOAT64, ids=str)
def test_float64_runs_or_is_a_device_error(backend, wide):
    """`check` expects the error exactly where the device says that it has no float64."""
    for name in OPERATIONS:
        if takes(name, wide) and (backend.every_dtype or not backend.has_float64):
            args, options = sample_calls(name, wide)[0]
            backend.check(name, *args, **options)
    backend.check("mean", np.arange(5))
    backend.check("stack", [np.ones(2, np.int64), np.ones(2, np.float32)])
