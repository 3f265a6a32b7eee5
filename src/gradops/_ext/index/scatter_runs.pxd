"""Runs of one position, folded in registers: through the table, each entry waits for a store."""

from libc.stdint cimport int64_t, uint8_t, uint32_t

from gradops._ext.index.scatter cimport BATCH, list_flagged
from gradops._ext.segment.reduce_op cimport (
    ADD_AND_COUNT, ADD_INTEGER, ADD_REAL, KEEP_AND_COUNT, KEEP_LARGEST, Update, cell_size,
    has_keys, update_cell,
)
from gradops._ext.simd.vec8 cimport wide


cdef enum:
    SAMPLED = 32  # positions
    SHORTEST_RUN = 16  # on average; the processor overlaps the waits of shorter ones


cdef inline int count_repeats(const uint32_t* positions, Py_ssize_t n) noexcept nogil:
    """Among the first ``SAMPLED``."""
    cdef Py_ssize_t j
    cdef int repeats = 0
    for j in range(SAMPLED if n > SAMPLED else 0):
        repeats += positions[j] == positions[j + 1]
    return repeats


cdef inline bint starts_with_run(
    const uint32_t* positions, Py_ssize_t count, Py_ssize_t inner, Update update
) noexcept nogil:
    """False for wider rows too, whose waits overlap."""
    cdef Py_ssize_t widest = 2 if has_keys(update) else 4
    return inner <= widest and count_repeats(positions, count) >= SAMPLED - 1


cdef inline Py_ssize_t find_runs(
    uint32_t* bounds, const uint32_t* positions, Py_ssize_t count
) noexcept nogil:
    """Their number, or 0 if they are short."""
    cdef uint8_t starts[BATCH + 64]
    cdef Py_ssize_t j, runs
    starts[0] = True
    for j in range(1, count):
        starts[j] = positions[j] != positions[j - 1]
    runs = list_flagged(bounds, starts, count)
    bounds[runs] = count
    return runs if runs * SHORTEST_RUN <= count else 0


cdef inline void fold_run(
    wide* cell, const wide* terms, Py_ssize_t n, Py_ssize_t step, Update update
) noexcept nogil:
    """One column of it, whose terms are ``step`` apart."""
    cdef Py_ssize_t j
    cdef double total
    cdef int64_t kept, ties
    if update == ADD_REAL or update == ADD_AND_COUNT:
        total = cell.real
        for j in range(n):
            total += terms[j * step].real
        cell.real = total
        if update == ADD_AND_COUNT:
            cell[1].real += n
        return
    kept = cell.integer
    if update == ADD_INTEGER:
        for j in range(n):
            update_cell(&kept, NULL, terms + j * step, ADD_INTEGER)
    else:
        for j in range(n):
            update_cell(&kept, NULL, terms + j * step, KEEP_LARGEST)
    if update == KEEP_AND_COUNT:  # in a pass of its own, so that both vectorise
        ties = cell[1].integer if kept == <int64_t>cell.integer else 0
        for j in range(n):
            ties += (<const int64_t*>terms)[j * step] == kept
        cell[1].integer = ties
    cell.integer = kept


cdef inline void add_runs(
    wide* cells, const uint32_t* positions, const wide* terms, const uint32_t* bounds,
    Py_ssize_t runs, Py_ssize_t inner, Py_ssize_t first, Py_ssize_t length, Update update,
) noexcept nogil:
    """Those for ``length`` destinations from ``first``."""
    cdef Py_ssize_t run, i, start, n, row
    cdef wide* cell
    for run in range(runs):
        start, n = bounds[run], bounds[run + 1] - bounds[run]
        row = <Py_ssize_t>positions[start] - first
        if not 0 <= row < length:
            continue
        cell = cells + row * inner * cell_size(update)
        if inner == 1:
            fold_run(cell, terms + start, n, 1, update)
        else:
            for i in range(inner):
                fold_run(cell + i * cell_size(update), terms + start * inner + i, n, inner, update)
