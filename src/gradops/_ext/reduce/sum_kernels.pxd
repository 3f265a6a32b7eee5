"""Adding up the chains of a sum. See sum.pyx for the order."""

from libc.stdint cimport int64_t, uint64_t

from gradops._ext.simd.bytes cimport prefetch, prefetch_far
from gradops._ext.simd.vec8 cimport (
    kind_of, load_wide, number, store_wide, vec8, vec8_accumulate, vec8_add,
    vec8_load, vec8_store, vec8_zero, wide,
)


cdef enum:
    CHAIN = 32  # terms
    FEW_CHAINS = 8  # that are interleaved, up to...
    SHORT_AXIS = FEW_CHAINS * CHAIN
    MANY_CHAINS = 32
    CHUNK = MANY_CHAINS * CHAIN
    STREAM_AHEAD = 512  # bytes by which to prefetch each of several streams
    SLAB_TERMS = 1024  # are widened at a time


ctypedef fused accumulator:
    double
    uint64_t

# ``count`` matrices of terms, one after another, whose rows lie ``step`` apart.
cdef struct Block:
    const char* terms
    Py_ssize_t count, rows, step, width
    Py_ssize_t ahead  # bytes by which to prefetch

cdef struct Four:
    vec8 a, b, c, d


cdef inline Four load_four(const number* src, Py_ssize_t step, Py_ssize_t n) noexcept nogil:
    cdef int kind = kind_of(src)
    return Four(
        vec8_load(src, n, kind), vec8_load(src + step, n, kind),
        vec8_load(src + 2 * step, n, kind), vec8_load(src + 3 * step, n, kind),
    )


cdef inline Four add_four(
    Four sums, const number* src, Py_ssize_t step, Py_ssize_t n
) noexcept nogil:
    cdef int kind = kind_of(src)
    sums.a = vec8_accumulate(sums.a, vec8_load(src, n, kind), kind)
    sums.b = vec8_accumulate(sums.b, vec8_load(src + step, n, kind), kind)
    sums.c = vec8_accumulate(sums.c, vec8_load(src + 2 * step, n, kind), kind)
    sums.d = vec8_accumulate(sums.d, vec8_load(src + 3 * step, n, kind), kind)
    return sums


cdef inline void prefetch_four(const number* src, Py_ssize_t step, Py_ssize_t ahead) noexcept nogil:
    cdef int i
    for i in range(4):
        prefetch(src + i * step, ahead)


cdef inline Four add_streams(const number* src, Py_ssize_t step, Py_ssize_t length) noexcept nogil:
    """Four sums of 8 terms or more at once: memory serves several streams faster than one."""
    cdef const number* end = src + length
    prefetch_four(src, step, STREAM_AHEAD)
    cdef Four sums = load_four(src, step, 8)
    src += 8
    while src + 16 <= end:
        prefetch_four(src, step, STREAM_AHEAD)
        if sizeof(number) == 8:
            prefetch_four(src + 8, step, STREAM_AHEAD)
        sums = add_four(sums, src, step, 8)
        sums = add_four(sums, src + 8, step, 8)
        src += 16
    while src < end:
        sums = add_four(sums, src, step, min(end - src, 8))
        src += 8
    return sums


cdef inline void store_four(wide* sums, Py_ssize_t step, Four four, int kind) noexcept nogil:
    store_wide(sums, four.a, kind)
    store_wide(sums + step, four.b, kind)
    store_wide(sums + 2 * step, four.c, kind)
    store_wide(sums + 3 * step, four.d, kind)


cdef inline void prefetch_in_streams(const char* at) noexcept nogil:
    """Of the four pages after those around ``at``, a line from each in turn: memory serves several
    streams faster than one."""
    cdef Py_ssize_t within = <size_t>at & 16383, line = within >> 6
    prefetch_far(at, 16384 - within + ((line & 3) << 12) + (line >> 2 << 6))


