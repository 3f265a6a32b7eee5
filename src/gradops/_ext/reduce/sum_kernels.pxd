"""Adding a run of terms into wide sums, in an order that depends on the run's shape alone."""

from libc.stdint cimport int64_t, uint64_t

from gradops._ext.simd.bytes cimport prefetch
from gradops._ext.simd.vec8 cimport (
    FLOAT64, INT64, add_wide, kind_of, load_wide, number, store_wide, vec8, vec8_accumulate,
    vec8_add, vec8_load, vec8_store, vec8_total, vec8_zero, wide, wide_add, widen,
)


cdef enum:
    WIDE_ROW = 64  # narrower rows are added a column of vectors at a time, in registers
    STREAM_AHEAD = 512  # bytes by which to prefetch each of four streams
    SHORTEST_ROW = 8  # terms that fill a vector; fewer make a slab
    LARGEST_SLAB = 256  # beyond this, the overhead of a tile for each slab no longer shows
    SLAB_TERMS = 4 * LARGEST_SLAB  # are widened at a time


ctypedef fused accumulator:
    double
    uint64_t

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


cdef inline vec8 join_four(Four four, int kind) noexcept nogil:
    return vec8_add(vec8_add(four.a, four.b, kind), vec8_add(four.c, four.d, kind), kind)


cdef inline vec8 add_vectors(
    const number* src, Py_ssize_t count, Py_ssize_t step, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    """The sum of ``count`` vectors of ``n`` items, in four chains to hide the adder's latency."""
    cdef int kind = kind_of(src)
    cdef vec8 v = vec8_zero()
    cdef Four sums = Four(v, v, v, v)
    if count >= 8:
        while count >= 4:
            prefetch_four(src, step, ahead)
            sums = add_four(sums, src, step, n)
            src += 4 * step
            count -= 4
        v = join_four(sums, kind)
    while count:
        prefetch(src, ahead)
        v = vec8_add(v, vec8_load(src, n, kind), kind)
        src += step
        count -= 1
    return v


cdef inline void add_four_rows(wide* sums, const number* src, Py_ssize_t step) noexcept nogil:
    cdef int kind = kind_of(src)
    cdef Four rows = load_four(src, step, 8)
    cdef vec8 total = vec8_accumulate(
        vec8_accumulate(rows.a, rows.b, kind), vec8_accumulate(rows.c, rows.d, kind), kind
    )
    store_wide(sums, vec8_accumulate(load_wide(sums, kind), total, kind), kind)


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


cdef inline vec8 add_consecutive(const number* src, Py_ssize_t n) noexcept nogil:
    """Every eighth of ``n`` terms to a lane. The streams are its quarters."""
    cdef int kind = kind_of(src)
    cdef Py_ssize_t i, quarter = n >> 5 << 3
    cdef vec8 v = join_four(add_streams(src, quarter, quarter), kind) if quarter else vec8_zero()
    for i in range(4 * quarter, n, 8):
        v = vec8_add(v, vec8_load(src + i, min(n - i, 8), kind), kind)
    return v


cdef inline void add_columns(
    wide* sums, const number* src, Py_ssize_t rows, Py_ssize_t step, Py_ssize_t width,
    Py_ssize_t ahead,
) noexcept nogil:
    """``sums[i] += src[row * step + i]``."""
    cdef int kind = kind_of(src)
    cdef Py_ssize_t i, row, together, apart, whole = width & -8
    cdef wide lane[8]
    if width <= 8 and step == width and rows >= 32:  # as many rows to a vector as fit
        together = 8 // width
        i = together * width
        if i == 8:
            store_wide(lane, add_consecutive(src, rows // together * 8), kind)
        else:
            store_wide(lane, add_vectors(src, rows // together, i, i, ahead), kind)
        for row in range(together):
            for i in range(width):
                wide_add(sums + i, lane[row * width + i], kind)
        src += rows // together * together * width
        rows %= together
    if width < WIDE_ROW:
        for i in range(0, whole, 8):
            add_wide(sums + i, add_vectors(src + i, rows, step, 8, ahead), kind)
    else:
        apart = (rows >> 2) * step
        for row in range(rows >> 2):
            for i in range(0, whole, 8):
                if sizeof(number) == 8 or i & 8 == 0:
                    prefetch_four(src + row * step + i, apart, STREAM_AHEAD)
                add_four_rows(sums + i, src + row * step + i, apart)
        for row in range(rows & -4, rows):
            widen(sums, src + row * step, whole, kind, ahead, True)
    if whole < width:
        add_wide(sums + whole, add_vectors(src + whole, rows, step, width - whole, ahead), kind)


cdef inline void add_rows(
    wide* sums, const number* src, Py_ssize_t count, Py_ssize_t length
) noexcept nogil:
    """``sums[i] += src[i * length + k]``."""
    cdef int kind = kind_of(src)
    cdef Py_ssize_t i, apart = count >> 2
    cdef Four four
    for i in range(apart):
        four = add_streams(src + i * length, apart * length, length)
        wide_add(sums + i, vec8_total(four.a, kind), kind)
        wide_add(sums + i + apart, vec8_total(four.b, kind), kind)
        wide_add(sums + i + 2 * apart, vec8_total(four.c, kind), kind)
        wide_add(sums + i + 3 * apart, vec8_total(four.d, kind), kind)
    for i in range(4 * apart, count):
        wide_add(sums + i, vec8_total(add_consecutive(src + i * length, length), kind), kind)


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
    """``sums[i * depth + j] += terms[i * length + k * depth + j]``, for four slabs at once.

    It reads beyond the last slab, and what it adds up there is dropped.
    """
    cdef wide totals[(SLAB_TERMS >> 1) + 8]
    cdef Py_ssize_t i
    for i in range(0, count, 4):
        if depth == 1:
            total_four(<accumulator*>totals + i, terms + i * length, length)
        elif accumulator is double:
            total_columns(totals + i * depth, <const double*>terms + i * length, length, depth)
        else:
            total_columns(totals + i * depth, <const int64_t*>terms + i * length, length, depth)
    widen(sums, totals, count * depth, FLOAT64 if accumulator is double else INT64, 0, True)
