"""What both ways to a softmax share: its arithmetic, and rows of up to eight columns as float64.

Those lie a power of two of ``lanes`` apart. Loops over all their values are flat, and left to the
compiler. None is a reduction with a choice in it, whose lanes GCC 12 mixes up.
"""

from libc.stdint cimport uint32_t

from gradops._ext.index.positions cimport position
from gradops._ext.simd.bytes cimport AHEAD, prefetch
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
    cdef char* row
    for j in range(count):
        row = strip.first + (j if places == NULL else <Py_ssize_t>places[j]) * pitch
        if position is not uint32_t and places != NULL:
            prefetch(strip.first, places[j + ROWS_AHEAD] * pitch)
        else:
            prefetch(row, AHEAD)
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