cdef inline Four add_chunk(const number* src, Py_ssize_t n, bint prefetches) noexcept nogil:
    cdef int kind = kind_of(src)
    cdef vec8 zero = vec8_zero()
    cdef Four sums = Four(zero, zero, zero, zero)
    cdef Py_ssize_t line
    while n >= MANY_CHAINS:
        for line in range(max(1, <Py_ssize_t>sizeof(number) >> 1) if prefetches else 0):
            prefetch_in_streams(<const char*>src + 64 * line)
        sums = add_four(sums, src, 8, 8)
        src, n = src + MANY_CHAINS, n - MANY_CHAINS
    if n > 0:
        sums.a = vec8_add(sums.a, vec8_load(src, min(n, 8), kind), kind)
    if n > 8:
        sums.b = vec8_add(sums.b, vec8_load(src + 8, min(n - 8, 8), kind), kind)
    if n > 16:
        sums.c = vec8_add(sums.c, vec8_load(src + 16, min(n - 16, 8), kind), kind)
    if n > 24:
        sums.d = vec8_add(sums.d, vec8_load(src + 24, n - 24, kind), kind)
    return sums


cdef inline void add_lines(
    wide* chains, Py_ssize_t each, const number* src, Block block
) noexcept nogil:
    """Of one column. Each line gets so many ``chains``, of which the last may be empty."""
    cdef int kind = kind_of(src)
    cdef Py_ssize_t i, k, n = block.rows, apart = block.count >> 2 if each == FEW_CHAINS else 0
    cdef vec8 v
    for i in range(apart):
        store_four(chains + 8 * i, 8 * apart, add_streams(src + i * n, apart * n, n), kind)
    for i in range(4 * apart, block.count if each == FEW_CHAINS else 0):
        v = vec8_zero()
        for k in range(0, n, 8):
            v = vec8_add(v, vec8_load(src + i * n + k, min(n - k, 8), kind), kind)
        store_wide(chains + 8 * i, v, kind)
    for i in range(0 if each == FEW_CHAINS else block.count):
        for k in range(0, each, 32):
            store_four(
                chains + i * each + k, 8,
                add_chunk(src + i * n + min(n, k * CHAIN), min(n - k * CHAIN, CHUNK), block.ahead),
                kind,
            )


cdef inline void extend_chain(
    wide* sum, const number* src, Py_ssize_t rows, Py_ssize_t step, Py_ssize_t n, Py_ssize_t ahead,
    bint is_new,
) noexcept nogil:
    cdef int kind = kind_of(src)
    cdef vec8 v = vec8_zero() if is_new else load_wide(sum, kind)
    cdef Py_ssize_t row
    for row in range(rows):
        prefetch(src + row * step, ahead)
        v = vec8_accumulate(v, vec8_load(src + row * step, n, kind), kind)
    store_wide(sum, v, kind)


cdef inline void add_chains(wide* sums, const number* src, Block block, bint is_new) noexcept nogil:
    """Each column is one chain. Memory serves eight rows at a time well, but not many more."""
    cdef Py_ssize_t _, i, rows, done, step = block.step, width = block.width, whole = width & -8
    cdef const number* first
    for _ in range(block.count):
        for done in range(0, max(block.rows, 1), 8):
            first, rows = src + done * step, min(block.rows - done, 8)
            if rows == 8:
                for i in range(0, whole, 8):
                    extend_chain(sums + i, first + i, 8, step, 8, block.ahead, is_new and not done)
            else:
                for i in range(0, whole, 8):
                    extend_chain(
                        sums + i, first + i, rows, step, 8, block.ahead, is_new and not done
                    )
            if whole < width:
                extend_chain(
                    sums + whole, first + whole, rows, step, width & 7, block.ahead,
                    is_new and not done,
                )
        src, sums = src + block.rows * step, sums + width


