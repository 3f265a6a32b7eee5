"""The softmax and the log-sum-exp of sorted groups, and their gradients, in the phases of
cl/segment/softmax.cl.

A thread widens a *run* of pieces at a time, so that the exponentials of many short groups fill its
vectors. Loops over a piece use whole vectors, which overrun narrower rows. A *track* is one column
of one outer index, and a run serves a *band* of them. Narrow rows of many outer indices are *woven*
together, so that they fill the lanes.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t, uint64_t

from gradops._ext.common.array cimport Argument, Array, address, kernel, size_of, vector
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.grid cimport ceil_div
from gradops._ext.common.team cimport (
    CHAINED_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.positions cimport Positions, position_at
from gradops._ext.segment.pieces cimport (
    PIECE, Groups, Piece, Walk, first_later_slot, later_pieces, open_groups, open_walk, peek_piece,
    units_of,
)
from gradops._ext.segment.softmax_op cimport (
    ADD, FETCH, LOGSUMEXP, LOGSUMEXP_GRAD, MOST_LANES, RAISE, ROWS_AHEAD, SOFTMAX, SOFTMAX_GRAD,
    Strip, higher, lanes_for, log_sum_of, move_rows, move_woven, ratio_of, share_at, strip_of,
    term_of, term_of_piece, tie_of, total_of, visit_cells, weighed_by,
)
from gradops._ext.simd.vec8 cimport (
    FLOAT64, load_doubles, real_kind, store_doubles, vec8, vec8_add, vec8_higher, vec8_splat,
    vec8_zero, wide,
)


cdef enum:
    VALUES = MOST_LANES * PIECE, TALLIES = 256  # of a run
    BAND = 256
    SHORT_PIECE = 6  # entries; a loop for each would mostly be its mispredicted end

cdef enum:
    TALLY_LATER, FINISH_FIRST, FINISH_LATER


cdef struct Task:
    int kind, x_kind, dst_kind
    Groups groups
    const char* x
    const char* grad
    char* dst
    double* tallies  # (slots, 2, tracks): peaks, then totals
    Py_ssize_t inner, lanes, tracks
    Py_ssize_t row, bands  # the tracks that are taken for one row, and the bands of that
    bint is_woven

cdef struct Run:
    int phase
    Py_ssize_t outer, column, width, count, rows  # the first three are those of a strip
    Py_ssize_t first  # its first entry, if the others follow that in memory; or -1
    uint64_t groups[TALLIES + ROWS_AHEAD]  # or, for tallies to be left, slots
    Py_ssize_t bounds[TALLIES + 1]
    uint64_t places[VALUES + ROWS_AHEAD]
    bint has_labels
    uint32_t labels[VALUES + 1]  # the piece of each entry, if they are short
    double x[VALUES + 8]
    double ratios[VALUES + 8]  # or gradients
    double terms[VALUES + 8]
    # For each piece.
    double peaks[TALLIES + 8]
    double totals[TALLIES + 8]
    double others[TALLIES + 8]


cdef void label_entries(Run* run) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t label = 0
    for i in range(run.rows):
        run.labels[i] = 0
    for i in range(run.count):
        run.labels[run.bounds[i]] = i
    for i in range(run.rows):
        run.labels[i] = label = max(label, run.labels[i])


cdef bint take_run(const Task* self, Walk* walk, Run* run) noexcept nogil:
    cdef Piece piece
    cdef Positions order = self.groups.order
    cdef Py_ssize_t i, size, n = 0, count = 0, first = -1
    cdef Py_ssize_t most = TALLIES // self.lanes, room = VALUES // self.lanes
    cdef bint keeps_empty = self.kind == LOGSUMEXP
    run.bounds[0] = 0
    while count < most and peek_piece(&self.groups, walk, &piece):
        size = piece.stop - piece.start
        if n + size > room or (first >= 0 and piece.start != first + n):
            break
        if order.data != NULL:
            for i in range(size):
                run.places[n + i] = position_at(order, piece.start + i)
        elif first < 0:
            first = piece.start
        n += size
        run.groups[count] = walk.at if run.phase == TALLY_LATER else piece.group
        run.bounds[count + 1], walk.at, count = n, walk.at + 1, count + (size + keeps_empty > 0)
    for i in range(ROWS_AHEAD if first < 0 else 0):
        run.places[n + i] = 0
    for i in range(ROWS_AHEAD if self.kind == LOGSUMEXP_GRAD else 0):
        run.groups[count + i] = 0
    run.count, run.rows, run.first = count, n, first
    run.has_labels = n < SHORT_PIECE * count and self.row <= MOST_LANES  # or ends are soon learnt
    if run.has_labels:
        label_entries(run)
    return count


cdef void load(Strip strip, const uint64_t* places, Py_ssize_t n, double* values) noexcept nogil:
    move_rows(strip, places, n, values, True)


cdef void store(Strip strip, const uint64_t* places, Py_ssize_t n, double* values) noexcept nogil:
    move_rows(strip, places, n, values, False)


cdef void move_strip(
    const Task* self, const Run* run, const char* array, int kind, Py_ssize_t length,
    Py_ssize_t row, const uint64_t* places, Py_ssize_t n, double* values, bint loads,
) noexcept nogil:
    """Of an array with ``length`` rows to an outer index, from the ``row`` on."""
    cdef Strip strip = strip_of(array, kind, self.inner, run.outer * length + row, run.column)
    if self.is_woven:
        strip.width = run.width
        move_woven(strip, run.column, length, places, n, values, loads)
    elif loads:
        load(strip, places, n, values)
    else:
        store(strip, places, n, values)


cdef inline void move_entries(
    const Task* self, const Run* run, const char* array, int kind, double* values, bint loads
) noexcept nogil:
    cdef const uint64_t* places = &run.places[0] if run.first < 0 else <uint64_t*>NULL
    move_strip(
        self, run, array, kind, self.groups.entries, max(run.first, 0), places, run.rows, values,
        loads,
    )


cdef inline void move_groups(
    const Task* self, const Run* run, const char* array, double* values, bint loads
) noexcept nogil:
    cdef Py_ssize_t first = run.groups[0], last = run.groups[run.count - 1]
    cdef bint adjoin = run.phase == FINISH_FIRST and last - first == run.count - 1
    move_strip(
        self, run, array, self.dst_kind, self.groups.length, first if adjoin else 0,
        <uint64_t*>NULL if adjoin else &run.groups[0], run.count, values, loads,
    )


cdef void find_peaks(Run* run, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t p, j
    cdef wide lowest
    cdef vec8 peaks
    cdef double peak
    lowest.real = -INFINITY
    if run.has_labels:
        for p in range(run.count * lanes):
            run.peaks[p] = -INFINITY
        visit_cells(run.peaks, run.labels, run.rows, lanes, run.x, RAISE, 0)
        return
    for p in range(run.count if lanes == 1 else 0):
        peak = lowest.real
        for j in range(run.bounds[p], run.bounds[p + 1]):
            peak = higher(peak, run.x[j])
        run.peaks[p] = peak
    for p in range(run.count if lanes > 1 else 0):
        peaks = vec8_splat(lowest)
        for j in range(run.bounds[p], run.bounds[p + 1]):
            peaks = vec8_higher(peaks, load_doubles(run.x + j * lanes))
        store_doubles(run.peaks + p * lanes, peaks)


cdef void repeat(Run* run, double* tallies, Py_ssize_t lanes) noexcept nogil:
    """Gives each entry, among the ``terms``, the value of its piece."""
    cdef Py_ssize_t p, j
    cdef vec8 own
    if run.has_labels:
        visit_cells(tallies, run.labels, run.rows, lanes, run.terms, FETCH, 0)
        return
    for p in range(run.count if lanes == 1 else 0):
        own, j = vec8_splat((<const wide*>tallies)[p]), run.bounds[p]
        store_doubles(run.terms + j, own)
        while j + 8 < run.bounds[p + 1]:
            j += 8
            store_doubles(run.terms + j, own)
    for p in range(run.count if lanes > 1 else 0):
        own = load_doubles(tallies + p * lanes)
        for j in range(run.bounds[p], run.bounds[p + 1]):
            store_doubles(run.terms + j * lanes, own)


cdef void find_ratios(Run* run, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """The ``terms`` hold the peaks."""
    cdef Py_ssize_t i
    for i in range(start, stop):
        run.ratios[i] = ratio_of(run.x[i], run.terms[i])


cdef void add_by_labels(Run* run, double* totals, double* terms, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(run.count * lanes):
        totals[i] = 0
    visit_cells(totals, run.labels, run.rows, lanes, terms, ADD, 0)


cdef inline void add_up(Run* run, double* terms, Py_ssize_t lanes, bint has_ties) noexcept nogil:
    """Any ties are in ``x``."""
    cdef Py_ssize_t p, j
    cdef vec8 totals, ties
    cdef double total, tie
    if run.has_labels:
        add_by_labels(run, run.totals, terms, lanes)
    if run.has_labels and has_ties:
        add_by_labels(run, run.others, run.x, lanes)
    for p in range(run.count if lanes == 1 and not run.has_labels else 0):
        total = tie = 0
        for j in range(run.bounds[p], run.bounds[p + 1]):
            total, tie = total + terms[j], tie + run.x[j] if has_ties else 0.0
        run.totals[p], run.others[p] = total, tie
    for p in range(run.count if lanes > 1 and not run.has_labels else 0):
        totals = ties = vec8_zero()
        for j in range(run.bounds[p], run.bounds[p + 1]):
            totals = vec8_add(totals, load_doubles(terms + j * lanes), FLOAT64)
            ties = vec8_add(ties, load_doubles(run.x + j * lanes), FLOAT64) if has_ties else ties
        store_doubles(run.totals + p * lanes, totals)
        store_doubles(run.others + p * lanes, ties)
    for j in range(run.count * lanes if has_ties else 0):
        run.totals[j] = total_of(LOGSUMEXP, run.others[j], run.totals[j])


cdef inline double* tally_at(const Task* self, const Run* run, Py_ssize_t slot) noexcept nogil:
    return self.tallies + slot * 2 * self.tracks + run.outer * self.inner + run.column


cdef void move_tally(
    const Task* self, Run* run, Py_ssize_t p, Py_ssize_t slot, bint loads
) noexcept nogil:
    cdef double* tally = tally_at(self, run, slot)
    cdef Py_ssize_t k, at = p * self.lanes
    for k in range(self.lanes if loads else run.width):
        if loads:
            run.peaks[at + k] = tally[min(k, run.width - 1)]
            run.totals[at + k] = tally[self.tracks + min(k, run.width - 1)]
        else:
            tally[k], tally[self.tracks + k] = run.peaks[at + k], run.totals[at + k]


cdef void merge_tallies(const Task* self, Run* run, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t slot = first_later_slot(&self.groups, run.groups[p]), step = 2 * self.tracks
    cdef Py_ssize_t j, k, at, later = later_pieces(&self.groups, run.groups[p])
    cdef const double* tally = tally_at(self, run, slot)
    cdef double peak, ties, terms, ratio, total
    for k in range(run.width):
        at, ties, terms = p * self.lanes + k, 0, 0
        peak = run.peaks[at]
        for j in range(later):
            peak = higher(peak, tally[j * step + k])
        for j in range(-1, later):
            ratio = ratio_of(run.peaks[at] if j < 0 else tally[j * step + k], peak)
            total = run.totals[at] if j < 0 else tally[j * step + self.tracks + k]
            ties, terms = ties + tie_of(ratio), terms + term_of_piece(self.kind, ratio, total)
        run.peaks[at], run.totals[at] = peak, total_of(self.kind, ties, terms)
    move_tally(self, run, p, slot, False)


cdef void tally_run(const Task* self, Run* run) noexcept nogil:
    """Leaves the tally of each piece; in the phases that finish, that of its whole group."""
    cdef Py_ssize_t p, i, k, lanes = self.lanes, values = run.rows * lanes
    cdef bint has_ratios = self.kind != SOFTMAX_GRAD
    if run.phase == FINISH_LATER:
        for p in range(run.count):
            move_tally(self, run, p, first_later_slot(&self.groups, run.groups[p]), True)
    elif has_ratios:
        find_peaks(run, lanes)
    if has_ratios:
        repeat(run, run.peaks, lanes)
        find_ratios(run, 0, values)
    if run.phase == FINISH_LATER:
        return
    if self.kind == LOGSUMEXP:
        for i in range(values):
            run.x[i], run.terms[i] = tie_of(run.ratios[i]), term_of(run.ratios[i])
        add_up(run, run.terms, lanes, True)
    else:
        for i in range(0 if has_ratios else values):
            run.terms[i] = weighed_by(run.x[i], run.ratios[i])
        add_up(run, &run.ratios[0] if has_ratios else &run.terms[0], lanes, False)
    for p in range(run.count if run.phase == FINISH_FIRST and self.groups.slots > 1 else 0):
        if later_pieces(&self.groups, run.groups[p]):
            merge_tallies(self, run, p)
            if has_ratios and self.kind != LOGSUMEXP:
                for i in range(run.bounds[p], run.bounds[p + 1]):
                    for k in range(lanes):
                        run.terms[i * lanes + k] = run.peaks[p * lanes + k]
                find_ratios(run, run.bounds[p] * lanes, run.bounds[p + 1] * lanes)


cdef void finish_run(const Task* self, Run* run) noexcept nogil:
    cdef Py_ssize_t i, tallies = run.count * self.lanes, values = run.rows * self.lanes
    cdef bint is_whole = self.kind == SOFTMAX
    if self.kind == LOGSUMEXP:
        for i in range(tallies):
            run.peaks[i] = log_sum_of(run.peaks[i], run.totals[i])
        move_groups(self, run, self.dst, run.peaks, False)
        return
    if self.kind == SOFTMAX_GRAD:
        repeat(run, run.totals, self.lanes)
        for i in range(values):
            run.terms[i] = weighed_by(run.x[i], run.ratios[i] - run.terms[i])
    else:
        if not is_whole:
            move_groups(self, run, self.grad, run.others, True)
        for i in range(tallies):
            run.totals[i] = (1.0 if is_whole else run.others[i]) / run.totals[i]
        repeat(run, run.totals, self.lanes)
        for i in range(values):
            run.terms[i] = share_at(run.ratios[i], run.terms[i])
    move_entries(self, run, self.dst, self.dst_kind, run.terms, False)


cdef void process_strip(const Task* self, Run* run) noexcept nogil:
    cdef Py_ssize_t p
    move_entries(self, run, self.x, self.x_kind, run.x, True)
    if self.kind == SOFTMAX_GRAD:
        move_entries(self, run, self.grad, self.dst_kind, run.ratios, True)
    tally_run(self, run)
    if run.phase != TALLY_LATER:
        finish_run(self, run)
    for p in range(run.count if run.phase == TALLY_LATER else 0):
        move_tally(self, run, p, run.groups[p], False)


cdef void process_units(
    const Task* self, int phase, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Run run
    cdef Walk walk
    cdef Py_ssize_t p, track, first, last
    run.phase = phase
    for p in range(TALLIES if self.kind == SOFTMAX_GRAD and self.groups.slots > 1 else 0):
        run.peaks[p] = 0  # its tallies have none
    while start < stop:
        walk = open_walk(&self.groups, phase != FINISH_FIRST, &start, stop)
        last = (walk.outer // self.bands + 1) * self.row
        first = last - self.row + walk.outer % self.bands * BAND
        last = min(last, first + BAND)
        while take_run(self, &walk, &run):
            track = first
            while track < last:
                run.outer, run.column = track // self.inner, track % self.inner
                run.width = min(last - track, <Py_ssize_t>MOST_LANES)
                process_strip(self, &run)
                track += MOST_LANES


cdef void run_phase(const Task* self, int phase, int threads) noexcept nogil:
    cdef Team team
    cdef int thread
    cdef Py_ssize_t bands = self.tracks // self.row * self.bands
    cdef Py_ssize_t units = bands * units_of(&self.groups, phase != FINISH_FIRST)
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
    cdef Py_ssize_t inner = x.shape[2], tracks = x.shape[0] * inner
    cdef bint is_woven = inner < MOST_LANES <= tracks
    cdef Py_ssize_t row = tracks if is_woven else inner
    cdef Task task = Task(
        kind, real_kind(x), real_kind(dst), open_groups(bounds, order, True), x.data, grad.data,
        dst.data, NULL, inner, lanes_for(row), tracks, row, ceil_div(row, BAND), is_woven,
    )
    cdef int threads = threads_for(CHAINED_BYTES * (size_of(x) + size_of(dst)))
    cdef bint has_later = task.groups.slots > 1
    if has_later:
        tallies = new_doubles(task.groups.slots * 2 * tracks)
        task.tallies = <double*>address(tallies)
    with nogil:
        if has_later:
            run_phase(&task, TALLY_LATER, threads)
        run_phase(&task, FINISH_FIRST, threads)
        if has_later and kind != LOGSUMEXP:
            run_phase(&task, FINISH_LATER, threads)
    return 0


cdef object enter(const Argument* a, const void* typed):
    softmax(
        a[0].array, a[1].array, a[2].array, vector(a[3].array, <int64_t*>NULL), a[4].array,
        a[5].number,
    )


KERNEL = kernel(<void*>enter)
