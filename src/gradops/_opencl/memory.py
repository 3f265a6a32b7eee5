"""A capped pool of freed buffers for each device. PyOpenCL's own pool has no cap."""

import sys
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import pyopencl as cl

from gradops._core import settings
from gradops._gpu.launch import round_up
from gradops._opencl import fork

DEFAULT_SHARE = 8  # without a setting, a pool keeps up to an eighth of the device's memory
SIZE_BITS = 6  # sizes are rounded up to this many leading bits, which wastes at most 1/32
SMALLEST = 512

# A buffer may only return to the in-order queue that used it, where its next use comes after its
# last one. So a bin is that queue's allocator, and a size.
Allocate = Callable[[int], cl.Buffer]
Bin = tuple[Allocate, int]


@lru_cache(maxsize=1024)
def _rounded(size: int) -> int:
    return round_up(size, max(SMALLEST, 1 << max(size.bit_length() - SIZE_BITS, 0)))


class Lease:
    """Hangs on the handle that is given out, and so lives exactly as long as anyone holds that."""

    __slots__ = ("bin", "buffer", "pool", "reusable")

    def __init__(self, pool: "Pool", bin: Bin, buffer: cl.Buffer) -> None:
        self.pool, self.bin, self.buffer, self.reusable = pool, bin, buffer, True

    # While Python ends, the globals of modules go before the last results do.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.reusable and not is_finalizing():
            self.pool.keep(self.bin, self.buffer)


class OwnBuffer(cl.Buffer):
    """One that gradops allocated. PyOpenCL's handles can only be made so by assigning the class."""

    __slots__ = ()

    def get_sub_region(self, *arguments: Any, **options: Any) -> cl.Buffer:
        if lease := getattr(self, "gradops_lease", None):
            lease.reusable = False  # the sub-buffer could outlive it unseen
        return super().get_sub_region(*arguments, **options)

    def __getitem__(self, region: slice) -> cl.Buffer:
        """PyOpenCL's would pass on ALLOC_HOST_PTR, which no sub-buffer may be given."""
        start, stop, step = region.indices(self.size)
        return (
            self.get_sub_region(start, stop - start) if step == 1 else super().__getitem__(region)
        )


class Pool:
    def __init__(self, device: cl.Device) -> None:
        default = device.global_mem_size // DEFAULT_SHARE
        self.cap = default if settings.CACHE_BYTES is None else settings.CACHE_BYTES
        self.held = 0
        self._largest = device.max_mem_alloc_size
        self._idle: dict[Bin, list[cl.Buffer]] = {}  # the longest without running out comes first
        self._lock = threading.RLock()  # garbage collection can end a lease at any point

    def borrow(self, allocate: Allocate, size: int) -> tuple[Bin, cl.Buffer]:
        """The caller passes these on to ``keep`` or ``lease``."""
        rounded = _rounded(size)
        bin = allocate, size if rounded > self.cap or rounded > self._largest else rounded
        return bin, self._pop(bin) or self.fresh(*bin)

    def lease(self, bin: Bin, buffer: cl.Buffer) -> cl.Buffer:
        """A handle that gives the buffer back by itself."""
        handle: Any = cl.Buffer.from_int_ptr(buffer.int_ptr)
        handle.__class__ = OwnBuffer
        handle.gradops_lease = Lease(self, bin, buffer)
        return handle  # type: ignore[no-any-return]

    def fresh(self, allocate: Allocate, size: int) -> cl.Buffer:
        try:
            return allocate(size)
        except cl.Error:
            self.empty()
        try:
            return allocate(size)
        except cl.Error as error:
            raise MemoryError(f"cannot allocate {size} bytes on the device") from error

    def keep(self, bin: Bin, buffer: cl.Buffer) -> None:
        if fork.inherited or bin[1] > self.cap:
            return
        with self._lock:
            self._idle.setdefault(bin, []).append(buffer)
            self.held += bin[1]
            if self.held > self.cap:
                self._shrink(self.cap)

    def empty(self) -> None:
        self._shrink(0)

    def _shrink(self, size: int) -> None:
        with self._lock:
            while self.held > size and self._idle:
                self._pop(next(iter(self._idle)))

    def _pop(self, bin: Bin) -> cl.Buffer | None:
        with self._lock:
            idle = self._idle.get(bin)
            if not idle:
                return None
            buffer = idle.pop()
            if not idle:
                del self._idle[bin]
            self.held -= bin[1]
            return buffer


_pools: dict[cl.Device, Pool] = {}


def pool_for(device: cl.Device) -> Pool:
    return _pools.setdefault(device, Pool(device))


def empty_pools() -> None:
    if not fork.inherited:
        for pool in list(_pools.values()):
            pool.empty()
