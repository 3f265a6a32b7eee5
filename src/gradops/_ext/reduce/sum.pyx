"""Sums along the middle axis of ``(outer, length, inner)``, in the order of docs/numerics.md.

The terms are dealt out in turn to 1, 8 or 32 *chains*, until those have 32 each and make a *chunk*.
A chain is added up in order, and neighbouring chains are then added pairwise. So any aligned power
of two of chunks can be a *part* for a thread, whatever their number.
"""

from cython.parallel cimport prange
from libc.math cimport NAN, isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from gradops._ext.common.array cimport Argument, Array, address, kernel, vector
from gradops._ext.common.cache cimport reserved_bytes
from gradops._ext.common.grid cimport TASKS_PER_THREAD, align_to_line, ceil_div, round_up
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.copy.packing cimport open_strided
from gradops._ext.mask.selection cimport STAGE_SLACK, Selection, open_selection
from gradops._ext.reduce.sum_kernels cimport (
    CHAIN, CHUNK, FEW_CHAINS, MANY_CHAINS, SHORT_AXIS, SLAB_TERMS, STREAM_AHEAD, Block, add_chains,
    add_lines, add_short_axis, add_wide_slabs,
)
from gradops._ext.reduce.terms cimport (
    FROM_SIGNED, FROM_UNSIGNED, NONE, SHRINKING, Stage, Terms, fetch,
)
from gradops._ext.simd.bytes cimport AHEAD, prefetch
from gradops._ext.simd.vec8 cimport (
    BFLOAT16, BOOL, FLOAT64, INT8, INT16, INT32, INT64, is_float, item_size, kind_of, load_wide,
    narrow, narrow_reals, number, store_wide, vec8_add, vec8_divide, vec8_group_totals, vec8_load,
    vec8_store, vec8_zero, wide, wide_add, wide_kind, widen, widen_reals,
)


cdef enum:
    TILE = 1024  # sums; a few rows of them fit in the first-level cache
    NARROWEST_TILE = 256
    BATCH = 1 << 15  # terms that a kernel takes at a time, where it can choose
    NARROW = 32  # the most columns of which a whole chunk is such a batch
    LITTLE_SCRATCH = 1024  # wide values that are had on the stack

# Where a float64 sum is not finite, it is taken again with smaller terms.
cdef enum:
    WATCHED = 1  # it returns whether any is not
    SHRINKS = 2
    MENDS = 4  # it puts the others right

cdef enum Method:
    SLABS  # one chain, of a few columns
    CHAINS  # a chain at a time
    SHORT  # eight at once
    LINES  # one column
    CHUNKS  # a few columns: a chunk is a matrix with a chain in each column


# ``how`` is the chains of each line, or else whether the sums are new.
ctypedef void (*Adder)(
    wide* sums, const void* terms, const Block* block, Method method, Py_ssize_t how
) noexcept nogil

cdef struct Summation:
    Terms terms
    Adder add
    Method method
    Py_ssize_t outer, length, inner
    Py_ssize_t interleaved
    # A unit of work is ``count`` outer indices, ``width`` columns, and ``part_rows``.
    Py_ssize_t count, width, part_rows
    Py_ssize_t tiles, batches, parts
    Py_ssize_t piece_rows  # what leaves one row of sums: a chain's chunk, a chunk, or several
    Py_ssize_t pitch, depth  # of a thread's stack of rows
    Py_ssize_t chain_words, stage_words, thread_words
    wide* scratch
    wide* part_sums
    int kind  # wide
    char* dst
    int dst_kind
    double divisor
    int mode
    bint is_lost


cdef void add_block(
    wide* sums, const number* terms, const Block* block, Method method, Py_ssize_t how
) noexcept nogil:
    if method == LINES:
        add_lines(sums, how, terms, block[0])
    elif method == SHORT:
        add_short_axis(sums, terms, block[0])
    else:
        add_chains(sums, terms, block[0], how)


cdef void widen_terms(wide* dst, const number* src, Py_ssize_t n, Py_ssize_t ahead) noexcept nogil:
    widen(dst, src, n, kind_of(src), ahead, False)


