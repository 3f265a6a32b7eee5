"""The device memory that the gradient of broadcast factors takes."""

import numpy as np
import pytest

import gradops


@pytest.mark.parametrize(
    ("shape", "a_shape"), [((4, 1000, 64), (1000, 64)), ((2000, 16, 8), (2000, 16, 1))], ids=str
)
def test_windows_share_their_scratch(queue, monkeypatch, shape, a_shape):
    from gradops._opencl.memory import pool_for

    monkeypatch.setattr("gradops._core.chunked_grad.SPARE_BYTES", 0)
    b, a, *outs = [gradops.to_device(np.ones(each, np.float32)) for each in (shape, a_shape) * 2]
    gradops.empty_cache()
    # On llvmpipe no kernel writes to an `out` until it is known to have finished.
    staged = a.nbytes + b.nbytes if queue.device.name.startswith("llvmpipe") else 0
    for _ in range(3):  # recorded, and then replayed
        gradops.linear_recurrence_grad(b, a, b, 1, out=(outs[1], outs[0], None))
        assert 0 < pool_for(queue.device).held - staged < b.nbytes // 10
