"""Cumulative sums, in one order of additions that depends only on the position along the axis.

A *group* of 8 is scanned Sklansky's way. The carry c1 chains 16 groups, c2 chains 16 of those
(a *block* of 2048), c3 chains 32 blocks, and c4 chains without limit. An output is
``c4 + (c3 + (c2 + (c1 + local)))``. Carries start at -0.0, and each total is the last prefix of
what it covers, never a separate sum: that keeps the result monotone.
"""

from cython.parallel cimport prange
from libc.string cimport memcpy

from gradops._ext.bytes cimport AHEAD, address, finish_streaming, prefetch, prefetch_far
from gradops._ext.lanes cimport (
    INT64, add_wide, fill_wide, is_float, item_size, kind_of, lanes, lanes_add,
    lanes_flip, lanes_identity, lanes_last, lanes_load, lanes_prefix, lanes_shift, lanes_splat,
    lanes_store, lanes_stream, lanes_zero, load_wide, number, store_wide, wide,
)
from gradops._ext.tasks cimport align_to_line, ceil_div, round_up, share, task_count


cdef extern from "system/turns.h" nogil:
    void await_turn(const void* turn, Py_ssize_t mine)
    void pass_turn(void* turn)


cdef enum:
    GROUPS_PER_C1 = 16
    BLOCK = 8 * GROUPS_PER_C1 * 16
    BLOCKS_PER_C3 = 32

    # Columns are scanned in strips: wide enough to read memory in long runs, and narrow enough
    # for their carries to stay in the first-level cache.
    WIDEST_STRIP = 512
    NARROWEST_STRIP = 128
    # A span of an axis that threads share is read twice, so it must stay in the second-level cache.
    SPAN_BYTES = 256 << 10


cdef struct Scan:
    char* dst
    Py_ssize_t length
    Py_ssize_t inner
    Py_ssize_t strips
    Py_ssize_t strip_width
    int dst_size
    bint exclusive
    bint reverse
    bint stream

# Up to WIDEST_STRIP columns of one outer index: offset is that of the first element scanned.
cdef struct Strip:
    Py_ssize_t offset
    Py_ssize_t width

cdef struct Carries:
    wide c1[WIDEST_STRIP]
    wide c2[WIDEST_STRIP]
    wide c3[WIDEST_STRIP]
    wide c4[WIDEST_STRIP]


cdef inline Py_ssize_t result_size(const Scan* scan, int kind) noexcept nogil:
    return item_size(kind) if is_float(kind) else scan.dst_size


cdef inline void put(const Scan* scan, char* dst, lanes v, Py_ssize_t n, int kind) noexcept nogil:
    if not is_float(kind) and scan.dst_size == 8:
        lanes_store(dst, v, n, INT64)
    else:
        lanes_store(dst, v, n, kind)


cdef inline lanes add_carries(lanes v, const lanes* carries, int levels, int kind) noexcept nogil:
    """Levels that hold nothing yet are left out, which changes no bit."""
    if levels > 0:
        v = lanes_add(carries[0], v, kind)
    if levels > 1:
        v = lanes_add(carries[1], v, kind)
    if levels > 2:
        v = lanes_add(carries[3], lanes_add(carries[2], v, kind), kind)
    return v


cdef inline lanes scan_row_group(
    const Scan* scan, const number* src, Py_ssize_t at, Py_ssize_t n, const lanes* carries,
    int levels, lanes before, bint write,
) noexcept nogil:
    """Scan ``n`` neighbours from the element ``at``, and return their total if ``n`` is 8."""
    cdef int kind = kind_of(src)
    cdef Py_ssize_t ahead = -AHEAD if scan.reverse else AHEAD
    if scan.reverse:
        at -= n - 1
    prefetch(src + at, ahead)
    cdef lanes v = lanes_load(src + at, n, kind)
    v = lanes_prefix(lanes_flip(v, n) if scan.reverse else v, kind)
    cdef lanes total = lanes_last(v)
    cdef char* dst = scan.dst + at * result_size(scan, kind)
    if write:
        v = add_carries(lanes_shift(v, before) if scan.exclusive else v, carries, levels, kind)
        if scan.reverse:
            v = lanes_flip(v, n)
        if is_float(kind) and scan.stream and n == 8:
            lanes_stream(dst, v, kind)
        else:
            prefetch(dst, ahead)
            put(scan, dst, v, n, kind)
    return total


