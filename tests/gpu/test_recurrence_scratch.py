"""The device memory that the gradient of broadcast factors takes."""

import numpy as np
import pytest

import gradops


@pytest.mark.parametrize(
    ("shape", "a_shape"), [((4, 1000, 64), (1000, 64)), ((2000, 16, 8), (2000, 16, 1))], ids=str
)
def test_windows_share_their_scratch(queue, monkeypatch, shape, a_shape):
    from gradops._opencl.memory import pool_for

    monkeypatch.setattr("gradops._core.backend.SPARE_BYTES", 0)
    b, a, *outs = [gradops.to_device(np.ones(each, np.float32)) for each in (shape, a_shape) * 2]
    # On llvmpipe no kernel writes to an `out` until it is known to have finished. The pool
    # rounds the sizes of their stand-ins, so these are measured by a call that has no scratch.
    gradops.empty_cache()
    for x, out in zip((b, a), outs, strict=True):
        gradops.expand(x, x.shape, out=out)
    staged = pool_for(queue.device).held
    assert staged < 1.04 * (a.nbytes + b.nbytes) * queue.device.name.startswith("llvmpipe") + 1
    gradops.empty_cache()
    for _ in range(3):  # planned, and then repeated
        gradops.linear_recurrence_grad(b, a, b, 1, out=(outs[1], outs[0], None))
        assert 0 < pool_for(queue.device).held - staged < b.nbytes // 10
