"""Cumulative sums, a tile at a time.

Each tile is scanned into a *stage* in the first-level cache and then copied out. So the loops need
no partial vectors, the source may be the destination, and any result can be streamed.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from gradops._ext.common.array cimport Argument, Array, address, cube, kernel, vector
from gradops._ext.common.grid cimport ceil_div
from gradops._ext.common.team cimport CHAINED_BYTES, overflowed, threads_for
from gradops._ext.scan.cumsum_order cimport (
    BACKWARD_ROWS, EIGHT_COLUMNS, FORWARD_ROWS, FOUR_COLUMNS, Carries, SavedCarries, Shape, Track,
    close_block, load_carries, longest_short_line, save_carries, scan_short_track, scan_track,
    total_row_block, width_of,
)
from gradops._ext.scan.overflow cimport may_overflow, mend, shrunk
from gradops._ext.scan.partition cimport (
    BLOCK, Line, Lines, Scan, Sweep, cut_columns, next_line, open_lines, run_scan,
)
from gradops._ext.simd.bytes cimport finish_streaming, move_bytes, prefetch_ragged_ends
from gradops._ext.simd.vec8 cimport is_float, item_size, kind_of, number


cdef enum:
    WIDEST_STRIP = 4096  # its carries stay in the second-level cache
    NARROWEST_STRIP = 128  # memory is slow in shorter runs
    TILE_BYTES = 4 << 10  # of the result, unless a group of rows is more
    RUN_BYTES = 1 << 10  # wider rows are cut into tiles
    # Room for a group of the widest rows, one more if exclusive, and vectors that run over.
    MARGIN = 2 * RUN_BYTES
    STAGE_BYTES = 8 * 2 * RUN_BYTES + 2 * MARGIN


cdef struct Tile:
    Track track
    Line line
    Py_ssize_t row, stop, room, width
    SavedCarries* saved

cdef struct Sum:
    Scan scan
    const char* src  # row 0
    char* dst
    Py_ssize_t src_size
    bint exclusive
    bint stream
    Shape shape
    int kind
    bint* has_overflowed
    void (*scan_tile)(const Sum* self, Tile* tile, const void* typed) noexcept nogil


cdef inline Track at_column(
    Track track, Py_ssize_t column, Py_ssize_t width, Shape shape, Py_ssize_t size,
    Py_ssize_t dst_size,
) noexcept nogil:
    """A last, partial vector overlaps the one before it.

    If there is none, it runs over in the direction of the scan, into rows that are written later.
    """
    cdef Py_ssize_t shift = min(column, width - width_of(shape))
    if shift < 0 and track.src_step > 0:
        shift = 0
    track.src += shift * size
    if track.dst != NULL:
        track.dst += shift * dst_size
    return track


cdef inline void scan_short_lines(
    Track* track, Py_ssize_t count, Py_ssize_t rows, Py_ssize_t width, bint exclusive, Shape shape,
    Py_ssize_t dst_size, int kind,
) noexcept nogil:
    cdef Py_ssize_t _, column
    for _ in range(count):
        for column in range(0, width, 8):
            scan_short_track(
                at_column(track[0], column, width, shape, item_size(kind), dst_size), rows,
                exclusive, shape, kind,
            )
        track.src += rows * track.src_step
        track.dst += rows * track.dst_step


cdef inline void scan_tile_as(
    const Sum* self, Tile* tile, Shape shape, Py_ssize_t size, int kind
) noexcept nogil:
    """Scan as many rows as there is room for, up to the end of a group, and move past them."""
    cdef Lines lines = self.scan.lines
    cdef Line line = tile.line
    cdef Track track = tile.track
    cdef Py_ssize_t dst_size = size if is_float(kind) else self.scan.item_size
    cdef Py_ssize_t rows, count, column, width = tile.width, row = tile.row
    cdef Py_ssize_t stop = min(tile.stop, row + tile.room)
    cdef bint exclusive = self.exclusive, is_last = stop == tile.stop
    if shape <= BACKWARD_ROWS:
        width = 1
        track.src_step = size if shape == FORWARD_ROWS else -size
        track.dst_step = dst_size if shape == FORWARD_ROWS else -dst_size
    while row < stop:
        rows = line.end - row
        while rows <= longest_short_line(shape) and row == line.start and line.end <= stop:
            count = (stop - row) // rows if lines.offsets == NULL else min(rows, 1)
            if rows <= 8:  # the same call, which the compiler can then make simpler
                scan_short_lines(&track, count, rows, width, exclusive, shape, dst_size, kind)
            else:
                scan_short_lines(&track, count, rows, width, exclusive, shape, dst_size, kind)
            row = line.end = row + count * rows
            next_line(&lines, &line)
            rows = line.end - row
        if row == line.start > tile.row and rows <= longest_short_line(shape):
            break  # the next tile has room for all of it
        if line.end > stop:
            rows = stop - row if is_last else (stop - row) & -8
            stop = row + rows
            if rows == 0:
                break
        for column in range(0, width, 8):
            scan_track(
                at_column(track, column, width, shape, size, dst_size), row - line.start, rows,
                tile.saved + (column >> 3), row + rows < line.end, exclusive, shape, kind,
            )
        row += rows
        track.src += rows * track.src_step
        if track.dst != NULL:
            track.dst += rows * track.dst_step
        if row == line.end:
            next_line(&lines, &line)
    tile.line, tile.row = line, row


cdef void scan_tile(const Sum* self, Tile* tile, const number* typed) noexcept nogil:
    if self.shape <= BACKWARD_ROWS and tile.track.dst == NULL:
        total_row_block(tile.track, tile.saved, kind_of(typed))
        tile.row = tile.stop
    elif self.shape == FORWARD_ROWS:
        scan_tile_as(self, tile, FORWARD_ROWS, sizeof(number), kind_of(typed))
    elif self.shape == BACKWARD_ROWS:
        scan_tile_as(self, tile, BACKWARD_ROWS, sizeof(number), kind_of(typed))
    elif self.shape == FOUR_COLUMNS:
        scan_tile_as(self, tile, FOUR_COLUMNS, sizeof(number), kind_of(typed))
    else:
        scan_tile_as(self, tile, EIGHT_COLUMNS, sizeof(number), kind_of(typed))


cdef inline const char* lowest(const char* first, Py_ssize_t rows, Py_ssize_t step) noexcept nogil:
    return first if step > 0 else first + (rows - 1) * step


cdef inline char* place_on_stage(char* stage, Py_ssize_t rows, Py_ssize_t step) noexcept nogil:
    return stage + MARGIN + (0 if step > 0 else (1 - rows) * step)


cdef void sweep_tile(const Sum* self, Tile* tile, char* dst, char* scratch) noexcept nogil:
    """``dst`` is where the tile's first row goes, or NULL."""
    cdef Track* track = &tile.track
    cdef Py_ssize_t i, size = self.scan.item_size, row = tile.row, run = tile.width * size
    cdef Py_ssize_t step = -self.scan.inner if self.scan.lines.reverse else self.scan.inner
    cdef Py_ssize_t rows = min(tile.room, tile.stop - row)
    if dst == NULL and self.scan.inner == 1:  # a whole block at once
        self.scan_tile(self, tile, NULL)
        return
    cdef char* padded
    if tile.width < 8 and row + rows + 8 > self.scan.rows:  # vectors must not run over the array
        padded = place_on_stage(scratch + STAGE_BYTES, rows, track.src_step)
        memcpy(
            <char*>lowest(padded, rows, track.src_step), lowest(track.src, rows, track.src_step),
            rows * tile.width * self.src_size,
        )
        track.src = padded
    if dst == NULL:
        self.scan_tile(self, tile, NULL)
        return

    cdef bint is_whole = tile.width == self.scan.inner
    track.dst_step = run if step > 0 else -run
    track.dst = place_on_stage(scratch, rows, track.dst_step)
    step *= size
    if self.stream and is_whole:
        prefetch_ragged_ends(lowest(dst, rows, step), rows * run)
    elif self.stream:
        for i in range(rows):
            prefetch_ragged_ends(dst + i * step, run)
    self.scan_tile(self, tile, NULL)
    rows = tile.row - row
    if is_whole:
        move_bytes(
            <char*>lowest(dst, rows, step), lowest(track.dst, rows, step), rows * run, 0,
            rows * step, self.stream,
        )
    else:
        for i in range(rows):
            move_bytes(
                dst + i * step, track.dst + i * track.dst_step, run, 0,
                track.ahead // self.src_size * size, self.stream,
            )


