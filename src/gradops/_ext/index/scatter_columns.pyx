"""Scatters with a position for every element, a strip of columns at a time.

No entry leaves its column, so a strip's table stays in cache however large the slab is.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint32_t

from gradops._ext.common.array cimport Argument, Array, address, cube, kernel
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.grid cimport align_to_line, ceil_div, round_up
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team
from gradops._ext.index.scatter cimport BATCH, CACHED_SUMS, Scatter, fill_of, open_scatter
from gradops._ext.segment.reduce_op cimport (
    ADD_INTEGER, ADD_REAL, KEEP_LARGEST, SUM, Update, clear_cells, finish_cells, update_cell,
)
from gradops._ext.segment.segment_grad cimport load_keys
from gradops._ext.simd.bytes cimport finish_streaming, prefetch, rows_ahead
from gradops._ext.simd.vec8 cimport is_float, kind_of, number, put_wide, wide, widen


cdef enum:
    NARROWEST_STRIP = 16
    PADDING = 8  # cells after each row, so that the rows fall into different sets of the cache


cdef inline void add_row(
    wide* cells, Py_ssize_t pitch, const uint32_t* positions, const wide* terms, Py_ssize_t n,
    Update update,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        update_cell(cells + positions[i] * pitch + i, NULL, terms + i, update)


cdef void scatter_strips(
    const Scatter* self, const number* values, wide* cells, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef wide memory[BATCH + 16]
    cdef wide* terms = <wide*>align_to_line(memory)
    cdef const uint32_t* positions
    cdef int kind = kind_of(values)
    cdef bint is_extreme = is_float(kind) and self.reduction != SUM
    cdef double fill = fill_of(self) if is_extreme else 0
    cdef Py_ssize_t strip, outer, first, n, row, i, at, inner = self.inner
    cdef Py_ssize_t pitch = self.strip_width + PADDING, size = sizeof(number)
    cdef Py_ssize_t ahead = rows_ahead(self.strip_width * size) * inner
    for strip in range(start, stop):
        outer, first = strip // self.strips, strip % self.strips * self.strip_width
        n = min(self.strip_width, inner - first)
        if self.base == NULL:
            clear_cells(cells, self.length * pitch, KEEP_LARGEST if is_extreme else ADD_REAL)
        for row in range(0 if self.base == NULL else self.length):
            at = (outer * self.length + row) * inner + first
            widen(cells + row * pitch, self.base + at * size, n, kind, ahead * size, False)
        for row in range(self.count):
            at = (outer * self.count + row) * inner + first
            positions = <const uint32_t*>self.index + outer * self.index_step + row * inner + first
            for i in range(0, 4 * n, 64):
                prefetch(positions, 4 * ahead + i)
            if is_extreme:
                load_keys(self, terms, at, n, ahead)
                add_row(cells, pitch, positions, terms, n, KEEP_LARGEST)
            else:
                widen(terms, values + at, n, kind, ahead * size, False)
                add_row(
                    cells, pitch, positions, terms, n, ADD_REAL if is_float(kind) else ADD_INTEGER
                )
        for row in range(self.length):
            at = (outer * self.length + row) * inner + first
            if is_extreme:
                finish_cells(cells + row * pitch, n, self.reduction, fill)
            put_wide(self.dst + at * size, cells + row * pitch, n, kind, ahead * size, self.stream)
    finish_streaming()


cdef int scatter(
    const number[:, :, ::1] values, Array start, Array positions, Array dst, Py_ssize_t reduction,
    bint stream,
) except -1:
    """A sum or an extreme. ``positions`` is shaped like ``values``, or like one slab of them."""
    cdef Scatter plan
    cdef Team team
    open_scatter(&plan, values, start, positions, dst, reduction, False, stream)
    plan.index_step = plan.count * plan.inner if positions.shape[0] > 1 else 0
    cdef int thread, threads = plan.threads
    cdef Py_ssize_t outer = values.shape[0]
    cdef Py_ssize_t widest = min(<Py_ssize_t>BATCH, CACHED_SUMS // 2 // plan.length)
    cdef Py_ssize_t strips = max(ceil_div(plan.inner, widest), ceil_div(threads, outer))
    plan.strip_width = round_up(ceil_div(plan.inner, strips), NARROWEST_STRIP)
    plan.strips = ceil_div(plan.inner, plan.strip_width)
    cdef Py_ssize_t size = plan.length * (plan.strip_width + PADDING)
    threads = min(threads, outer * plan.strips)
    memory = new_doubles(threads * size + 8)
    cdef wide* tables = <wide*>align_to_line(address(memory))
    cdef const number* first = &values[0, 0, 0]
    with nogil:
        if open_team(&team, outer * plan.strips, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    scatter_strips(
                        &plan, first, tables + thread * size, team.work[thread].start,
                        team.work[thread].stop,
                    )
        else:
            scatter_strips(&plan, first, tables, 0, outer * plan.strips)
        close_team(&team)
    return 0


cdef object enter(const Argument* a, const number* typed):
    scatter(cube(a[0].array, typed), a[1].array, a[2].array, a[3].array, a[4].number, a[5].number)


def scatter_for(const number[::1] specimen):
    return kernel(<void*>enter[number])
