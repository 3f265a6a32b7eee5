"""Adding a few slices into a large strided array, in place and with no copy of the rest."""

import numpy as np

from gradops._core import dtypes
from gradops._core.call import Call
from gradops._core.view import HostArray, Shape, View
from gradops._ops.indexing import Indexing, gather_on_host, put_rows, renumber

_COPIES_TO_A_TERM = 16  # elements that are copied out and back in the time of one scattered term


def is_few(x: View, values: View) -> bool:
    return values.size * _COPIES_TO_A_TERM < x.size


def _lies_on_grid(x: View) -> bool:
    """Of its own item size, as a field of packed records may not."""
    start = x.buffer.address if x.on_host else x.buffer.origin + x.start
    return not any(each % x.dtype.itemsize for each in (start, *x.strides))


def is_view(x: View, values: View) -> bool:
    """One that ``add_into_view`` takes: a device array on its device, a NumPy array on the host."""
    return values.on_host and not x.is_packed if x.on_host else _lies_on_grid(x)


def _offsets(shape: Shape, strides: Shape, unit: int, axis: int, at: HostArray) -> HostArray:
    """Of each element of the slices ``at`` these positions, from the array's lowest address."""
    offsets = np.zeros((), np.int64)
    for k, (length, stride) in enumerate(zip(shape, strides, strict=True)):
        places = at.astype(np.int64) if k == axis else np.arange(length)
        offsets = offsets[..., None] + (places - (length - 1) * (stride < 0)) * (stride // unit)
    return offsets.ravel()


def add_into_view(call: Call, x: View, indexing: Indexing, values: View) -> None:
    """The memory that ``x`` spans is taken as one long axis, and each term gets a place on it."""
    checked = indexing.positions()
    if checked is None or not values.size:
        return
    positions, axis, size = call.backend.on_host(checked), indexing.axis, x.dtype.itemsize
    call = call.on_host() if x.on_host else call
    terms = call.packed(values, x.dtype).reshape(indexing.taken_folded)
    if not _lies_on_grid(x):
        owners, rows = renumber(call, positions), call.empty(terms.shape, x.dtype)
        gather_on_host(call, x, positions, rows)
        call.backend.scatter(rows, owners, terms, rows, "sum", None)
        call.plan.run(put_rows, x, axis, positions, rows, owners)
        return
    reaches = [(length - 1) * stride for length, stride in zip(x.shape, x.strides, strict=True)]
    length, lowest = sum(map(abs, reaches)) // size + 1, sum(min(each, 0) for each in reaches)
    span, layout = x.part(lowest // size, (1, length, 1)), (x.shape, x.strides, size)
    offsets = call.computed((terms.size,), dtypes.INT64, _offsets, *layout, axis, positions)
    places = call.backend.resolve_index(call.packed(offsets), length, False, None)
    call.backend.scatter(span, places, terms.reshape((1, terms.size, 1)), span, "sum", None)