cdef inline void add_row_as(wide* sums, const wide* terms, Py_ssize_t n, int kind) noexcept nogil:
    cdef Py_ssize_t i, whole = n & -8
    for i in range(0, whole, 8):
        store_wide(
            sums + i, vec8_add(load_wide(sums + i, kind), load_wide(terms + i, kind), kind), kind
        )
    for i in range(whole, n):
        wide_add(sums + i, terms[i], kind)


cdef inline void add_row(wide* sums, const wide* terms, Py_ssize_t n, int kind) noexcept nogil:
    if kind == FLOAT64:
        add_row_as(sums, terms, n, FLOAT64)
    else:
        add_row_as(sums, terms, n, INT64)


cdef void add_pairwise(wide* rows, Py_ssize_t count, Py_ssize_t width, int kind) noexcept nogil:
    """Into the first."""
    cdef Py_ssize_t row, span = 1
    while span < count:
        row = 0
        while row + span < count:
            add_row(rows + row * width, rows + (row + span) * width, width, kind)
            row += 2 * span
        span *= 2


cdef inline void total_lines(
    wide* sums, wide* chains, Py_ssize_t count, Py_ssize_t each, int kind
) noexcept nogil:
    """Pairwise, and three levels at a time. Vectors run over the last line."""
    cdef Py_ssize_t i
    cdef wide* totals
    while each >= 8:
        each >>= 3
        totals = chains if each > 1 else sums
        for i in range(0, count * each, 8):
            store_wide(totals + i, vec8_group_totals(<char*>(chains + 8 * i), 64, kind), kind)
    for i in range(count if each > 1 else 0):
        totals = chains + i * each
        wide_add(totals, totals[1], kind)
        if each == 4:
            wide_add(totals + 2, totals[3], kind)
            wide_add(totals, totals[2], kind)
        sums[i] = totals[0]


cdef Py_ssize_t chains_of_line(Py_ssize_t rows) noexcept nogil:
    """A power of two."""
    cdef Py_ssize_t chains = MANY_CHAINS
    while chains * CHAIN < rows:
        chains *= 2
    return chains


