"""Copying between arrays that are dense along different axes.

Items form a matrix whose *columns* are evenly spaced in the source, and whose *rows* are packed in
the destination. The columns of a tile are gathered on a stage in cache, which leaves row by row:
rows that lie far apart may all compete for one cache set. A few rows, or rows that adjoin, are
written where they belong, unless they are to be streamed.
"""

from gradops._ext.common.grid cimport (
    Axis, Cursor, Grid, add_axis, advance, align_to_line, ceil_div, clear_grid, seek,
)
from gradops._ext.copy.tile_copy cimport (
    MOST_INTERLEAVED, STAGE_BYTES, TILE_BYTES, interleave_items, move_item, move_items,
)
from gradops._ext.simd.bytes cimport AHEAD, LINE, move_bytes, prefetch_far, prefetch_ragged_ends


cdef extern from "simd/items.h" nogil:
    void transpose_square(
        char* dst, Py_ssize_t dst_step, char** columns, Py_ssize_t offset, int size
    )


cdef enum:
    LONGEST_SIDE = 512  # of a tile, if it needs a table of addresses
    MOST_SQUARE = 16  # items to the side of a square of vectors
    FEW_ROWS = 8  # as many as a cache set holds

# Where each row starts, or each column: along several axes, or in the pieces of a stack.
cdef struct Side:
    Grid axes  # with the steps as src_step
    char** pieces  # NULL for axes; an entry of NULL stands for zeros
    Py_ssize_t length
    Py_ssize_t tile

cdef struct Transposition:
    const char* src
    char* dst
    Side rows, columns
    Py_ssize_t size  # of an item
    Py_ssize_t src_step  # along a column
    Grid tiles  # the first axis steps along a row, the second along a column
    bint cached
    bint stream


cdef inline bint is_even(const Side* side) noexcept nogil:
    return side.pieces == NULL and side.axes.rank == 1


cdef inline bint fits_vectors(const Transposition* self) noexcept nogil:
    return self.src_step == self.size and self.size in (1, 2, 4, 8)


cdef inline bint needs_columns(const Transposition* self) noexcept nogil:
    """Otherwise they are too short for squares, and each row is picked out on its own."""
    cdef Py_ssize_t shortest = 16 if fits_vectors(self) else 2 * LINE
    return not is_even(&self.columns) or (
        self.src_step == self.size and self.rows.length * self.size >= shortest
    )


