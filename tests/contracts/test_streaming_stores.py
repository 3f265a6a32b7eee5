"""Results above 32 MiB, which are written with streaming stores that need aligned addresses."""

from functools import lru_cache

import numpy as np
import pytest
from support import twins
from support.arrays import any_bits, assert_same_bits, poisoned, random_index, random_mask
from support.backends import arrays_in, map_arrays, num_threads
from support.samples import call

import gradops

ROWS, COLUMNS = 8209, 1031
SIZE = ROWS * COLUMNS
MARGIN = 64


def data(*shape, dtype="float32"):
    """Cheap to make, and summed exactly in any order."""
    return any_bits(shape, "int8").astype(dtype)


def masked(mask):
    return call(data(np.broadcast_to(mask, (ROWS, COLUMNS)).sum()), mask, (ROWS, COLUMNS))


CASES = {
    "cumsum-flat": lambda: call(data(SIZE), exclusive=True),
    "cumsum-float64": lambda: call(data(SIZE // 2, dtype="float64")),
    "cumsum_grad-flat": lambda: call(data(SIZE), 0),
    "cumsum_grad-rows": lambda: call(data(ROWS, COLUMNS), 1),
    "cumsum_grad-short-rows": lambda: call(data(SIZE // 127, 127), 1, exclusive=True),
    "cumsum_grad-columns": lambda: call(data(ROWS, COLUMNS), 0),
    "cumsum_grad-narrow": lambda: call(data(SIZE // 16, 16), 0),
    "unstack-last": lambda: call(data(SIZE // 8, 8), 1),
    "unstack-middle": lambda: call(data(ROWS // 3, 3, COLUMNS), 1),
    "stack-last": lambda: call(list(data(8, SIZE // 8)), 1),
    "expand-transpose": lambda: call(data(COLUMNS, ROWS).T, (ROWS, COLUMNS)),
    "expand-columns": lambda: call(data(ROWS, 1), (ROWS, COLUMNS)),
    "expand-bytes": lambda: call(data(COLUMNS, dtype="int8"), (4 * ROWS, COLUMNS)),
    "mean_all_grad-fill": lambda: call(np.float32([3]), (ROWS, COLUMNS)),
    "index_add-rows": lambda: call(data(ROWS, COLUMNS), random_index(99, ROWS), data(99, COLUMNS)),
    "index_add_grad-rows": lambda: call(data(ROWS, COLUMNS), random_index(ROWS, ROWS)),
    "index_add_grad-columns": lambda: call(
        data(ROWS, COLUMNS), random_index(COLUMNS, COLUMNS), axis=1
    ),
    "masked_select-dense": lambda: call(data(SIZE), random_mask(SIZE, 0.999)),
    "masked_select_grad-half": lambda: masked(random_mask((ROWS, COLUMNS))),
    "masked_select_grad-rows": lambda: masked(random_mask((ROWS, 1))),
}


@lru_cache(maxsize=1)
def case(label):
    name, (args, options) = label.split("-")[0], CASES[label]()
    return name, args, options, getattr(twins, name)(*args, **options)


@pytest.mark.cpu_only
@pytest.mark.parametrize("label", CASES)
def test_new_and_at_an_odd_offset(backend, label):
    name, args, options, want = case(label)
    assert sum(x.nbytes for x in arrays_in(want)) > 32 << 20
    backend.compare(name, getattr(gradops, name)(*args, **options), want, args, options)

    buffers = []

    def between_margins(like):
        buffers.append(poisoned(like.size + 2 * MARGIN + 2, like.dtype))
        return buffers[-1][MARGIN + 1 : -MARGIN - 1].reshape(like.shape)

    out = map_arrays(between_margins, want)
    with num_threads(3):
        getattr(gradops, name)(*args, **options, out=out)
    backend.compare(name, out, want, args, options)
    for buffer in buffers:
        for margin in (buffer[: MARGIN + 1], buffer[-MARGIN - 1 :]):
            assert_same_bits(margin, poisoned(MARGIN + 1, buffer.dtype), "beside out")
