"""As softmax.pyx, for rows of up to eight columns in any order, with no sort.

Each entry is labelled with its piece, which has a *cell* of lanes in a table of totals, and as the
kind needs them in those of peaks and of ties. A group's first piece has the group's number. Each
thread owns some cells, and picks their entries out of all; or it takes whole outer indices.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t

from gradops._ext.common.array cimport Argument, Array, address, kernel, vector
from gradops._ext.common.cache cimport new_bytes, new_doubles
from gradops._ext.common.grid cimport align_to_line
from gradops._ext.common.team cimport (
    CHAINED_BYTES, WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.scatter cimport BATCH, SUMS_AHEAD, list_flagged
from gradops._ext.mask.selection cimport OVERRUN
from gradops._ext.segment.pieces cimport PIECE
from gradops._ext.segment.softmax_op cimport (
    ADD, FETCH, LOGSUMEXP, RAISE, SOFTMAX, SOFTMAX_GRAD, Strip, Visit, higher, lanes_for,
    log_sum_of, move_rows, ratio_of, share_at, strip_of, term_of, term_of_piece, tie_of, total_of,
    visit_cells, weighed_by,
)
from gradops._ext.simd.vec8 cimport item_size, real_kind


cdef enum:
    TOTAL, PEAK, TIES  # the tables

cdef enum:
    TALLY, FINISH_GROUPS, FINISH_ENTRIES  # phases
    OWNED_TOGETHER = 128  # cells; with fewer, prefetchers take the lines of other owners
    MOST_OWNERS = 8
    FEWEST_SHARED_LANES = 8  # of all owners; with fewer, choosing entries costs more than it saves
    VALUES = 1024  # at a time


cdef struct Table:
    int kind
    Strip x, grad, dst
    const uint32_t* positions
    const uint32_t* labels
    const uint32_t* successors  # of each piece, or 0
    double* cells
    Py_ssize_t entries, groups, pieces, lanes, owners
    Py_ssize_t plane  # from one table to the next

cdef struct Batch:
    Py_ssize_t count
    uint32_t labels[BATCH + SUMS_AHEAD]
    double x[VALUES + 8]
    double others[VALUES + 8]
    double more[VALUES + 8]


cdef inline int tables_for(int kind) noexcept nogil:
    return 1 if kind == SOFTMAX_GRAD else 3 if kind == LOGSUMEXP else 2


cdef Py_ssize_t label_pieces(
    const uint32_t[::1] positions, uint32_t* labels, uint32_t* successors, uint32_t* states,
    Py_ssize_t groups,
) noexcept nogil:
    """Returns their number. A state is a group's open piece, and how much of that is taken."""
    cdef Py_ssize_t j, pieces = groups
    cdef uint32_t state
    for j in range(groups):
        states[j], successors[j] = j * PIECE, 0
    for j in range(positions.shape[0]):
        state = states[positions[j]]
        labels[j], state = state // PIECE, state + 1
        if state % PIECE == 0:
            successors[labels[j]], successors[pieces], state = pieces, 0, pieces * PIECE
            pieces += 1
        states[positions[j]] = state
    return pieces


cdef inline void skip_rows(Strip* strip, Py_ssize_t rows) noexcept nogil:
    if strip.first != NULL:
        strip.first += rows * strip.inner * item_size(strip.kind)


cdef void load(
    Strip strip, Py_ssize_t row, const uint32_t* places, Py_ssize_t n, double* values
) noexcept nogil:
    skip_rows(&strip, row)
    move_rows(strip, places, n, values, True)


cdef void store(Strip strip, Py_ssize_t row, Py_ssize_t n, double* values) noexcept nogil:
    skip_rows(&strip, row)
    move_rows(strip, <uint32_t*>NULL, n, values, False)


cdef void take_batch(
    const Table* self, Batch* batch, const uint32_t* labels, Py_ssize_t first, Py_ssize_t n,
    Py_ssize_t owner,
) noexcept nogil:
    """Of ``n`` entries, those of an owner, or for -1 all."""
    cdef uint8_t flags[BATCH + 64]
    cdef uint32_t memory[BATCH + OVERRUN]
    cdef uint32_t* chosen = NULL
    cdef uint32_t last = self.owners - 1
    cdef Py_ssize_t j
    labels += first
    if owner >= 0 and last:
        for j in range(n):
            flags[j] = labels[j] // OWNED_TOGETHER & last == <uint32_t>owner
        chosen, n = &memory[0], list_flagged(memory, flags, n)
        for j in range(n):
            batch.labels[j] = labels[chosen[j]]
    else:
        for j in range(n):
            batch.labels[j] = labels[j]
    for j in range(SUMS_AHEAD):
        batch.labels[n + j] = 0
    batch.count = n
    load(self.x, first, chosen, n, batch.x)
    if self.kind == SOFTMAX_GRAD:
        load(self.grad, first, chosen, n, batch.more)


