"""What all scans share: the axis, its segments, and the call of the primitive."""

import math
from typing import Any

import numpy as np

from gradops._core import dtypes, inputs
from gradops._core.backend import Array, DType, HostArray, Operator, Scan, Shape
from gradops._core.call import Call
from gradops._core.checks import check_axis, check_rank
from gradops._core.layout import fold


def scanned_shape(shape: Shape, axis: int | None) -> Shape:
    """The shape of the result of scanning an array of ``shape``."""
    return (math.prod(shape),) if axis is None else shape or (1,)


def _bad_offsets(op: str, offsets: HostArray, length: int) -> ValueError:
    if not offsets.size:
        fault = "is empty"
    elif offsets[0] != 0:
        fault = f"starts at {offsets[0]}"
    elif (falls := offsets[1:] < offsets[:-1]).any():
        at = falls.argmax() + 1
        fault = f"falls from {offsets[at - 1]} to {offsets[at]} at position {at}"
    else:
        fault = f"ends at {offsets[-1]}"
    return ValueError(
        f"{op}: offsets {fault}, expected non-decreasing integers from 0 to the length, {length}"
    )


def _resolve_offsets(call: Call, offsets: Any, length: int) -> Array:
    if isinstance(offsets, inputs.PYTHON_VALUES):
        read = inputs.host_array(call.op, "offsets", offsets)
        integers = inputs.python_integers(offsets, read)
        if integers is not None and integers is not read:  # none at all, or beyond 64 bits
            raise _bad_offsets(call.op, integers.ravel(), length)
        offsets = read
    array = call.integers("offsets", offsets)
    check_rank(call.op, "offsets", array.shape, 1)
    if array.size:
        array = call.packed(array)
        resolved: Array | None = call.backend.resolve_offsets(array, length)
        if resolved is not None:
            return resolved
    on_host = np.empty(array.shape, array.dtype)
    if array.size:
        call.backend.store(array, on_host)
    raise _bad_offsets(call.op, on_host, length)


class Scanning:
    """A checked scan of an array of a given shape."""

    __slots__ = ("_call", "folded", "how")

    def __init__(
        self,
        call: Call,
        shape: Shape,
        axis: int | None,
        operator: Operator,
        exclusive: bool,
        reverse: bool,
        offsets: Any,
    ) -> None:
        self._call = call
        shape = scanned_shape(shape, axis)
        self.folded = fold(shape, 0 if axis is None else check_axis(call.op, axis, len(shape)))
        bounds = None if offsets is None else _resolve_offsets(call, offsets, self.folded[1])
        self.how = Scan(operator, bool(exclusive), bool(reverse), bounds)

    def run(self, x: Array, shape: Shape, dtype: DType, out: Any) -> Any:
        call, folded = self._call, self.folded
        dst = call.result(out, shape, dtype, x)
        if dst.size:
            widens = x.dtype != dtype and dtypes.adds_as(x.dtype, dtype) and dtype != dtypes.FLOAT64
            src = call.packed(x) if widens else call.staged(x, dst)
            target = dst.reshape(folded)
            call.backend.scan(target if src is dst else src.reshape(folded), target, self.how)
        return call.finish(dst)
