"""What all scans share: the axis, its segments, and the call of the primitive."""

from typing import Any

import numpy as np

from gradops._core import dtypes, inputs
from gradops._core.backend import Operator, Scan
from gradops._core.call import Call, Result, holds_python_integers
from gradops._core.checks import check_axis, check_rank
from gradops._core.layout import fold, scanned_shape
from gradops._core.plan import HopelessError
from gradops._core.view import HostArray, Shape, View


def scanned(a: Any) -> Result:
    """The rule for a scan that keeps its dtype."""
    return Result(scanned_shape(a.x.shape, a.axis), a.x.dtype)


def _refuse_offsets(op: str, length: int, offsets: HostArray) -> None:
    if not offsets.size:
        fault = "is empty"
    elif offsets[0] != 0:
        fault = f"starts at {offsets[0]}"
    elif (falls := offsets[1:] < offsets[:-1]).any():
        at = falls.argmax() + 1
        fault = f"falls from {offsets[at - 1]} to {offsets[at]} at position {at}"
    else:
        fault = f"ends at {offsets[-1]}"
    raise ValueError(
        f"{op}: offsets {fault}, expected non-decreasing integers from 0 to the length, {length}"
    )


def _refuse_python_offsets(op: str, length: int, value: Any, read: HostArray) -> None:
    _refuse_offsets(op, length, inputs.exact_integers(value, read).ravel())


def resolve_offsets(call: Call, offsets: Any, length: int, as_bounds: bool = False) -> View:
    if holds_python_integers(offsets) and offsets.dtype.kind not in "iu":  # none, or past 64 bits
        call.plan.run(_refuse_python_offsets, call.op, length, offsets.buffer.given, offsets)
        raise HopelessError
    array = call.integers("offsets", offsets)
    check_rank(call.op, "offsets", array.shape, 1)
    if not array.size:
        _refuse_offsets(call.op, length, np.empty(0))
    refusal = _refuse_offsets, call.op, length
    resolve = call.backend.resolve_bounds if as_bounds else call.backend.resolve_offsets
    bounds = resolve(call.packed(array), length, refusal)
    if array.size == 1 and length:
        raise HopelessError
    return bounds


class Scanning:
    """A checked scan of an array of a given shape."""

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
        bounds = None if offsets is None else resolve_offsets(call, offsets, self.folded[1])
        self.how = Scan(operator, exclusive, reverse, bounds)

    def run(self, x: View, out: Any) -> Any:
        call, folded = self._call, self.folded
        # Such a scan writes each result a place further on, where another thread may still read.
        shifts = self.how.exclusive and self.how.operator != "sum"
        dst = call.result(out, None if shifts else x)
        if dst.size:
            widens = x.dtype != dst.dtype != dtypes.FLOAT64 and dtypes.adds_as(x.dtype, dst.dtype)
            src = call.packed(x) if widens or shifts else call.staged(x, dst)
            target = dst.reshape(folded)
            call.backend.scan(target if src is dst else src.reshape(folded), target, self.how)
        return call.finish(dst)
