"""What segment operations hold beside their results does not grow with the outer axes."""

import tracemalloc

import numpy as np
import pytest
from support.arrays import exact, random_index
from support.backends import num_threads

import gradops


def scratch_of(call):
    tracemalloc.start()
    try:
        with gradops.device("cpu"):
            result = call()
        return tracemalloc.get_traced_memory()[1] - result.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.cpu_only
@pytest.mark.parametrize("inner", [1, 3])
def test_the_gradient_of_a_mean_goes_in_windows(backend, monkeypatch, inner):
    monkeypatch.setattr("gradops._core.backend.SPARE_BYTES", 0)
    grad, index = exact((1001, 100, inner)), random_index(150, 100, dtype="uint8")
    offsets = np.cumsum([0, *np.bincount(index, minlength=100)])
    backend.check("segment_mean_grad", grad, index, axis=1)
    backend.check("segment_mean_grad", grad, offsets=offsets, axis=1)
    assert scratch_of(lambda: gradops.segment_mean_grad(grad, index, axis=1)) < grad.nbytes / 4


def test_threads_share_the_table_of_a_softmax_if_it_is_large():
    x, index = np.ones((16, 16384, 8), "f4"), random_index(16384, 12000, dtype="uint16")
    with num_threads(16):
        assert scratch_of(lambda: gradops.segment_logsumexp(x, index, 12000, axis=1)) < 8 << 20
