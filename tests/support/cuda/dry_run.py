"""Calls that are planned as for an H100, and launch nothing, to learn which programs they need."""

from types import SimpleNamespace

import numpy as np
from gradops._ext.cuda.arrays import CudaArray
from gradops._ext.dispatch.dispatcher import PlanCache
from gradops._ext.dispatch.signature import ADOPTERS

import gradops
from gradops._cuda.gpu import limits_for
from gradops._gpu.backend import GpuBackend
from gradops._gpu.layouts import checked_layout
from support.backends import map_arrays

H100 = limits_for(132, 80 << 30)


class _Absent(CudaArray):
    pass


class _Runtime(SimpleNamespace):
    keeps_results, can_fail_late, defers_checks = True, False, True

    def _ignore(self, *arguments):
        pass

    begin = end = launch = allocate = new_fault = fill = write = await_readers = commit = _ignore

    def bounds(self, array):
        return 1, *[array.address + each for each in array.layout.reach]

    def backend(self, plan):
        return GpuBackend(self, plan)

    def compile(self, launch, group, starts):
        self.launches.append((launch.program, group, launch.kernel))

    def read(self, buffer, start, dst):
        dst[...] = 1

    def read_later(self, *arguments):
        return bytes

    def export(self, buffer, starts, *layout):
        return [None]


def launches_of(name, args, options, limits=H100):
    """The program, the size of a work-group and the kernel of each."""
    launches = []

    def submit(op, arrays):
        layouts = tuple(each.layout for each in arrays)
        own = {"plans": PlanCache(), "limits": limits, "launches": launches}
        return _Runtime(op=op, buffers=arrays, layouts=layouts, **own)

    def absent(x):
        layout = checked_layout(name, x.shape, x.strides, np.dtype(x.dtype), 0, (0, 0, True))
        return _Absent(None, 0, x.ctypes.data, layout, None)

    ADOPTERS[_Absent] = None, submit
    getattr(gradops, name)(*map_arrays(absent, args), **map_arrays(absent, options))
    return launches
