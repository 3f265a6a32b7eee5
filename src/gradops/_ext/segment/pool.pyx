"""Reducing the rows of groups, with the sums in registers. See ``Pooling`` in _core/backend.py.

A thread takes a *run* of pieces at a time: it looks up their rows and weights, and then reduces one
block of columns after another into *cells*. Without ``rows``, the groups are stretches of the
source, and are added up in plain order.
"""

from cython.parallel cimport prange
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint32_t

from gradops._ext.common.array cimport Argument, Array, address, kernel, vector
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.index.positions cimport Positions, open_positions, position_at
from gradops._ext.segment.pieces cimport (
    PIECE, Groups, Piece, Walk, first_later_slot, later_pieces, open_groups, open_walk, peek_piece,
    units_of,
)
from gradops._ext.segment.reduce_op cimport (
    KEEP_AND_COUNT, MAXIMUM, count_of, key_of, no_key, update_cell, value_of,
)
from gradops._ext.simd.bytes cimport AHEAD, LINE, prefetch
from gradops._ext.simd.vec8 cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, item_size, load_real, narrow_reals, real_kind, vec8,
    vec8_add, vec8_load, vec8_multiply, vec8_splat, vec8_store, vec8_zero, wide, widen_reals,
)


cdef enum:
    VECTORS = 8, BLOCK = 8 * VECTORS  # columns
    CELLS = 2048
    MOST_PIECES = 256, MOST_ROWS = 1024  # of a run
    ROWS_AHEAD = 32

cdef enum:
    SUM, MEAN, MAX, LEAD, TIED  # as ``PoolMode``

cdef enum:
    STRETCHES, ROWS, WEIGHED_ROWS


cdef struct Pool:
    int mode, form
    Groups groups
    Positions rows
    const char* src
    const char* weights
    const char* operand
    const double* divisors
    char* dst
    double* partials  # (slots, words, inner)
    int src_kind, weights_kind, operand_kind, dst_kind
    Py_ssize_t slab, pitch  # bytes of the source
    Py_ssize_t inner, words, skipped_row, skipped_group
    bint stream

cdef struct Run:
    Py_ssize_t count, outer
    Py_ssize_t ids[MOST_PIECES]  # groups
    Py_ssize_t slots[MOST_PIECES]
    Py_ssize_t own_bounds[MOST_PIECES + 1]
    const Py_ssize_t* bounds  # among the places, or the source's rows
    Py_ssize_t places[MOST_ROWS + ROWS_AHEAD]
    wide weights[MOST_ROWS]


cdef inline void look_up_rows(const Pool* self, Run* run, Py_ssize_t n) noexcept nogil:
    """Turns the entries in ``places`` into where their rows lie, and drops those of padding."""
    cdef Py_ssize_t i, p, row, first = 0, kept = 0
    cdef Positions rows = self.rows
    cdef Py_ssize_t pitch = self.pitch
    if self.weights != NULL and self.weights_kind == FLOAT32:
        for i in range(n):
            run.weights[i].real = load_real(self.weights, run.places[i], FLOAT32)
    elif self.weights != NULL:
        for i in range(n):
            run.weights[i].real = load_real(self.weights, run.places[i], self.weights_kind)
    elif self.form == WEIGHED_ROWS:
        for i in range(n):
            run.weights[i].real = 1
    if rows.are_long:
        for i in range(n):
            run.places[i] = (<const int64_t*>rows.data)[run.places[i]]
    else:
        for i in range(n):
            run.places[i] = (<const uint32_t*>rows.data)[run.places[i]]
    if self.divisors != NULL and self.mode != MEAN:
        for i in range(n):
            run.weights[i].real /= self.divisors[run.places[i]]
    for p in range(run.count if self.skipped_row >= 0 else 0):
        for i in range(first, run.own_bounds[p + 1]):
            row = run.places[i]
            run.places[kept], run.weights[kept] = row, run.weights[i]
            kept += row != self.skipped_row
        first, run.own_bounds[p + 1] = run.own_bounds[p + 1], kept
    n = run.own_bounds[run.count]
    for i in range(n):
        run.places[i] *= pitch
    for i in range(ROWS_AHEAD):
        run.places[n + i] = 0


