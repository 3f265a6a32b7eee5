"""Copies between any strides, and between an array and a list of its slices.

Items are bytes. Where both sides are dense along the same axis, tiles move as runs; otherwise they
are transposed. These take no typed memoryviews, whose rank is fixed at compile time.
"""

from cython.parallel cimport prange
from libc.stdint cimport intptr_t, uint8_t
from libc.stdlib cimport llabs

from gradops._ext.common.array cimport (
    Argument, Array, address, bytes_of, cube, distinct_items, kernel,
)
from gradops._ext.common.cache cimport new_bytes
from gradops._ext.common.grid cimport (
    Axis, Cursor, Grid, add_axis, advance, align_to_line, ceil_div, clear_grid, seek,
)
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team, threads_for
from gradops._ext.copy.tile_copy cimport (
    LONG_RUN, STAGE_BYTES, TILE_BYTES, move_items, move_runs, moves_runs,
)
from gradops._ext.copy.transpose cimport Side, Transposition, shape_tiles, transpose_tiles
from gradops._ext.simd.bytes cimport AHEAD, LINE, is_cached, move_bytes, rows_ahead, zero_bytes


cdef enum:
    RUN_TILE_BYTES = 64 << 10  # for tiles that are walked in order and need not fit in cache
    ENOUGH_BYTES = 1024  # on a side of a transposition, to need no further axis

cdef char ZEROS[TILE_BYTES]


cdef struct Copy:
    char* dst
    const char* src
    Py_ssize_t size  # of an item: an element, or a short run of them
    Axis rows, columns  # the two axes that tiles span
    Py_ssize_t tile_rows, tile_columns
    Grid tiles  # the first axis steps along columns, the second along rows
    bint by_runs
    bint staged
    bint cached
    bint stream


cdef void open_axes(Grid* axes, Copy* self, Array src, Array dst) noexcept:
    """Each is walked forwards in the destination."""
    cdef int k, sign
    clear_grid(axes)
    for k in reversed(range(dst.rank)):
        sign = -1 if dst.strides[k] < 0 else 1
        if sign < 0:
            self.src += (dst.shape[k] - 1) * src.strides[k]
            self.dst += (dst.shape[k] - 1) * dst.strides[k]
        if dst.shape[k] > 1:
            add_axis(axes, dst.shape[k], sign * src.strides[k], sign * dst.strides[k])