cdef inline void visit_table(
    const Table* self, const Batch* batch, int table, double* values, Visit visit
) noexcept nogil:
    cdef double* cells = self.cells + table * self.plane
    visit_cells(cells, batch.labels, batch.count, self.lanes, values, visit, SUMS_AHEAD)


cdef void fetch(const Table* self, const Batch* batch, int table, double* values) noexcept nogil:
    visit_table(self, batch, table, values, FETCH)


cdef void add(const Table* self, const Batch* batch, int table, double* values) noexcept nogil:
    visit_table(self, batch, table, values, ADD)


cdef void find_ratios(const Table* self, Batch* batch) noexcept nogil:
    """In the place of ``x``."""
    cdef Py_ssize_t i
    fetch(self, batch, PEAK, batch.others)
    for i in range(batch.count * self.lanes):
        batch.x[i] = ratio_of(batch.x[i], batch.others[i])


cdef inline Py_ssize_t batch_from(const Table* self, Py_ssize_t left) noexcept nogil:
    return min(left, <Py_ssize_t>BATCH, VALUES // self.lanes)


cdef void tally(const Table* self, Py_ssize_t owner) noexcept nogil:
    cdef Batch batch
    cdef double* cell
    cdef Py_ssize_t i, k, n, first = owner * OWNED_TOGETHER, lanes = self.lanes
    cdef bint has_peaks = self.kind != SOFTMAX_GRAD
    while first < self.pieces:
        cell, n = self.cells + first * lanes, min(self.pieces - first, <Py_ssize_t>OWNED_TOGETHER)
        for k in range(tables_for(self.kind)):
            for i in range(n * lanes):
                cell[k * self.plane + i] = -INFINITY if k == PEAK else 0.0
        first += self.owners * OWNED_TOGETHER
    for k in range(not has_peaks, 2):
        first = 0
        while first < self.entries:
            n = batch_from(self, self.entries - first)
            take_batch(self, &batch, self.labels, first, n, owner)
            first += n
            if k == 0:
                visit_table(self, &batch, PEAK, batch.x, RAISE)
                continue
            if has_peaks:
                find_ratios(self, &batch)
            for i in range(0 if has_peaks else batch.count * lanes):
                batch.x[i] = weighed_by(batch.x[i], batch.more[i])
            if self.kind == LOGSUMEXP:
                for i in range(batch.count * lanes):
                    batch.more[i], batch.x[i] = tie_of(batch.x[i]), term_of(batch.x[i])
                add(self, &batch, TIES, batch.more)
            add(self, &batch, TOTAL, batch.x)


cdef void merge_pieces(const Table* self, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t k, piece, step = self.lanes, of_ties = TIES * self.plane
    cdef Py_ssize_t peaks = PEAK * self.plane if self.kind != SOFTMAX_GRAD else 0
    cdef double peak, ties, terms, ratio, total
    cdef const double* cell
    for k in range(self.x.width):
        piece, peak, ties, terms = group, -INFINITY, 0, 0
        while True:
            peak, piece = higher(peak, self.cells[piece * step + peaks + k]), self.successors[piece]
            if not piece:
                break
        piece = group
        while True:
            cell, piece = self.cells + piece * step + k, self.successors[piece]
            ratio = ratio_of(cell[peaks], peak)
            total = total_of(self.kind, cell[of_ties] if self.kind == LOGSUMEXP else 0.0, cell[0])
            ties, terms = ties + tie_of(ratio), terms + term_of_piece(self.kind, ratio, total)
            if not piece:
                break
        self.cells[group * step + peaks + k] = peak
        self.cells[group * step + k] = terms
        if self.kind == LOGSUMEXP:
            self.cells[group * step + of_ties + k] = ties


cdef void finish_groups(const Table* self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """A total that the entries share becomes their scale."""
    cdef double values[VALUES + 8]
    cdef double* totals
    cdef Py_ssize_t i, n, plane = self.plane
    cdef bint is_whole = self.kind == SOFTMAX
    for i in range(start, stop if self.pieces > self.groups else 0):
        if self.successors[i]:
            merge_pieces(self, i)
    while start < stop and self.kind != SOFTMAX_GRAD:
        n, totals = batch_from(self, stop - start), self.cells + start * self.lanes
        if self.kind == LOGSUMEXP:
            for i in range(n * self.lanes):
                values[i] = total_of(LOGSUMEXP, totals[TIES * plane + i], totals[i])
                values[i] = log_sum_of(totals[PEAK * plane + i], values[i])
            store(self.dst, start, n, values)
        else:
            if not is_whole:
                load(self.grad, start, NULL, n, values)
            for i in range(n * self.lanes):
                totals[i] = (1.0 if is_whole else values[i]) / totals[i]
        start += n


cdef void finish_entries(const Table* self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Batch batch
    cdef Py_ssize_t i
    while start < stop:
        take_batch(self, &batch, self.positions, start, batch_from(self, stop - start), -1)
        if self.kind != SOFTMAX_GRAD:
            find_ratios(self, &batch)
        fetch(self, &batch, TOTAL, batch.others)
        if self.kind == SOFTMAX_GRAD:
            for i in range(batch.count * self.lanes):
                batch.x[i] = weighed_by(batch.x[i], batch.more[i] - batch.others[i])
        else:
            for i in range(batch.count * self.lanes):
                batch.x[i] = share_at(batch.x[i], batch.others[i])
        store(self.dst, start, batch.count, batch.x)
        start += batch.count


cdef void run_units(const Table* self, int phase, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t owner
    if phase == TALLY:
        for owner in range(start, stop):
            tally(self, owner)
    elif phase == FINISH_GROUPS:
        finish_groups(self, start, stop)
    else:
        finish_entries(self, start, stop)


cdef void run_phase(const Table* self, int phase, Py_ssize_t units, int threads) noexcept nogil:
    cdef Team team
    cdef int thread
    if threads == 1:  # maybe within a team
        run_units(self, phase, 0, units)
        return
    if open_team(&team, units, threads):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_range(&team, thread):
                run_units(self, phase, team.work[thread].start, team.work[thread].stop)
    else:
        run_units(self, phase, 0, units)
    close_team(&team)


cdef void run_slabs(
    const Table* first, Py_ssize_t start, Py_ssize_t stop, int own, int threads
) noexcept nogil:
    """In the tables that have the number ``own``."""
    cdef Table table
    cdef Py_ssize_t outer, entries = first.entries, groups = first.groups
    for outer in range(start, stop):
        table = first[0]
        table.cells += own * tables_for(table.kind) * table.plane
        skip_rows(&table.x, outer * entries)
        skip_rows(&table.grad, outer * (entries if table.kind == SOFTMAX_GRAD else groups))
        skip_rows(&table.dst, outer * (groups if table.kind == LOGSUMEXP else entries))
        run_phase(&table, TALLY, table.owners, threads)
        run_phase(&table, FINISH_GROUPS, groups, threads)
        if table.kind != LOGSUMEXP:
            run_phase(&table, FINISH_ENTRIES, entries, threads)


cdef int softmax(
    Array x, Array grad, Array dst, const uint32_t[::1] positions, Py_ssize_t groups, int kind,
    Py_ssize_t room,
) except -1:
    """Threads have tables of their own only if all of those fit in ``room`` bytes."""
    cdef Table table
    cdef Team team
    cdef Py_ssize_t outer = x.shape[0], entries = x.shape[1], inner = x.shape[2]
    cdef Py_ssize_t most = groups + entries // PIECE, lanes = lanes_for(inner)
    cdef int thread, apart = threads_for(CHAINED_BYTES * outer * entries * lanes)
    if outer < apart or apart * tables_for(kind) * most * lanes * <Py_ssize_t>sizeof(double) > room:
        apart = 1
    # Threads that share a table trade many lines.
    cdef int together = 1 if apart > 1 else threads_for(WIDE_BYTES * entries * lanes)
    table.kind, table.entries, table.groups, table.lanes = kind, entries, groups, lanes
    table.plane, table.owners = (most * lanes + 15) & -16, 1
    cdef bint is_shared = together * lanes >= FEWEST_SHARED_LANES
    while is_shared and 2 * table.owners <= min(together, <int>MOST_OWNERS):
        table.owners *= 2
    table.x = strip_of(x.data, real_kind(x), inner, 0, 0)
    table.grad = strip_of(grad.data, real_kind(dst), inner, 0, 0)
    table.dst = strip_of(dst.data, real_kind(dst), inner, 0, 0)
    cells = new_doubles(apart * tables_for(kind) * table.plane + 8)
    words = new_bytes(4 * (entries + most + groups))
    cdef uint32_t* labels = <uint32_t*>address(words)
    table.cells, table.positions = <double*>align_to_line(address(cells)), &positions[0]
    table.labels, table.successors = labels, labels + entries
    with nogil:
        table.pieces = label_pieces(
            positions, labels, labels + entries, labels + entries + most, groups
        )
        if apart == 1:
            run_slabs(&table, 0, outer, 0, together)
        else:
            open_team(&team, outer, apart)
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    run_slabs(&table, team.work[thread].start, team.work[thread].stop, thread, 1)
            close_team(&team)
    return 0


cdef object enter(const Argument* a, const void* typed):
    softmax(
        a[0].array, a[1].array, a[2].array, vector(a[3].array, <uint32_t*>NULL), a[4].number,
        a[5].number, a[6].number,
    )


KERNEL = kernel(<void*>enter)
