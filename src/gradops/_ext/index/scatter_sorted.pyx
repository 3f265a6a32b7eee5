"""Scatters of any rows, by walking the sorted index and finishing one destination at a time.

This needs no table, and never visits a row that it does not change.
"""

from cython.parallel cimport prange

from gradops._ext.common.array cimport Argument, Array, cube, kernel
from gradops._ext.common.grid cimport align_to_line, ceil_div, share, task_count
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team
from gradops._ext.index.positions cimport open_positions
from gradops._ext.index.scatter cimport (
    BATCH, Scatter, destination, fill_of, open_scatter, place, start_bytes,
)
from gradops._ext.segment.reduce_op cimport (
    KEEP_LARGEST, MAXIMUM, MEAN, add_integers, clear_cells, finish_cells, update_row,
)
from gradops._ext.segment.segment_grad cimport load_keys, spread_strip
from gradops._ext.simd.bytes cimport AHEAD, move_bytes, rows_ahead, zero_bytes
from gradops._ext.simd.vec8 cimport (
    fill_wide, is_float, kind_of, number, put_wide, vec8_zero, wide, widen,
)


cdef enum:
    COLUMNS_PER_THREAD = 64  # narrower strips would have threads share lines


cdef Py_ssize_t entries_before(const Scatter* self, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t middle, low = 0, high = self.count
    while low < high:
        middle = (low + high) // 2
        if destination(self, middle) < row:
            low = middle + 1
        else:
            high = middle
    return low


cdef Py_ssize_t part_start(const Scatter* self, Py_ssize_t part) noexcept nogil:
    """The first destination of a part. Parts have equal work, however skewed the index."""
    if part == 0 or part == self.parts:
        return self.length if part else 0
    cdef Py_ssize_t row_cost = 0 if self.base == self.dst else 2  # an entry costs 1
    cdef Py_ssize_t work = share(self.count + row_cost * self.length, part, self.parts)
    cdef Py_ssize_t middle, low = 0, high = self.length
    while low < high:
        middle = (low + high) // 2
        if entries_before(self, middle) + row_cost * middle < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef void pass_over(
    const Scatter* self, Py_ssize_t at, Py_ssize_t rows, Py_ssize_t run, Py_ssize_t step
) noexcept nogil:
    """Rows that receive nothing. All are in bytes but ``rows``."""
    cdef Py_ssize_t row
    if run == step:
        start_bytes(self, at, rows * run, AHEAD)
        return
    for row in range(rows):
        start_bytes(self, at + row * step, run, step)


cdef void keep_largest(
    const Scatter* self, wide* best, Py_ssize_t at, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    cdef wide keys[BATCH + 8]
    load_keys(self, keys, at, n, ahead)
    update_row(best, keys, n, KEEP_LARGEST)


cdef void finish_extremes(const Scatter* self, wide* best, Py_ssize_t n) noexcept nogil:
    finish_cells(best, n, self.reduction, fill_of(self))


cdef void scatter_strip(
    const Scatter* shared, const number* values, Py_ssize_t at, Py_ssize_t width, Py_ssize_t row,
    Py_ssize_t last_row, Py_ssize_t entry, Py_ssize_t last_entry,
) noexcept nogil:
    """``values`` and ``at`` are the strip's start in row 0 of the values and of the result."""
    cdef Scatter self = shared[0]
    cdef wide memory[BATCH + 8]
    cdef wide* sums = <wide*>align_to_line(memory)
    cdef int kind = kind_of(values)
    cdef Py_ssize_t size = sizeof(number), step = self.inner * size, run = width * size
    cdef bint is_extreme = is_float(kind) and self.reduction >= MAXIMUM
    cdef const number* terms
    cdef char* result
    cdef Py_ssize_t i, first, target, later, ahead = rows_ahead(run), row_ahead = AHEAD
    cdef bint in_place = self.base == self.dst
    if run < step:
        row_ahead = step
    while entry < last_entry:
        first, target = entry, destination(&self, entry)
        if in_place:
            row_ahead = (destination(&self, min(entry + ahead, self.count - 1)) - target) * step
        elif row < target:
            pass_over(&self, at * size + row * step, target - row, run, step)
        if is_extreme:
            clear_cells(sums, width, KEEP_LARGEST)
        elif not is_float(kind):
            zero_bytes(<char*>sums, run, False)
            if self.base != NULL:
                add_integers(sums, self.base + at * size + target * step, width, kind, row_ahead)
        elif self.base == NULL:
            fill_wide(sums, vec8_zero(), width, kind)
        else:
            widen(sums, self.base + at * size + target * step, width, kind, row_ahead, False)
        while entry < last_entry and destination(&self, entry) == target:
            later = place(&self, min(entry + ahead, self.count - 1)) - place(&self, entry)
            terms = values + place(&self, entry) * self.inner
            if is_extreme:
                keep_largest(
                    shared, sums, terms - <const number*>self.values, width, later * self.inner
                )
            elif is_float(kind):
                widen(sums, terms, width, kind, later * step, True)
            else:
                add_integers(sums, terms, width, kind, later * step)
            entry += 1
        if is_extreme:
            finish_extremes(shared, sums, width)
        elif is_float(kind) and self.reduction == MEAN:
            for i in range(width):
                (<double*>sums)[i] /= entry - first
        result = self.dst + at * size + target * step
        if is_float(kind):
            put_wide(result, sums, width, kind, row_ahead, self.stream)
        else:
            move_bytes(result, <char*>sums, run, 0, row_ahead, self.stream)
        row = target + 1
    if row < last_row and not in_place:
        pass_over(&self, at * size + row * step, last_row - row, run, step)


cdef void spread_sorted(
    const Scatter* self, Py_ssize_t values_at, Py_ssize_t at, Py_ssize_t width, Py_ssize_t entry,
    Py_ssize_t last_entry,
) noexcept nogil:
    spread_strip(self, values_at, at, width, entry, last_entry)


cdef void scatter_units(
    const Scatter* self, const number* values, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A unit is one part of the destinations of one strip of one outer index."""
    cdef Py_ssize_t unit, strip, outer, column, row = 0, last_row = self.length
    cdef Py_ssize_t values_at, at, width, entry = 0, last_entry = self.count
    for unit in range(start, stop):
        strip = unit
        if self.parts > 1:
            strip = unit // self.parts
            row = part_start(self, unit % self.parts)
            last_row = part_start(self, unit % self.parts + 1)
            entry, last_entry = entries_before(self, row), entries_before(self, last_row)
        outer, column = strip, 0
        if self.strips > 1:
            outer, column = strip // self.strips, strip % self.strips * self.strip_width
        values_at = outer * self.count * self.inner + column
        at = outer * self.length * self.inner + column
        width = min(self.strip_width, self.inner - column)
        if self.grad != NULL:
            spread_sorted(self, values_at, at, width, entry, last_entry)
        else:
            scatter_strip(self, values + values_at, at, width, row, last_row, entry, last_entry)


cdef int scatter(
    const number[:, :, ::1] values, Array start, Array keys, Array dst, Py_ssize_t reduction,
    bint is_grad, bint stream, Array order,
) except -1:
    cdef Scatter plan
    cdef Team team
    open_scatter(&plan, values, start, keys, dst, reduction, is_grad, stream)
    plan.keys, plan.order = open_positions(keys), open_positions(order)
    cdef int thread, threads = plan.threads
    plan.strips = ceil_div(plan.inner, BATCH)
    # If one destination has most of the entries, only its columns can be shared out.
    cdef Py_ssize_t median = destination(&plan, plan.count // 2)
    if 2 * (entries_before(&plan, median + 1) - entries_before(&plan, median)) > plan.count:
        plan.strips = max(plan.strips, min(threads, plan.inner // COLUMNS_PER_THREAD))
    plan.strip_width = (ceil_div(plan.inner, plan.strips) + 15) & -16
    plan.strips = ceil_div(plan.inner, plan.strip_width)
    cdef Py_ssize_t strips = values.shape[0] * plan.strips
    plan.parts = ceil_div(task_count(strips * plan.length, threads), strips)
    cdef const number* first = &values[0, 0, 0]
    with nogil:
        if open_team(&team, strips * plan.parts, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    scatter_units(&plan, first, team.work[thread].start, team.work[thread].stop)
        else:
            scatter_units(&plan, first, 0, strips * plan.parts)
        close_team(&team)
    return 0


cdef object enter(const Argument* a, const number* typed):
    scatter(
        cube(a[0].array, typed), a[1].array, a[2].array, a[3].array, a[4].number, a[5].number,
        a[6].number, a[7].array,
    )


def scatter_for(const number[::1] specimen):
    return kernel(<void*>enter[number])
