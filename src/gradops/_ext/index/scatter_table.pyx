"""Scatters of narrow rows, by way of a table of cells for a range of destinations.

The index is walked as it is, or first dealt into *buckets* whose tables fit in cache.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from gradops._ext.common.array cimport Argument, Array, address, cube, kernel, size_of
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.grid cimport align_to_line, ceil_div, share, task_count
from gradops._ext.common.team cimport Team, claim_range, claim_task, close_team, open_team
from gradops._ext.index.positions cimport position
from gradops._ext.index.radix_sort cimport partition
from gradops._ext.index.scatter cimport (
    BATCH, CACHED_SUMS, SUMS_AHEAD, Scatter, fill_of, list_flagged, open_scatter,
)
from gradops._ext.index.scatter_interleaved cimport INTERLEAVED, add_interleaved, interleaves_well
from gradops._ext.index.scatter_rows cimport add_rows, fits_vectors
from gradops._ext.index.scatter_runs cimport add_runs, find_runs, starts_with_run
from gradops._ext.mask.selection cimport OVERRUN
from gradops._ext.segment.division cimport Divisors, divide_values
from gradops._ext.segment.reduce_op cimport (
    ADD_AND_COUNT, ADD_INTEGER, ADD_REAL, KEEP_AND_COUNT, KEEP_LARGEST, MEAN, SUM, Update,
    cell_size, clear_cells, finish_cells, has_keys, update_row,
)
from gradops._ext.segment.segment_grad cimport divide_among_ties, load_keys, spread_from_table
from gradops._ext.simd.bytes cimport AHEAD, finish_streaming, prefetch, prefetch_far
from gradops._ext.simd.vec8 cimport (
    fill_wide, is_float, item_size, kind_of, number, put_wide, vec8_zero, wide, widen,
)


cdef enum:
    # A larger table than this is filled in buckets, if the rows are short enough to copy.
    BUCKETED_SUMS = 1 << 20
    BUCKETED_ROW = 16  # bytes
    MOST_BUCKET_BITS = 9
    SMALL_SLAB = 12  # values so few that a loop across slabs is faster than one within each


ctypedef void (*Builder)(const Tables*, Py_ssize_t, wide*, const void*) noexcept nogil

cdef struct Tables:
    Scatter scatter
    Scatter source  # what fills the tables: the same, or with its entries dealt into buckets
    const Py_ssize_t* bounds  # the entries of each bucket; NULL without buckets
    Builder build
    Update update
    Divisors divisors  # of a mean that was counted beforehand, or with no counts
    bint is_interleaved
    Py_ssize_t outer, slabs  # the outer indices, and how many make one unit
    Py_ssize_t units, tasks
    wide* tables
    Py_ssize_t table_size  # for a thread; 0 if there is one table of all destinations

# Several outer indices, or one part or bucket of the destinations of one.
cdef struct Unit:
    Py_ssize_t outer, slabs
    Py_ssize_t first, length  # of its positions
    Py_ssize_t entry, last_entry
    Py_ssize_t at, size  # its elements of the result


cdef void fetch_keys(
    const Scatter* self, wide* keys, Py_ssize_t at, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    load_keys(self, keys, at, n, ahead)


cdef void finish(const Scatter* self, wide* cells, Py_ssize_t n) noexcept nogil:
    finish_cells(cells, n, self.reduction, fill_of(self))


cdef inline void add_entries(
    wide* cells, const position* positions, const wide* terms, Py_ssize_t count, Py_ssize_t inner,
    Update update,
) noexcept nogil:
    cdef Py_ssize_t j, step = inner * cell_size(update)
    for j in range(count):
        update_row(cells + positions[j] * step, terms + j * inner, inner, update)


cdef inline void add_single_entries(
    wide* cells, const position* positions, const wide* terms, Py_ssize_t count, Update update
) noexcept nogil:
    """Four positions are read at a time: a load may have to wait for the store before it."""
    cdef Py_ssize_t j, a, b, c, d, step = cell_size(update), whole = count & -4
    for j in range(0, whole, 4):
        a, b, c, d = positions[j], positions[j + 1], positions[j + 2], positions[j + 3]
        update_row(cells + a * step, terms + j, 1, update)
        update_row(cells + b * step, terms + j + 1, 1, update)
        update_row(cells + c * step, terms + j + 2, 1, update)
        update_row(cells + d * step, terms + j + 3, 1, update)
    add_entries(cells, positions + whole, terms + whole, count - whole, 1, update)


cdef inline void add_across_slabs(
    wide* cells, const position* positions, const wide* terms, Py_ssize_t count, Py_ssize_t inner,
    Py_ssize_t slabs, Py_ssize_t length, Update update,
) noexcept nogil:
    """For small slabs with one index: the innermost loop is then the long one."""
    cdef Py_ssize_t j, i, slab, size = cell_size(update)
    cdef wide* cell
    for j in range(count):
        for i in range(inner):
            cell = cells + (positions[j] * inner + i) * size
            for slab in range(slabs):
                update_row(
                    cell + slab * length * inner * size, terms + (slab * count + j) * inner + i, 1,
                    update,
                )


cdef Py_ssize_t choose_entries(
    uint32_t* chosen, const position* positions, Py_ssize_t count, position first, position length
) noexcept nogil:
    """Those for ``length`` destinations from ``first``."""
    cdef uint8_t flags[BATCH + 64]
    cdef Py_ssize_t j
    for j in range(count):
        flags[j] = <position>(positions[j] - first) < length
    return list_flagged(chosen, flags, count)


cdef inline void add_chosen(
    wide* cells, const position* positions, const wide* terms, const uint32_t* chosen, Py_ssize_t n,
    Py_ssize_t inner, Py_ssize_t first, Update update,
) noexcept nogil:
    cdef Py_ssize_t j, step = inner * cell_size(update)
    for j in range(min(n, <Py_ssize_t>SUMS_AHEAD)):
        prefetch(cells + (positions[chosen[j]] - first) * step, 0)
    for j in range(n):
        if j + SUMS_AHEAD < n:
            prefetch(cells + (positions[chosen[j + SUMS_AHEAD]] - first) * step, 0)
        update_row(
            cells + (positions[chosen[j]] - first) * step, terms + chosen[j] * inner, inner, update
        )


cdef inline void add_batch_as(
    const Scatter* self, const Unit* unit, wide* cells, const position* positions,
    const wide* terms, Py_ssize_t count, Update update,
) noexcept nogil:
    cdef Py_ssize_t _, inner = self.inner, first = unit.first, length = unit.length
    cdef uint32_t chosen[BATCH + OVERRUN]
    if self.length * inner > CACHED_SUMS or length < self.length:
        count = choose_entries(chosen, positions, count, <position>first, <position>length)
        if inner == 1:
            add_chosen(cells, positions, terms, chosen, count, 1, first, update)
        else:
            add_chosen(cells, positions, terms, chosen, count, inner, first, update)
        return
    if count * inner <= min(unit.slabs, <Py_ssize_t>SMALL_SLAB) and self.index_step == 0:
        add_across_slabs(cells, positions, terms, count, inner, unit.slabs, length, update)
        return
    for _ in range(unit.slabs):
        if inner == 1:
            add_single_entries(cells, positions, terms, count, update)
        elif inner == 2 and update <= ADD_REAL:  # complex numbers
            add_entries(cells, positions, terms, count, 2, update)
        else:
            add_entries(cells, positions, terms, count, inner, update)
        cells += length * inner * cell_size(update)
        positions += self.index_step
        terms += count * inner


cdef bint add_batch_of_runs(
    const Scatter* self, const Unit* unit, wide* cells, const uint32_t* positions,
    const wide* terms, Py_ssize_t count, Update update,
) noexcept nogil:
    """False, having added nothing, if the batch has no long runs."""
    cdef uint32_t bounds[BATCH + OVERRUN]
    cdef Py_ssize_t slab, inner = self.inner, runs = find_runs(bounds, positions, count)
    for slab in range(unit.slabs if runs else 0):
        add_runs(
            cells + slab * unit.length * inner * cell_size(update), positions,
            terms + slab * count * inner, bounds, runs, inner, unit.first, unit.length, update,
        )
    return runs != 0


cdef void add_batch(
    const Scatter* self, const Unit* unit, wide* cells, const position* positions,
    const wide* terms, Py_ssize_t count, Update update,
) noexcept nogil:
    if update == ADD_REAL:
        add_batch_as(self, unit, cells, positions, terms, count, ADD_REAL)
    elif update == ADD_INTEGER:
        add_batch_as(self, unit, cells, positions, terms, count, ADD_INTEGER)
    elif update == KEEP_LARGEST:
        add_batch_as(self, unit, cells, positions, terms, count, KEEP_LARGEST)
    elif update == ADD_AND_COUNT:
        add_batch_as(self, unit, cells, positions, terms, count, ADD_AND_COUNT)
    else:
        add_batch_as(self, unit, cells, positions, terms, count, KEEP_AND_COUNT)


cdef inline Unit locate(const Tables* plan, Py_ssize_t which) noexcept nogil:
    cdef const Scatter* self = &plan.scatter
    cdef Unit unit = Unit(which * plan.slabs, 1, 0, self.length, 0, self.count, 0, 0)
    cdef Py_ssize_t row = 0
    if plan.bounds != NULL:
        unit.outer, row = 0, which * plan.source.length
        unit.length = min(plan.source.length, self.length - row)
        unit.entry, unit.last_entry = plan.bounds[which], plan.bounds[which + 1]
    elif self.parts > 1:
        unit.outer, row = which // self.parts, share(self.length, which % self.parts, self.parts)
        unit.first, unit.length = row, share(self.length, which % self.parts + 1, self.parts) - row
    else:
        unit.slabs = min(plan.slabs, plan.outer - unit.outer)
    unit.at = (unit.outer * self.length + row) * self.inner
    unit.size = unit.slabs * unit.length * self.inner
    return unit


cdef void add_slabs(
    const Tables* plan, const Unit* unit, wide* cells, const wide* terms, Py_ssize_t j, Py_ssize_t n
) noexcept nogil:
    """Entries ``j`` to ``j + n`` of each slab."""
    cdef const Scatter* self = &plan.source
    cdef Py_ssize_t at = unit.outer * self.index_step + j
    if self.long_index:
        add_batch(self, unit, cells, <const uint64_t*>self.index + at, terms, n, plan.update)
        return
    cdef const uint32_t* positions = <const uint32_t*>self.index + at
    if not (
        (unit.slabs == 1 or self.index_step == 0)
        and starts_with_run(positions, n, self.inner, plan.update)
        and add_batch_of_runs(self, unit, cells, positions, terms, n, plan.update)
    ):
        add_batch(self, unit, cells, positions, terms, n, plan.update)


cdef void add_unit_rows(
    const Scatter* self, const Unit* unit, wide* cells, const number* values
) noexcept nogil:
    cdef const uint32_t* positions = <const uint32_t*>self.index + unit.outer * self.index_step
    cdef uint32_t memory[BATCH + OVERRUN]
    cdef uint32_t* chosen = &memory[0] if unit.length < self.length else <uint32_t*>NULL
    cdef Py_ssize_t n, j = unit.entry
    values += unit.outer * self.count * self.inner
    while is_float(kind_of(values)) and j < unit.last_entry:
        n = min(<Py_ssize_t>BATCH, unit.last_entry - j)
        if chosen != NULL:
            n = choose_entries[uint32_t](chosen, positions + j, n, unit.first, unit.length)
        add_rows(
            cells, unit.first, positions + j, values + j * self.inner, chosen, n, self.inner,
            unit.size > CACHED_SUMS // 16,
        )
        j += BATCH


cdef void fill_table(
    const Tables* plan, const Unit* unit, const number* values, wide* cells
) noexcept nogil:
    cdef const Scatter* self = &plan.source
    cdef wide memory[BATCH + 16]
    cdef wide* terms = <wide*>align_to_line(memory)
    cdef int kind = kind_of(values)
    cdef Py_ssize_t i, n, at, j = unit.entry, inner = self.inner, batch = BATCH // inner
    cdef const number* base = <const number*>self.base + unit.at
    if self.reduction != SUM:
        clear_cells(cells, unit.size, plan.update)
    elif self.base == NULL:
        fill_wide(cells, vec8_zero(), unit.size, kind)
    else:
        widen(cells, base, unit.size, kind, AHEAD, False)
    if plan.update == ADD_REAL and unit.slabs == 1 and fits_vectors(self):
        add_unit_rows(self, unit, cells, values)
        return
    while j < unit.last_entry:
        n, at = min(batch, unit.last_entry - j), (unit.outer * self.count + j) * inner
        if self.base != NULL and j < unit.length and unit.size <= CACHED_SUMS:
            # Adding leaves memory idle, so the next unit's base is fetched meanwhile.
            for i in range(0, n * inner * <Py_ssize_t>sizeof(number), 64):
                prefetch_far(base + unit.size + j * inner, i)
        if has_keys(plan.update):
            fetch_keys(self, terms, at, unit.slabs * n * inner, BATCH)
        else:
            widen(terms, values + at, unit.slabs * n * inner, kind, AHEAD, False)
        add_slabs(plan, unit, cells, terms, j, n)
        j += n


cdef void spread(
    const Tables* plan, const wide* cells, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Not inlined, so that both callers share one copy of the loops."""
    spread_from_table(&plan.scatter, cells, start, stop)