cdef inline vec8 add_four_chains(
    const number* src, Py_ssize_t rows, Py_ssize_t step, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    """Of eight that are interleaved. There are four ``rows`` at least."""
    cdef int kind = kind_of(src)
    prefetch_four(src, step, ahead)
    cdef Four sums = load_four(src, step, n)
    while rows >= 12:
        src, rows = src + 8 * step, rows - 8
        prefetch_four(src, step, ahead)
        sums = add_four(sums, src, step, n)
    if rows > 8:
        sums.a = vec8_add(sums.a, vec8_load(src + 8 * step, n, kind), kind)
    if rows > 9:
        sums.b = vec8_add(sums.b, vec8_load(src + 9 * step, n, kind), kind)
    if rows > 10:
        sums.c = vec8_add(sums.c, vec8_load(src + 10 * step, n, kind), kind)
    return vec8_accumulate(vec8_add(sums.a, sums.b, kind), vec8_add(sums.c, sums.d, kind), kind)


cdef inline void add_eight_chains(
    wide* sum, const number* src, Block block, Py_ssize_t n
) noexcept nogil:
    cdef vec8 low = add_four_chains(src, block.rows, block.step, n, block.ahead)
    cdef vec8 high = add_four_chains(
        src + 4 * block.step, block.rows - 4, block.step, n, block.ahead
    )
    store_wide(sum, vec8_add(low, high, kind_of(src)), kind_of(src))


cdef inline void add_short_axis(wide* sums, const number* src, Block block) noexcept nogil:
    """All the chains of some columns at once, in registers."""
    cdef Py_ssize_t _, i, whole = block.width & -8
    for _ in range(block.count):
        for i in range(0, whole, 8):
            add_eight_chains(sums + i, src + i, block, 8)
        if whole < block.width:
            add_eight_chains(sums + whole, src + whole, block, block.width & 7)
        src, sums = src + block.rows * block.step, sums + block.width


cdef inline void total_four(
    accumulator* totals, const accumulator* terms, Py_ssize_t length
) noexcept nogil:
    cdef accumulator a = terms[0], b = terms[length], c = terms[2 * length], d = terms[3 * length]
    cdef Py_ssize_t k
    for k in range(1, length):
        a += terms[k]
        b += terms[length + k]
        c += terms[2 * length + k]
        d += terms[3 * length + k]
    totals[0], totals[1], totals[2], totals[3] = a, b, c, d


cdef inline void total_columns(
    wide* totals, const number* terms, Py_ssize_t length, Py_ssize_t depth
) noexcept nogil:
    """Of four slabs, with half a vector for each."""
    cdef int kind = kind_of(terms)
    cdef Py_ssize_t j, k
    cdef Four four
    for j in range((depth - 1) & -4, -1, -4):  # backwards, since the last vector runs over
        four, k = load_four(terms + j, length, 4), depth
        while k < length:
            four = add_four(four, terms + j + k, length, 4)
            k += depth
        vec8_store(totals + j, four.a, 4, kind)
        vec8_store(totals + j + depth, four.b, 4, kind)
        vec8_store(totals + j + 2 * depth, four.c, 4, kind)
        vec8_store(totals + j + 3 * depth, four.d, 4, kind)


cdef inline void add_wide_slabs(
    wide* sums, const accumulator* terms, Py_ssize_t count, Py_ssize_t length, Py_ssize_t depth
) noexcept nogil:
    """``sums[i * depth + j]`` of ``terms[i * length + k * depth + j]``, for four slabs at once.

    It reads and writes beyond the last slab.
    """
    cdef Py_ssize_t i
    for i in range(0, count, 4):
        if depth == 1:
            total_four(<accumulator*>sums + i, terms + i * length, length)
        elif accumulator is double:
            total_columns(sums + i * depth, <const double*>terms + i * length, length, depth)
        else:
            total_columns(sums + i * depth, <const int64_t*>terms + i * length, length, depth)
