"""The gradient of a mean divides a part of a large gradient at a time, and repeats that."""

import numpy as np
import pytest
from support.arrays import exact


@pytest.mark.cpu_only
@pytest.mark.parametrize(("shape", "axis"), [((5, 3, 7), 1), ((1, 9, 2, 3), 2), ((2, 11), 0)])
def test_in_parts(backend, shape, axis, monkeypatch):
    monkeypatch.setattr("gradops._cpu.backend._QUOTIENT_BYTES", 16)
    backend.check("mean_grad", exact(np.zeros(shape).sum(axis).shape), shape, axis)
