"""What all primitives on the host build on: steps, memory and copies."""

import sys
from collections.abc import Sequence

from gradops._core import dtypes, layout
from gradops._core.backend import Constant
from gradops._core.layout import Axis
from gradops._core.plan import Plan
from gradops._core.view import Buffer, DType, Shape, View
from gradops._cpu.kernels import at_level
from gradops._ext.common import machine
from gradops._ext.dispatch.plan import EMPTY, SCRATCH

# A result this large would not stay in cache anyway, so it is written past it.
STREAM_BYTES = 32 << 20 if machine.STREAMS_WELL else sys.maxsize


def along(axes: Sequence[Axis], *arrays: View) -> list[View]:
    """A source and maybe a destination, on these axes."""
    shape, *strides = zip(*axes, strict=True)
    return [each.restride(shape, own) for each, own in zip(arrays, strides, strict=False)]


def constant(value: Constant) -> View:
    return value if isinstance(value, View) else View(Buffer(value, True), (), value.dtype)


def streams(dst: View, src: View | None = None) -> bool:
    """In place, the lines are in cache already."""
    return dst is not src and dst.nbytes >= STREAM_BYTES


class Host:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.run = plan, plan.run

    def empty(self, shape: Shape, dtype: DType, is_result: bool = False) -> View:
        like = View(Buffer(None, True), shape, dtype)
        step = (EMPTY, like, dtype) if is_result else (SCRATCH, like.nbytes)
        return View(self.plan.allocate(True, like.nbytes, not is_result, *step), shape, dtype)

    def copy(self, src: View, dst: View) -> None:
        if src.dtype != dst.dtype:
            self.run(dtypes.cast_into, src, dst)
            return
        axes = layout.merge_axes(layout.copy_axes(dst.shape, src.shape, src.strides, dst.strides))
        self.run(at_level("copy.copy").COPY, *along(axes, src, dst), streams(dst))
