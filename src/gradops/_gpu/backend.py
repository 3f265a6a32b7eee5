"""The back-end interface on any GPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import numpy as np

from gradops._core import dtypes
from gradops._core.groups import Groups
from gradops._core.layout import memory_order, spread_strides
from gradops._core.plan import Plan
from gradops._core.view import DType, HostArray, Shape, Value, View, packed_strides
from gradops._ext.dispatch.plan import ROWS
from gradops._gpu import (
    copy,
    gather,
    index,
    mask,
    offsets,
    parts,
    pieces,
    put,
    recurrence,
    reduce,
    scan,
    scatter,
    segment_grad,
    sort,
)
from gradops._gpu.runtime import Runtime
from gradops._gpu.stream import Stream, retrying


def _upload(runtime: Runtime, buffer: Any, src: HostArray, dtype: DType) -> None:
    runtime.write(buffer, 0, np.asarray(src, dtype, order="C"))


def _download_into(runtime: Runtime, buffer: Any, start: int, out: HostArray) -> None:
    dst = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
    runtime.read(buffer, start, dst)
    if dst is not out:
        out[...] = dst


class GpuBackend(Stream):
    """See ``Backend`` for what each method does."""

    is_remote = True

    fill = retrying(Stream.repeat)
    divide = retrying(copy.divide)
    divide_by_counts = retrying(segment_grad.divide_by_counts)
    choose = retrying(put.choose)
    split = retrying(copy.split)
    join = retrying(copy.join)
    move_parts = retrying(parts.move_parts)
    copy = retrying(copy.copy)
    resolve_offsets = retrying(offsets.resolve_offsets)
    resolve_bounds = retrying(offsets.resolve_bounds)
    scan = retrying(scan.scan)
    scan_grad = retrying(recurrence.scan_grad)
    recur = retrying(recurrence.recur)
    recur_grad = retrying(recurrence.recur_grad)
    find_extremes = retrying(reduce.find_extremes)
    reduce = retrying(reduce.reduce)
    resolve_index = retrying(index.resolve_index)
    bound = retrying(sort.bound)
    label = retrying(sort.label)
    sort = retrying(sort.sort)
    place_slices = retrying(index.place_slices)
    checks_late = gather.checks_late
    gather = retrying(gather.gather)
    scatter = retrying(scatter.scatter)
    scatter_grad = retrying(segment_grad.scatter_grad)
    put = retrying(put.put)
    pool = retrying(pieces.pool)
    dot_rows = retrying(pieces.dot_rows)
    softmax = retrying(pieces.softmax)
    select = retrying(mask.Selection)
    check_count = mask.check_count
    compress = retrying(mask.compress)
    compress_all = mask.compress_all
    spread = retrying(mask.spread)

    def __init__(self, runtime: Runtime, plan: Plan) -> None:
        super().__init__(runtime, plan)
        self.can_fail_late = runtime.can_fail_late

    def repeat_rows(self, src: View, groups: Groups, dst: View) -> None:
        self.gather(src, cast(View, self.label(groups).positions), dst, None)

    def reserving(self) -> AbstractContextManager[None]:
        return nullcontext()  # all scratch is the plan's

    def empty(self, shape: Shape, dtype: DType, is_result: bool = False) -> View:
        return self.scratch(shape, dtype, is_result)

    def load(self, array: View) -> View:
        """Uploads each distinct element once, and in the order of the host's memory."""
        dtype = dtypes.NATIVE[array.dtype]
        if not array.on_host:
            return array
        distinct = array.unbroadcast()
        order = tuple(range(array.ndim)) if array.is_contiguous else memory_order(distinct)
        src = distinct.transpose(order)
        dst = self.scratch(src.shape, dtype)
        if not src.ndim and src.dtype in dtypes.REAL:
            self.repeat(dst, src)  # which does not wait for the queue, as a write does
        elif dst.size:
            self.run(_upload, dst.buffer.memory, src, dtype)
        if array.is_contiguous:
            return dst
        dst = dst.transpose(tuple(map(order.index, range(array.ndim))))
        return dst.restride(array.shape, spread_strides(dst.shape, dst.strides, array.ndim))

    def on_host(self, array: View) -> View:
        return array if array.on_host else self.download(array)

    def store(self, src: View, out: View) -> None:
        if out.on_host:
            self.run(_download_into, src.buffer.memory, src.start, out)
        else:
            self.copy(src, out)

    def export(self, result: View) -> Value:
        if not self.runtime.keeps_results:
            return self.download(result).buffer.memory
        return self._export(result, (0,))[0]

    def export_rows(self, result: View) -> Value:
        if not self.runtime.keeps_results:
            block = self.download(result)
            return self.plan.run(ROWS, block, block.buffer.memory, block.dtype)
        row, count = result.part(0, result.shape[1:]), result.shape[0]
        # Rows of no elements all start at 0.
        return self._export(
            row, range(0, count * row.nbytes, row.nbytes) if row.size else bytes(count)
        )

    def _export(self, like: View, starts: Any) -> Value:
        strides = (
            like.strides
            if like.size
            else packed_strides(tuple([n or 1 for n in like.shape]), like.dtype.itemsize)
        )
        layout = like.shape, strides, like.dtype
        return self.run(self.verbs.export, like.buffer.memory, starts, *layout)

    def await_readers(self, out: View) -> None:
        if out.size:
            self.run(self.verbs.await_readers, out.buffer.memory)

    def commit(self, out: View) -> None:
        if not out.on_host:
            self.run(self.verbs.commit, out.buffer.given)
