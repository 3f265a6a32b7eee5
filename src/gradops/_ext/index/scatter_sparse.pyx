"""Scatters of few, narrow rows among many destinations, with neither a table nor a sort.

Integers and float64 are added where they are. For all else each entry gets wide cells, and those
of a destination's first entry take all of its terms. The destination holds that entry's number
meanwhile. Cells are written back from the last entry to the first, so the right ones stay.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy

from gradops._ext.common.array cimport Argument, Array, address, cube, kernel
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.grid cimport align_to_line, ceil_div, round_up, share
from gradops._ext.common.team cimport Team, claim_range, claim_task, close_team, open_team
from gradops._ext.index.scatter cimport (
    BATCH, SUMS_AHEAD, Scatter, fill_of, open_scatter, start_bytes,
)
from gradops._ext.segment.reduce_op cimport (
    ADD_AND_COUNT, ADD_REAL, KEEP_LARGEST, MEAN, SUM, Update, cell_size, clear_cells, finish_cells,
    update_row,
)
from gradops._ext.segment.segment_grad cimport load_keys
from gradops._ext.simd.bytes cimport AHEAD, prefetch
from gradops._ext.simd.vec8 cimport (
    BOOL, FLOAT64, is_float, item_size, kind_of, narrow, number, wide, widen,
)


cdef enum:
    # One thread starts a slab up to this size: it would take longer to fetch from other caches.
    OWN_SLAB = 8 << 20
    FAR_AHEAD = 64  # entries by which to prefetch in a larger one


cdef struct Sparse:
    Scatter scatter
    Py_ssize_t outer, tasks
    bint is_started  # ``dst`` holds the base or the fill
    wide* cells
    Py_ssize_t cells_size  # for a task


cdef inline void add_in_place(
    number* dst, const uint32_t* positions, const number* values, Py_ssize_t count, Py_ssize_t inner
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef unsigned char* flags = <unsigned char*>dst
    for j in range(count):
        prefetch(dst + positions[min(j + SUMS_AHEAD, count - 1)] * inner, 0)
        for i in range(inner):
            if kind_of(values) == BOOL:
                flags[positions[j] * inner + i] = (
                    flags[positions[j] * inner + i] | (<const unsigned char*>values)[j * inner + i]
                ) != 0
            else:
                add_item(dst + positions[j] * inner + i, values + j * inner + i)


cdef inline void add_item(number* total, const number* term) noexcept nogil:
    """Integers wrap, which C promises only of unsigned ones."""
    cdef unsigned long long a = 0, b = 0
    if kind_of(term) == FLOAT64:
        (<double*>total)[0] += (<const double*>term)[0]
        return
    memcpy(&a, total, sizeof(number))
    memcpy(&b, term, sizeof(number))
    a += b
    memcpy(total, &a, sizeof(number))


cdef inline uint32_t read_mark(const void* row, Py_ssize_t row_bytes) noexcept nogil:
    cdef uint32_t entry
    if row_bytes < 4:
        return (<const uint16_t*>row)[0]
    memcpy(&entry, row, 4)
    return entry


cdef inline void write_mark(void* row, Py_ssize_t row_bytes, uint32_t entry) noexcept nogil:
    if row_bytes < 4:
        (<uint16_t*>row)[0] = entry
    else:
        memcpy(row, &entry, 4)


cdef inline void reduce_in_cells(
    const Scatter* self, number* dst, const number* values, wide* cells, Py_ssize_t inner,
    Update update,
) noexcept nogil:
    cdef const uint32_t* positions = <const uint32_t*>self.index
    cdef wide terms[BATCH + 16]
    cdef number stage[BATCH]
    cdef uint32_t repeats[BATCH]
    cdef uint32_t owners[BATCH]
    cdef uint32_t position, owner
    cdef int kind = kind_of(values)
    cdef Py_ssize_t j, n, repeated, part, first, count = self.count, batch = BATCH // inner
    cdef Py_ssize_t row = inner * sizeof(number), step = inner * cell_size(update)
    cdef Py_ssize_t parts = ceil_div(count, batch), at = values - <const number*>self.values
    cdef bint is_far = self.length * row > OWN_SLAB
    cdef number* target
    for part in range(parts):
        first = part * batch
        n = min(batch, count - first)
        repeated = 0
        for j in range(n):
            if is_far:
                prefetch(dst + positions[min(first + j + FAR_AHEAD, count - 1)] * inner, 0)
            position = positions[first + j]
            target = dst + position * inner
            memcpy(stage + j * inner, target, row)
            # No value passes for a mark: it would have to name an earlier entry of this position.
            owner = read_mark(target, row)
            if owner < first + j and positions[owner] == position:
                repeats[repeated], owners[repeated] = j, owner
                repeated += 1
            else:
                write_mark(target, row, first + j)
        if update == ADD_REAL:
            widen(cells + first * step, stage, n * inner, kind, 0, False)
        else:
            clear_cells(cells + first * step, n * inner, update)
        if update == KEEP_LARGEST:
            load_keys(self, terms, at + first * inner, n * inner, 0)
        else:
            widen(terms, values + first * inner, n * inner, kind, AHEAD, False)
        update_row(cells + first * step, terms, n * inner, update)
        for j in range(repeated):
            update_row(cells + owners[j] * step, terms + repeats[j] * inner, inner, update)
    if update != ADD_REAL:
        finish_cells(cells, count * inner, self.reduction, fill_of(self))
    for part in range(parts - 1, -1, -1):
        first = part * batch
        n = min(batch, count - first)
        narrow(stage, cells + first * inner, n * inner, kind, 0)
        for j in range(n - 1, -1, -1):
            if is_far:
                prefetch(dst + positions[max(first + j - FAR_AHEAD, 0)] * inner, 0)
            memcpy(dst + positions[first + j] * inner, stage + j * inner, row)


cdef inline bint needs_cells(const Scatter* self, int kind) noexcept nogil:
    return is_float(kind) and (kind != FLOAT64 or self.reduction != SUM)


cdef inline void reduce_slab(
    const Scatter* self, number* dst, const number* values, wide* cells, Py_ssize_t inner
) noexcept nogil:
    if not needs_cells(self, kind_of(values)):
        add_in_place(dst, <const uint32_t*>self.index, values, self.count, inner)
    elif self.reduction == SUM:
        reduce_in_cells(self, dst, values, cells, inner, ADD_REAL)
    elif self.reduction == MEAN:
        reduce_in_cells(self, dst, values, cells, inner, ADD_AND_COUNT)
    else:
        reduce_in_cells(self, dst, values, cells, inner, KEEP_LARGEST)


cdef void start_items(const Scatter* self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t size = item_size(self.kind)
    start_bytes(self, first * size, (stop - first) * size, AHEAD)


cdef void reduce_slabs(const Sparse* plan, const number* values, Py_ssize_t task) noexcept nogil:
    cdef wide* cells = plan.cells + task * plan.cells_size
    cdef Scatter self = plan.scatter
    cdef Py_ssize_t outer, inner = self.inner, first = share(plan.outer, task, plan.tasks)
    cdef number* dst
    for outer in range(first, share(plan.outer, task + 1, plan.tasks)):
        dst = <number*>self.dst + outer * self.length * inner
        if not plan.is_started:
            start_items(&self, outer * self.length * inner, (outer + 1) * self.length * inner)
        if inner == 1:
            reduce_slab(&self, dst, values + outer * self.count, cells, 1)
        else:
            reduce_slab(&self, dst, values + outer * self.count * inner, cells, inner)


cdef int scatter(
    const number[:, :, ::1] values, Array start, Array positions, Array dst, Py_ssize_t reduction
) except -1:
    """``positions`` is 1-D. A row must have room for the number of an entry."""
    cdef Sparse plan
    cdef Team team
    cdef Scatter* self = &plan.scatter
    cdef int thread
    open_scatter(self, values, start, positions, dst, reduction, False, False)
    plan.outer = values.shape[0]
    plan.tasks, plan.cells_size = min(plan.outer, self.threads), 0
    if needs_cells(self, self.kind):
        plan.cells_size = round_up(self.count * self.inner * (1 + (self.reduction == MEAN)), 8) + 8
    memory = new_doubles(plan.tasks * plan.cells_size + 8)
    plan.cells = <wide*>align_to_line(address(memory))
    cdef Py_ssize_t task, slab = self.length * self.inner
    plan.is_started = self.base == self.dst
    if not plan.is_started and slab * sizeof(number) > OWN_SLAB:
        plan.is_started = True
        with nogil:
            if open_team(&team, plan.outer * slab, self.threads):
                for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                    while claim_range(&team, thread):
                        start_items(self, team.work[thread].start, team.work[thread].stop)
            else:
                start_items(self, 0, plan.outer * slab)
            close_team(&team)
    with nogil:
        if open_team(&team, plan.tasks, self.threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_task(&team, thread):
                    reduce_slabs(&plan, &values[0, 0, 0], team.work[thread].start)
        else:
            for task in range(plan.tasks):
                reduce_slabs(&plan, &values[0, 0, 0], task)
        close_team(&team)
    return 0


cdef object enter(const Argument* a, const number* typed):
    scatter(cube(a[0].array, typed), a[1].array, a[2].array, a[3].array, a[4].number)


def scatter_for(const number[::1] specimen):
    return kernel(<void*>enter[number])
