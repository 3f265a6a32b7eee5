"""A process that ends while gradops is at work exits cleanly."""

import pytest
from fresh_python import start
from opencl import variants

PRELUDE = """
import sys, threading
import gradops, numpy as np
x = np.ones(1 << 22, np.float32)
if sys.argv[1] == "opencl":
    x = gradops.to_device(x)
gradops.cumsum(x)
gradops.synchronize()
"""
IN_FLIGHT = """
x = gradops.expand(x, (x.queue.device.max_compute_units, -1))  # so that even a GPU falls behind
results = [gradops.cumsum(x, 1, out=x) for _ in range(20)]
print(results[-1].events[-1].command_execution_status > 0)
"""
IN_A_DAEMON_THREAD = """
def work():
    while True:
        gradops.cumsum(x)
        working.set()

working = threading.Event()
threading.Thread(target=work, daemon=True).start()
print(working.wait())
"""


@pytest.mark.parametrize(
    ("device", "code"),
    [("opencl", IN_FLIGHT), ("cpu", IN_A_DAEMON_THREAD)],
    ids=["in-flight", "daemon-thread"],
)
def test_exit(device, code):
    if device == "opencl":
        variants.best_device()
    process = start("-c", f"{PRELUDE}{code}sys.exit(7)", device)
    assert (process.returncode, process.stdout, process.stderr) == (7, "True\n", "")
