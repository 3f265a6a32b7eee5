"""The softmax and the log-sum-exp of groups, and their gradients, in the phases of softmax.cl.

A thread widens a *run* of pieces, for up to eight columns at a time, so that the exponentials of
many short groups fill its vectors. The rows of a run are a power of two of ``lanes`` apart.
Loops over a piece use whole vectors, which overrun narrower rows. The others are flat, and are left
to the compiler: GCC 12 mixes up the lanes of a reduction that has a choice in it.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from gradops._ext.common.array cimport Argument, Array, address, kernel, size_of, vector
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.team cimport (
    CHAINED_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.positions cimport Positions, position_at
from gradops._ext.segment.pieces cimport (
    PIECE, Groups, Piece, Walk, first_later_slot, later_pieces, open_groups, open_walk, peek_piece,
    units_of,
)
from gradops._ext.simd.bytes cimport AHEAD, prefetch
from gradops._ext.simd.vec8 cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, item_size, narrow_reals, real_kind, vec8, vec8_add,
    vec8_higher, vec8_load, vec8_splat, vec8_store, vec8_zero, wide, widen_reals,
)


cdef extern from "segment/softmax_op.h" nogil:
    enum:
        SOFTMAX, LOGSUMEXP, SOFTMAX_GRAD, LOGSUMEXP_GRAD

    double higher(double peak, double x)
    double depth_of(double x, double peak)
    double ratio_at(double depth)
    double tie_of(double depth)
    double term_of(double depth, double ratio)
    double term_of_piece(double depth, double rest)
    double rest_of(double ties, double terms)
    double log_sum_of(double peak, double rest)
    double scale_of(double whole, double rest)
    double share_at(double depth, double ratio, double scale)
    double weighed_by(double y, double x)


cdef enum:
    MOST_LANES = 8
    VALUES = MOST_LANES * PIECE, TALLIES = 256  # of a run
    ROWS_AHEAD = 24

cdef enum:
    TALLY_LATER, FINISH_FIRST, FINISH_LATER


cdef struct Task:
    int kind, x_kind, dst_kind
    Groups groups
    const char* x
    const char* grad
    char* dst
    double* tallies  # (outer, slots, 2, inner): peaks, then rests
    Py_ssize_t inner, lanes

cdef struct Run:
    int phase
    Py_ssize_t outer, column, width, count, rows
    bint is_stretch  # its values lie in memory as they do here
    Py_ssize_t groups[TALLIES]  # or, for tallies to be left, slots
    Py_ssize_t bounds[TALLIES + 1]
    Py_ssize_t places[VALUES + ROWS_AHEAD]
    double x[VALUES + 8]
    double depths[VALUES + 8]  # at first, what an entry has from its piece
    double ratios[VALUES + 8]  # or gradients
    double terms[VALUES + 8]
    double ties[VALUES + 8]
    # For each piece.
    double peaks[TALLIES + 8]
    double rests[TALLIES + 8]
    double scales[TALLIES + 8]


cdef bint take_run(const Task* self, Walk* walk, Run* run) noexcept nogil:
    cdef Piece piece
    cdef Positions order = self.groups.order
    cdef Py_ssize_t i, size, n = 0, count = 0
    cdef Py_ssize_t most = TALLIES // self.lanes, room = VALUES // self.lanes
    cdef bint is_stretch = order.data == NULL and self.inner == self.lanes
    run.bounds[0] = 0
    while count < most and peek_piece(&self.groups, walk, &piece):
        size = piece.stop - piece.start
        if n + size > room or (is_stretch and n and piece.start != run.places[0] + n):
            break
        if not is_stretch:
            for i in range(size):
                run.places[n + i] = position_at(order, piece.start + i)
        elif not n:
            run.places[0] = piece.start
        n += size
        run.groups[count] = walk.at if run.phase == TALLY_LATER else piece.group
        run.bounds[count + 1] = n
        walk.at, count = walk.at + 1, count + 1
    for i in range(0 if is_stretch else ROWS_AHEAD):
        run.places[n + i] = 0
    run.outer, run.count, run.rows, run.is_stretch = walk.outer, count, n, is_stretch
    return count


cdef inline void move_rows_as(
    const Task* self, const Run* run, char* first, double* values, int kind, bint loads
) noexcept nogil:
    cdef Py_ssize_t j, pitch = self.inner * item_size(kind), lanes = self.lanes, width = run.width
    cdef char* row
    for j in range(run.rows):
        row = first + run.places[j] * pitch
        prefetch(first, run.places[j + ROWS_AHEAD] * pitch)
        if kind == FLOAT32 and lanes == 1:
            if loads:
                values[j] = (<float*>row)[0]
            else:
                (<float*>row)[0] = <float>values[j]
        elif loads:
            vec8_store(values + j * lanes, vec8_load(row, width, kind), 8, FLOAT64)
        else:
            vec8_store(row, vec8_load(values + j * lanes, 8, FLOAT64), width, kind)


cdef inline void move_rows(
    const Task* self, const Run* run, const char* array, double* values, int kind, bint loads
) noexcept nogil:
    cdef Py_ssize_t size = item_size(kind), n = run.rows * self.lanes
    cdef char* first = <char*>array + (run.outer * self.groups.entries * self.inner + run.column) * size
    if run.is_stretch and n and loads:
        widen_reals(values, first + run.places[0] * self.inner * size, n, kind, AHEAD)
    elif run.is_stretch and n:
        narrow_reals(first + run.places[0] * self.inner * size, values, n, kind, AHEAD, False)
    elif kind == FLOAT32:
        move_rows_as(self, run, first, values, FLOAT32, loads)
    elif kind == FLOAT64:
        move_rows_as(self, run, first, values, FLOAT64, loads)
    elif kind == FLOAT16:
        move_rows_as(self, run, first, values, FLOAT16, loads)
    else:
        move_rows_as(self, run, first, values, BFLOAT16, loads)


cdef void load_rows(
    const Task* self, const Run* run, const char* array, double* values, int kind
) noexcept nogil:
    move_rows(self, run, array, values, kind, True)


cdef void store_rows(const Task* self, const Run* run, double* values) noexcept nogil:
    move_rows(self, run, self.dst, values, self.dst_kind, False)


cdef void move_groups(const Task* self, const Run* run, double* values, bint loads) noexcept nogil:
    """A value for each of the run's groups: from the gradient, or to the result."""
    cdef Py_ssize_t p, at, size = item_size(self.dst_kind), inner = self.inner
    cdef Py_ssize_t together = run.count if inner == self.lanes and run.phase == FINISH_FIRST else 1
    for p in range(run.count // together):
        at = ((run.outer * self.groups.length + run.groups[p]) * inner + run.column) * size
        if loads:
            widen_reals(values, self.grad + at, together * run.width, self.dst_kind, AHEAD)
        else:
            narrow_reals(self.dst + at, values, together * run.width, self.dst_kind, AHEAD, False)
        values += self.lanes


cdef inline vec8 load(const double* values, Py_ssize_t i) noexcept nogil:
    return vec8_load(values + i, 8, FLOAT64)


cdef inline void store(double* values, Py_ssize_t i, vec8 lanes) noexcept nogil:
    vec8_store(values + i, lanes, 8, FLOAT64)


cdef void find_peaks(Run* run, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t p, j
    cdef wide lowest
    cdef vec8 peaks
    cdef double peak
    lowest.real = -INFINITY
    for p in range(run.count if lanes == 1 else 0):
        peak = lowest.real
        for j in range(run.bounds[p], run.bounds[p + 1]):
            peak = higher(peak, run.x[j])
        run.peaks[p] = peak
    for p in range(run.count if lanes > 1 else 0):
        peaks = vec8_splat(lowest)
        for j in range(run.bounds[p], run.bounds[p + 1]):
            peaks = vec8_higher(peaks, load(run.x, j * lanes))
        store(run.peaks, p * lanes, peaks)


cdef void repeat(const Run* run, const double* tallies, double* values, Py_ssize_t lanes) noexcept nogil:
    """That of each piece, for its entries."""
    cdef Py_ssize_t p, j
    cdef vec8 own
    for p in range(run.count):
        if lanes == 1:
            own, j = vec8_splat((<const wide*>tallies)[p]), run.bounds[p]
            while True:
                store(values, j, own)
                j += 8
                if j >= run.bounds[p + 1]:
                    break
        else:
            own = load(tallies, p * lanes)
            for j in range(run.bounds[p], run.bounds[p + 1]):
                store(values, j * lanes, own)


cdef void find_ratios(Run* run, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """``depths`` hold the peaks."""
    cdef Py_ssize_t i
    cdef double depth, ratio
    for i in range(start, stop):
        run.depths[i] = depth = depth_of(run.x[i], run.depths[i])
        run.ratios[i] = ratio = ratio_at(depth)
        run.terms[i], run.ties[i] = term_of(depth, ratio), tie_of(depth)


cdef inline void add_up(Run* run, Py_ssize_t lanes, bint has_ties) noexcept nogil:
    cdef Py_ssize_t p, j
    cdef vec8 terms, ties
    cdef double term, tie
    for p in range(run.count if lanes == 1 else 0):
        term = tie = 0
        for j in range(run.bounds[p], run.bounds[p + 1]):
            term, tie = term + run.terms[j], tie + run.ties[j] if has_ties else 0.0
        run.rests[p], run.scales[p] = term, tie
    for p in range(run.count if lanes > 1 else 0):
        terms = ties = vec8_zero()
        for j in range(run.bounds[p], run.bounds[p + 1]):
            terms = vec8_add(terms, load(run.terms, j * lanes), FLOAT64)
            ties = vec8_add(ties, load(run.ties, j * lanes), FLOAT64) if has_ties else ties
        store(run.rests, p * lanes, terms)
        store(run.scales, p * lanes, ties)
    for j in range(run.count * lanes if has_ties else 0):
        run.rests[j] = rest_of(run.scales[j], run.rests[j])


cdef inline double* tally_at(const Task* self, const Run* run, Py_ssize_t slot) noexcept nogil:
    return self.tallies + (run.outer * self.groups.slots + slot) * 2 * self.inner + run.column


cdef void move_tally(
    const Task* self, Run* run, Py_ssize_t p, Py_ssize_t slot, bint loads
) noexcept nogil:
    cdef double* tally = tally_at(self, run, slot)
    cdef Py_ssize_t k, at = p * self.lanes
    for k in range(self.lanes if loads else run.width):
        if loads:
            run.peaks[at + k] = tally[min(k, run.width - 1)]
            run.rests[at + k] = tally[self.inner + min(k, run.width - 1)]
        else:
            tally[k], tally[self.inner + k] = run.peaks[at + k], run.rests[at + k]


cdef void merge_tallies(const Task* self, Run* run, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t slot = first_later_slot(&self.groups, run.groups[p]), step = 2 * self.inner
    cdef Py_ssize_t j, k, at, later = later_pieces(&self.groups, run.groups[p])
    cdef const double* tally = tally_at(self, run, slot)
    cdef double peak, ties, terms, depth, rest
    for k in range(run.width):
        at, ties, terms = p * self.lanes + k, 0, 0
        peak = run.peaks[at]
        for j in range(later):
            peak = higher(peak, tally[j * step + k])
        for j in range(-1, later):
            depth = depth_of(run.peaks[at] if j < 0 else tally[j * step + k], peak)
            rest = run.rests[at] if j < 0 else tally[j * step + self.inner + k]
            ties += tie_of(depth)
            terms += rest if self.kind == SOFTMAX_GRAD else term_of_piece(depth, rest)
        run.peaks[at] = peak
        run.rests[at] = terms if self.kind == SOFTMAX_GRAD else rest_of(ties, terms)
    move_tally(self, run, p, slot, False)


cdef void tally_run(const Task* self, Run* run) noexcept nogil:
    """Leaves the tally of each piece; in the phases that finish, that of its whole group."""
    cdef Py_ssize_t p, i, k, lanes = self.lanes
    cdef bint has_ratios = self.kind != SOFTMAX_GRAD
    if run.phase == FINISH_LATER:
        for p in range(run.count):
            move_tally(self, run, p, first_later_slot(&self.groups, run.groups[p]), True)
    elif has_ratios:
        find_peaks(run, lanes)
    else:
        for i in range(run.rows * lanes):
            run.terms[i] = weighed_by(run.x[i], run.ratios[i])
        add_up(run, lanes, False)
    if has_ratios:
        repeat(run, run.peaks, run.depths, lanes)
        find_ratios(run, 0, run.rows * lanes)
        if run.phase != FINISH_LATER:
            add_up(run, lanes, True)
    for p in range(run.count if run.phase == FINISH_FIRST and self.groups.slots > 1 else 0):
        if later_pieces(&self.groups, run.groups[p]):
            merge_tallies(self, run, p)
            if has_ratios and self.kind != LOGSUMEXP:
                for i in range(run.bounds[p], run.bounds[p + 1]):
                    for k in range(lanes):
                        run.depths[i * lanes + k] = run.peaks[p * lanes + k]
                find_ratios(run, run.bounds[p] * lanes, run.bounds[p + 1] * lanes)


cdef void finish_run(const Task* self, Run* run) noexcept nogil:
    cdef Py_ssize_t i, tallies = run.count * self.lanes, values = run.rows * self.lanes
    cdef bint is_whole = self.kind == SOFTMAX
    if self.kind == LOGSUMEXP:
        for i in range(tallies):
            run.peaks[i] = log_sum_of(run.peaks[i], run.rests[i])
        move_groups(self, run, run.peaks, False)
        return
    if self.kind == SOFTMAX_GRAD:
        repeat(run, run.rests, run.terms, self.lanes)
        for i in range(values):
            run.terms[i] = weighed_by(run.x[i], run.ratios[i] - run.terms[i])
    else:
        if not is_whole:
            move_groups(self, run, run.scales, True)
        for i in range(tallies):
            run.rests[i] = scale_of(1.0 if is_whole else run.scales[i], run.rests[i])
        repeat(run, run.rests, run.terms, self.lanes)
        for i in range(values):
            run.terms[i] = share_at(run.depths[i], run.ratios[i], run.terms[i])
    store_rows(self, run, run.terms)


cdef void process_units(
    const Task* self, int phase, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Run run
    cdef Walk walk
    cdef Py_ssize_t p, column
    run.phase = phase
    for p in range(TALLIES if self.kind == SOFTMAX_GRAD and self.groups.slots > 1 else 0):
        run.peaks[p] = 0  # its tallies have none
    while start < stop:
        walk = open_walk(&self.groups, phase != FINISH_FIRST, &start, stop)
        while take_run(self, &walk, &run):
            column = 0
            while column < self.inner:
                run.column, run.width = column, min(self.inner - column, <Py_ssize_t>MOST_LANES)
                load_rows(self, &run, self.x, run.x, self.x_kind)
                if self.kind == SOFTMAX_GRAD:
                    load_rows(self, &run, self.grad, run.ratios, self.dst_kind)
                tally_run(self, &run)
                if phase != TALLY_LATER:
                    finish_run(self, &run)
                for p in range(run.count if phase == TALLY_LATER else 0):
                    move_tally(self, &run, p, run.groups[p], False)
                column += MOST_LANES


cdef void run_phase(const Task* self, int phase, Py_ssize_t outer, int threads) noexcept nogil:
    cdef Team team
    cdef int thread
    cdef Py_ssize_t units = outer * units_of(&self.groups, phase != FINISH_FIRST)
    if open_team(&team, units, threads):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_range(&team, thread):
                process_units(self, phase, team.work[thread].start, team.work[thread].stop)
    else:
        process_units(self, phase, 0, units)
    close_team(&team)


cdef int softmax(
    Array x, Array grad, Array dst, const int64_t[::1] bounds, Array order, int kind
) except -1:
    cdef Py_ssize_t outer = x.shape[0], inner = x.shape[2]
    cdef Task task = Task(
        kind, real_kind(x), real_kind(dst), open_groups(bounds, order, True), x.data, grad.data,
        dst.data, NULL, inner, inner if inner <= 2 else 4 if inner <= 4 else MOST_LANES,
    )
    cdef int threads = threads_for(CHAINED_BYTES * (size_of(x) + size_of(dst)))
    cdef bint has_later = task.groups.slots > 1
    if has_later:
        tallies = new_doubles(outer * task.groups.slots * 2 * inner)
        task.tallies = <double*>address(tallies)
    with nogil:
        if has_later:
            run_phase(&task, TALLY_LATER, outer, threads)
        run_phase(&task, FINISH_FIRST, outer, threads)
        if has_later and kind != LOGSUMEXP:
            run_phase(&task, FINISH_LATER, outer, threads)
    return 0


cdef object enter(const Argument* a, const void* typed):
    softmax(
        a[0].array, a[1].array, a[2].array, vector(a[3].array, <int64_t*>NULL), a[4].array,
        a[5].number,
    )


KERNEL = kernel(<void*>enter)
