"""Copying a two-dimensional tile of items of any size, between any strides."""

from libc.stdlib cimport llabs
from libc.string cimport memcpy

from gradops._ext.bytes cimport (
    AHEAD, LINE, fill_bytes, move_bytes, prefetch, prefetch_bytes, rows_ahead,
)
from gradops._ext.tasks cimport Axis


cdef extern from "simd/transpose.h" nogil:
    void transpose_square(
        char* dst, Py_ssize_t dst_step, const char* src, Py_ssize_t src_step, int size
    )


cdef enum:
    TILE_BYTES = 16 << 10  # a tile and its source fit in the first-level cache together
    LONG_RUN = 256  # consecutive bytes that are worth moving on their own


cdef inline void move_item(char* dst, const char* src, Py_ssize_t size, bint fixed) noexcept nogil:
    """``fixed`` says that ``size`` is a constant."""
    if fixed:
        memcpy(dst, src, size)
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
    cdef Py_ssize_t row, column, i, side = 16 // size
    if not (
        rows.src_step == size == columns.dst_step and min(rows.length, columns.length) >= side
    ):
        move_one_by_one(dst, src, rows, columns, size, True)
        return
    # A transposition. The last square of a ragged edge overlaps the one before it.
    cdef Py_ssize_t last_row = rows.length - side, last_column = columns.length - side
    cdef Py_ssize_t ahead = rows_ahead(rows.length * size) * columns.src_step
    column = -side
    while column < last_column:
        column = min(column + side, last_column)
        for i in range(side):
            prefetch_bytes(src + (column + i) * columns.src_step + ahead, rows.length * size)
        row = -side
        while row < last_row:
            row = min(row + side, last_row)
            transpose_square(
                dst + row * rows.dst_step + column * size, rows.dst_step,
                src + column * columns.src_step + row * size, columns.src_step, size,
            )


cdef inline void move_tile(
    char* dst, const char* src, Axis rows, Axis columns, Py_ssize_t size, bint stream
) noexcept nogil:
    cdef Py_ssize_t row, ahead, run = columns.length * size
    cdef Py_ssize_t src_ahead = AHEAD, dst_ahead = AHEAD
    if columns.dst_step == size == columns.src_step:
        if run < 2 * AHEAD:
            ahead = rows_ahead(run)
            src_ahead, dst_ahead = ahead * rows.src_step, ahead * rows.dst_step
        for row in range(rows.length):
            move_bytes(
                dst + row * rows.dst_step, src + row * rows.src_step, run, src_ahead, dst_ahead,
                stream,
            )
    elif columns.dst_step == size and columns.src_step == 0 and size in (1, 2, 4, 8, 16):
        for row in range(rows.length):
            fill_bytes(dst + row * rows.dst_step, src + row * rows.src_step, size, run, stream)
    elif size == 4:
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


cdef inline void shape_tile(
    Py_ssize_t* rows, Py_ssize_t* columns, Py_ssize_t size
) noexcept nogil:
    """Shrink a transposition to a tile: square, unless one side is short and the other can grow."""
    cdef Py_ssize_t items = max(1, TILE_BYTES // size), side = 1
    while 2 * side * side <= items:
        side *= 2
    if rows[0] * columns[0] <= items:
        return
    if rows[0] <= 2 * side and rows[0] <= columns[0]:
        columns[0] = max(1, items // rows[0])
    else:
        columns[0] = columns[0] if columns[0] <= 2 * side else side
        rows[0] = min(rows[0], max(1, items // columns[0]))
