"""Copies between any strides, and between an array and a list of its slices.

These read the arrays' own fields, not typed memoryviews, whose rank is fixed at compile time and
whose acquisition would cost more than copying a small piece.
"""

from libc.stdint cimport intptr_t
from libc.stdlib cimport llabs

from gradops._ext.bytes cimport AHEAD, LINE, is_cached, move_bytes, rows_ahead, zero_bytes
from gradops._ext.cache cimport new_vector
from gradops._ext.ndarray cimport Layout, address, bytes_of, layout_of
from gradops._ext.parallel cimport Work, share_out, threads_for
from gradops._ext.tasks cimport (
    Axis, Cursor, Grid, add_axis, advance, align_to_line, ceil_div, clear_grid, seek,
)
from gradops._ext.tiles cimport LONG_RUN, STAGE_BYTES, TILE_BYTES, move_items, move_runs, moves_runs
from gradops._ext.transposition cimport Side, Transposition, shape_tiles, transpose_tiles

import numpy as np


cdef enum:
    RUN_TILE_BYTES = 64 << 10  # for tiles that are walked in order and need not fit in cache
    ENOUGH_BYTES = 1024  # on a side of a transposition, to need no further axis

cdef object POINTER_DTYPE = np.dtype(np.intp)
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


cdef void order_axes(Grid* axes, Copy* self, Layout src, Layout dst) noexcept:
    """The fewest axes that describe the copy, in the order of the destination's memory."""
    cdef int k, place, source, rank = 0
    cdef Axis axis
    for k in range(dst.rank):
        source = k - (dst.rank - src.rank)
        axis = Axis(dst.shape[k], 0, dst.strides[k])
        if axis.length == 1:
            continue
        if source >= 0 and src.shape[source] > 1:
            axis.src_step = src.strides[source]
        if axis.dst_step < 0:
            self.src += (axis.length - 1) * axis.src_step
            self.dst += (axis.length - 1) * axis.dst_step
            axis = Axis(axis.length, -axis.src_step, -axis.dst_step)
        place = rank
        while place and axes.axes[place - 1].dst_step > axis.dst_step:
            axes.axes[place] = axes.axes[place - 1]
            place -= 1
        axes.axes[place] = axis
        rank += 1
    clear_grid(axes)
    cdef Axis* last = NULL
    for k in range(rank):
        axis = axes.axes[k]
        if (
            last != NULL and axis.src_step == last.length * last.src_step
            and axis.dst_step == last.length * last.dst_step
        ):
            last.length *= axis.length
        else:
            add_axis(axes, axis.length, axis.src_step, axis.dst_step)
            last = &axes.axes[axes.rank - 1]


cdef void copy_tiles(
    const Copy* self, const char* src, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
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
        finished, out_rows, out_columns = src + tile.src, rows, columns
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
    cdef int k
    for k in range(1, rank):
        if k != across:
            add_axis(&self.tiles, axes[k].length, axes[k].src_step, axes[k].dst_step)
    share_out(<Work>copy_tiles, self, self.src, self.tiles.size, threads)


cdef void transpose_range(
    const Transposition* self, char* zeros, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    transpose_tiles(self, zeros, start, stop)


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
    share_out(<Work>transpose_range, &plan, NULL, plan.tiles.size, threads)


def copy(src, dst, bint stream):
    """``dst[...] = src``, byte for byte, with broadcasting."""
    cdef Copy plan
    cdef Grid grid
    cdef Py_ssize_t traffic = bytes_of(src) + bytes_of(dst)
    cdef int threads = threads_for(traffic)
    plan.src, plan.dst, plan.cached = address(src), address(dst), is_cached(traffic, threads)
    plan.size, plan.stream = layout_of(dst).item_size, stream
    order_axes(&grid, &plan, layout_of(src), layout_of(dst))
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
    share_out(<Work>transpose_range, &plan, ZEROS, plan.tiles.size, threads)


def move_stack(whole, pieces, bint joins, bint stream):
    """Copy the packed ``pieces`` into the packed, 3-D ``whole`` if it ``joins``, else out of it."""
    cdef Stack plan
    cdef Layout layout = layout_of(whole)
    cdef Py_ssize_t i, outer = layout.shape[0]
    cdef int threads = threads_for(2 * bytes_of(whole))
    plan.cached = is_cached(2 * bytes_of(whole), threads)
    plan.count, plan.size = layout.shape[1], layout.shape[2] * layout.item_size
    if plan.count == 1:  # one long run
        outer, plan.size = 1, outer * plan.size
    addresses = new_vector(plan.count, POINTER_DTYPE)
    plan.pieces, plan.joins, plan.stream = <char**>address(addresses), joins, stream
    for i, piece in enumerate(pieces):
        plan.pieces[i] = NULL if piece is None else address(piece)
    if plan.size < LONG_RUN and outer > 1:
        transpose_stack(&plan, layout.data, outer, threads)
        return
    plan.tile_size = min(plan.size, <Py_ssize_t>RUN_TILE_BYTES)
    plan.tile_count = min(plan.count, RUN_TILE_BYTES // plan.tile_size)
    clear_grid(&plan.tiles)
    add_axis(&plan.tiles, ceil_div(plan.size, plan.tile_size), plan.tile_size, plan.tile_size)
    add_axis(&plan.tiles, ceil_div(plan.count, plan.tile_count), plan.tile_count * plan.size, 0)
    add_axis(&plan.tiles, outer, plan.count * plan.size, plan.size)
    share_out(<Work>move_stack_runs, &plan, layout.data, plan.tiles.size, threads)
