"""The caller's floating-point mode changes no result, and is left as it was."""

import ctypes
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import shaped
from support.arrays import assert_same_bits, cancelling
from support.backends import arrays_in, num_threads

import gradops

# The word of glibc's fenv_t that holds the mode, and the bits to set in it.
MODES = {
    "x86_64": (7, {"flush-to-zero": 0x8040, "round-up": 0x4000}),
    "aarch64": (0, {"flush-to-zero": 1 << 24, "round-up": 1 << 22}),
}
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in MODES, reason="knows two layouts of fenv_t"
)


def change_mode(bits):
    """Returns the mode, without the exception flags."""
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    word = MODES[platform.machine()][0]
    libm.fegetenv(environment)
    environment[word] |= bits
    libm.fesetenv(environment)
    return environment[word] & ~0x3F


def tiny(shape, dtype="float32", seed=0):
    """Subnormal in float32, many of them."""
    return (np.random.default_rng(seed).standard_normal(shape) * 1e-38).astype(dtype)


@pytest.mark.front_end
@pytest.mark.parametrize(("mode", "data"), [("flush-to-zero", tiny), ("round-up", cancelling)])
def test_every_operation(backend, mode, data):
    jobs = shaped.calls((2, 20_000, 3) if backend.on_cpu else (3, 19, 5), data=data)
    jobs.append(("cumsum", (data(50, "float64").tolist(),), {"dtype": "float32"}))  # NumPy casts
    device = gradops.current_device()

    def run_all(bits):
        """In a new thread, whose OpenMP threads inherit its mode."""
        before = change_mode(bits)
        with gradops.device(device):
            results = [backend.run(name, *args, **options) for name, args, options in jobs]
            with pytest.raises(IndexError):
                gradops.index_select(np.ones(2, np.float32), [2])
        assert change_mode(0) == before
        return results

    with num_threads(3), ThreadPoolExecutor(1) as thread:
        changed = thread.submit(run_all, MODES[platform.machine()][1][mode]).result()
    for (name, *_), got, want in zip(jobs, changed, run_all(0), strict=True):
        for x, y in zip(arrays_in(got), arrays_in(want), strict=True):
            assert_same_bits(x, y, name)
