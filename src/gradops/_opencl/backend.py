"""The back-end interface on an OpenCL queue."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import pyopencl as cl

from gradops._core import dtypes
from gradops._core.backend import DType, HostArray, Shape
from gradops._core.checks import MAX_RANK
from gradops._core.layout import memory_order, unbroadcast
from gradops._opencl import (
    copy,
    gather,
    index,
    mask,
    offsets,
    recurrence,
    reduce,
    running,
    scan,
    scatter,
    shares,
)
from gradops._opencl.array import View
from gradops._opencl.ending import in_driver
from gradops._opencl.programs import GroupTooLargeError
from gradops._opencl.readers import ends_of_reads
from gradops._opencl.stream import Stream, supersede_events

P = ParamSpec("P")
R = TypeVar("R")


def _primitive(run: Callable[Concatenate[Stream, P], R]) -> Callable[Concatenate[Stream, P], R]:
    """Gives a driver's errors the documented types, and plans again with smaller work-groups if a
    kernel needs them. So ``run`` must have built all its kernels before it overwrites an input.

    They hold for this call alone: their size sets the order of a sum, and no call may change the
    bits of a later one.
    """

    def guarded(stream: Stream, /, *arguments: P.args, **options: P.kwargs) -> R:
        while True:
            try:
                with in_driver:
                    return run(stream, *arguments, **options)
            except GroupTooLargeError:
                stream.limits = stream.limits._replace(group=stream.limits.group // 2)
            except (MemoryError, cl.Error) as error:
                raise stream.runtime.failure(stream.op, error) from error

    return guarded


def _load(stream: Stream, array: HostArray | View) -> View:
    """Uploads each distinct element once, and in the order of the host's memory."""
    if isinstance(array, View):
        return array
    dtype = dtypes.NATIVE[array.dtype]
    stream.check_dtype(dtype)
    if array.flags.c_contiguous and array.dtype == dtype:
        view = stream.scratch(array.shape, dtype)
        if not array.ndim and dtypes.KIND[dtype] == dtypes.FLOAT:
            stream.repeat(view, array.copy())  # unlike an upload, it can be replayed
        elif view.size:
            stream.upload(array, view)
        return view
    distinct = np.asarray(unbroadcast(array))
    order = memory_order(distinct)
    packed = _load(stream, np.asarray(distinct.transpose(order), dtype, order="C"))
    view = packed.transpose(tuple(map(order.index, range(array.ndim))))
    strides = [step if n > 1 else 0 for n, step in zip(view.shape, view.strides, strict=True)]
    return view.restride(array.shape, tuple(strides))


def _store(stream: Stream, src: View, out: HostArray | View) -> None:
    if isinstance(out, View):
        copy.copy(stream, src, out)
    elif out.flags.c_contiguous:
        stream.download(src, out)
    else:
        out[...] = stream.download(src)


class OpenCLBackend(Stream):
    __slots__ = ()

    is_remote = True

    load = _primitive(_load)
    store = _primitive(_store)
    fill = _primitive(Stream.repeat)
    divide = _primitive(copy.divide)
    split = _primitive(copy.split)
    join = _primitive(copy.join)
    copy = _primitive(copy.copy)
    resolve_offsets = _primitive(offsets.resolve_offsets)
    scan = _primitive(scan.scan)
    scan_grad = _primitive(running.scan_grad)
    recur = _primitive(recurrence.recur)
    recur_grad = _primitive(recurrence.recur_grad)
    reduce = _primitive(reduce.reduce)
    resolve_index = _primitive(index.resolve_index)
    checks_late = gather.checks_late
    gather_unchecked = _primitive(gather.gather_unchecked)
    gather = _primitive(gather.gather)
    scatter = _primitive(scatter.scatter)
    scatter_grad = _primitive(shares.scatter_grad)
    select = _primitive(mask.Selection)
    compress = _primitive(mask.compress)
    spread = _primitive(mask.spread)
    download = _primitive(Stream.download)

    @property
    def wide(self) -> DType:
        return self.limits.wide

    def empty(self, shape: Shape, dtype: DType, allocator: Any = None) -> View:
        if not self.limits.float64:
            self.check_dtype(dtype)
        if 0 in shape or len(shape) > MAX_RANK:
            np.empty(shape, dtype)  # refuses the shapes that the host would
        with in_driver:
            return self.scratch(shape, dtype, allocator)

    def empty_result(self, shape: Shape, dtype: DType) -> View:
        """Only these come from the caller's allocator, which would hand a temporary out again
        while kernels still use it."""
        return self.empty(shape, dtype, self.allocator)

    def is_packed(self, array: HostArray | View) -> bool:
        return isinstance(array, View) and array.is_packed

    def export(self, result: View) -> Any:
        if self.resident:
            return self.publish(result, (0,))[0]
        return self.download(result)

    def export_rows(self, result: View) -> tuple[Any, ...]:
        count = result.shape[0]
        if not self.resident:
            block = self.download(result)
            return tuple([block[i, ...] for i in range(count)])
        row, step = result.part(0, result.shape[1:]), result.strides[0]
        if not row.size:
            return tuple([self.export(row) for _ in range(count)])
        return tuple(self.publish(row, range(0, count * step, step)))

    def await_readers(self, out: View) -> None:
        if out.buffer is not None:
            self.wait_for += ends_of_reads(out.buffer, self.runtime.commands)

    def commit(self, out: Any) -> None:
        if self.last is not None and not isinstance(out, np.ndarray):
            supersede_events(out, self.awaited, self.last)
