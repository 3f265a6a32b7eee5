"""Copying a two-dimensional tile of items of any size, between any strides."""

from libc.stdlib cimport llabs
from libc.string cimport memcpy

from gradops._ext.common.grid cimport Axis
from gradops._ext.simd.bytes cimport (
    AHEAD, LINE, fill_bytes, move_bytes, move_short, prefetch, rows_ahead,
)


cdef extern from "simd/items.h" nogil:
    enum:
        MOST_INTERLEAVED

    void interleave_items(char* dst, char** src, Py_ssize_t count, Py_ssize_t n, Py_ssize_t size)
    bint pack_near_items(char* dst, const char* src, Py_ssize_t n, Py_ssize_t step, int size)
    void repeat_item(char* dst, const char* item, Py_ssize_t n, int size)


cdef enum:
    TILE_BYTES = 16 << 10  # a tile and its source fit in the first-level cache together
    STAGE_BYTES = TILE_BYTES + 128  # with room to align it, and for vectors to run over
    LONG_RUN = 256  # consecutive bytes that are worth moving on their own
    PATTERN_BYTES = 2048


cdef inline void move_item(char* dst, const char* src, Py_ssize_t size, bint fixed) noexcept nogil:
    """``fixed`` says that ``size`` is a constant."""
    if fixed:
        memcpy(dst, src, size)
    elif size <= LINE:
        move_short(dst, src, size)
    else:
        move_bytes(dst, src, size, 0, 0, False)


cdef inline void move_one_by_one(
    char* dst, const char* src, Axis rows, Axis columns, Py_ssize_t size, bint fixed
) noexcept nogil:
    cdef Py_ssize_t row, left
    cdef const char* source
    cdef char* target
    if columns.length < min(rows.length, 8):
        rows, columns = columns, rows
    # Only one pass over the lines has to fetch those of the next tile.
    cdef Py_ssize_t src_ahead = columns.length * columns.src_step
    cdef Py_ssize_t dst_ahead = columns.length * columns.dst_step
    if llabs(src_ahead) < AHEAD or llabs(src_ahead) > TILE_BYTES:
        src_ahead = 32 * columns.src_step if llabs(columns.src_step) > LINE else AHEAD
    if dst_ahead < AHEAD or dst_ahead > TILE_BYTES:
        dst_ahead = AHEAD
    for row in range(rows.length):
        source, target, left = src + row * rows.src_step, dst + row * rows.dst_step, columns.length
        if (
            fixed and size <= 8 and columns.dst_step == size and left >= 32
            and pack_near_items(target, source, left, columns.src_step, size)
        ):
            continue
        while left >= 4:
            prefetch(source, src_ahead)
            prefetch(target, dst_ahead)
            move_item(target, source, size, fixed)
            move_item(target + columns.dst_step, source + columns.src_step, size, fixed)
            move_item(target + 2 * columns.dst_step, source + 2 * columns.src_step, size, fixed)
            move_item(target + 3 * columns.dst_step, source + 3 * columns.src_step, size, fixed)
            source += 4 * columns.src_step
            target += 4 * columns.dst_step
            left -= 4
        while left:
            move_item(target, source, size, fixed)
            source += columns.src_step
            target += columns.dst_step
            left -= 1


cdef inline void move_small_items(
    char* dst, const char* src, Axis rows, Axis columns, int size
) noexcept nogil:
    cdef Py_ssize_t row = 0, run = columns.length * size
    cdef char* copies[MOST_INTERLEAVED]
    if columns.src_step == 0 and columns.dst_step == size and rows.dst_step == run:
        if 2 <= columns.length <= MOST_INTERLEAVED and rows.src_step == size:
            for row in range(MOST_INTERLEAVED):
                copies[row] = <char*>src
            interleave_items(dst, copies, columns.length, rows.length, size)
            return
        while (rows.length - row - 1) * run >= 32:  # a repeat runs over, into the rows after it
            repeat_item(dst + row * run, src + row * rows.src_step, run, size)
            row += 1
        rows.length -= row
    move_one_by_one(dst + row * run, src + row * rows.src_step, rows, columns, size, True)


cdef inline void repeat_pattern(
    char* dst, const char* item, Py_ssize_t size, Py_ssize_t n, Py_ssize_t ahead, bint stream
) noexcept nogil:
    """``fill_bytes`` for an item of any size below ``LONG_RUN``."""
    cdef char pattern[PATTERN_BYTES + LONG_RUN]
    cdef Py_ssize_t count, done = size, wanted = min(n, PATTERN_BYTES + size)
    memcpy(pattern, item, size)
    while done < wanted:
        count = min(done, wanted - done)
        memcpy(pattern + done, pattern, count)
        done += count
    done = 0
    while done < n:
        count = min(n - done, PATTERN_BYTES - <Py_ssize_t>(<size_t>(dst + done) % LINE))
        move_bytes(dst + done, pattern + done % size, count, 0, ahead, stream)
        done += count


cdef inline bint moves_runs(Axis columns, Py_ssize_t size) noexcept nogil:
    """Whether each row is written as a run of bytes, rather than item by item."""
    return columns.dst_step == size and (
        columns.src_step == size or (columns.src_step == 0 and columns.length * size >= LONG_RUN)
    )


cdef inline void move_runs(
    char* dst, const char* src, Axis rows, Axis columns, Py_ssize_t size, bint cached, bint stream
) noexcept nogil:
    cdef Py_ssize_t _, run = columns.length * size, ahead = 0 if cached else AHEAD
    cdef Py_ssize_t src_ahead = ahead, dst_ahead = ahead
    if run < 2 * ahead:
        src_ahead, dst_ahead = rows_ahead(run) * rows.src_step, rows_ahead(run) * rows.dst_step
    for _ in range(rows.length):
        if columns.src_step:
            move_bytes(dst, src, run, src_ahead, dst_ahead, stream)
        elif size in (1, 2, 4, 8, 16):
            fill_bytes(dst, src, size, run, ahead, stream)
        else:
            repeat_pattern(dst, src, size, run, ahead, stream)
        src += rows.src_step
        dst += rows.dst_step


cdef inline void move_items(
    char* dst, const char* src, Axis rows, Axis columns, Py_ssize_t size
) noexcept nogil:
    if size == 4:
        move_small_items(dst, src, rows, columns, 4)
    elif size == 8:
        move_small_items(dst, src, rows, columns, 8)
    elif size == 2:
        move_small_items(dst, src, rows, columns, 2)
    elif size == 1:
        move_small_items(dst, src, rows, columns, 1)
    elif size == 16:
        move_one_by_one(dst, src, rows, columns, 16, True)
    else:
        move_one_by_one(dst, src, rows, columns, size, False)
