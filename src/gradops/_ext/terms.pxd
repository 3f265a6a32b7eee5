"""Adding a run of terms into wide sums, in an order that depends on the run's shape alone."""

from gradops._ext.bytes cimport prefetch
from gradops._ext.lanes cimport (
    add_wide, kind_of, lanes, lanes_accumulate, lanes_add, lanes_load, lanes_total, lanes_zero,
    load_wide, number, store_wide, wide, wide_add, widen,
)


cdef enum:
    WIDE_ROW = 64  # narrower rows are added a column of vectors at a time, in registers
    STREAM_AHEAD = 512  # bytes by which to prefetch each of four streams


cdef struct Four:
    lanes a, b, c, d


cdef inline Four load_four(const number* src, Py_ssize_t step, Py_ssize_t n) noexcept nogil:
    cdef int kind = kind_of(src)
    return Four(
        lanes_load(src, n, kind), lanes_load(src + step, n, kind),
        lanes_load(src + 2 * step, n, kind), lanes_load(src + 3 * step, n, kind),
    )


cdef inline Four add_four(Four sums, Four terms, int kind) noexcept nogil:
    return Four(
        lanes_accumulate(sums.a, terms.a, kind), lanes_accumulate(sums.b, terms.b, kind),
        lanes_accumulate(sums.c, terms.c, kind), lanes_accumulate(sums.d, terms.d, kind),
    )


cdef inline void prefetch_four(const number* src, Py_ssize_t step, Py_ssize_t ahead) noexcept nogil:
    cdef int i
    for i in range(4):
        prefetch(src + i * step, ahead)


cdef inline lanes join_four(Four four, int kind) noexcept nogil:
    return lanes_add(lanes_add(four.a, four.b, kind), lanes_add(four.c, four.d, kind), kind)


cdef inline lanes add_vectors(
    const number* src, Py_ssize_t count, Py_ssize_t step, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    """The sum of ``count`` vectors of ``n`` items, in four chains to hide the adder's latency."""
    cdef int kind = kind_of(src)
    cdef lanes v = lanes_zero()
    cdef Four sums = Four(v, v, v, v)
    if count >= 8:
        while count >= 4:
            prefetch_four(src, step, ahead)
            sums = add_four(sums, load_four(src, step, n), kind)
            src += 4 * step
            count -= 4
        v = join_four(sums, kind)
    while count:
        prefetch(src, ahead)
        v = lanes_add(v, lanes_load(src, n, kind), kind)
        src += step
        count -= 1
    return v


cdef inline void add_four_rows(wide* sums, const number* src, Py_ssize_t step) noexcept nogil:
    cdef int kind = kind_of(src)
    cdef Four rows = load_four(src, step, 8)
    cdef lanes total = lanes_accumulate(
        lanes_accumulate(rows.a, rows.b, kind), lanes_accumulate(rows.c, rows.d, kind), kind
    )
    store_wide(sums, lanes_accumulate(load_wide(sums, kind), total, kind), kind)


cdef inline Four add_streams(const number* src, Py_ssize_t step, Py_ssize_t length) noexcept nogil:
    """Four sums of ``length`` terms at once: memory serves several streams faster than one."""
    cdef int kind = kind_of(src)
    cdef const number* end = src + length
    prefetch_four(src, step, STREAM_AHEAD)
    if length < 8:
        return load_four(src, step, length)
    cdef Four sums = load_four(src, step, 8)
    src += 8
    while src + 16 <= end:
        prefetch_four(src, step, STREAM_AHEAD)
        if sizeof(number) == 8:
            prefetch_four(src + 8, step, STREAM_AHEAD)
        sums = add_four(sums, load_four(src, step, 8), kind)
        sums = add_four(sums, load_four(src + 8, step, 8), kind)
        src += 16
    while src < end:
        sums = add_four(sums, load_four(src, step, min(end - src, 8)), kind)
        src += 8
    return sums


cdef inline lanes add_consecutive(const number* src, Py_ssize_t n) noexcept nogil:
    """Every eighth of ``n`` terms to a lane. The streams are its quarters."""
    cdef int kind = kind_of(src)
    cdef Py_ssize_t i, quarter = n >> 5 << 3
    cdef lanes v = join_four(add_streams(src, quarter, quarter), kind) if quarter else lanes_zero()
    for i in range(4 * quarter, n, 8):
        v = lanes_add(v, lanes_load(src + i, min(n - i, 8), kind), kind)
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
        wide_add(sums + i, lanes_total(four.a, kind), kind)
        wide_add(sums + i + apart, lanes_total(four.b, kind), kind)
        wide_add(sums + i + 2 * apart, lanes_total(four.c, kind), kind)
        wide_add(sums + i + 3 * apart, lanes_total(four.d, kind), kind)
    for i in range(4 * apart, count):
        wide_add(sums + i, lanes_total(add_consecutive(src + i * length, length), kind), kind)