cdef inline void scan_row_block(
    const Scan* shared, const number* src, Py_ssize_t at, Py_ssize_t count, bint first,
    Carries* saved, bint write,
) noexcept nogil:
    cdef Scan scan = shared[0]  # a copy that no store can alias, so it lives in registers
    cdef int kind = kind_of(src)
    cdef Py_ssize_t step = -8 if scan.reverse else 8
    cdef Py_ssize_t group, groups = count >> 3
    cdef lanes total, identity = lanes_identity(kind)
    cdef lanes before = lanes_zero() if first else identity
    cdef lanes carries[4]
    carries[0] = carries[1] = carries[2] = carries[3] = identity
    if write and not first:
        carries[2] = lanes_splat(saved.c3[0])
        carries[3] = lanes_splat(saved.c4[0])
    for group in range(1, groups + 1):
        total = scan_row_group(&scan, src, at, 8, carries, 4, before, write)
        carries[0] = lanes_add(carries[0], total, kind)
        if group & (GROUPS_PER_C1 - 1) == 0:
            carries[1] = lanes_add(carries[1], carries[0], kind)
            carries[0] = identity
        before = identity
        at += step
    if count & 7:
        scan_row_group(&scan, src, at, count & 7, carries, 4, before, write)
    store_wide(saved.c2, carries[1], kind)


cdef inline lanes take(
    const number* src, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t step, Py_ssize_t n,
    Py_ssize_t ahead,
) noexcept nogil:
    if row >= rows:
        return lanes_zero()
    prefetch_far(src + row * step, ahead * <Py_ssize_t>sizeof(number))
    return lanes_load(src + row * step, n, kind_of(src))


cdef struct Emitter:
    char* dst
    Py_ssize_t step
    Py_ssize_t ahead
    Py_ssize_t rows_left
    int levels
    lanes carries[4]


cdef inline void emit(const Scan* scan, Emitter* to, lanes v, Py_ssize_t n, int kind) noexcept nogil:
    if to.rows_left > 0:
        prefetch_far(to.dst, to.ahead)
        put(scan, to.dst, add_carries(v, to.carries, to.levels, kind), n, kind)
        to.dst += to.step
        to.rows_left -= 1


cdef inline void scan_column_group(
    const Scan* scan, const number* src, Py_ssize_t at, Py_ssize_t rows, Py_ssize_t column,
    Py_ssize_t n, Py_ssize_t group, Py_ssize_t ahead, bint first, Carries* saved, bint write,
) noexcept nogil:
    """Scan up to 8 rows of ``n`` columns, one row to a vector."""
    cdef int kind = kind_of(src)
    cdef Py_ssize_t step = -scan.inner if scan.reverse else scan.inner
    cdef Py_ssize_t size = result_size(scan, kind)
    src += at + column
    cdef lanes p0 = take(src, 0, rows, step, n, ahead)
    cdef lanes p1 = lanes_add(p0, take(src, 1, rows, step, n, ahead), kind)
    cdef lanes p2 = take(src, 2, rows, step, n, ahead)
    cdef lanes p3 = lanes_add(p1, lanes_add(p2, take(src, 3, rows, step, n, ahead), kind), kind)
    cdef lanes p4 = take(src, 4, rows, step, n, ahead)
    cdef lanes p5 = lanes_add(p4, take(src, 5, rows, step, n, ahead), kind)
    cdef lanes p6 = take(src, 6, rows, step, n, ahead)
    cdef lanes p7 = lanes_add(p6, take(src, 7, rows, step, n, ahead), kind)
    p7 = lanes_add(p3, lanes_add(p5, p7, kind), kind)

    cdef Emitter to
    cdef lanes identity = lanes_identity(kind)
    cdef Py_ssize_t place = group & (GROUPS_PER_C1 - 1)
    to.carries[0] = load_wide(&saved.c1[column], kind) if place else identity
    to.carries[1] = load_wide(&saved.c2[column], kind) if group >= GROUPS_PER_C1 else identity
    if rows == 8:
        store_wide(&saved.c1[column], lanes_add(to.carries[0], p7, kind), kind)
        if place == GROUPS_PER_C1 - 1:
            store_wide(&saved.c2[column], to.carries[1], kind)
            add_wide(&saved.c2[column], load_wide(&saved.c1[column], kind), kind)
    if not write:
        return
    to.carries[2] = identity if first else load_wide(&saved.c3[column], kind)
    to.carries[3] = identity if first else load_wide(&saved.c4[column], kind)
    to.dst = scan.dst + (at + column) * size
    to.step, to.ahead, to.rows_left, to.levels = step * size, ahead * size, rows, 4
    if scan.exclusive:
        emit(scan, &to, lanes_zero() if first and group == 0 else identity, n, kind)
    emit(scan, &to, p0, n, kind)
    emit(scan, &to, p1, n, kind)
    emit(scan, &to, lanes_add(p1, p2, kind), n, kind)
    emit(scan, &to, p3, n, kind)
    emit(scan, &to, lanes_add(p3, p4, kind), n, kind)
    emit(scan, &to, lanes_add(p3, p5, kind), n, kind)
    emit(scan, &to, lanes_add(p3, lanes_add(p5, p6, kind), kind), n, kind)
    emit(scan, &to, p7, n, kind)


