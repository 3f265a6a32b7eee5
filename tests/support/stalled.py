"""Cumulative sums in one pass, whose work-groups do not get what they wait for."""

import importlib
import re
from functools import partial

import numpy as np

from gradops._gpu import one_pass, scan
from gradops._gpu.launch import program_of
from gradops._gpu.stream import Stream
from support import scan_order
from support.arrays import cancelling

LIMITS = {"small": 0, "units": 64, "looks": 2}
# What each does to the kernel's text. In both, only the fallback can give the right sums.
STALLS = {
    "mute": (r"if \(active[^)]*\) post\(", "if (false) post("),
    "backwards": (r"tile = GROUP_ID;", "tile = get_num_groups(0) - 1 - GROUP_ID;"),
}
LONG = 4 * 65536 + 2 * 2048 + 11  # so that a carry of level 4 is built on another


def stall(monkeypatch, how, runtime="_opencl.programs"):
    """Returns a list that gets the program of each launch that is planned so."""
    module, planned = importlib.import_module(f"gradops.{runtime}"), []
    source_of, launch = module.source_of, Stream.launch

    def stalled(program, *arguments):
        source = source_of(program, *arguments)
        if "STALL" in program.defines:
            source, count = re.subn(*STALLS[how], source)
            assert count
        return source

    def noting(stream, own, *arrays):
        launch(stream, own, *arrays)
        planned.extend([own.program] * ("STALL" in own.program.defines))

    monkeypatch.setattr(module, "source_of", stalled)
    monkeypatch.setattr(one_pass, "program_of", partial(program_of.__wrapped__, STALL=1))
    monkeypatch.setattr(one_pass, "REACH", 2)
    monkeypatch.setattr(scan, "_plan", scan._plan.__wrapped__)
    monkeypatch.setattr(Stream, "launch", noting)
    return planned


def check_sums(backend, shape, dtype="float32", **flags):
    x = cancelling(shape, np.dtype(dtype), axis=1)
    backend.check("cumsum", x, 1, **flags, reference=scan_order)
