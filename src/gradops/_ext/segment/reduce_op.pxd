"""How a scatter folds values into a destination's *cell*, and what it makes of the cell.

Extremes are found among *keys*: integers in the order of the values (the opposite, for a minimum),
with NaN above all and NO_KEY below. One comparison then serves for every case.
"""

from libc.math cimport NAN
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from gradops._ext.simd.bytes cimport LINE, prefetch
from gradops._ext.simd.vec8 cimport BOOL, item_size, wide


cdef extern from "simd/compiler.h" nogil:
    uint64_t double_bits(double value)
    double bits_double(uint64_t bits)


cdef enum Reduction:
    SUM
    MEAN
    MAXIMUM
    MINIMUM

cdef enum Update:
    ADD_INTEGER
    ADD_REAL
    KEEP_LARGEST
    # The cells of these have a second word, which counts the terms or the ties.
    ADD_AND_COUNT
    KEEP_AND_COUNT


cdef inline Py_ssize_t cell_size(Update update) noexcept nogil:
    return 2 if update >= ADD_AND_COUNT else 1


cdef inline bint has_keys(Update update) noexcept nogil:
    return update == KEEP_LARGEST or update == KEEP_AND_COUNT


cdef inline int64_t no_key() noexcept nogil:
    return INT64_MIN


cdef inline int64_t reorder(int64_t bits) noexcept nogil:
    """Between a float's sign and magnitude and two's complement. It is its own inverse."""
    return bits ^ INT64_MAX if bits < 0 else bits


cdef inline int64_t key_of(double value) noexcept nogil:
    return reorder(double_bits(value if value == value else NAN))


cdef inline double value_of(int64_t key, Reduction reduction) noexcept nogil:
    return bits_double(reorder(key)) * (-1 if reduction == MINIMUM else 1)


cdef inline double count_of(int64_t ties) noexcept nogil:
    """As a float, by a way that vectorises without AVX-512. Counts are far below 2^52."""
    return bits_double(double_bits(2.0 ** 52) + ties) - 2.0 ** 52


cdef inline void turn_into_keys(
    void* values, Py_ssize_t n, Reduction reduction, bint zeros_tie
) noexcept nogil:
    cdef double sign = -1 if reduction == MINIMUM else 1, zero = 0.0 if zeros_tie else -0.0
    cdef Py_ssize_t i
    for i in range(n):
        (<int64_t*>values)[i] = key_of((<double*>values)[i] * sign + zero)


cdef inline void update_cell(
    void* cell, void* count, const void* term, Update update
) noexcept nogil:
    """Not through ``wide``: a compiler does not vectorise a loop over unions."""
    cdef int64_t kept = (<int64_t*>cell)[0], key = (<const int64_t*>term)[0]
    if update == ADD_INTEGER:
        (<uint64_t*>cell)[0] += <uint64_t>key
    elif update == ADD_REAL or update == ADD_AND_COUNT:
        (<double*>cell)[0] += (<const double*>term)[0]
        if update == ADD_AND_COUNT:
            (<double*>count)[0] += 1
    else:
        (<int64_t*>cell)[0] = key if key > kept else kept
        if update == KEEP_AND_COUNT:  # without a branch, which would often be mispredicted
            (<int64_t*>count)[0] = ((<int64_t*>count)[0] & -<int64_t>(key <= kept)) + (key >= kept)


cdef inline void update_row(
    wide* row, const wide* terms, Py_ssize_t inner, Update update
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(inner):
        update_cell(row + i * cell_size(update), row + i * cell_size(update) + 1, terms + i, update)


cdef inline void add_integers(
    void* sums, const void* terms, Py_ssize_t n, int kind, Py_ssize_t ahead
) noexcept nogil:
    """A row of them, in their own width: they wrap, so a wider sum would gain nothing."""
    cdef Py_ssize_t i = 0, size = item_size(kind)
    while i < n * size:
        prefetch(terms, ahead + i)
        i += LINE
    prefetch(terms, ahead + n * size - 1)
    for i in range(n):
        if kind == BOOL:
            (<uint8_t*>sums)[i] |= (<const uint8_t*>terms)[i] != 0
        elif size == 1:
            (<uint8_t*>sums)[i] += (<const uint8_t*>terms)[i]
        elif size == 2:
            (<uint16_t*>sums)[i] += (<const uint16_t*>terms)[i]
        elif size == 4:
            (<uint32_t*>sums)[i] += (<const uint32_t*>terms)[i]
        else:
            (<uint64_t*>sums)[i] += (<const uint64_t*>terms)[i]


cdef inline void clear_cells(void* cells, Py_ssize_t n, Update update) noexcept nogil:
    """The first key also resets the count beside it, so that may start at anything."""
    cdef Py_ssize_t i
    cdef int64_t start = no_key() if has_keys(update) else 0
    for i in range(n * cell_size(update)):
        (<int64_t*>cells)[i] = start


cdef inline void finish_cells(
    wide* cells, Py_ssize_t n, Reduction reduction, double fill
) noexcept nogil:
    """Leaves the ``n`` results side by side."""
    cdef double* results = <double*>cells
    cdef Py_ssize_t i
    cdef int64_t key
    if reduction == MEAN:
        for i in range(n):
            results[i] = results[2 * i] / max(results[2 * i + 1], 1.0)
    else:
        for i in range(n):
            key = (<int64_t*>cells)[i]
            results[i] = fill if key == no_key() else value_of(key, reduction)
