"""The layouts of the device arrays that callers pass."""

import math
from functools import lru_cache
from typing import Any

from gradops._core import dtypes
from gradops._core.backend import DeviceLayout
from gradops._core.view import DType, Shape, unless_packed
from gradops._gpu.launch import MAX_ALIGNMENT


@lru_cache(maxsize=4096)
def checked_layout(
    op: str, shape: Shape, strides: Shape, dtype: DType, start: int, of_buffer: Any
) -> DeviceLayout:
    if not dtype.isnative:
        raise TypeError(f"{op}: a device array is byte-swapped ({dtype}), expected native order")
    shape, strides, start = tuple(map(int, shape)), tuple(map(int, strides)), int(start)
    misalignment = (of_buffer[0] + start) % MAX_ALIGNMENT
    sliced = unless_packed(shape, strides, dtype.itemsize)
    steps = [step for n, step in zip(shape, strides, strict=True) if n > 1] if sliced else ()
    if math.gcd(misalignment, *steps) % dtype.alignment and dtype in dtypes.KIND and 0 not in shape:
        raise TypeError(
            f"{op}: a device array is misaligned (it starts {misalignment} bytes after a multiple "
            f"of {MAX_ALIGNMENT}, with strides {strides}), expected multiples of "
            f"{dtype.alignment} for {dtype}"
        )
    return DeviceLayout(shape, sliced, dtype, start, of_buffer, reach_of(shape, strides, dtype))


@lru_cache(maxsize=4096)
def reach_of(shape: Shape, strides: Shape, dtype: DType) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    ends = [int((length - 1) * step) for length, step in zip(shape, strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + dtype.itemsize
