"""Adding a few slices into a large strided array, in place and with no copy of the rest."""

from gradops._core.call import Call
from gradops._core.groups import grouped_by
from gradops._core.view import View, span_of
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


def add_into_view(call: Call, x: View, indexing: Indexing, values: View) -> None:
    """The memory that ``x`` spans is taken as one long axis, and each term gets a place on it."""
    checked = indexing.positions()
    if checked is None or not values.size:
        return
    axis, positions = indexing.axis, call.backend.on_host(checked) if x.on_host else checked
    call = call.on_host() if x.on_host else call
    terms = call.packed(values, x.dtype).reshape(indexing.taken_folded)
    if not _lies_on_grid(x):
        owners, rows = renumber(call, positions), call.empty(terms.shape, x.dtype)
        gather_on_host(call, x, positions, rows)
        call.backend.scatter(rows, owners, terms, rows, "sum", None)
        call.plan.run(put_rows, x, axis, positions, rows, owners.positions)
        return
    origin, length = span_of(x)
    span, places = x.part(-origin, (1, length, 1)), call.backend.place_slices(x, axis, positions)
    terms = terms.reshape((1, terms.size, 1))
    call.backend.scatter(span, grouped_by(places, length), terms, span, "sum", None)