cdef void spread_from_whole(const Tables* plan, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Scatter* self = &plan.scatter
    spread(plan, plan.tables + start // self.count * 2 * self.length * self.inner, start, stop)


cdef void finish_gradient(const Tables* plan, const Unit* unit, wide* cells) noexcept nogil:
    cdef Py_ssize_t count = plan.scatter.count
    divide_among_ties(&plan.scatter, cells, unit.at, unit.size)
    if plan.table_size:
        spread(plan, cells, unit.outer * count, (unit.outer + unit.slabs) * count)


cdef void scatter_units(
    const Tables* plan, Py_ssize_t task, wide* cells, const number* values
) noexcept nogil:
    cdef const Scatter* self = &plan.scatter
    cdef Py_ssize_t i
    cdef Unit unit
    for i in range(share(plan.units, task, plan.tasks), share(plan.units, task + 1, plan.tasks)):
        unit = locate(plan, i)
        if not plan.table_size:
            cells = plan.tables + 2 * unit.at
        fill_table(plan, &unit, values, cells)
        if self.grad != NULL:
            finish_gradient(plan, &unit, cells)
            continue
        if plan.divisors.counts != NULL:
            divide_values(&plan.divisors, <double*>cells, unit.at, unit.at + unit.size)
        elif self.reduction != SUM:
            finish(self, cells, unit.size)
        put_wide(
            <char*>(<number*>self.dst + unit.at), cells, unit.size, kind_of(values), AHEAD,
            self.stream,
        )
    finish_streaming()


cdef void build_tables(const Tables* plan, Py_ssize_t task, int thread) noexcept nogil:
    # With fewer tasks than threads, there is a table for each task alone.
    cdef Py_ssize_t table = task if plan.tasks <= plan.scatter.threads else thread
    cdef wide* cells = plan.tables + table * plan.table_size
    if not plan.is_interleaved:
        plan.build(plan, task, cells, plan.source.values)
        return
    cdef Py_ssize_t i
    cdef Unit unit
    for i in range(share(plan.units, task, plan.tasks), share(plan.units, task + 1, plan.tasks)):
        unit = locate(plan, i)
        add_interleaved(&plan.scatter, <double*>cells, unit.outer, unit.slabs, plan.divisors.counts)
    finish_streaming()


cdef Update update_for(const Scatter* self) noexcept:
    if self.reduction == SUM:
        return ADD_REAL if is_float(self.kind) else ADD_INTEGER
    if self.grad != NULL:
        return KEEP_AND_COUNT
    return ADD_AND_COUNT if self.reduction == MEAN else KEEP_LARGEST


cdef int run_tables(Tables* plan, Array positions) except -1:
    cdef Scatter* self = &plan.scatter
    cdef Team team
    cdef int thread, threads = self.threads
    cdef Py_ssize_t task, row = self.inner * cell_size(plan.update), rows = self.length
    cdef Py_ssize_t row_bytes = self.inner * item_size(self.kind)
    cdef int bits
    plan.source, plan.bounds, plan.slabs, self.parts = plan.scatter, NULL, 1, 1
    plan.is_interleaved = plan.update == ADD_REAL and interleaves_well(self, plan.outer)
    if plan.outer == 1 and rows * row > BUCKETED_SUMS and row_bytes <= BUCKETED_ROW:
        bits = max(
            (<object>(CACHED_SUMS // 2 // row)).bit_length() - 1,
            (<object>rows).bit_length() - MOST_BUCKET_BITS,
        )
        bounds, keys, values = partition(positions, self.values, row_bytes, rows, bits, threads)
        plan.bounds, plan.source.index = <const Py_ssize_t*>address(bounds), address(keys)
        plan.source.values = address(values)
        plan.units = ((rows - 1) >> bits) + 1
        rows = plan.source.length = <Py_ssize_t>1 << bits
    elif rows * self.inner > CACHED_SUMS and plan.outer < threads:
        # Parts each read the whole index, so they pay only where outer indices are few.
        self.parts = min(rows, ceil_div(threads, plan.outer))
        plan.units, rows = plan.outer * self.parts, ceil_div(rows, self.parts)
    else:
        if plan.is_interleaved:
            plan.slabs = INTERLEAVED
        else:
            plan.slabs = max(1, BATCH // (self.inner * max(self.count, rows)))
        plan.units, rows = ceil_div(plan.outer, plan.slabs), rows * plan.slabs
    plan.tasks, plan.table_size = task_count(plan.units, threads), (rows * row + 15) & -8
    cdef Py_ssize_t size = min(threads, plan.tasks) * plan.table_size
    if self.grad != NULL and (plan.outer < threads or plan.bounds != NULL):
        # The entries are shared out afresh, once the table is whole.
        plan.table_size, size = 0, plan.outer * self.length * row
    memory = new_doubles(size + 8)
    plan.tables = <wide*>align_to_line(address(memory))
    with nogil:
        if open_team(&team, plan.tasks, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_task(&team, thread):
                    build_tables(plan, team.work[thread].start, thread)
        else:
            for task in range(plan.tasks):
                build_tables(plan, task, 0)
        close_team(&team)
    if plan.table_size:
        return 0
    cdef Py_ssize_t entries = plan.outer * self.count
    with nogil:
        if open_team(&team, entries, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    spread_from_whole(plan, team.work[thread].start, team.work[thread].stop)
        else:
            spread_from_whole(plan, 0, entries)
        close_team(&team)
    return 0


cdef int scatter(
    const number[:, :, ::1] values, Array start, Array positions, Array dst, Py_ssize_t reduction,
    bint is_grad, bint stream, Array counts,
) except -1:
    """``positions`` is 1-D, or has a row for each outer index.

    A mean may bring its ``counts``, for each row of a slab or for each element.
    """
    cdef Tables plan
    open_scatter(&plan.scatter, values, start, positions, dst, reduction, is_grad, stream)
    plan.scatter.index_step = plan.scatter.count if positions.rank == 2 else 0
    plan.build, plan.update = <Builder>scatter_units[number], update_for(&plan.scatter)
    plan.outer = values.shape[0]
    plan.divisors.counts = NULL
    if counts.data != NULL:
        plan.update, served = ADD_REAL, plan.scatter.length * plan.scatter.inner // size_of(counts)
        plan.divisors = Divisors(<const int64_t*>counts.data, size_of(counts), served)
    return run_tables(&plan, positions)


cdef object enter(const Argument* a, const number* typed):
    scatter(
        cube(a[0].array, typed), a[1].array, a[2].array, a[3].array, a[4].number, a[5].number,
        a[6].number, a[7].array,
    )


def scatter_for(const number[::1] specimen):
    return kernel(<void*>enter[number])
