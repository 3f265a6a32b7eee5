"""Maxima and minima on the host, and choosing by ties."""

from typing import Any

from gradops._core import dtypes
from gradops._core.backend import Extreme, Scan
from gradops._core.layout import (
    Axis,
    fold,
    memory_order,
    merge_axes,
    merge_broadcast,
    splice,
    spread_strides,
)
from gradops._core.view import View
from gradops._cpu.host import Host, along, constant
from gradops._cpu.kernels import at_level


def _run(host: Host, src: View, dst: View, which: str, *scanning: Any) -> None:
    kernel = at_level("reduce.extremes").extremes_for[f"int{8 * src.dtype.itemsize}_t"](None)
    keying = dtypes.infinity(src.dtype), src.dtype.kind == "i", which == "min"
    host.run(kernel, src, dst, *keying, *scanning)


def scan(host: Host, src: View, dst: View, how: Scan) -> None:
    _run(host, src, dst, how.operator, True, how.reverse, how.offsets, None)


def of_stretches(host: Host, src: View, bounds: Any, dst: View, which: str, fill: Any) -> None:
    """A scatter's extremes, for offsets."""
    _run(host, src, dst, which, False, False, bounds, constant(fill))


def find_extremes(host: Host, src: View, dst: View, which: Extreme) -> None:
    """One axis at a time, the longest first, in the order of the source's memory."""
    order = memory_order(src)
    src, dst = src.transpose(order), dst.transpose(order)
    if not src.is_packed:
        host.copy(src, src := host.empty(src.shape, dst.dtype))
    shape, target = merge_broadcast(src.shape, dst.shape)
    axes = [k for k, n in enumerate(shape) if n != target[k]]
    while axes:
        axes.remove(axis := max(axes, key=shape.__getitem__))
        folded, shape = fold(shape, axis), splice(shape, axis, 1)
        is_last = not axes and dst.is_packed
        found = dst if is_last else host.empty(shape, dst.dtype)
        arrays = src.reshape(folded), found.reshape(splice(folded, 1, 1))
        _run(host, *arrays, which, False, False, None, None)
        src = found
    if src is not dst:
        host.copy(src.reshape(dst.shape), dst)


def choose(host: Host, x: View, y: Any, if_tied: Any, otherwise: Any, dst: View) -> None:
    def flattened(operand: View) -> View:
        if operand.size == dst.size:
            return operand.reshape((dst.size,))
        strides = spread_strides(operand.shape, operand.strides, dst.ndim)
        return along(merge_axes(map(Axis, dst.shape, strides)), operand)[0]

    operands = [flattened(constant(each)) for each in (x, y, if_tied, otherwise)]
    host.run(at_level("mask.choose").CHOOSE, *operands, dst, dtypes.infinity(x.dtype))
