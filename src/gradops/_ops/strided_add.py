"""Adding a few slices into a large strided array, in place and with no copy of the rest."""

from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gradops._core.backend import Array, DeviceArray, HostArray
from gradops._core.call import Call
from gradops._cpu.device import CPU
from gradops._ops.indexing import Indexing, is_unpacked_on_host, on_host, renumber

_COPIES_TO_A_TERM = 16  # elements that are copied out and back in the time of one scattered term


def is_few(x: Array, values: Array) -> bool:
    return values.size * _COPIES_TO_A_TERM < x.size


def is_view(x: Array, values: Array) -> bool:
    """One that ``add_into_view`` takes: a device array on its device, a NumPy array on the host."""
    if isinstance(x, np.ndarray):
        return isinstance(values, np.ndarray) and is_unpacked_on_host(x)
    start, size = cast(DeviceArray, x).offset, x.dtype.itemsize
    return not any(each % size for each in (start, *x.strides))


def _offsets(x: Array, axis: int, positions: HostArray, unit: int) -> HostArray:
    """Of each element of the slices at ``positions`` from the lowest address of ``x``."""
    offsets = np.zeros((), np.int64)
    for k, (length, stride) in enumerate(zip(x.shape, x.strides, strict=True)):
        places = positions.astype(np.int64) if k == axis else np.arange(length)
        offsets = offsets[..., None] + (places - (length - 1) * (stride < 0)) * (stride // unit)
    return offsets.ravel()


def _add_to_copies(host: Call, x: HostArray, axis: int, positions: HostArray, values: Any) -> None:
    """For elements that lie on no grid of their own size, such as a field of packed records."""
    rows, places = renumber(host, positions)
    at: Any = (*[slice(None)] * axis, rows)
    copies = host.packed(x[at])
    target = copies.reshape((len(values), len(rows), -1))
    host.backend.scatter(target, places, values, target, "sum", None)
    x[at] = copies


def add_into_view(call: Call, x: Array, indexing: Indexing, values: Array) -> None:
    """The memory that ``x`` spans is taken as one long axis, and each term gets a place on it."""
    checked = indexing.positions()
    if checked is None or not values.size:
        return
    positions = on_host(call, checked)
    if isinstance(x, np.ndarray):
        call = Call(call.op, backend=CPU._backend(call.op))
    terms, size = call.packed(values, x.dtype), x.dtype.itemsize
    reaches = [(length - 1) * stride for length, stride in zip(x.shape, x.strides, strict=True)]
    length, lowest = sum(map(abs, reaches)) // size + 1, sum(min(each, 0) for each in reaches)
    span: Any
    if not isinstance(x, np.ndarray):
        span = cast(DeviceArray, x).part(lowest // size, (1, length, 1))
    elif x.flags.aligned and not any(stride % size for stride in x.strides):
        forwards = x[tuple([slice(None, None, -1 if each < 0 else 1) for each in reaches])]
        span = as_strided(forwards.view(f"V{size}"), (1, length, 1), (size,) * 3).view(x.dtype)
    else:
        _add_to_copies(call, x, indexing.axis, positions, terms.reshape(indexing.taken_folded))
        return
    offsets = call.packed(_offsets(x, indexing.axis, positions, size))
    places, _ = call.backend.resolve_index(offsets, length, False)
    call.backend.scatter(span, places, terms.reshape((1, terms.size, 1)), span, "sum", None)
