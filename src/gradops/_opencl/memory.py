"""The pool of each device, and the handles that it gives out. PyOpenCL's own pool has no cap."""

import sys
from collections.abc import Callable
from typing import Any

import pyopencl as cl

from gradops._core import settings
from gradops._ext.dispatch.pool import BufferPool, Lease
from gradops._opencl import fork

DEFAULT_SHARE = 8  # without a setting, a pool keeps up to an eighth of the device's memory

Allocate = Callable[[int], cl.Buffer]
Bin = tuple[Allocate, int]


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


class Pool(BufferPool):  # type: ignore[misc]
    def __init__(self, device: cl.Device) -> None:
        default = device.global_mem_size // DEFAULT_SHARE
        cap = default if settings.CACHE_BYTES is None else settings.CACHE_BYTES
        super().__init__(min(cap, sys.maxsize), device.max_mem_alloc_size)

    def lease(self, bin: Bin, buffer: cl.Buffer, events: list[cl.Event] | None) -> cl.Buffer:
        """A handle that gives the buffer back by itself: the lease lives as long as it does."""
        handle: Any = cl.Buffer.from_int_ptr(buffer.int_ptr)
        handle.__class__ = OwnBuffer
        handle.gradops_lease = Lease(self, bin, buffer, events)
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


_pools: dict[cl.Device, Pool] = {}


def pool_for(device: cl.Device) -> Pool:
    return _pools.setdefault(device, Pool(device))


def empty_pools() -> None:
    if not fork.inherited:
        for pool in list(_pools.values()):
            pool.empty()
