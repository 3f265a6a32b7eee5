"""A process that ends while gradops is at work exits cleanly."""

import pytest
from support import variants
from support.fresh_python import start

PRELUDE = """
import atexit, sys, threading
at_the_very_end = []
atexit.register(lambda: [each() for each in at_the_very_end])  # after the handler of gradops
import gradops, numpy as np
x = np.ones(1 << 22, np.float32)
if sys.argv[1] == "opencl":
    x = gradops.to_device(x)
gradops.cumsum(x)
gradops.synchronize()
"""
IN_FLIGHT = """
import pyopencl as cl
gate = cl.UserEvent(x.context)
x.add_event(gate)
opener = threading.Timer(0.5, gate.set_status, [cl.command_execution_status.COMPLETE])
opener.daemon = True  # so that only gradops waits
opener.start()
results = [gradops.cumsum(x) for _ in range(3)]
at_the_very_end.append(lambda: print(results[-1].events[-1].command_execution_status == 0))
"""
IN_A_DAEMON_THREAD = """
def work():
    while True:
        gradops.to_host(gradops.cumsum(x))
        working.set()

working = threading.Event()
threading.Thread(target=work, daemon=True).start()
print(working.wait())
"""
JOINED_AT_EXIT = IN_A_DAEMON_THREAD + "at_the_very_end.append(threading.enumerate()[-1].join)\n"
INTERRUPTED = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
for turn in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-3 + turn * 1e-6)
        while True:
            with gradops._opencl.ending.in_driver:  # as in every call
                pass
    except KeyboardInterrupt:
        pass
print(True)
"""
IN_A_CYCLE = """
results = [gradops.cumsum(x) for _ in range(3)]
results.append(results)
gradops.kept = sys.kept = results  # so that they outlive the globals of gradops' modules
print(True)
"""


@pytest.mark.parametrize(
    ("device", "code"),
    [
        pytest.param("cpu", IN_A_DAEMON_THREAD, id="cpu-daemon-thread"),
        pytest.param("opencl", IN_A_DAEMON_THREAD, id="opencl-daemon-thread"),
        pytest.param("opencl", JOINED_AT_EXIT, id="opencl-joined-at-exit"),
        pytest.param("opencl", INTERRUPTED, id="opencl-interrupted"),
        pytest.param("opencl", IN_FLIGHT, id="opencl-in-flight"),
        pytest.param("opencl", IN_A_CYCLE, id="opencl-live-results"),
    ],
)
def test_exit(device, code):
    if device == "opencl":
        variants.best_device()
    process = start("-c", f"{PRELUDE}{code}sys.exit(7)", device)
    said = [line for line in process.stderr.splitlines() if not line.startswith("MESA: warning")]
    assert (process.returncode, process.stdout, said) == (7, "True\n", [])