cdef void sweep(const Scan* scan, Sweep part, char* carries, char* scratch) noexcept nogil:
    cdef const Sum* self = <const Sum*>scan
    cdef Py_ssize_t k, column, at, size = scan.item_size
    cdef Py_ssize_t step = -scan.inner if scan.lines.reverse else scan.inner
    cdef Py_ssize_t tiles = ceil_div(part.width * size, RUN_BYTES)
    cdef Tile tile
    tile.stop, tile.room = part.stop, 8
    while 2 * tile.room * part.width * size <= TILE_BYTES:
        tile.room *= 2
    overflowed()
    while part.row < part.stop:
        for k in range(tiles):
            column = cut_columns(part.width, k, tiles)
            tile.width = cut_columns(part.width, k + 1, tiles) - column
            tile.line, tile.row = part.line, part.row
            tile.saved = <SavedCarries*>carries + (column >> 3)
            at = part.row * step + part.column + column
            tile.track = Track(
                self.src + at * self.src_size, NULL, step * self.src_size, 0, 0,
                size > self.src_size,
            )
            if part.next_rows:
                tile.track.ahead = part.next_rows * step * self.src_size
            elif k + 1 < tiles:
                tile.track.ahead = tile.width * self.src_size
            else:
                tile.track.ahead = (tile.room * step - column) * self.src_size
            sweep_tile(self, &tile, self.dst + at * size if part.write else NULL, scratch)
        part.line, part.row = tile.line, tile.row
    finish_streaming()
    if overflowed():
        self.has_overflowed[0] = True


