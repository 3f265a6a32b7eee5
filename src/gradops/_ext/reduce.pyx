"""Sums over any axes, in an order that depends on the shape alone, never on threads or SIMD level.

The last axes are taken as ``(rows, width, length)``: summed, kept, summed. They are cut into
*runs* of consecutive elements, each of which adds into a tile of wide sums. Where there are too
few tiles to share out, the runs of each are cut into *chunks*, whose sums are reduced in turn.

A short ``length`` is a *slab*, which may itself be rows of ``depth`` kept columns.
"""

from cython.parallel cimport threadid
from libc.stdint cimport int64_t, uint64_t

from gradops._ext.bytes cimport AHEAD, prefetch
from gradops._ext.cache cimport new_doubles
from gradops._ext.lanes cimport (
    FLOAT64, INT64, fill_wide, is_float, item_size, kind_of, lanes_divide, lanes_load, lanes_store,
    lanes_zero, load_wide, narrow, number, store_wide, wide, wide_kind, widen,
)
from gradops._ext.ndarray cimport address
from gradops._ext.packing cimport Strided, open_strided, pack_range
from gradops._ext.parallel cimport WIDE_BYTES, Work, share_out, threads_for
from gradops._ext.selection cimport (
    STAGE_SLACK, Selection, Walk, open_selection, spread_items, start_walk,
)
from gradops._ext.tasks cimport (
    Axis, Cursor, Grid, add_axis, advance, align_to_line, ceil_div, clear_grid, round_up, seek,
    share,
)
from gradops._ext.terms cimport (
    LARGEST_SLAB, SHORTEST_ROW, SLAB_TERMS, WIDE_ROW, accumulator, add_columns, add_rows,
    add_wide_slabs,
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


cdef int plan_summation(Summation* self, tuple shape, tuple kept, bint staged) except -1:
    """The terms of a ``staged`` run are prepared in cache first, so they must be consecutive."""
    cdef Grid axes  # merged; a summed axis has a dst_step of 0
    cdef Py_ssize_t k, n, src_step = 1, dst_step = 1
    cdef bint summed
    clear_grid(&axes)
    add_axis(&axes, 1, 1, 0)
    for k in range(len(shape) - 1, -1, -1):
        n = shape[k]
        summed = <Py_ssize_t>kept[k] == 1
        if n == 1 or summed == (axes.axes[axes.rank - 1].dst_step == 0):
            axes.axes[axes.rank - 1].length *= n
        else:
            add_axis(&axes, n, src_step, 0 if summed else dst_step)
        src_step *= n
        dst_step *= 1 if summed else n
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
    return 0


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
        store_wide(sums + i, lanes_divide(load_wide(sums + i, FLOAT64), divisor), FLOAT64)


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
        fill_wide(sums, lanes_zero(), width * self.depth, INT64)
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
    cdef Py_ssize_t chunks = self.chunks
    cdef int threads = self.threads
    if chunks == 1:
        share_out(<Work>reduce_units[number], self, src, self.tiles.size, threads)
        return 0

    partial_sums = new_doubles(chunks * self.outputs + 8)
    cdef char* dst = self.dst
    cdef int dst_kind = self.dst_kind
    cdef double divisor = self.divisor
    self.dst, self.dst_kind, self.divisor = address(partial_sums), wide_kind(dst_kind), 1
    share_out(<Work>reduce_units[number], self, src, self.tiles.size * chunks, threads)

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


def reduce(
    const number[::1] src, tuple shape, tuple kept, dst, bint widens, bint floating,
    bint is_unsigned, double divisor, masked, strided,
):
    """Sum ``src`` from ``shape`` down to ``kept``.

    ``dst`` has the type of ``src``, or if it ``widens`` is 8 bytes wide and maybe ``floating``.
    With ``masked``, a selection and its dense array, the terms are that array spread out. With
    a ``strided`` array they are its items, and ``src`` only gives their type.
    """
    cdef Summation plan
    cdef Selection selection
    cdef Strided items
    cdef bint converts = floating and not is_float(kind_of(&src[0]))
    plan_summation(&plan, shape, kept, converts or masked is not None)
    plan.dst, plan.divisor, plan.is_unsigned = address(dst), divisor, is_unsigned
    plan.dst_kind = (FLOAT64 if floating else INT64) if widens else kind_of(&src[0])
    plan.selection, plan.strided = NULL, NULL
    # Long rows that are read where they are add up as fast as they would be copied.
    cdef bint is_plain = masked is None and strided is None and not has_slabs(&plan)
    cdef double term_bytes = max(sizeof(float), sizeof(number)) if is_plain else 2 * WIDE_BYTES
    plan.threads = threads_for(plan.terms * term_bytes)
    if masked is not None:
        open_selection(&selection, masked[0], masked[0][2], masked[1])
        plan.selection, plan.parts = &selection, selection.item_size // sizeof(number)
    elif strided is not None:
        open_strided(&items, strided)
        plan.strided, plan.parts = &items, items.size // sizeof(number)
        plan.run_bytes = round_up(min(plan.terms, <Py_ssize_t>STREAMED_RUN) * sizeof(number), 64)
        packed_runs = new_doubles(plan.threads * plan.run_bytes // 8)
        plan.packed_runs = address(packed_runs)
    run_summation(&plan, &src[0])


cdef struct Division:
    void* dst
    double divisor


cdef void divide_range(
    const Division* self, const number* src, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef number* dst = <number*>self.dst
    cdef double divisor = self.divisor
    cdef int kind = kind_of(src)
    cdef Py_ssize_t i, n
    if is_float(kind):
        for i in range(start, stop, 8):
            n = min(stop - i, 8)
            prefetch(src + i, AHEAD)
            lanes_store(dst + i, lanes_divide(lanes_load(src + i, n, kind), divisor), n, kind)


def divide(const number[::1] src, dst, double divisor):
    """For floating types."""
    cdef Division plan = Division(address(dst), divisor)
    cdef int threads = threads_for(2 * WIDE_BYTES * src.shape[0])
    share_out(<Work>divide_range[number], &plan, &src[0], src.shape[0], threads)
