"""A device without float64: no program needs it, and long sums are still accurate."""

import re

import numpy as np
import pytest
from support import variants
from support.arrays import DTYPES, NEED_FLOAT64, assert_close
from support.fresh_python import output_of
from support.operations import OPERATIONS, sample_calls

import gradops


def test_the_environment_can_take_float64_away(queue):
    code = """
        import numpy as np, gradops
        print(gradops.current_device().has_float64, gradops.sum(np.float32([1, 2])))
        try:
            gradops.sum([1.0])
        except gradops.DeviceError as error:
            print("float64" in str(error))
    """
    words = output_of(code, GRADOPS_DEVICE="opencl", GRADOPS_OPENCL_FP64="0")
    assert words == ["False", "3.0", "True"]


@pytest.mark.parametrize("small", [0, 1 << 16])
def test_no_program_mentions_double(monkeypatch, small):
    """Programs are only planned here, so every operation can meet every dtype."""
    with variants.limited(float64=False, small=small, units=1):
        from gradops._gpu.sources import source_of
        from gradops._gpu.stream import Stream

        planned, launch = set(), Stream.launch
        checking = "scan/offsets", "mask/count"

        def plan_only(stream, planned_launch, *arrays):
            planned.add(planned_launch.program)
            if planned_launch.program.file in checking:
                launch(stream, planned_launch, *arrays)  # the host waits for their answers

        monkeypatch.setattr(Stream, "launch", plan_only)
        monkeypatch.setattr(Stream, "expect", lambda *_: None)
        for dtype in set(DTYPES) - set(NEED_FLOAT64):
            for name in OPERATIONS:
                for args, options in sample_calls(name, dtype):
                    if dtype.kind not in "biu" or not name.startswith("mean"):
                        getattr(gradops, name)(*args, **options)
        long = np.ones(1 << 18, np.float32)
        gradops.cumsum(long)
        gradops.index_add(long, np.arange(long.size), long)

    files = {program.file for program in planned}
    assert {"scan/cumsum_carries", "index/scatter_long", "copy/cast", "reduce/sum"} <= files
    for program in planned:
        assert "double" not in source_of(program, 256), program
        assert not re.search(r"\d\.\d*(?![\df])", re.sub("//.*", "", source_of(program, 256)))


def test_long_sums_stay_within_their_bound():
    """Added one by one in float32, these would be off by a hundredth."""
    x = np.full(1 << 20, 0.1, np.float32)
    slot = np.zeros(x.size, np.uint8)
    with variants.VARIANTS["opencl-no-fp64"]():
        sums = [gradops.sum(x), gradops.cumsum(x)[-1], gradops.index_select_grad(x, slot, 1)[0]]
        sums += [gradops.cumsum(x, offsets=[0, x.size])[-1], gradops.linear_recurrence(1, x, 0)[-1]]
    want = x.sum(dtype=np.float64)
    assert_close(np.array(sums), np.full(5, want, np.float32), slack=1e-5 * want)
