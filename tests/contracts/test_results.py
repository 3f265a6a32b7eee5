"""What every result is: new, writable, contiguous and its own; and inputs stay as they were."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from support.arrays import assert_same_bits, exact, lay_out
from support.backends import arrays_in, map_arrays
from support.operations import OPERATIONS, sample_calls
from support.samples import call

import gradops
from gradops._core.context import device_array

pytestmark = pytest.mark.front_end

X = exact((1, 6))
# Calls whose result equals an input, where returning a view would be tempting.
IDENTITIES = {
    "cumsum": call(X, 0),
    "cumsum_grad": call(X, 0),
    "unstack": call(X),
    "stack": call([X]),
    "unstack_grad": call([X]),
    "index_add": call(X, np.array([], np.int64), X[:0]),
    "index_add_grad": call(X, np.array([0])),
    "sum": call(X, ()),
    "mean": call(X, 0),
    "mean_all": call(X[0, 0, ...]),
    "sum_grad": call(X, X.shape, 0, keepdims=True),
    "mean_grad": call(X, X.shape, ()),
    "expand": call(X, X.shape),
    "expand_grad": call(X, X.shape),
    "masked_select": call(X, np.array(True)),
    "masked_select_grad": call(X[0], np.array(True), X.shape),
}


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("layout", ["c", "fortran", "read-only", "byte-swapped"])
def test_results_are_new_plain_arrays(backend, name, layout):
    for args, options in sample_calls(name) + ([IDENTITIES[name]] if name in IDENTITIES else []):
        inputs = backend.put(map_arrays(partial(lay_out, layout=layout), args))
        on_device = any(type(x) is not np.ndarray for x in arrays_in(inputs))
        returned = getattr(gradops, name)(*inputs, **options)
        results = [
            x for x in (returned if type(returned) is tuple else [returned]) if x is not None
        ]
        for result in results:
            if on_device and backend.library:
                assert device_array(name, result).layout.strides is None
            else:
                assert result.flags.c_contiguous and result.dtype.isnative
            assert backend.holds(result) if on_device else type(result) is np.ndarray
            assert on_device or (result.flags.writeable and result.flags.aligned)
            backend.overwrite(result, 99)
        if not on_device:
            assert not any(np.shares_memory(a, b) for a, b in combinations(results, 2))
        for after, before in zip(arrays_in(backend.get(inputs)), arrays_in(args), strict=True):
            assert_same_bits(after.astype(before.dtype), before, f"an input of {name}")


def test_a_piece_outlives_its_siblings(backend):
    x = exact((3, 300_000))
    piece = gradops.unstack(backend.put(x))[1]
    for _ in range(3):
        gradops.unstack(backend.put(-x))
    assert_same_bits(backend.get(piece), x[1])
