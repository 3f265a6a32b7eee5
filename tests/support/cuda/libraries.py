"""PyTorch's and CuPy's CUDA arrays, streams and graphs, behind the same few methods."""

import contextlib
import gc
import importlib

import numpy as np


class Torch:
    name = "torch"
    takes_any_strides = False  # none that are negative

    def __init__(self):
        self.torch = importlib.import_module("torch")

    def holds(self, value):
        return isinstance(value, self.torch.Tensor) and value.is_cuda

    def _dtype(self, array):
        return getattr(self.torch, array.dtype.name)

    def upload(self, memory):
        if not memory.size:
            return self.torch.empty(memory.shape, dtype=self._dtype(memory), device="cuda")
        raw = self.torch.tensor(np.ravel(memory).view(np.uint8), device="cuda")
        return raw.view(self._dtype(memory)).reshape(memory.shape)

    def view(self, held, offset, like):
        """With the layout of `like`, so many bytes from the start of `held`."""
        start = (held.storage_offset() * held.element_size() + offset) // like.itemsize
        strides = [max(step, 0) // like.itemsize for step in like.strides]
        blank = held.new_empty(0, dtype=self._dtype(like))
        return blank.set_(held.untyped_storage(), start, like.shape, strides)

    def assign(self, array, values):
        array.copy_(self.upload(values))

    @contextlib.contextmanager
    def side_stream(self):
        cuda = self.torch.cuda
        outer, stream = cuda.current_stream(), cuda.Stream()
        stream.wait_stream(outer)
        with cuda.stream(stream):
            yield
        outer.wait_stream(stream)

    def capture(self, function):
        """Its results, and what replays it and waits."""
        gc.collect()  # an older graph that is freed during a capture ends it
        with self.torch.cuda.graph(graph := self.torch.cuda.CUDAGraph()):
            results = function()
        return results, lambda: (graph.replay(), self.torch.cuda.synchronize())


class Cupy:
    name = "cupy"
    takes_any_strides = True

    def __init__(self):
        self.cupy = importlib.import_module("cupy")

    def holds(self, value):
        return isinstance(value, self.cupy.ndarray)

    def upload(self, memory):
        raw = self.cupy.asarray(np.ravel(memory).view(np.uint8))
        return self.cupy.ndarray(memory.shape, memory.dtype, raw.data)

    def view(self, held, offset, like):
        """CuPy's constructor checks that strides stay within an allocation that it knows."""
        memory = self.cupy.cuda.UnownedMemory(held.data.ptr, held.nbytes, held)
        pointer = self.cupy.cuda.MemoryPointer(memory, offset)
        return self.cupy.ndarray(like.shape, like.dtype, pointer, like.strides)

    def assign(self, array, values):
        array.data.copy_from_device_async(self.upload(values).data, values.nbytes)

    @contextlib.contextmanager
    def side_stream(self):
        outer = self.cupy.cuda.get_current_stream()
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.wait_event(outer.record())
            yield
        outer.wait_event(stream.record())

    def capture(self, function):
        pool, cuda = self.cupy.cuda.MemoryPool(), self.cupy.cuda
        cuda.runtime.deviceSynchronize()
        with cuda.Stream(non_blocking=True) as stream, cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            try:
                results = function()
            finally:
                graph = stream.end_capture()
        return results, lambda pool=pool: (graph.launch(), cuda.runtime.deviceSynchronize())
