"""Importing gradops, and using it on the CPU, disturbs nothing else in the process."""

import sys

import pytest
from support.fresh_python import output_of, start


def test_only_the_declared_dependencies_are_imported():
    code = """
        import sys
        import ml_dtypes, numpy
        before = set(sys.modules)
        import gradops
        gradops.cumsum([1.0, 2.0])
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        packages -= {*sys.stdlib_module_names, "numpy", "ml_dtypes"}
        print(*[name for name in packages if "cython" not in name and "cyutility" not in name])
    """
    assert output_of(code) == ["gradops"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's view of threads")
def test_no_thread_is_started():
    code = """
        import os
        import ml_dtypes, numpy
        before = os.listdir("/proc/self/task")
        import gradops
        print(os.listdir("/proc/self/task") == before)
    """
    assert output_of(code) == ["True"]


def test_nothing_is_printed_or_warned():
    process = start("-W", "error", "-c", "import gradops")
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_the_state_of_numpy_and_the_environment_is_left_alone():
    code = """
        import os
        import numpy as np
        from numpy._core.multiarray import get_handler_name

        def state():
            subnormal = np.float32(1e-38) / np.float32(100)
            return dict(os.environ), np.geterr(), get_handler_name(), subnormal.tobytes()

        before = state()
        import gradops
        gradops.cumsum(np.ones(1 << 20, np.float32))
        print(state() == before)
    """
    assert output_of(code) == ["True"]