cdef void scan_column_block(
    const Scan* shared, const number* src, Py_ssize_t at, Py_ssize_t count, Py_ssize_t width,
    bint first, Carries* saved, bint write,
) noexcept nogil:
    cdef Scan scan = shared[0]
    cdef Py_ssize_t direction = -1 if scan.reverse else 1
    cdef Py_ssize_t group, column, rows, n
    # What comes next is the next group of rows, or after the last of those the next strip.
    cdef Py_ssize_t ahead = direction * max(8 * scan.inner, AHEAD // <Py_ssize_t>sizeof(number))
    for group in range((count + 7) >> 3):
        rows = count - 8 * group
        if rows <= 8 and scan.strips > 1 and scan.length <= 8:
            ahead = direction * scan.strip_width
        for column in range(0, width, 8):
            n = min(width - column, 8)
            if rows >= 8:
                scan_column_group(&scan, src, at, 8, column, n, group, ahead, first, saved, write)
            else:
                scan_column_group(
                    &scan, src, at, rows, column, n, group, ahead, first, saved, write
                )
        at += direction * 8 * scan.inner


cdef void scan_block(
    const Scan* scan, const number* src, Strip strip, Py_ssize_t block, Carries* saved, bint write
) noexcept nogil:
    """Scan one block from ``saved.c3`` and ``c4``. A whole block leaves its totals in ``c2``."""
    cdef Py_ssize_t skipped = block * BLOCK * scan.inner
    cdef Py_ssize_t at = strip.offset + (-skipped if scan.reverse else skipped)
    cdef Py_ssize_t count = min(scan.length - block * BLOCK, <Py_ssize_t>BLOCK)
    if scan.inner > 1:
        scan_column_block(scan, src, at, count, strip.width, block == 0, saved, write)
    elif write:
        scan_row_block(scan, src, at, count, block == 0, saved, True)
    else:
        scan_row_block(scan, src, at, count, block == 0, saved, False)


cdef inline void close_block(
    Carries* saved, const wide* totals, Py_ssize_t width, Py_ssize_t block, int kind
) noexcept nogil:
    """Fold a block's totals into the upper carries."""
    cdef Py_ssize_t i
    if block == 0:
        fill_wide(saved.c3, lanes_identity(kind), width, kind)
        fill_wide(saved.c4, lanes_identity(kind), width, kind)
    for i in range(0, width, 8):
        add_wide(&saved.c3[i], load_wide(totals + i, kind), kind)
        if (block + 1) % BLOCKS_PER_C3 == 0:
            add_wide(&saved.c4[i], load_wide(&saved.c3[i], kind), kind)
            store_wide(&saved.c3[i], lanes_identity(kind), kind)


cdef inline void scan_blocks(
    const Scan* scan, const number* src, Strip strip, Py_ssize_t start, Py_ssize_t stop,
    Carries* saved,
) noexcept nogil:
    cdef Py_ssize_t block
    for block in range(start, stop):
        scan_block(scan, src, strip, block, saved, True)
        if block + 1 < stop:
            close_block(saved, saved.c2, strip.width, block, kind_of(src))


cdef inline Strip locate(const Scan* scan, Py_ssize_t unit) noexcept nogil:
    cdef Py_ssize_t outer = unit, column = 0
    if scan.strips > 1:
        outer, column = unit // scan.strips, unit % scan.strips * scan.strip_width
    cdef Py_ssize_t row = outer * scan.length + (scan.length - 1 if scan.reverse else 0)
    return Strip(row * scan.inner + column, min(scan.inner - column, scan.strip_width))


cdef void scan_strips(
    const Scan* shared, const number* src, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Whole strips, last first if the scan is reversed, so that memory is walked one way."""
    cdef wide memory[4 * WIDEST_STRIP + 8]
    cdef Carries* saved = <Carries*>align_to_line(memory)
    cdef Scan scan = shared[0]
    cdef Py_ssize_t i, blocks = ceil_div(scan.length, BLOCK)
    cdef Strip strip
    for i in range(stop - start):
        strip = locate(&scan, stop - 1 - i if scan.reverse else start + i)
        if scan.inner == 1 and scan.length <= 8:
            scan_row_group(&scan, src, strip.offset, scan.length, NULL, 0, lanes_zero(), True)
        else:
            scan_blocks(shared, src, strip, 0, blocks, saved)
    finish_streaming()


cdef void scan_span(
    const Scan* scan, const number* src, Py_ssize_t task, Py_ssize_t spans, Py_ssize_t span_blocks,
    Carries* relay, Py_ssize_t* turn,
) noexcept nogil:
    """Part of a strip: total its blocks, take the carries from the span before, then scan."""
    cdef wide memory[4 * WIDEST_STRIP + 8]
    cdef Carries* saved = <Carries*>align_to_line(memory)
    cdef wide totals[WIDEST_STRIP]
    cdef Strip strip = locate(scan, task // spans)
    cdef Py_ssize_t padded = round_up(strip.width, 8)
    cdef Py_ssize_t block, start = task % spans * span_blocks
    cdef Py_ssize_t stop = min(start + span_blocks, ceil_div(scan.length, BLOCK))
    cdef Py_ssize_t totalled = start if task % spans == spans - 1 else stop
    for block in range(start, totalled):
        scan_block(scan, src, strip, block, saved, False)
        memcpy(&totals[(block - start) * padded], saved.c2, padded * sizeof(wide))
    await_turn(turn, task)
    memcpy(saved.c3, relay.c3, padded * sizeof(wide))
    memcpy(saved.c4, relay.c4, padded * sizeof(wide))
    for block in range(start, totalled):
        close_block(relay, &totals[(block - start) * padded], strip.width, block, kind_of(src))
    pass_turn(turn)
    scan_blocks(scan, src, strip, start, stop, saved)
    finish_streaming()


cdef inline bint shares_evenly(Py_ssize_t units, int threads) noexcept nogil:
    """Whether whole units keep the threads busier than reading everything twice would."""
    return 4 * units >= 3 * round_up(units, threads)


cdef void cut_strips(Scan* scan, Py_ssize_t outer, int threads) noexcept nogil:
    cdef Py_ssize_t strips = ceil_div(scan.inner, WIDEST_STRIP)
    while not shares_evenly(outer * strips, threads) and scan.inner > strips * NARROWEST_STRIP:
        strips += 1
    scan.strip_width = round_up(ceil_div(scan.inner, strips), 16)
    scan.strips = ceil_div(scan.inner, scan.strip_width)


def scan(
    const number[:, :, ::1] src, dst, int dst_size, bint exclusive, bint reverse, int threads,
    bint stream,
):
    """``dst`` has the type of ``src``, or with integers may be 8 bytes wide. It may be ``src``."""
    cdef const number* first = &src[0, 0, 0]
    cdef Scan plan = Scan(
        address(dst), src.shape[1], src.shape[2], 0, 0, dst_size, exclusive, reverse, False
    )
    # Every store must be a whole, aligned group. In place, the lines are in cache already.
    plan.stream = (
        stream and plan.length % 8 == 0 and <size_t>plan.dst % 16 == 0 and plan.dst != <char*>first
    )
    cut_strips(&plan, src.shape[0], threads)
    cdef Py_ssize_t task, tasks, units = src.shape[0] * plan.strips
    cdef Py_ssize_t width = min(plan.inner, plan.strip_width)
    cdef Py_ssize_t span_blocks = max(1, min(
        SPAN_BYTES // (BLOCK * width * dst_size), WIDEST_STRIP // round_up(width, 8)
    ))
    cdef Py_ssize_t spans = ceil_div(plan.length, span_blocks * BLOCK), turn = 0
    cdef Carries relay
    if spans == 1 or shares_evenly(units, threads):
        tasks = task_count(units, threads)
        for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
            scan_strips(&plan, first, share(units, task, tasks), share(units, task + 1, tasks))
    else:
        # Dealt out in order, so that the span whose turn it is is always being worked on.
        for task in prange(
            units * spans, nogil=True, num_threads=threads, schedule="static", chunksize=1
        ):
            scan_span(&plan, first, task, spans, span_blocks, &relay, &turn)
