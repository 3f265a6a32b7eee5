"""A GPU made of the host's compiler and memory, under the real runtime and NVIDIA's bindings."""

import contextlib
import ctypes
import itertools
import os
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np
from gradops._ext.cuda.arrays import CudaArray
from gradops._ext.dispatch.signature import ADOPTERS

from gradops._cuda import compiler
from gradops._cuda.runtime import CudaRuntime
from gradops._gpu.layouts import checked_layout

_HERE = Path(__file__).parent
_HALVES = {"f32.f16": "x = *(_Float16 *)bits;", "rn.f16.f32": "*(_Float16 *)bits = x;"}


def _shared_library(source, *options):
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-shared", "-fPIC", "-w", "-fno-strict-aliasing", "-ffp-contract=off"]
        command += [*options, "-xc++", "-", "-o", f"{folder}/built"]
        subprocess.run(command, input=source.encode(), check=True)
        return Path(folder, "built").read_bytes()


def _compile(source, name, options):
    source = re.sub(r'asm\("cvt\.(\S+) .*', lambda line: _HALVES[line[1]], source)
    for kernel in re.findall(r"^KERNEL (\w+)", source, re.MULTILINE):
        source += f'\nextern "C" {{ auto entry_{kernel} = describe<{kernel}>({kernel}); }}'
    defines = [each for each in options if each.startswith("-D")]
    source = (_HERE / "device.h").read_text() + source.replace("((always_inline))", "(())")
    dialect = "-std=c++17", "-Wno-narrowing", "-funsigned-char"  # as on an Arm host
    code = _shared_library(source, *dialect, "-nostdlib", "-lm", *defines)
    return len(code).to_bytes(8, "little") + code


def _load_driver():
    with tempfile.NamedTemporaryFile() as file:
        source = (_HERE / "driver.cpp").read_text()
        Path(file.name).write_bytes(_shared_library(source, "-O1", "-Wl,-soname,libcuda.so.1"))
        return ctypes.CDLL(file.name, os.RTLD_GLOBAL)


class Array:
    def __init__(self, values, gpu=0):
        self.values, self.gpu, self.ndim = values, gpu, values.ndim
        self.shape, self.dtype = values.shape, values.dtype

    def __getitem__(self, where):
        return Array(self.values[where])


class Simulated:
    """Both what `libraries.py` offers the tests, and a `Library` for gradops."""

    name = "simulated"
    takes_any_strides = True

    def __init__(self):
        self._driver, self._own = _load_driver(), threading.local()
        self._streams, self._graph_memory = itertools.count(16), None
        compiler.compile_source = _compile
        ADOPTERS[Array] = self.borrow, CudaRuntime

    def borrow(self, op, array):
        x, address = array.values, array.values.ctypes.data
        of_buffer = address % 64, 0, x.flags.writeable
        layout = checked_layout(op, x.shape, x.strides, x.dtype, 0, of_buffer)
        return CudaArray(self, array.gpu, address, layout, array)

    def enter(self, gpu):
        return getattr(self._own, "stream", 0), None

    def empty(self, shape, dtype):
        size = int(np.prod(shape)) * dtype.itemsize
        memory = np.full(size + 256, 0xA5, np.uint8)
        values = np.ndarray(shape, dtype, memory, -memory.ctypes.data % 256)
        if self._graph_memory is not None:
            self._graph_memory.append(memory)
        return Array(values), values.ctypes.data

    def rows(self, block, count, shape):
        return [block[i, ...] for i in range(count)]

    def note_write(self, out):
        pass

    def explain(self, op, error):
        pass

    def holds(self, value):
        return isinstance(value, Array)

    def upload(self, memory):
        array, _ = self.empty(memory.shape, memory.dtype)
        array.values[...] = memory
        return array

    def view(self, held, offset, like):
        memory = held.values.base
        offset += held.values.ctypes.data - memory.ctypes.data
        values = np.ndarray(like.shape, like.dtype, memory, offset, like.strides)
        values.flags.writeable = like.flags.writeable
        return Array(values)

    def assign(self, array, values):
        array.values[...] = values

    @contextlib.contextmanager
    def side_stream(self):
        previous, self._own.stream = self.enter(0)[0], next(self._streams)
        try:
            yield self._own.stream
        finally:
            self._own.stream = previous

    def capture(self, function):
        with self.side_stream() as stream:
            self._graph_memory = memory = []
            self._driver.capture(stream)
            try:
                results = function()
            finally:
                self._graph_memory = None
                self._driver.capture(0)
        return results, lambda memory=memory: self._driver.replay(stream)