cdef inline void list_entries(
    Positions order, Py_ssize_t* end, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        end[i - stop] = position_at(order, i)


cdef bint take_run(const Pool* self, Walk* walk, Run* run) noexcept nogil:
    cdef Piece piece
    cdef Positions order = self.groups.order
    cdef Py_ssize_t n = 0, count = 0, start = 0, stop = 0  # entries that have yet to be listed
    cdef Py_ssize_t most = CELLS // self.words // min(self.inner, <Py_ssize_t>BLOCK)
    most = min(most, <Py_ssize_t>MOST_PIECES)
    run.outer, run.bounds, run.own_bounds[0] = walk.outer, run.own_bounds, 0
    if self.form == STRETCHES:
        run.count, run.ids[0] = min(most, walk.stop - walk.at), walk.at
        run.bounds = <const Py_ssize_t*>self.groups.bounds + walk.at
        walk.at += run.count
        return run.count
    while count < most and n + PIECE <= MOST_ROWS and peek_piece(&self.groups, walk, &piece):
        if piece.start != stop or piece.group == self.skipped_group:
            list_entries(order, run.places + n, start, stop)
            start = stop = piece.stop if piece.group == self.skipped_group else piece.start
        n, stop = n + piece.stop - stop, piece.stop
        run.ids[count], run.slots[count], run.own_bounds[count + 1] = piece.group, walk.at, n
        walk.at, count = walk.at + 1, count + 1
    list_entries(order, run.places + n, start, stop)
    run.count = count
    look_up_rows(self, run, n)
    return count


cdef inline void add_vectors(
    const Pool* self, const Run* run, const char* src, double* cells, Py_ssize_t width, int vectors,
    Py_ssize_t lanes, int kind, int form,
) noexcept nogil:
    """``lanes`` is less than 8 only for a single vector, which then overruns its cells."""
    cdef vec8 sums[VECTORS]
    cdef vec8 terms
    cdef const char* row
    cdef Py_ssize_t p, j, k, step = 8 * item_size(kind), pitch = self.pitch
    cdef Py_ssize_t ahead = max(<Py_ssize_t>AHEAD, 4 * pitch)
    for p in range(run.count):
        for k in range(vectors):
            sums[k] = vec8_zero()
        for j in range(run.bounds[p], run.bounds[p + 1]):
            row = src + (j * pitch if form == STRETCHES else run.places[j])
            if form != STRETCHES:
                ahead = run.places[j + (ROWS_AHEAD if vectors <= 2 else ROWS_AHEAD // 2)]
                ahead -= run.places[j]
                prefetch(row, ahead + vectors * step - 1)  # also unused lanes: see `widen`
            for k in range(vectors):
                if k * step % LINE == 0:
                    prefetch(row, ahead + k * step)
                terms = vec8_load(row + k * step, lanes, kind)
                if form == WEIGHED_ROWS:
                    terms = vec8_multiply(terms, vec8_splat(run.weights[j]))
                sums[k] = vec8_add(sums[k], terms, FLOAT64)
        for k in range(vectors):
            vec8_store(cells + p * width + 8 * k, sums[k], 8, FLOAT64)


cdef inline void add_block_as(
    const Pool* self, const Run* run, const char* src, double* cells, Py_ssize_t width, int kind,
    int form,
) noexcept nogil:
    cdef Py_ssize_t at = width & -8, size = item_size(kind)
    if width & 7:  # first, since it overruns
        add_vectors(self, run, src + at * size, cells + at, width, 1, width & 7, kind, form)
    if width == BLOCK:
        add_vectors(self, run, src, cells, width, VECTORS, 8, kind, form)
    if width & 32:
        add_vectors(self, run, src, cells, width, 4, 8, kind, form)
    if width & 16:
        at = width & 32
        add_vectors(self, run, src + at * size, cells + at, width, 2, 8, kind, form)
    if width & 8:
        at = width & 48
        add_vectors(self, run, src + at * size, cells + at, width, 1, 8, kind, form)


cdef inline void add_block_of(
    const Pool* self, const Run* run, const char* src, double* cells, Py_ssize_t width, int kind
) noexcept nogil:
    if self.form == STRETCHES:
        add_block_as(self, run, src, cells, width, kind, STRETCHES)
    elif self.form == ROWS:
        add_block_as(self, run, src, cells, width, kind, ROWS)
    else:
        add_block_as(self, run, src, cells, width, kind, WEIGHED_ROWS)


cdef void add_block(
    const Pool* self, const Run* run, const char* src, double* cells, Py_ssize_t width
) noexcept nogil:
    if self.src_kind == FLOAT32:
        add_block_of(self, run, src, cells, width, FLOAT32)
    elif self.src_kind == FLOAT64:
        add_block_of(self, run, src, cells, width, FLOAT64)
    elif self.src_kind == FLOAT16:
        add_block_of(self, run, src, cells, width, FLOAT16)
    else:
        add_block_of(self, run, src, cells, width, BFLOAT16)


cdef void load_row(
    double* dst, const char* src, Py_ssize_t n, int kind, Py_ssize_t ahead
) noexcept nogil:
    widen_reals(dst, src, n, kind, ahead)


cdef void load_operand(
    const Pool* self, double* dst, Py_ssize_t group, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t size = item_size(self.operand_kind), row = self.inner * size
    load_row(dst, self.operand + group * row + column * size, width, self.operand_kind, 4 * row)


cdef void compare_block(
    const Pool* self, const Run* run, const char* src, int64_t* cells, Py_ssize_t width
) noexcept nogil:
    """A piece gets a row of the largest keys, and a row that counts their ties."""
    cdef double values[BLOCK + 8]
    cdef double weight, zero = -0.0 if self.mode == MAX else 0.0
    cdef int64_t key
    cdef Py_ssize_t p, j, i, ahead
    for p in range(run.count):
        for i in range(width):
            cells[i] = no_key()
        for j in range(run.bounds[p], run.bounds[p + 1]):
            weight, ahead = run.weights[j].real, run.places[j + ROWS_AHEAD // 2] - run.places[j]
            load_row(values, src + run.places[j], width, self.src_kind, ahead)
            if self.mode == MAX:
                for i in range(width):
                    cells[i] = max(cells[i], key_of(weight * values[i] + zero))
                continue
            for i in range(width):
                key = key_of(weight * values[i] + zero)
                update_cell(cells + i, cells + width + i, &key, KEEP_AND_COUNT)
        cells += self.words * width


cdef void add_shares(
    const Pool* self, const Run* run, const char* src, double* cells, Py_ssize_t column,
    Py_ssize_t width,
) noexcept nogil:
    cdef double own[BLOCK + 8]
    cdef double weight, term
    cdef const int64_t* keys
    cdef const double* shares
    cdef Py_ssize_t p, j, i, ahead
    for p in range(run.count):
        for i in range(width):
            cells[i] = 0
        if run.bounds[p] < run.bounds[p + 1]:
            load_operand(self, own, run.ids[p], column, width)
        for j in range(run.bounds[p], run.bounds[p + 1]):
            weight, keys = run.weights[j].real, <const int64_t*>(src + run.places[j])
            shares = <const double*>keys + self.inner
            ahead = run.places[j + ROWS_AHEAD // 4] - run.places[j]
            for i in range(0, width, 8):
                prefetch(keys + i, ahead)
                prefetch(shares + i, ahead)
            for i in range(width):
                term = weight * shares[i]
                cells[i] += term if key_of(weight * own[i] + 0.0) == keys[i] else 0.0
        cells += width


cdef void merge_later(
    const Pool* self, double* cells, Py_ssize_t group, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i, _, inner = self.inner, step = self.words * inner
    cdef const double* later = self.partials + first_later_slot(&self.groups, group) * step + column
    cdef int64_t* keys = <int64_t*>cells
    cdef const int64_t* others
    cdef int64_t key
    for _ in range(later_pieces(&self.groups, group)):
        others = <const int64_t*>later
        if self.mode == LEAD:
            for i in range(width):
                key = max(keys[i], others[i])
                keys[width + i] = keys[width + i] if keys[i] == key else 0
                keys[width + i] += others[inner + i] if others[i] == key else 0
                keys[i] = key
        elif self.mode == MAX:
            for i in range(width):
                keys[i] = max(keys[i], others[i])
        else:
            for i in range(width):
                cells[i] += later[i]
        later += step


cdef double add_in_order(const Pool* self, Py_ssize_t group, Py_ssize_t column) noexcept nogil:
    """For a sum whose pieces may have overflowed where this does not."""
    cdef double weight, own = 0, total = 0
    cdef Py_ssize_t i, entry, row
    cdef const char* src
    if self.mode == TIED:
        own = load_real(self.operand, group * self.inner + column, self.operand_kind)
    for i in range(self.groups.bounds[group], self.groups.bounds[group + 1]):
        entry = position_at(self.groups.order, i)
        row = position_at(self.rows, entry)
        src = self.src + row * self.pitch
        weight = 1 if self.weights == NULL else load_real(self.weights, entry, self.weights_kind)
        if self.divisors != NULL and self.mode != MEAN:
            weight /= self.divisors[row]
        if self.mode != TIED and row != self.skipped_row:
            total += weight * load_real(src, column, self.src_kind)
        elif self.mode == TIED and key_of(weight * own + 0.0) == (<const int64_t*>src)[column]:
            total += weight * (<const double*>src)[self.inner + column]
    return total


cdef void put_leads(
    const Pool* self, const int64_t* cells, Py_ssize_t group, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef double grads[BLOCK + 8]
    cdef int64_t* keys = <int64_t*>self.dst + 2 * group * self.inner + column
    cdef Py_ssize_t i
    load_operand(self, grads, group, column, width)
    for i in range(width):
        keys[i] = cells[i]
        (<double*>keys)[self.inner + i] = grads[i] / count_of(cells[width + i])


cdef void finish_block(
    const Pool* self, const Run* run, double* cells, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t p, i, group, first = run.ids[0], size = item_size(self.dst_kind)
    cdef const int64_t* bounds = self.groups.bounds
    cdef double* own
    cdef double count
    cdef bint may_overflow = self.dst_kind == FLOAT64 and self.mode != MAX and self.mode != LEAD
    cdef int64_t key
    for p in range(run.count if self.form != STRETCHES or self.mode == MEAN else 0):
        group, own = first + p, cells + p * self.words * width
        count = bounds[group + 1] - bounds[group]
        if count > self.groups.piece and group != self.skipped_group:
            merge_later(self, own, group, column, width)
            for i in range(width if may_overflow else 0):
                if not isfinite(own[i]):
                    own[i] = add_in_order(self, group, column + i)
        if self.mode == LEAD:
            put_leads(self, <int64_t*>own, group, column, width)
        elif self.mode == MEAN:
            count = max(count if self.divisors == NULL else self.divisors[group], 1.0)
            for i in range(width):
                own[i] /= count
    if self.mode == LEAD:
        return
    for i in range(run.count * width if self.mode == MAX else 0):
        key = (<int64_t*>cells)[i]
        cells[i] = 0 if key == no_key() else value_of(key, MAXIMUM)
    cdef Py_ssize_t rows = run.count if width == self.inner else 1, step = self.inner * size
    cdef char* dst = self.dst + (run.outer * self.groups.length + first) * step + column * size
    for p in range(run.count // rows):
        narrow_reals(
            dst + p * step, cells + p * width, rows * width, self.dst_kind, AHEAD,
            self.stream and width == self.inner,
        )


cdef void keep_block(
    const Pool* self, const Run* run, const double* cells, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t p, word, i
    cdef int64_t* partial
    for p in range(run.count):
        for word in range(self.words):
            partial = <int64_t*>self.partials + (run.slots[p] * self.words + word) * self.inner
            for i in range(width):
                partial[column + i] = (<const int64_t*>cells)[(p * self.words + word) * width + i]


cdef void pool_units(
    const Pool* self, bint is_later, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Run run
    cdef Walk walk
    cdef double cells[CELLS + 8]
    cdef const char* src
    cdef Py_ssize_t column, width
    while start < stop:
        walk = open_walk(&self.groups, is_later, &start, stop)
        while take_run(self, &walk, &run):
            column = 0
            while column < self.inner:
                width = min(self.inner - column, <Py_ssize_t>BLOCK)
                src = self.src + walk.outer * self.slab + column * item_size(self.src_kind)
                if self.mode == SUM or self.mode == MEAN:
                    add_block(self, &run, src, cells, width)
                elif self.mode == TIED:
                    add_shares(self, &run, src, cells, column, width)
                else:
                    compare_block(self, &run, src, <int64_t*>cells, width)
                if is_later:
                    keep_block(self, &run, cells, column, width)
                else:
                    finish_block(self, &run, cells, column, width)
                column += BLOCK


cdef void run_pass(const Pool* self, bint is_later, Py_ssize_t outer, int threads) noexcept nogil:
    cdef Team team
    cdef int thread
    cdef Py_ssize_t units = outer * units_of(&self.groups, is_later)
    if open_team(&team, units, threads):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_range(&team, thread):
                pool_units(self, is_later, team.work[thread].start, team.work[thread].stop)
    else:
        pool_units(self, is_later, 0, units)
    close_team(&team)


cdef int pool(
    Array src, Array dst, const int64_t[::1] bounds, Array order, int mode, Array rows,
    Array weights, Array divisors, Array operand, Py_ssize_t skipped_row, Py_ssize_t skipped_group,
    bint stream,
) except -1:
    """``src`` is ``(outer, length, inner)``, and only without ``rows`` is ``outer`` more than 1."""
    cdef Pool plan
    cdef bint is_weighed = weights.data or (divisors.data and mode != MEAN) or mode >= MAX
    plan.mode, plan.words, plan.stream = mode, 2 if mode == LEAD else 1, stream
    plan.form = STRETCHES if rows.data == NULL else WEIGHED_ROWS if is_weighed else ROWS
    plan.groups, plan.rows = open_groups(bounds, order, rows.data != NULL), open_positions(rows)
    plan.src, plan.src_kind = src.data, real_kind(src)
    plan.dst, plan.dst_kind = dst.data, real_kind(dst)
    plan.weights, plan.weights_kind = weights.data, real_kind(weights)
    plan.operand, plan.operand_kind = operand.data, real_kind(operand)
    plan.divisors, plan.slab, plan.pitch = <double*>divisors.data, src.strides[0], src.strides[1]
    plan.inner = dst.shape[dst.rank - 1] * dst.item_size // item_size(plan.dst_kind)
    plan.skipped_row, plan.skipped_group = skipped_row, skipped_group
    cdef Py_ssize_t outer = src.shape[0], work = outer * units_of(&plan.groups, False)
    cdef int threads = threads_for(WIDE_BYTES * <double>work * (plan.inner + 2))
    if plan.groups.slots > 1:
        partials = new_doubles(plan.groups.slots * plan.words * plan.inner)
        plan.partials = <double*>address(partials)
    with nogil:
        if plan.groups.slots > 1:
            run_pass(&plan, True, 1, threads)
        run_pass(&plan, False, outer, threads)
    return 0


cdef object enter(const Argument* a, const void* typed):
    pool(
        a[0].array, a[1].array, vector(a[2].array, <int64_t*>NULL), a[3].array, a[4].number,
        a[5].array, a[6].array, a[7].array, a[8].array, a[9].number, a[10].number, a[11].number,
    )


POOL = kernel(<void*>enter)
