"""What both ways to a softmax share: its arithmetic, and rows of up to eight columns as float64.

Those lie a power of two of ``lanes`` apart. Loops over all their values are flat, and left to the
compiler. None is a reduction with a choice in it, whose lanes GCC 12 mixes up.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from gradops._ext.index.positions cimport position
from gradops._ext.segment.pieces cimport PIECE
from gradops._ext.simd.bytes cimport AHEAD, LINE, prefetch, prefetch_far
from gradops._ext.simd.vec8 cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, item_size, narrow_reals, vec8_load, vec8_store,
    widen_reals,
)


cdef extern from "segment/softmax_op.h" nogil:
    enum:
        SOFTMAX, LOGSUMEXP, SOFTMAX_GRAD, LOGSUMEXP_GRAD

    double higher(double peak, double x)
    double ratio_of(double x, double peak)
    double tie_of(double ratio)
    double term_of(double ratio)
    double term_of_piece(int kind, double ratio, double total)
    double total_of(int kind, double ties, double terms)
    double log_sum_of(double peak, double total)
    double share_at(double ratio, double scale)
    double weighed_by(double y, double x)


cdef enum:
    MOST_LANES = 8
    ROWS_AHEAD = 24

cdef enum Visit:
    RAISE, FETCH, ADD


# Some columns of an array of reals.
cdef struct Strip:
    char* first
    int kind
    Py_ssize_t inner, width, lanes


cdef inline Py_ssize_t lanes_for(Py_ssize_t inner) noexcept nogil:
    return inner if inner <= 2 else 4 if inner <= 4 else MOST_LANES


cdef inline Strip strip_of(
    const char* array, int kind, Py_ssize_t inner, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef char* first = <char*>array + (row * inner + column) * item_size(kind)
    return Strip(first, kind, inner, min(inner - column, <Py_ssize_t>MOST_LANES), lanes_for(inner))


cdef inline void move_rows_as(
    Strip strip, const position* places, Py_ssize_t count, double* values, int kind, bint loads
) noexcept nogil:
    cdef Py_ssize_t j, pitch = strip.inner * item_size(kind)
    cdef Py_ssize_t ahead = AHEAD if strip.inner <= MOST_LANES else 2 * LINE  # to the next strips
    cdef char* row
    for j in range(count):
        row = strip.first + (j if places == NULL else <Py_ssize_t>places[j]) * pitch
        if position is not uint32_t and places != NULL:
            prefetch(strip.first, places[j + ROWS_AHEAD] * pitch)
        if position is uint32_t or places == NULL or strip.inner > MOST_LANES:
            prefetch_far(row, ahead)
        if kind == FLOAT32 and strip.lanes == 1:
            if loads:
                values[j] = (<float*>row)[0]
            else:
                (<float*>row)[0] = <float>values[j]
        elif loads:
            vec8_store(values + j * strip.lanes, vec8_load(row, strip.width, kind), 8, FLOAT64)
        else:
            vec8_store(row, vec8_load(values + j * strip.lanes, 8, FLOAT64), strip.width, kind)


cdef inline void move_rows(
    Strip strip, const position* places, Py_ssize_t count, double* values, bint loads
) noexcept nogil:
    """Null places count up. Long ones are scattered, and have ``ROWS_AHEAD`` more to look at."""
    if places == NULL and strip.inner == strip.lanes and count:
        if loads:
            widen_reals(values, strip.first, count * strip.lanes, strip.kind, AHEAD)
        else:
            narrow_reals(strip.first, values, count * strip.lanes, strip.kind, AHEAD, False)
    elif strip.kind == FLOAT32:
        move_rows_as(strip, places, count, values, FLOAT32, loads)
    elif strip.kind == FLOAT64:
        move_rows_as(strip, places, count, values, FLOAT64, loads)
    elif strip.kind == FLOAT16:
        move_rows_as(strip, places, count, values, FLOAT16, loads)
    else:
        move_rows_as(strip, places, count, values, BFLOAT16, loads)


cdef inline void weave(
    char** tracks, const uint64_t* places, Py_ssize_t count, Py_ssize_t pitch, char* items,
    Py_ssize_t size, bint loads,
) noexcept nogil:
    cdef Py_ssize_t j, k, at
    for j in range(count):
        at = (j if places == NULL else <Py_ssize_t>places[j]) * pitch
        for k in reversed(range(MOST_LANES)):
            if loads:
                memcpy(items + (j * MOST_LANES + k) * size, tracks[k] + at, size)
            else:
                memcpy(tracks[k] + at, items + (j * MOST_LANES + k) * size, size)


cdef inline void move_woven(
    Strip strip, Py_ssize_t column, Py_ssize_t length, const uint64_t* places, Py_ssize_t count,
    double* values, bint loads,
) noexcept nogil:
    """Up to a piece of rows. The strip starts at ``column``, and goes on in the next outer indices,
    each of ``length`` rows. Its spare lanes repeat the last, which is stored after them."""
    cdef double items[MOST_LANES * PIECE]
    cdef char* tracks[MOST_LANES]
    cdef Py_ssize_t k, size = item_size(strip.kind), pitch = strip.inner * size
    for k in range(MOST_LANES):
        tracks[k] = strip.first
        if k + 1 < strip.width:
            strip.first, column = strip.first + size, column + 1
        if column == strip.inner:
            strip.first, column = strip.first + (length - 1) * pitch, 0
    if not loads:
        narrow_reals(<char*>items, values, count * MOST_LANES, strip.kind, 0, False)
    if size == 4:
        weave(tracks, places, count, pitch, <char*>items, 4, loads)
    elif size == 8:
        weave(tracks, places, count, pitch, <char*>items, 8, loads)
    else:
        weave(tracks, places, count, pitch, <char*>items, 2, loads)
    if loads:
        widen_reals(values, <char*>items, count * MOST_LANES, strip.kind, 0)


cdef inline void visit_as(
    double* cells, const uint32_t* labels, Py_ssize_t count, Py_ssize_t lanes, double* values,
    Visit visit, Py_ssize_t ahead,
) noexcept nogil:
    cdef double* cell
    cdef double own[MOST_LANES]
    cdef Py_ssize_t j, k
    for j in range(count):
        cell = cells + labels[j] * lanes
        if ahead and lanes > 1:  # or loads enough are under way
            prefetch(cells + labels[j + ahead] * lanes, 0)
        for k in range(lanes):  # all are read before any is written, so that it is vectorised
            own[k] = cell[k] if visit == FETCH else values[j * lanes + k]
            own[k] = higher(cell[k], own[k]) if visit == RAISE else own[k]
            own[k] = cell[k] + own[k] if visit == ADD else own[k]
        for k in range(lanes):
            (values + j * lanes if visit == FETCH else cell)[k] = own[k]


cdef inline void visit_cells(
    double* cells, const uint32_t* labels, Py_ssize_t count, Py_ssize_t lanes, double* values,
    Visit visit, Py_ssize_t ahead,
) noexcept nogil:
    """Each row of ``values`` meets the cell of its label. It looks ``ahead`` by so many labels."""
    if lanes == 1:
        visit_as(cells, labels, count, 1, values, visit, ahead)
    elif lanes == 2:
        visit_as(cells, labels, count, 2, values, visit, ahead)
    elif lanes == 4:
        visit_as(cells, labels, count, 4, values, visit, ahead)
    else:
        visit_as(cells, labels, count, MOST_LANES, values, visit, ahead)