cdef void fold(
    const Scan* scan, char* carries, const char* alone, Py_ssize_t width, Py_ssize_t block
) noexcept nogil:
    cdef int kind = (<const Sum*>scan).kind
    cdef Py_ssize_t i
    cdef Carries c
    for i in range(ceil_div(width, 8)):
        c = load_carries(<SavedCarries*>carries + i, 8, kind)
        close_block(
            &c, load_carries(<const SavedCarries*>alone + i, 8, kind).c3, (block + 1) * BLOCK, kind
        )
        save_carries(<SavedCarries*>carries + i, c, 8, kind)
    if overflowed():
        (<const Sum*>scan).has_overflowed[0] = True


ctypedef void (*TileScanner)(const Sum*, Tile*, const void*) noexcept nogil


cdef int cumsum(
    const number[:, :, ::1] src, uint8_t[:, :, ::1] dst, const int64_t[::1] offsets,
    bint exclusive, bint reverse, bint stream,
) except -1:
    """``dst`` has the type of ``src``, or with integers may be 8 bytes wide. It may be ``src``.

    Returns whether anything overflowed.
    """
    cdef Sum plan
    cdef bint has_overflowed = False
    plan.has_overflowed = &has_overflowed
    cdef Py_ssize_t inner = src.shape[2], dst_size = dst.shape[2] // inner
    plan.scan.lines = open_lines(src.shape[1], offsets, reverse)
    plan.scan.rows, plan.scan.inner = src.shape[0] * src.shape[1], inner
    plan.scan.item_size, plan.src_size = dst_size, sizeof(number)
    plan.scan.carry_bytes, plan.scan.scratch_bytes = sizeof(SavedCarries), 2 * STAGE_BYTES
    plan.scan.sweep, plan.scan.fold = sweep, fold
    plan.scan.widest_strip, plan.scan.narrowest_strip = WIDEST_STRIP, NARROWEST_STRIP
    plan.scan.span_rows, plan.scan.backward = 0, False
    cdef Py_ssize_t first = (plan.scan.rows - 1) * inner if reverse else 0
    plan.src = <const char*>(&src[0, 0, 0] + first)
    plan.dst = <char*>&dst[0, 0, 0] + first * dst_size
    plan.exclusive, plan.stream, plan.kind = exclusive, stream, kind_of(&src[0, 0, 0])
    if inner == 1:
        plan.shape = BACKWARD_ROWS if reverse else FORWARD_ROWS
    else:
        plan.shape = FOUR_COLUMNS if inner <= 4 else EIGHT_COLUMNS
    plan.scan_tile = <TileScanner>scan_tile[number]
    run_scan(&plan.scan, threads_for(CHAINED_BYTES * plan.scan.rows * inner), None, False)
    return has_overflowed


cdef int cumsum_in_range(
    const double[:, :, ::1] src, uint8_t[:, :, ::1] dst, const int64_t[::1] offsets,
    bint exclusive, bint reverse, bint stream, Array like,
) except -1:
    """Where the sums of float64 overflow on the way, those of smaller terms take their place."""
    cdef Py_ssize_t size = src.shape[0] * src.shape[1] * src.shape[2]
    cdef const double* terms = &src[0, 0, 0]
    cdef double* sums = <double*>&dst[0, 0, 0]
    memory = shrunk(terms, size) if terms == sums and may_overflow(terms, size) else None
    cdef bint has_overflowed = cumsum(src, dst, offsets, exclusive, reverse, stream)
    if not has_overflowed or (terms == sums and memory is None):
        return 0
    if memory is None:
        memory = shrunk(terms, size)
    like.data = address(memory)
    cumsum(
        cube(like, <double*>NULL), cube(like, <uint8_t*>NULL), offsets, exclusive, reverse, False
    )
    mend(sums, <double*>like.data, size)
    return 0


cdef object enter(const Argument* a, const number* typed):
    if number is double:
        cumsum_in_range(
            cube(a[0].array, typed), cube(a[1].array, <uint8_t*>NULL),
            vector(a[2].array, <int64_t*>NULL), a[3].number, a[4].number, a[5].number, a[0].array,
        )
    else:
        cumsum(
            cube(a[0].array, typed), cube(a[1].array, <uint8_t*>NULL),
            vector(a[2].array, <int64_t*>NULL), a[3].number, a[4].number, a[5].number,
        )


def cumsum_for(const number[::1] specimen):
    return kernel(<void*>enter[number])
