"""Whatever is wrong with OpenCL, the error is prompt and says what to do, and the CPU works."""

import os
import sys

import numpy as np
import pytest
from support.arrays import assert_same_bits, cancelling
from support.fresh_python import output_of

import gradops

REFUSED = """
import gradops

def refusal(function):
    try:
        function()
    except gradops.DeviceError as error:
        assert "'cpu'" in str(error), error
        return str(error)
    raise AssertionError("no DeviceError")
"""


def test_no_driver(queue, tmp_path):
    code = """
assert [entry.id for entry in gradops.devices()] == ["cpu"]
print(refusal(lambda: gradops.to_device([1])))
assert gradops.sum([1, 2]) == 3
"""
    words = output_of(REFUSED + code, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert "install" in words
    assert "driver" in words


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_use_after_a_fork(queue):
    code = """
import os, signal, sys
x = gradops.to_device([1, 2])
gradops.expand(x, (2,)).finish()
with gradops.device("opencl"):
    if (child := os.fork()) == 0:
        signal.alarm(20)  # A hung child must not outlive the test.
        for use in (
            lambda: gradops.expand(x, (2,)),
            lambda: gradops.to_host(x),
            lambda: gradops.sum([1, 2]),
            lambda: gradops.synchronize("opencl"),
        ):
            print("spawn" in refusal(use), flush=True)
        gradops.synchronize()
        gradops.empty_cache()
        with gradops.device("cpu"):
            print(gradops.sum([1, 2]), flush=True)
        os._exit(0)
assert os.waitpid(child, 0)[1] == 0
print(*gradops.expand(x, (2,)).get())
"""
    assert output_of(REFUSED + code) == ["True"] * 4 + ["3", "1", "2"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's view of libraries")
@pytest.mark.parametrize("first_import", ["import gradops", ""], ids=["in-parent", "in-child"])
@pytest.mark.parametrize(
    ("parent", "child", "answer"),
    [("use()", "", "refused"), ("", "", "3.0"), ("", "use()", "3.0")],
    ids=["parent", "nobody", "child"],
)
def test_a_fork_where_pyopencl_was_used_directly(queue, first_import, parent, child, answer):
    code = f"""
import os, signal
import numpy as np, pyopencl as cl, pyopencl.array
{first_import}

def use():
    context = cl.create_some_context(False)
    cl.array.to_device(cl.CommandQueue(context), np.ones(3, "f4")).get()

{parent}
if (child := os.fork()) == 0:
    signal.alarm(50)  # A hung child must not outlive the test.
    {child}
    import gradops
    try:
        with gradops.device("opencl"):
            print(gradops.sum(np.float32([1, 2])), flush=True)
    except gradops.DeviceError as error:
        print("refused" * ("spawn" in str(error)), flush=True)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""
    assert output_of(code) == [answer]


def test_a_failed_build_shows_its_log_and_is_tried_again(cl, queue, monkeypatch):
    from gradops._opencl import programs

    with gradops.device(cl.Context([queue.device])):
        with monkeypatch.context() as patch:
            patch.setattr(programs, "source_of", lambda *_: "#error the reason")
            with pytest.raises(gradops.DeviceError, match=r"(?s)cumsum.*'cpu'.*the reason"):
                gradops.cumsum(np.float32([1, 2]))
        assert gradops.cumsum(np.float32([1, 2])).tolist() == [1, 3]


def test_kernels_that_need_smaller_work_groups_than_the_device_allows(cl, queue, monkeypatch):
    asked = cl.Kernel.get_work_group_info

    def answer(kernel, what, device):
        tight = kernel.function_name == "scan" and what == cl.kernel_work_group_info.WORK_GROUP_SIZE
        return 64 if tight else asked(kernel, what, device)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", answer)
    x = gradops.to_device(np.ones(3000, np.float32), cl.CommandQueue(queue.context))
    assert gradops.cumsum(x, out=x).get().tolist() == list(range(1, 3001))

    # The order of a sum follows the size of work-groups, which must be as on any other queue.
    terms = cancelling(20_000)
    sums = [gradops.sum(gradops.to_device(terms, each)).get() for each in (x.queue, queue)]
    assert_same_bits(*sums)
