"""The order of pieces, as in cl/segment/pieces.cl, and how a thread walks its share of them.

The first pieces of groups are shared out by *units*, of which a group has one and one more for each
entry. A later piece's unit is its slot.
"""

from libc.stdint cimport int64_t

from gradops._ext.common.array cimport Array
from gradops._ext.common.grid cimport ceil_div
from gradops._ext.index.positions cimport Positions, open_positions


cdef enum:
    PIECE = 128


cdef struct Groups:
    const int64_t* bounds
    Positions order
    Py_ssize_t length, entries, slots
    Py_ssize_t piece  # more than any group holds, for a sum in plain order

cdef struct Piece:
    Py_ssize_t group, start, stop

cdef struct Walk:
    bint is_later
    Py_ssize_t outer, at, stop  # groups, or slots
    Py_ssize_t group


cdef inline Groups open_groups(const int64_t[::1] bounds, Array order, bint has_pieces) noexcept:
    cdef Py_ssize_t length = bounds.shape[0] - 1, entries = bounds[length]
    cdef Py_ssize_t piece = PIECE if has_pieces else entries + 1
    cdef Py_ssize_t slots = ceil_div(entries, piece)
    return Groups(&bounds[0], open_positions(order), length, entries, slots, piece)


cdef inline Py_ssize_t units_of(const Groups* self, bint is_later) noexcept nogil:
    """For each outer index."""
    return self.slots if is_later else self.entries + self.length


cdef inline Py_ssize_t groups_before(
    const Groups* self, Py_ssize_t unit, Py_ssize_t own_units
) noexcept nogil:
    cdef Py_ssize_t middle, low = 0, high = self.length if unit else 0
    if unit == self.entries + self.length * own_units:
        return self.length
    while low < high:
        middle = (low + high) // 2
        if self.bounds[middle] + middle * own_units < unit:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Walk open_walk(
    const Groups* self, bint is_later, Py_ssize_t* start, Py_ssize_t stop
) noexcept nogil:
    """Over the units from ``start`` that share an outer index. It moves ``start`` past them."""
    cdef Py_ssize_t units = units_of(self, is_later), outer = start[0] // units
    cdef Py_ssize_t first = start[0] - outer * units, last = min(units, stop - outer * units)
    start[0] += last - first
    if is_later:
        return Walk(True, outer, first, last, max(groups_before(self, first * PIECE, 0) - 1, 0))
    return Walk(False, outer, groups_before(self, first, 1), groups_before(self, last, 1), 0)


cdef inline bint peek_piece(const Groups* self, Walk* walk, Piece* piece) noexcept nogil:
    """Whether there is another. The caller takes it by adding 1 to ``walk.at``."""
    cdef Py_ssize_t begin, end, start
    while walk.at < walk.stop:
        if not walk.is_later:
            begin, end = self.bounds[walk.at], self.bounds[walk.at + 1]
            piece[0] = Piece(walk.at, begin, min(end, begin + self.piece))
            return True
        while self.bounds[walk.group + 1] <= walk.at * PIECE:
            walk.group += 1
        begin, end = self.bounds[walk.group], self.bounds[walk.group + 1]
        start = walk.at * PIECE + (begin & (PIECE - 1))
        if begin < start < end:
            piece[0] = Piece(walk.group, start, min(end, start + PIECE))
            return True
        walk.at += 1
    return False


cdef inline Py_ssize_t first_later_slot(const Groups* self, Py_ssize_t group) noexcept nogil:
    return <size_t>self.bounds[group] // PIECE + 1


cdef inline Py_ssize_t later_pieces(const Groups* self, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t entries = self.bounds[group + 1] - self.bounds[group]
    return <size_t>(entries - 1) // PIECE if entries > self.piece else 0