cdef inline void shape_tiles(Transposition* self) noexcept nogil:
    """Square, unless one side is short and the other can grow. Leaves two axes in ``tiles``."""
    cdef Py_ssize_t items = max(1, TILE_BYTES // self.size), side = 1
    cdef Py_ssize_t rows = self.rows.length, columns = self.columns.length
    while 2 * side * side <= items:
        side *= 2
    if rows <= 2 * side and rows <= columns:
        columns = min(columns, max(1, items // rows))
    else:
        columns = columns if columns <= 2 * side else side
        rows = min(rows, max(1, items // columns))
    self.rows.tile = rows if is_even(&self.rows) else min(rows, <Py_ssize_t>LONGEST_SIDE)
    self.columns.tile = min(columns, <Py_ssize_t>LONGEST_SIDE) if needs_columns(self) else columns
    clear_grid(&self.tiles)
    columns, rows = self.columns.tile, self.rows.tile
    add_axis(&self.tiles, ceil_div(self.columns.length, columns), 0, columns * self.size)
    add_axis(&self.tiles, ceil_div(self.rows.length, rows), rows * self.src_step, 0)


cdef inline Py_ssize_t extent(const Side* side, Py_ssize_t tile) noexcept nogil:
    return min(side.tile, side.length - tile * side.tile)


cdef inline void locate(
    const Side* side, Py_ssize_t tile, const char* base, Py_ssize_t offset, char* zeros,
    char** table,
) noexcept nogil:
    cdef Py_ssize_t i, step, first = tile * side.tile, count = extent(side, tile)
    cdef Cursor cursor
    if side.pieces != NULL:
        for i in range(count):
            table[i] = side.pieces[first + i] + offset if side.pieces[first + i] else zeros
    elif side.axes.rank == 1:
        step = side.axes.axes[0].src_step
        for i in range(count):
            table[i] = <char*>base + offset + (first + i) * step
    else:
        seek(&cursor, &side.axes, first)
        for i in range(count):
            table[i] = <char*>base + offset + cursor.src
            advance(&cursor, &side.axes)


cdef struct Columns:
    Py_ssize_t count
    Py_ssize_t prefetched  # all, or none
    bint adjoin
    char* starts[LONGEST_SIDE + MOST_SQUARE]


cdef inline void prefetch_column(
    const Columns* later, Py_ssize_t column, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if column < later.prefetched:
        for i in range(0, n, 64):
            prefetch_far(later.starts[column], i)
        prefetch_far(later.starts[column], n - 1)


cdef inline void gather_squares(
    char* dst, Py_ssize_t pitch, Columns* columns, const Columns* later, Py_ssize_t rows, int size
) noexcept nogil:
    """The last square of a ragged edge overlaps the one before; if there is none, it runs over."""
    cdef Py_ssize_t i, row, side = 16 // size, column = -side, count = columns.count
    cdef Py_ssize_t last_row = rows - side, last_column = max(0, count - side)
    cdef char* starts[MOST_SQUARE]
    while column < last_column:
        column = min(column + side, last_column)
        for i in range(side):
            starts[i] = columns.starts[min(column + i, count - 1)]
        if later.adjoin:
            prefetch_column(later, column, 16 * rows)
        else:
            for i in range(side):
                prefetch_column(later, column + i, rows * size)
        row = -side
        while row < last_row:
            row = min(row + side, last_row)
            transpose_square(dst + row * pitch + column * size, pitch, starts, row * size, size)


cdef inline void gather_as(
    char* dst, Py_ssize_t pitch, Columns* columns, const Columns* later, Py_ssize_t rows,
    Py_ssize_t step, Py_ssize_t size, bint fixed,
) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef const char* start
    if fixed and size <= 8 and step == size and rows * size >= 16:
        gather_squares(dst, pitch, columns, later, rows, size)
        return
    for column in range(columns.count):
        prefetch_column(later, column, min(rows * step, <Py_ssize_t>AHEAD))
        start = columns.starts[column]
        for row in range(rows):
            move_item(dst + row * pitch + column * size, start + row * step, size, fixed)


cdef inline bint is_interleaved(const Transposition* self, Py_ssize_t columns) noexcept nogil:
    return fits_vectors(self) and 2 <= columns == self.columns.length <= MOST_INTERLEAVED


cdef inline void gather_columns(
    const Transposition* self, char* dst, Py_ssize_t pitch, Columns* columns, const Columns* later,
    Py_ssize_t rows,
) noexcept nogil:
    cdef Py_ssize_t size = self.size, step = self.src_step
    if is_interleaved(self, columns.count) and pitch == columns.count * size:
        interleave_items(dst, columns.starts, columns.count, rows, size)
    elif size == 4:
        gather_as(dst, pitch, columns, later, rows, step, 4, True)
    elif size == 8:
        gather_as(dst, pitch, columns, later, rows, step, 8, True)
    elif size == 2:
        gather_as(dst, pitch, columns, later, rows, step, 2, True)
    elif size == 1:
        gather_as(dst, pitch, columns, later, rows, step, 1, True)
    elif size == 16:
        gather_as(dst, pitch, columns, later, rows, step, 16, True)
    else:
        gather_as(dst, pitch, columns, later, rows, step, size, False)


cdef inline bint needs_stage(
    const Transposition* self, Py_ssize_t columns, Py_ssize_t row_step
) noexcept nogil:
    cdef Py_ssize_t run = columns * self.size
    if self.stream or not is_even(&self.rows):
        return True
    if row_step == run and is_interleaved(self, columns):
        return False
    return run < 16 or (row_step != run and self.rows.length > FEW_ROWS)  # squares run over


cdef inline void transpose_tiles(
    const Transposition* self, char* zeros, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """``zeros`` holds a tile of them."""
    cdef char memory[STAGE_BYTES]
    cdef char* stage = <char*>align_to_line(memory)
    cdef char* targets[LONGEST_SIDE]
    cdef Columns tables[2]
    cdef Columns* later
    cdef Cursor tile, following
    cdef Py_ssize_t i, number, rows, columns, run, step, pitch, size = self.size
    cdef Py_ssize_t column_step = self.columns.axes.axes[0].src_step
    cdef char* dst
    cdef char* gathered
    seek(&tile, &self.tiles, start)
    seek(&following, &self.tiles, start)
    for number in range(start - 1, stop):
        later = &tables[~number & 1]
        later.count = extent(&self.columns, following.index[0])
        later.prefetched = 0 if self.cached else later.count
        later.adjoin = is_even(&self.columns) and column_step == self.rows.tile * size
        if needs_columns(self):
            locate(&self.columns, following.index[0], self.src, following.src, zeros, later.starts)
        advance(&following, &self.tiles)
        if number < start:
            continue

        rows, columns = extent(&self.rows, tile.index[1]), tables[number & 1].count
        dst, step, run = NULL, 0, columns * size
        if is_even(&self.rows):
            step = self.rows.axes.axes[0].src_step
            dst = self.dst + tile.dst + tile.index[1] * self.rows.tile * step
        else:
            locate(&self.rows, tile.index[1], self.dst, tile.dst, NULL, targets)
        if self.stream and step != run:
            for i in range(rows):
                prefetch_ragged_ends(dst + i * step if dst else targets[i], run)

        gathered, pitch = stage, run
        if not needs_stage(self, columns, step):
            gathered, pitch = dst, step
        if needs_columns(self):
            gather_columns(self, gathered, pitch, &tables[number & 1], later, rows)
        else:
            move_items(
                gathered, self.src + tile.src + tile.index[0] * self.columns.tile * column_step,
                Axis(rows, self.src_step, pitch), Axis(columns, column_step, size), size,
            )
        if step == run:
            rows, run = 1, rows * run
        for i in range(rows if gathered == stage else 0):
            move_bytes(
                dst + i * step if dst else targets[i], stage + i * run, run, 0,
                0 if self.cached else min(run, <Py_ssize_t>AHEAD), self.stream,
            )
        advance(&tile, &self.tiles)