cdef void copy_tiles(const Copy* self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef char memory[STAGE_BYTES]
    cdef char* stage = <char*>align_to_line(memory)
    cdef Axis rows = self.rows, columns = self.columns, out_rows, out_columns
    cdef Py_ssize_t _, run, size = self.size
    cdef const char* finished
    cdef Cursor tile
    seek(&tile, &self.tiles, start)
    for _ in range(start, stop):
        columns.length = min(
            self.tile_columns, self.columns.length - tile.index[0] * self.tile_columns
        )
        rows.length = min(self.tile_rows, self.rows.length - tile.index[1] * self.tile_rows)
        finished, out_rows, out_columns = self.src + tile.src, rows, columns
        run = columns.length * size
        if not self.by_runs:
            move_items(
                stage if self.staged else self.dst + tile.dst, finished,
                Axis(rows.length, rows.src_step, run if self.staged else rows.dst_step), columns,
                size,
            )
            finished, out_rows.src_step, out_columns.src_step = stage, run, size
            if rows.dst_step == run:
                out_rows.length, out_columns.length = 1, rows.length * columns.length
        if self.by_runs or self.staged:
            move_runs(
                self.dst + tile.dst, finished, out_rows, out_columns, size, self.cached, self.stream
            )
        advance(&tile, &self.tiles)


cdef void copy_in_tiles(Copy* self, const Axis* axes, int rank, int across, int threads) noexcept:
    """Tiles span the first of the ``axes``, and ``across``."""
    self.columns, self.rows = axes[0], axes[across]
    self.by_runs = moves_runs(self.columns, self.size)
    # Only whole lines can be streamed, so items are first put together on a stage.
    self.staged = self.stream and not self.by_runs and self.columns.dst_step == self.size
    cdef Py_ssize_t items = (RUN_TILE_BYTES if self.by_runs else TILE_BYTES // 2) // self.size
    self.tile_columns = min(self.columns.length, items)
    self.tile_rows = min(self.rows.length, items // self.tile_columns)
    clear_grid(&self.tiles)
    add_axis(
        &self.tiles, ceil_div(self.columns.length, self.tile_columns),
        self.tile_columns * self.columns.src_step, self.tile_columns * self.columns.dst_step,
    )
    add_axis(
        &self.tiles, ceil_div(self.rows.length, self.tile_rows),
        self.tile_rows * self.rows.src_step, self.tile_rows * self.rows.dst_step,
    )
    cdef Team team
    cdef int k, thread
    for k in range(1, rank):
        if k != across:
            add_axis(&self.tiles, axes[k].length, axes[k].src_step, axes[k].dst_step)
    with nogil:
        if open_team(&team, self.tiles.size, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    copy_tiles(self, team.work[thread].start, team.work[thread].stop)
        else:
            copy_tiles(self, 0, self.tiles.size)
        close_team(&team)


cdef void transpose_range(
    const Transposition* self, char* zeros, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    transpose_tiles(self, zeros, start, stop)


cdef void run_transposition(const Transposition* self, char* zeros, int threads) noexcept:
    cdef Team team
    cdef int thread
    with nogil:
        if open_team(&team, self.tiles.size, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    transpose_range(self, zeros, team.work[thread].start, team.work[thread].stop)
        else:
            transpose_range(self, zeros, 0, self.tiles.size)
        close_team(&team)


cdef void open_side(Side* side, Py_ssize_t length, Py_ssize_t step, char** pieces) noexcept:
    clear_grid(&side.axes)
    add_axis(&side.axes, length, step, 0)
    side.length, side.pieces = length, pieces


cdef bint lengthen(Side* side, Axis* axes, int rank, Py_ssize_t step, bint along_src) noexcept:
    """Move an axis that continues a short side, whose items are ``step`` apart, into it."""
    cdef int k
    if side.length * llabs(step) >= ENOUGH_BYTES:
        return False
    for k in range(rank):
        if axes[k].length > 1 and side.length * step == (
            axes[k].src_step if along_src else axes[k].dst_step
        ):
            add_axis(
                &side.axes, axes[k].length, axes[k].dst_step if along_src else axes[k].src_step, 0
            )
            side.length, axes[k].length = side.axes.size, 1
            return True
    return False


cdef void transpose(const Copy* copy, Axis* axes, int rank, int across, int threads) noexcept:
    cdef Transposition plan
    plan.src, plan.dst, plan.size, plan.stream = copy.src, copy.dst, copy.size, copy.stream
    plan.src_step, plan.cached = axes[across].src_step, copy.cached
    open_side(&plan.columns, axes[0].length, axes[0].src_step, NULL)
    open_side(&plan.rows, axes[across].length, axes[across].dst_step, NULL)
    axes[0].length = axes[across].length = 1
    while (
        (plan.rows.length < plan.columns.length
         and lengthen(&plan.rows, axes, rank, plan.src_step, True))
        or lengthen(&plan.columns, axes, rank, plan.size, False)
        or lengthen(&plan.rows, axes, rank, plan.src_step, True)
    ):
        pass
    shape_tiles(&plan)
    cdef int k
    for k in range(rank):
        if axes[k].length > 1:
            add_axis(&plan.tiles, axes[k].length, axes[k].src_step, axes[k].dst_step)
    run_transposition(&plan, NULL, threads)


cdef void copy(Array src, Array dst, bint stream) noexcept:
    """``dst[...] = src``, byte for byte. They have one shape, in the order of ``dst``'s memory."""
    cdef Copy plan
    cdef Grid grid
    cdef Py_ssize_t traffic = distinct_items(src) * src.item_size + bytes_of(dst)
    cdef int threads = threads_for(traffic)
    plan.src, plan.dst, plan.cached = src.data, dst.data, is_cached(traffic, threads)
    plan.size, plan.stream = dst.item_size, stream
    open_axes(&grid, &plan, src, dst)
    cdef Axis* axes = grid.axes
    cdef int k, across = 0, rank = grid.rank
    if (
        rank > 1 and axes[0].src_step == plan.size == axes[0].dst_step
        and axes[0].length * plan.size < LONG_RUN
    ):
        plan.size *= axes[0].length
        axes += 1
        rank -= 1
    while rank < 2:
        axes[rank] = Axis(1, plan.size, plan.size)
        rank += 1
    for k in range(1, rank):  # the axis along which the source is densest
        if axes[k].length > 1 and 0 < llabs(axes[k].src_step) < llabs(axes[across].src_step):
            across = k
    # Items of several lines gain nothing from a stage, unless it lets them be streamed.
    if across and axes[0].dst_step == plan.size and (stream or plan.size <= LINE):
        transpose(&plan, axes, rank, across, threads)
    else:
        copy_in_tiles(&plan, axes, rank, max(across, 1), threads)


# A stack is (outer, count, size bytes); piece i is its [:, i, :].
cdef struct Stack:
    char** pieces  # NULL stands for zeros
    Py_ssize_t count, size
    Py_ssize_t tile_count, tile_size
    Grid tiles  # steps along size, count and outer
    bint joins
    bint cached
    bint stream


cdef void move_stack_runs(
    const Stack* self, char* whole, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t _, piece, first, n, there_ahead, ahead = rows_ahead(self.tile_size)
    cdef Py_ssize_t here_ahead = 0 if self.cached else AHEAD
    cdef char* here
    cdef char* there
    cdef Cursor tile
    seek(&tile, &self.tiles, start)
    for _ in range(start, stop):
        first = tile.index[1] * self.tile_count
        n = min(self.tile_size, self.size - tile.index[0] * self.tile_size)
        for piece in range(first, min(first + self.tile_count, self.count)):
            here, there = whole + tile.src + (piece - first) * self.size, self.pieces[piece]
            if there == NULL:
                zero_bytes(here, n, self.stream)
                continue
            if n >= 2 * here_ahead:
                there_ahead = here_ahead
            elif piece + ahead < self.count:
                there_ahead = <intptr_t>self.pieces[piece + ahead] - <intptr_t>there
            else:
                there_ahead = n * ((piece + ahead) // self.count) + (
                    <intptr_t>self.pieces[(piece + ahead) % self.count] - <intptr_t>there
                )
            if self.joins:
                move_bytes(here, there + tile.dst, n, there_ahead, here_ahead, self.stream)
            else:
                move_bytes(there + tile.dst, here, n, here_ahead, there_ahead, self.stream)
        advance(&tile, &self.tiles)


cdef void transpose_stack(const Stack* stack, char* whole, Py_ssize_t outer, int threads) noexcept:
    cdef Transposition plan
    plan.src = plan.dst = whole
    plan.cached = stack.cached
    plan.size, plan.src_step, plan.stream = stack.size, stack.size, stack.stream
    open_side(&plan.columns if stack.joins else &plan.rows, stack.count, 0, stack.pieces)
    open_side(&plan.rows if stack.joins else &plan.columns, outer, stack.count * stack.size, NULL)
    shape_tiles(&plan)
    run_transposition(&plan, ZEROS, threads)


cdef int move_stack(uint8_t[:, :, ::1] whole, tuple pieces, bint joins, bint stream) except -1:
    """Copy the packed ``pieces`` into ``whole`` if it ``joins``, else out of it."""
    cdef Stack plan
    cdef Team team
    cdef char* data = <char*>&whole[0, 0, 0]
    cdef Py_ssize_t i, outer = whole.shape[0], traffic = 2 * outer * whole.strides[0]
    cdef int thread, threads = threads_for(traffic)
    plan.count, plan.size, plan.cached = whole.shape[1], whole.shape[2], is_cached(traffic, threads)
    if plan.count == 1:  # one long run
        outer, plan.size = 1, outer * plan.size
    addresses = new_bytes(plan.count * sizeof(char*))
    plan.pieces, plan.joins, plan.stream = <char**>address(addresses), joins, stream
    for i, piece in enumerate(pieces):
        plan.pieces[i] = NULL if piece is None else address(piece)
    if plan.size < LONG_RUN and outer > 1:
        transpose_stack(&plan, data, outer, threads)
        return 0
    plan.tile_size = min(plan.size, <Py_ssize_t>RUN_TILE_BYTES)
    plan.tile_count = min(plan.count, RUN_TILE_BYTES // plan.tile_size)
    clear_grid(&plan.tiles)
    add_axis(&plan.tiles, ceil_div(plan.size, plan.tile_size), plan.tile_size, plan.tile_size)
    add_axis(&plan.tiles, ceil_div(plan.count, plan.tile_count), plan.tile_count * plan.size, 0)
    add_axis(&plan.tiles, outer, plan.count * plan.size, plan.size)
    with nogil:
        if open_team(&team, plan.tiles.size, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    move_stack_runs(&plan, data, team.work[thread].start, team.work[thread].stop)
        else:
            move_stack_runs(&plan, data, 0, plan.tiles.size)
        close_team(&team)
    return 0


cdef object enter_copy(const Argument* a, const void* typed):
    copy(a[0].array, a[1].array, a[2].number)


cdef object enter_stack(const Argument* a, const uint8_t* typed):
    move_stack(cube(a[0].array, typed), <tuple>a[1].value, a[2].number, a[3].number)


cdef object enter_pad(const Argument* a, const void* typed):
    """``copy``, for 1-D arrays, from a start that an earlier step has found."""
    cdef Array src = a[0].array, dst = a[1].array
    cdef Py_ssize_t start = <object>a[2].value, length = dst.shape[0] - start
    if length > 0:
        src.shape = dst.shape = &length
        dst.data += start * dst.item_size
        copy(src, dst, bytes_of(dst) >= a[3].number)


COPY, PAD = kernel(<void*>enter_copy), kernel(<void*>enter_pad)
MOVE_STACK = kernel(<void*>enter_stack)
