"""Sums over any axes, in an order that depends on the shape alone, never on threads or SIMD level.

The last axes are taken as ``(rows, width, length)``: summed, kept, summed. They are cut into
*runs* of consecutive elements, each of which adds into a tile of wide sums. Where there are too
few tiles to share out, the runs of each are cut into *chunks*, whose sums are reduced in turn.

A short ``length`` is a *slab*, which may itself be rows of ``depth`` kept columns.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint64_t

from gradops._ext.common.array cimport Argument, Array, address, distinct_items, kernel, vector
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.grid cimport (
    Axis, Cursor, Grid, add_axis, advance, align_to_line, ceil_div, clear_grid, round_up, seek,
    share,
)
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.copy.packing cimport Strided, open_strided, pack_range
from gradops._ext.mask.selection cimport (
    STAGE_SLACK, Selection, Walk, open_selection, spread_items, start_walk,
)
from gradops._ext.reduce.sum_kernels cimport (
    LARGEST_SLAB, SHORTEST_ROW, SLAB_TERMS, WIDE_ROW, accumulator, add_columns, add_rows,
    add_wide_slabs,
)
from gradops._ext.simd.bytes cimport AHEAD, prefetch
from gradops._ext.simd.vec8 cimport (
    FLOAT64, INT64, fill_wide, is_float, item_size, kind_of, load_wide, narrow, number, store_wide,
    vec8_divide, vec8_load, vec8_store, vec8_zero, wide, wide_kind, widen,
)


cdef enum:
    RUN = 2048  # elements; a tile's sums then fill half of the first-level cache
    STREAMED_RUN = 1 << 15  # elements that are read where they are, as several streams
    CHUNK_ELEMENTS = STREAMED_RUN  # the least that is worth partial sums of its own
    CHUNK_TERMS = 128  # likewise, to each of those sums
    ENOUGH_TASKS = 1024  # for any number of cores
    MOST_PARTIAL_SUMS = 1 << 17


cdef struct Summation:
    Grid tiles  # the first axis steps along width
    Grid runs  # the first axis steps along length, the second along rows
    Py_ssize_t rows, width, length, depth
    Py_ssize_t run_rows, run_width, run_length
    Py_ssize_t chunks
    Py_ssize_t terms, outputs
    int threads
    char* dst
    int dst_kind
    double divisor
    bint is_unsigned
    const Selection* selection  # if not NULL, the terms are its dense array, spread out
    const Strided* strided  # if not NULL, the terms are its items...
    char* packed_runs  # ...and each thread packs a run of them here
    Py_ssize_t run_bytes
    Py_ssize_t parts  # reals to an item of either

cdef struct RunWalk:
    Walk walk
    Py_ssize_t mask_start, dense_start  # of the last run, in bytes


cdef void plan_summation(Summation* self, Array sums, bint staged) noexcept:
    """The terms of a ``staged`` run are prepared in cache first, so they must be consecutive."""
    cdef Grid axes  # the first is summed, which is to have a dst_step of 0
    cdef Py_ssize_t k, src_step = 1, dst_step = distinct_items(sums)
    clear_grid(&axes)
    if sums.strides[sums.rank - 1]:
        add_axis(&axes, 1, 1, 0)
    for k in reversed(range(sums.rank)):
        add_axis(&axes, sums.shape[k], src_step, sums.strides[k] // sums.item_size)
        src_step *= sums.shape[k]
    self.terms, self.outputs, self.depth = src_step, dst_step, 1
    cdef int first = 0
    if axes.rank > 3 and axes.axes[0].length == 1 and axes.axes[3].src_step <= LARGEST_SLAB:
        first, self.depth = 2, axes.axes[1].length
    self.length = axes.axes[first].length * self.depth
    self.width = axes.axes[first + 1].length if axes.rank > first + 1 else 1
    self.rows = axes.axes[first + 2].length if axes.rank > first + 2 else 1
    cdef Py_ssize_t row = self.width * self.length
    # Narrow rows are passed over once for each vector of columns, so their runs must stay in cache.
    cdef bint is_narrow = self.length == 1 and 8 < self.width < WIDE_ROW
    cdef Py_ssize_t run = RUN if staged or is_narrow else STREAMED_RUN
    self.run_length = min(self.length, run)
    self.run_width = min(self.width, min(RUN // self.depth, run // self.run_length))
    run //= row if staged or self.length > 1 else self.run_width
    self.run_rows = min(self.rows, max(1, run))

    clear_grid(&self.tiles)
    clear_grid(&self.runs)
    add_axis(
        &self.tiles, ceil_div(self.width, self.run_width), self.run_width * self.length,
        self.run_width * self.depth,
    )
    add_axis(&self.runs, ceil_div(self.length, self.run_length), self.run_length, 0)
    add_axis(&self.runs, ceil_div(self.rows, self.run_rows), self.run_rows * row, 0)
    for k in range(first + 3, axes.rank):
        add_axis(
            &self.tiles if axes.axes[k].dst_step else &self.runs,
            axes.axes[k].length, axes.axes[k].src_step, axes.axes[k].dst_step,
        )
    self.chunks = 1
    if src_step >= 2 * CHUNK_ELEMENTS:
        self.chunks = max(1, min(
            src_step // self.tiles.size // CHUNK_ELEMENTS,
            src_step // self.outputs // CHUNK_TERMS, self.runs.size,
            ceil_div(ENOUGH_TASKS, self.tiles.size),
            MOST_PARTIAL_SUMS // self.outputs,
        ))


cdef inline bint has_slabs(const Summation* self) noexcept nogil:
    return self.depth > 1 or 1 < self.length < SHORTEST_ROW


cdef void add_slabs(
    const Summation* self, wide* sums, const wide* terms, Py_ssize_t count, bint are_floats
) noexcept nogil:
    if are_floats:
        add_wide_slabs(sums, <const double*>terms, count, self.length, self.depth)
    else:
        add_wide_slabs(sums, <const uint64_t*>terms, count, self.length, self.depth)


cdef void add_run(
    const Summation* self, wide* sums, const number* src, Axis rows, Py_ssize_t width,
    Py_ssize_t length, Py_ssize_t ahead,
) noexcept nogil:
    cdef wide memory[SLAB_TERMS + 16]
    cdef wide* terms = <wide*>align_to_line(memory)
    cdef Py_ssize_t _, i, count
    cdef int kind = kind_of(src)
    if self.length == 1:
        add_columns(sums, src, rows.length, rows.src_step, width, ahead)
        return
    for _ in range(rows.length):
        if not has_slabs(self):
            add_rows(sums, src, width, length)
        else:
            i = 0
            while i < width:
                count = min(width - i, SLAB_TERMS // length & -4)
                widen(terms, src + i * length, count * length, kind, AHEAD, False)
                add_slabs(self, sums + i * self.depth, terms, count, is_float(kind))
                i += count
        src += rows.src_step


cdef void integers_to_reals(
    wide* dst, const number* src, Py_ssize_t n, bint is_unsigned, Py_ssize_t ahead
) noexcept nogil:
    cdef Py_ssize_t i
    widen(dst, src, n, kind_of(src), ahead, False)
    if is_unsigned:
        for i in range(n):
            dst[i].real = <double><uint64_t>dst[i].integer
    else:
        for i in range(n):
            dst[i].real = <double><int64_t>dst[i].integer


cdef inline void divide_wide(wide* sums, Py_ssize_t n, double divisor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(0, n, 8):
        store_wide(sums + i, vec8_divide(load_wide(sums + i, FLOAT64), divisor), FLOAT64)


cdef void store_sums(
    const Summation* self, const number* src, Py_ssize_t at, wide* sums, Py_ssize_t n
) noexcept nogil:
    cdef char* dst = self.dst + at * item_size(self.dst_kind)
    if self.divisor != 1:
        divide_wide(sums, n, self.divisor)
    if self.dst_kind == kind_of(src):
        narrow(dst, sums, n, kind_of(src), AHEAD)
    else:  # 64 bits wide, so these are the result's own bits
        narrow(dst, sums, n, INT64, AHEAD)


cdef void reduce_tiles(
    const Summation* self, const number* src, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t chunk
) noexcept nogil:
    cdef wide memory[2 * RUN + 16 + (STAGE_SLACK >> 3)]
    cdef wide* sums = <wide*>align_to_line(memory)
    cdef wide* stage = sums + RUN + 8
    cdef Py_ssize_t first_run = share(self.runs.size, chunk, self.chunks)
    cdef Py_ssize_t runs = share(self.runs.size, chunk + 1, self.chunks) - first_run
    cdef Py_ssize_t _tile, _run, at, width, length, count
    cdef Axis rows
    cdef Py_ssize_t ahead = 2 * AHEAD
    if self.run_length == self.length and self.rows > self.run_rows:  # this tile of the next rows
        ahead = max(ahead, self.run_rows * self.width * self.length * <Py_ssize_t>sizeof(number))
    cdef const number* terms
    cdef Cursor tile, run
    cdef RunWalk run_walk
    run_walk.walk.position = run_walk.mask_start = -1
    seek(&tile, &self.tiles, start)
    seek(&run, &self.runs, first_run)
    for _tile in range(start, stop):
        width = min(self.run_width, self.width - tile.index[0] * self.run_width)
        fill_wide(sums, vec8_zero(), width * self.depth, INT64)
        for _run in range(runs):
            length = min(self.run_length, self.length - run.index[0] * self.run_length)
            rows.length = min(self.run_rows, self.rows - run.index[1] * self.run_rows)
            rows.src_step = self.width * self.length
            at, count = tile.src + run.src, rows.length * width * length
            if self.selection != NULL:
                spread_run(self.selection, &run_walk, stage, at, count, self.parts)
                terms = <const number*>stage
            elif self.strided != NULL:
                terms = <const number*>pack_run(self, at, rows, width * length)
                rows.src_step = width * length
            else:
                terms = src + at
            if not is_float(kind_of(src)) and is_float(self.dst_kind):
                integers_to_reals(stage, terms, count, self.is_unsigned, ahead)
                add_run(self, sums, <const double*>stage, rows, width, length, 0)
            else:
                add_run(self, sums, terms, rows, width, length, ahead)
            advance(&run, &self.runs)
        store_sums(self, src, chunk * self.outputs + tile.dst, sums, width * self.depth)
        advance(&tile, &self.tiles)


cdef char* pack_run(
    const Summation* self, Py_ssize_t at, Axis rows, Py_ssize_t count
) noexcept nogil:
    """``count`` terms of each row."""
    # A thread that works alone may have any number, in some other library's team.
    cdef char* packed = self.packed_runs + threadid() % self.threads * self.run_bytes
    cdef Py_ssize_t row, shift = self.parts - 1
    if count == rows.src_step:
        rows.length, count = 1, rows.length * count
    for row in range(rows.length):
        pack_range(
            self.strided, packed + row * (count >> shift) * self.strided.size,
            (at + row * rows.src_step) >> shift, count >> shift,
        )
    return packed


cdef void spread_run(
    const Selection* selection, RunWalk* self, wide* stage, Py_ssize_t at, Py_ssize_t count,
    Py_ssize_t parts,
) noexcept nogil:
    """Not inlined, or every number type would get its own copy."""
    cdef Walk* walk = &self.walk
    cdef Py_ssize_t mask_start, dense_start
    if walk.position != at >> (parts - 1):
        start_walk(selection, walk, at >> (parts - 1))
        mask_start, dense_start = walk.row.src + walk.column, walk.rank * selection.item_size
        if self.mask_start >= 0:  # the next jump is likely to be as long as this one
            walk.mask_ahead = mask_start - self.mask_start
            walk.items_ahead = dense_start - self.dense_start
        self.mask_start, self.dense_start = mask_start, dense_start
    spread_items(selection, walk, <char*>stage, count >> (parts - 1), False)


cdef void reduce_units(
    const Summation* self, const number* src, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A unit is one chunk of one tile."""
    cdef Py_ssize_t unit, tiles = self.tiles.size
    if self.chunks == 1:
        reduce_tiles(self, src, start, stop, 0)
    else:
        for unit in range(start, stop):
            reduce_tiles(self, src, unit % tiles, unit % tiles + 1, unit // tiles)


cdef int run_summation(Summation* self, const number* src) except -1:
    cdef Team team
    cdef Py_ssize_t chunks = self.chunks, units = self.tiles.size * chunks
    cdef char* dst = self.dst
    cdef int thread, dst_kind = self.dst_kind
    cdef double divisor = self.divisor
    if chunks > 1:
        partial_sums = new_doubles(chunks * self.outputs + 8)
        self.dst, self.dst_kind, self.divisor = address(partial_sums), wide_kind(dst_kind), 1
    with nogil:
        if open_team(&team, units, self.threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    reduce_units(self, src, team.work[thread].start, team.work[thread].stop)
        else:
            reduce_units(self, src, 0, units)
        close_team(&team)
    if chunks == 1:
        return 0

    cdef wide* sums = <wide*>self.dst
    cdef Py_ssize_t outputs = self.outputs
    with nogil:
        if is_float(dst_kind):
            fold_chunks(<double*>sums, chunks, outputs)
        else:
            fold_chunks(<uint64_t*>sums, chunks, outputs)
        self.dst, self.dst_kind, self.divisor = dst, dst_kind, divisor
        store_sums(self, src, 0, sums, outputs)
    return 0


cdef void fold_chunks(accumulator* sums, Py_ssize_t chunks, Py_ssize_t outputs) noexcept nogil:
    """Add all rows into the first, pairwise."""
    cdef Py_ssize_t i, half
    while chunks > 1:
        half = chunks // 2
        chunks -= half
        for i in range(half * outputs):
            sums[i] += sums[chunks * outputs + i]


cdef int reduce(
    const number[::1] src, Array sums, bint widens, bint is_unsigned, double divisor,
    Array strided, Array mask, const int64_t[::1] counts, Array dense,
) except -1:
    """``sums`` is the result, broadcast to the shape of the terms.

    It has the type of ``src``, or if it ``widens`` is 8 bytes wide. With a ``strided`` array the
    terms are its items, and with a ``mask`` they are ``dense`` spread out. ``src`` is then empty.
    """
    cdef Summation plan
    cdef Selection selection
    cdef Strided items
    cdef bint converts = widens and sums.code == c"d" and not is_float(kind_of(&src[0]))
    plan_summation(&plan, sums, converts or mask.data != NULL)
    plan.dst, plan.divisor, plan.is_unsigned = sums.data, divisor, is_unsigned
    plan.dst_kind = (FLOAT64 if sums.code == c"d" else INT64) if widens else kind_of(&src[0])
    plan.selection, plan.strided = NULL, NULL
    # Long rows that are read where they are add up as fast as they would be copied.
    cdef bint is_plain = src.shape[0] and not has_slabs(&plan)
    cdef double term_bytes = max(sizeof(float), sizeof(number)) if is_plain else 2 * WIDE_BYTES
    plan.threads = threads_for(plan.terms * term_bytes)
    if mask.data != NULL:
        open_selection(&selection, mask, counts, mask, dense)
        plan.selection, plan.parts = &selection, selection.item_size // sizeof(number)
    elif strided.data != NULL:
        open_strided(&items, strided)
        plan.strided, plan.parts = &items, items.size // sizeof(number)
        plan.run_bytes = round_up(min(plan.terms, <Py_ssize_t>STREAMED_RUN) * sizeof(number), 64)
        packed_runs = new_doubles(plan.threads * plan.run_bytes // 8)
        plan.packed_runs = address(packed_runs)
    return run_summation(&plan, &src[0])


cdef void divide_range(
    const number* src, number* dst, double divisor, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef int kind = kind_of(src)
    cdef Py_ssize_t i, n
    if is_float(kind):
        for i in range(start, stop, 8):
            n = min(stop - i, 8)
            prefetch(src + i, AHEAD)
            vec8_store(dst + i, vec8_divide(vec8_load(src + i, n, kind), divisor), n, kind)


cdef void divide(const number[::1] src, number[::1] dst, double divisor) noexcept:
    """For floating types."""
    cdef Team team
    cdef int thread, threads = threads_for(2 * WIDE_BYTES * src.shape[0])
    with nogil:
        if open_team(&team, src.shape[0], threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    divide_range(
                        &src[0], &dst[0], divisor, team.work[thread].start, team.work[thread].stop
                    )
        else:
            divide_range(&src[0], &dst[0], divisor, 0, src.shape[0])
        close_team(&team)


cdef object enter_reduce(const Argument* a, const number* typed):
    reduce(
        vector(a[0].array, typed), a[1].array, a[2].number, a[3].number, a[4].number, a[5].array,
        a[6].array, vector(a[7].array, <int64_t*>NULL), a[8].array,
    )


cdef object enter_divide(const Argument* a, const number* typed):
    divide(vector(a[0].array, typed), vector(a[1].array, typed), a[2].number)


def reduce_for(const number[::1] specimen):
    return kernel(<void*>enter_reduce[number])


def divide_for(const number[::1] specimen):
    return kernel(<void*>enter_divide[number])