cdef void add_slabs(const Summation* self, wide* sums, wide* terms, Block block) noexcept nogil:
    cdef Py_ssize_t count, slab = block.rows * block.width
    cdef const wide* wides
    while block.count:
        count = min(block.count, SLAB_TERMS // slab & -4)
        wides = <const wide*>block.terms
        if self.terms.conversion == NONE:
            self.terms.widen(terms, block.terms, count * slab, block.ahead)
            wides, block.terms = terms, block.terms + count * slab * self.terms.size
        else:
            block.terms += count * slab * sizeof(wide)
        if self.kind == FLOAT64:
            add_wide_slabs(sums, <const double*>wides, count, slab, block.width)
        else:
            add_wide_slabs(sums, <const uint64_t*>wides, count, slab, block.width)
        sums, block.count = sums + count * block.width, block.count - count


cdef void add_piece(
    const Summation* self, Stage* stage, wide* sums, wide* chains, Block block, Py_ssize_t at
) noexcept nogil:
    cdef Py_ssize_t each, rest = block.rows % MANY_CHAINS * block.width, width = block.width
    cdef Block last = Block(NULL, 1, 1, rest, rest, 0)
    if self.method == CHUNKS:
        block.rows, block.width = block.rows // MANY_CHAINS, MANY_CHAINS * width
        block.step = block.width
    fetch(&self.terms, stage, &block, at)
    if self.method == SLABS:
        add_slabs(self, sums, chains, block)
    elif self.method == LINES:
        each = FEW_CHAINS if self.interleaved == FEW_CHAINS else chains_of_line(block.rows)
        self.add(chains, block.terms, &block, LINES, each)
        if self.kind == FLOAT64:
            total_lines(sums, chains, block.count, each, FLOAT64)
        else:
            total_lines(sums, chains, block.count, each, INT64)
    elif self.method == CHUNKS:
        self.add(chains, block.terms, &block, CHAINS, True)
        if rest:
            fetch(&self.terms, stage, &last, at + block.rows * block.width)
            self.add(chains, last.terms, &last, CHAINS, False)
        add_pairwise(chains, MANY_CHAINS, width, self.kind)
        memcpy(sums, chains, width * sizeof(wide))
    else:
        self.add(sums, block.terms, &block, self.method, True)


cdef void store_sums(Summation* self, Py_ssize_t at, wide* sums, Py_ssize_t n) noexcept nogil:
    """A chain starts from +0, which matters only if all its terms are -0."""
    cdef char* dst = self.dst + at * item_size(self.dst_kind)
    cdef double* reals = <double*>sums
    cdef double plain[8]
    cdef Py_ssize_t i, size = item_size(self.dst_kind), lost = 0
    if self.dst_kind == BOOL:
        narrow(dst, sums, n, BOOL, AHEAD)
    elif self.kind == INT64 and size == 1:
        narrow(dst, sums, n, INT8, AHEAD)
    elif self.kind == INT64 and size == 2:
        narrow(dst, sums, n, INT16, AHEAD)
    elif self.kind == INT64 and size == 4:
        narrow(dst, sums, n, INT32, AHEAD)
    elif self.kind == INT64:
        narrow(dst, sums, n, INT64, AHEAD)
    if self.kind == INT64:
        return
    for i in range(0, n, 8):
        store_wide(sums + i, vec8_add(vec8_zero(), load_wide(sums + i, FLOAT64), FLOAT64), FLOAT64)
    for i in range(0, n if self.divisor != 1 else 0, 8):
        store_wide(sums + i, vec8_divide(load_wide(sums + i, FLOAT64), self.divisor), FLOAT64)
    for i in range(n if self.mode & WATCHED else 0):
        lost |= reals[i] - reals[i] != 0
    if lost:
        self.is_lost = True
    for i in range(n if self.mode & MENDS else 0):
        widen_reals(plain, dst + i * size, 1, self.dst_kind, 0)
        reals[i] = plain[0] if isfinite(plain[0]) else reals[i] * 2.0**64
    for i in range(n if self.dst_kind == BFLOAT16 else 0):  # rounding could carry out of a payload
        reals[i] = reals[i] if reals[i] == reals[i] else NAN
    narrow_reals(dst, reals, n, self.dst_kind, AHEAD, False)


cdef void reduce_unit(Summation* self, Stage* stage, wide* stack, Py_ssize_t unit) noexcept nogil:
    """Rows of sums wait on a stack, and pair off as the bits of their count carry."""
    cdef Py_ssize_t tile = unit % self.tiles if self.tiles > 1 else 0
    unit = unit // self.tiles if self.tiles > 1 else unit
    cdef Py_ssize_t part = unit % self.parts if self.parts > 1 else 0
    cdef Py_ssize_t outer = (unit // self.parts if self.parts > 1 else unit) * self.count
    cdef Py_ssize_t column = tile * self.width, row = part * self.part_rows
    cdef Py_ssize_t stop = min(row + self.part_rows, self.length), chain, rows, done = 0, carry
    cdef Py_ssize_t apart = self.interleaved if self.method == CHAINS else 1
    cdef Block block = Block(
        NULL, min(self.count, self.outer - outer), 0, apart * self.inner,
        min(self.width, self.inner - column), 2 * AHEAD,
    )
    cdef Py_ssize_t n = block.count * block.width
    cdef wide* top = stack
    if self.method == CHUNKS:
        block.ahead = max(block.ahead, 8 * MANY_CHAINS * self.inner * self.terms.size)
    elif block.step * self.terms.size > STREAM_AHEAD:
        block.ahead = STREAM_AHEAD
    while row < stop:
        rows = min(self.piece_rows, stop - row)
        for chain in range(min(apart, rows)):
            block.rows = ceil_div(rows - chain, apart)
            add_piece(
                self, stage, top, stack + self.depth * self.pitch, block,
                (outer * self.length + row + chain) * self.inner + column,
            )
            carry, done = done, done + 1
            while carry & 1:
                top, carry = top - self.pitch, carry >> 1
                add_row(top, top + self.pitch, n, self.kind)
            top += self.pitch
        row += rows
    while top - self.pitch > stack:
        top -= self.pitch
        add_row(top - self.pitch, top, n, self.kind)
    if self.parts == 1:
        store_sums(self, outer * self.inner + column, stack, n)
    else:
        top = self.part_sums + (part * self.outer + outer) * self.inner + column
        memcpy(top, stack, n * sizeof(wide))


cdef void reduce_units(
    Summation* self, Py_ssize_t start, Py_ssize_t stop, int thread
) noexcept nogil:
    cdef wide* stack = self.scratch + thread * self.thread_words
    cdef Py_ssize_t unit
    cdef Stage stage
    stage.converted = stack + self.depth * self.pitch + self.chain_words
    stage.items = <char*>(stage.converted + (self.terms.conversion != NONE) * self.stage_words)
    stage.walk.position = stage.mask_start = -1
    for unit in range(start, stop):
        reduce_unit(self, &stage, stack, unit)


cdef void plan_summation(Summation* self, int threads) noexcept:
    cdef Py_ssize_t length = self.length, inner = self.inner, chains = 1
    self.interleaved = (
        1 if length < FEW_CHAINS else FEW_CHAINS if length <= SHORT_AXIS else MANY_CHAINS
    )
    self.method, self.piece_rows, self.chain_words = CHAINS, self.interleaved * CHAIN, 0
    if self.interleaved == 1 and inner < 8:
        self.method, self.chain_words = SLABS, min(self.outer * length * inner, SLAB_TERMS) + 256
    elif inner == 1:
        self.method, self.piece_rows = LINES, BATCH
        chains = FEW_CHAINS if length <= SHORT_AXIS else chains_of_line(min(length, BATCH))
    elif self.interleaved == FEW_CHAINS and (length <= CHAIN or length * inner <= BATCH >> 2):
        self.method = SHORT
    elif self.interleaved == MANY_CHAINS and inner <= NARROW:
        self.method, self.chain_words = CHUNKS, MANY_CHAINS * inner + 8

    self.tiles, self.count = ceil_div(inner, TILE), 1
    if threads > 1 and self.outer * length < CHUNK * threads * TASKS_PER_THREAD:
        self.tiles = max(self.tiles, min(ceil_div(threads, self.outer), inner // NARROWEST_TILE))
    self.width = inner if self.tiles == 1 else round_up(ceil_div(inner, self.tiles), 16)
    self.tiles = ceil_div(inner, self.width)
    if self.outer > 1 and self.tiles == 1 and self.method != CHUNKS and (
        self.method != CHAINS or self.interleaved == 1
    ):
        self.count = max(
            1, min(self.outer, BATCH // (length * inner), 2 * TILE // (chains * inner))
        )
    if self.method == LINES:
        self.chain_words = self.count * chains + 64
    self.batches = ceil_div(self.outer, self.count)

    cdef Py_ssize_t wanted = ceil_div(
        8 * TASKS_PER_THREAD * (threads - 1), self.batches * self.tiles
    )
    self.part_rows, self.depth = self.piece_rows, 7 if self.method == CHAINS else 2
    while self.part_rows * max(wanted, 1) < length:
        self.part_rows, self.depth = 2 * self.part_rows, self.depth + 1
    self.parts = ceil_div(length, self.part_rows)
    self.pitch = round_up(self.count * self.width, 8) + 32
    self.chain_words = round_up(self.chain_words, 8)
    self.stage_words = (
        round_up(min(self.outer * length * inner, BATCH), 8) + 256 + (STAGE_SLACK >> 3)
    )
    self.thread_words = self.depth * self.pitch + self.chain_words + self.stage_words * (
        (self.terms.packed == NULL) + (self.terms.conversion != NONE)
    )


cdef int run_summation(Summation* self, int threads, list reserve, bint rehearses) except -1:
    cdef wide little[LITTLE_SCRATCH]
    cdef Team team
    cdef int thread
    plan_summation(self, threads)
    cdef Py_ssize_t units = self.batches * self.parts * self.tiles
    cdef Py_ssize_t outputs = self.outer * self.inner
    cdef Py_ssize_t words = (
        threads * self.thread_words + (self.parts > 1) * self.parts * outputs + 16
    )
    self.scratch = <wide*>align_to_line(little)
    memory = words > LITTLE_SCRATCH and reserved_bytes(reserve, words * sizeof(wide), rehearses)
    if rehearses or memory is None:
        return threads > 1 and run_summation(self, 1, reserve, rehearses)
    if words > LITTLE_SCRATCH:
        self.scratch = <wide*>align_to_line(address(memory))
    self.part_sums = self.scratch + threads * self.thread_words
    with nogil:
        if open_team(&team, units, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    reduce_units(self, team.work[thread].start, team.work[thread].stop, thread)
        else:
            reduce_units(self, 0, units, 0)
        if self.parts > 1:
            add_pairwise(self.part_sums, self.parts, outputs, self.kind)
            store_sums(self, 0, self.part_sums, outputs)
        close_team(&team)
    return 0


cdef bint reduce(
    const number[::1] src, Array strided, Array sums, Py_ssize_t length, int dst_kind,
    bint is_unsigned, double divisor, Array mask, const int64_t[::1] counts, Array dense, int mode,
    list reserve, bint rehearses,
) except -1:
    """``sums`` is ``(outer, inner)``. If ``src`` is empty, see ``Terms`` for the other arrays."""
    cdef Summation plan
    cdef Selection selection
    cdef Terms* terms = &plan.terms
    terms.packed, terms.selection = <const char*>&src[0] if src.shape[0] else NULL, NULL
    terms.size, terms.shift = sizeof(number), sums.item_size > item_size(dst_kind)
    terms.widen = (
        <void (*)(wide*, const void*, Py_ssize_t, Py_ssize_t) noexcept nogil>widen_terms[number]
    )
    terms.conversion, plan.add = NONE, <Adder>add_block[number]
    if mode & SHRINKS or is_float(dst_kind) and not is_float(kind_of(&src[0])):
        terms.conversion = (
            SHRINKING if mode & SHRINKS else FROM_UNSIGNED if is_unsigned else FROM_SIGNED
        )
        plan.add = <Adder>add_block[double]
    if strided.data != NULL:
        open_strided(&terms.strided, strided)
    if mask.data != NULL:
        open_selection(&selection, mask, counts, mask, dense)
        terms.selection = &selection
    plan.outer, plan.length, plan.inner = sums.shape[0], length, sums.shape[1] << terms.shift
    plan.dst, plan.dst_kind, plan.kind = sums.data, dst_kind, wide_kind(dst_kind)
    plan.divisor, plan.mode, plan.is_lost = divisor, mode, False
    # Long rows that are read where they are add up as fast as they would be copied.
    cdef bint is_plain = src.shape[0] and length * plan.inner >= 8
    cdef double term_bytes = max(sizeof(float), sizeof(number)) if is_plain else 2 * WIDE_BYTES
    cdef int threads = threads_for(term_bytes * plan.outer * length * plan.inner)
    run_summation(&plan, threads, reserve, rehearses)
    return plan.is_lost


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
    return reduce(
        vector(a[0].array, typed), a[1].array, a[2].array, a[3].number, a[4].number, a[5].number,
        a[6].number, a[7].array, vector(a[8].array, <int64_t*>NULL), a[9].array, a[10].number,
        <list>a[11].value, a[12].number,
    )


cdef object enter_divide(const Argument* a, const number* typed):
    divide(vector(a[0].array, typed), vector(a[1].array, typed), a[2].number)


def reduce_for(const number[::1] specimen):
    return kernel(<void*>enter_reduce[number])


def divide_for(const number[::1] specimen):
    return kernel(<void*>enter_divide[number])
