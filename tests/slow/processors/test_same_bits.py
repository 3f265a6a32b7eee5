"""A wheel on other processors, emulated by QEMU, gives the bits that gradops gives on this one."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import shaped
from support.arrays import DTYPES, INEXACT, any_bits, assert_same_bits, cancelling
from support.backends import BEST, arrays_in, cpu_at
from support.operations import OPERATIONS, sample_calls

import gradops

# The Makefile unpacks the wheels, and an Arm Python, in these folders.
X86, ARM = Path("build/x86_64").resolve(), Path("build/aarch64").resolve()
PROCESSORS = {
    "x86_64-without-avx": (X86, "portable", ["-cpu", "Nehalem", sys.executable]),
    "x86_64-avx2": (X86, "avx2", ["-cpu", "Haswell", sys.executable]),
    "aarch64": (ARM, "portable", ["-cpu", "cortex-a53", "-L", ARM, ARM / "usr/bin/python3"]),
}


def calls():
    for dtype in DTYPES:
        for name in OPERATIONS:
            yield from ((name, *each) for each in sample_calls(name, dtype))
    for dtype in [*INEXACT, np.dtype("int8"), np.dtype("int64")]:
        data = partial(cancelling, axis=1) if dtype in INEXACT else any_bits
        for shape in [(1, 4500, 1), (37, 21, 1), (2, 70, 19)]:
            yield from shaped.calls(shape, dtype, data)
        # Subnormals, infinities and NaNs, each converted on its own.
        yield "sum", (any_bits((4096, 1), dtype), 1), {}
    yield from shaped.calls((2, 50_000, 3), data=partial(cancelling, axis=1))  # takes threads


@pytest.mark.parametrize("processor", PROCESSORS)
def test_same_bits(processor):
    folder, level, command = PROCESSORS[processor]
    jobs = list(calls())
    process = subprocess.run(
        [f"qemu-{folder.name}", *command, Path(__file__).with_name("replay.py")],
        env={"PATH": os.environ["PATH"], "PYTHONPATH": folder / "site"},
        input=pickle.dumps(jobs),
        stdout=subprocess.PIPE,
        check=True,
    )
    *setting, origin, results = pickle.loads(process.stdout)
    assert setting == [folder.name, level]
    assert Path(origin).is_relative_to(folder)

    for (name, args, options), got in zip(jobs, results, strict=True):
        with cpu_at(BEST):
            want = getattr(gradops, name)(*args, **options)
        for x, y in zip(arrays_in(got), arrays_in(want), strict=True):
            assert_same_bits(x, y, f"{name} to {y.dtype}{y.shape}, {options}")
