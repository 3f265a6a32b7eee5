"""CPU calls finish in a forked child, whatever OpenMP did in the parent."""

import os
import sys
import textwrap

import pytest
from support.fresh_python import output_of

from gradops._cpu.threads import HAS_OPENMP

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

PRELUDE = """
import os, signal
import numpy as np

def large_call():
    import gradops
    gradops.set_num_threads(3)
    x = np.ones(1 << 22, np.float32)
    assert gradops.cumsum_grad(x, 0)[0] == gradops.sum(x) == x.size

def in_child(function):
    if (child := os.fork()) == 0:
        signal.alarm(20)  # A hung child must not outlive the test.
        function()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def assert_finishes(code):
    assert output_of(f"{PRELUDE}{textwrap.dedent(code)}\nprint('done')") == ["done"]


def test_parent_child_and_grandchild():
    assert_finishes("""
        large_call()
        in_child(lambda: (large_call(), in_child(large_call), large_call()))
        large_call()
    """)


def test_a_pool_of_forked_workers():
    assert_finishes("""
        import multiprocessing
        large_call()
        with multiprocessing.get_context("fork").Pool(3) as pool:
            pool.starmap_async(large_call, [()] * 6).get(timeout=60)
    """)


def test_fork_while_another_thread_computes():
    assert_finishes("""
        import threading
        large_call()
        stop = threading.Event()

        def keep_busy():
            while not stop.is_set():
                large_call()

        worker = threading.Thread(target=keep_busy, daemon=True)
        worker.start()
        for _ in range(5):
            in_child(large_call)
        stop.set()
        worker.join()
    """)


@pytest.mark.skipif(not HAS_OPENMP, reason="this build has no OpenMP")
def test_first_import_in_a_child_of_another_user_of_openmp():
    from threadpoolctl import threadpool_info

    runtimes = [each["filepath"] for each in threadpool_info() if each["prefix"] == "libgomp"]
    if not runtimes:
        pytest.skip("only GNU OpenMP hangs after a fork")
    assert_finishes(f"""
        import ctypes, sys
        nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        for path in {runtimes}:
            ctypes.CDLL(path).GOMP_parallel(nothing, None, 3, 0)
        assert "gradops" not in sys.modules
        in_child(large_call)
    """)


@pytest.mark.skipif(not HAS_OPENMP or sys.platform != "linux", reason="needs OpenMP and Linux")
@pytest.mark.parametrize(
    ("preloaded", "threads"),
    [("pass", "3"), ("import gradops", "3"), ("large_call()", "1")],
    ids=["nothing", "gradops", "a-team"],
)
def test_a_worker_of_a_fork_server_has_threads_unless_the_server_had(tmp_path, preloaded, threads):
    (tmp_path / "work.py").write_text(f"""{PRELUDE}
def count_threads():
    import gradops
    large_call()
    in_child(large_call)
    return gradops.get_num_threads()
{preloaded}
""")
    code = """
        import multiprocessing, work
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["work"])
        with context.Pool(1) as pool:
            print(pool.apply_async(work.count_threads).get(timeout=50))
    """
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert output_of(code, PYTHONPATH=path) == [threads]
