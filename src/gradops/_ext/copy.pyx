"""Copies between any strides, and between an array and a list of its slices.

These read the arrays' own fields, not typed memoryviews, whose rank is fixed at compile time and
whose acquisition would cost more than copying a small piece.
"""

from libc.stdint cimport intptr_t
from libc.stdlib cimport llabs

from gradops._ext.bytes cimport AHEAD, move_bytes, rows_ahead, zero_bytes
from gradops._ext.cache cimport new_vector
from gradops._ext.ndarray cimport Layout, address, layout_of
from gradops._ext.parallel cimport Work, share_out
from gradops._ext.tasks cimport (
    Axis, Cursor, Grid, add_axis, advance, align_to_line, ceil_div, clear_grid, seek,
)
from gradops._ext.tiles cimport LONG_RUN, TILE_BYTES, move_tile, shape_tile

import numpy as np


cdef enum:
    RUN_TILE_BYTES = 64 << 10  # for tiles that are walked in order and need not fit in cache

cdef object POINTER_DTYPE = np.dtype(np.intp)


cdef struct Copy:
    char* dst
    const char* src
    Py_ssize_t size  # of an item: an element, or a short run of them
    Axis rows, columns  # the two axes that tiles span
    Py_ssize_t tile_rows, tile_columns
    Grid tiles  # the first axis steps along columns, the second along rows
    bint staged
    bint stream


cdef void copy_tile(
    char* dst, const char* src, Axis rows, Axis columns, Py_ssize_t size, bint stream
) noexcept nogil:
    move_tile(dst, src, rows, columns, size, stream)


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


cdef void plan_copy(Copy* self, Layout src, Layout dst) noexcept:
    cdef Grid grid
    self.src, self.dst, self.size = src.data, dst.data, dst.item_size
    order_axes(&grid, self, src, dst)
    cdef Axis* axes = grid.axes
    cdef int k, rank = grid.rank
    if (
        rank > 1 and axes[0].src_step == self.size == axes[0].dst_step
        and axes[0].length * self.size < LONG_RUN
    ):
        self.size *= axes[0].length
        axes += 1
        rank -= 1
    while rank < 2:
        axes[rank] = Axis(1, self.size, self.size)
        rank += 1

    # If the source is densest along another axis than the destination, tiles span those two.
    cdef int across = 0
    for k in range(1, rank):
        if axes[k].length > 1 and 0 < llabs(axes[k].src_step) < llabs(axes[across].src_step):
            across = k
    cdef bint transposes = across > 0
    across = max(across, 1)
    self.columns, self.rows = axes[0], axes[across]
    self.tile_columns, self.tile_rows = self.columns.length, self.rows.length
    if transposes:
        shape_tile(&self.tile_rows, &self.tile_columns, self.size)
    elif self.tile_columns * self.tile_rows * self.size > RUN_TILE_BYTES:
        self.tile_columns = min(self.tile_columns, RUN_TILE_BYTES // self.size)
        self.tile_rows = RUN_TILE_BYTES // (self.tile_columns * self.size)
    # Rows that lie far apart may all compete for one cache set, so each is written in one go.
    self.staged = (
        transposes and self.columns.dst_step == self.size
        and self.rows.dst_step > self.tile_columns * self.size
        and self.tile_rows * self.tile_columns * self.size <= TILE_BYTES
    )

    clear_grid(&self.tiles)
    add_axis(
        &self.tiles, ceil_div(self.columns.length, self.tile_columns),
        self.tile_columns * self.columns.src_step, self.tile_columns * self.columns.dst_step,
    )
    add_axis(
        &self.tiles, ceil_div(self.rows.length, self.tile_rows),
        self.tile_rows * self.rows.src_step, self.tile_rows * self.rows.dst_step,
    )
    for k in range(1, rank):
        if k != across:
            add_axis(&self.tiles, axes[k].length, axes[k].src_step, axes[k].dst_step)


cdef void copy_tiles(
    const Copy* self, const char* src, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef char memory[TILE_BYTES + 64]
    cdef char* stage = <char*>align_to_line(memory)
    cdef Axis rows = self.rows, columns = self.columns
    cdef Py_ssize_t _, run, size = self.size
    cdef Cursor tile
    seek(&tile, &self.tiles, start)
    for _ in range(start, stop):
        columns.length = min(
            self.tile_columns, self.columns.length - tile.index[0] * self.tile_columns
        )
        rows.length = min(self.tile_rows, self.rows.length - tile.index[1] * self.tile_rows)
        if self.staged:
            run = columns.length * size
            copy_tile(
                stage, src + tile.src, Axis(rows.length, rows.src_step, run), columns, size,
                False,
            )
            copy_tile(
                self.dst + tile.dst, stage, Axis(rows.length, run, rows.dst_step),
                Axis(run, 1, 1), 1, self.stream,
            )
        else:
            copy_tile(self.dst + tile.dst, src + tile.src, rows, columns, size, self.stream)
        advance(&tile, &self.tiles)


def copy(src, dst, int threads, bint stream):
    """``dst[...] = src``, byte for byte, with broadcasting."""
    cdef Copy plan
    plan_copy(&plan, layout_of(src), layout_of(dst))
    plan.stream = stream
    share_out(<Work>copy_tiles, &plan, plan.src, plan.tiles.size, threads)


# A stack is (outer, count, size bytes); piece i is its [:, i, :].
cdef struct Stack:
    char** pieces  # NULL stands for zeros
    Py_ssize_t outer, count, size
    Py_ssize_t tile_outer, tile_count, tile_size
    Grid tiles  # steps along size, count and outer
    bint joins
    bint stream


cdef inline void move_piece(
    const Stack* self, char* here, Py_ssize_t piece, Py_ssize_t offset, Py_ssize_t n,
    Py_ssize_t ahead, bint stream,
) noexcept nogil:
    """Move ``n`` bytes between ``here`` and a piece, prefetching the piece ``ahead`` further on."""
    cdef char* there = self.pieces[piece]
    cdef Py_ssize_t there_ahead = AHEAD
    if there == NULL:
        zero_bytes(here, n, stream)
        return
    if n < 2 * AHEAD:
        if piece + ahead < self.count:
            there_ahead = <intptr_t>self.pieces[piece + ahead] - <intptr_t>there
        else:
            there_ahead = <intptr_t>self.pieces[(piece + ahead) % self.count] - <intptr_t>there + n
    if self.joins:
        move_bytes(here, there + offset, n, there_ahead, AHEAD, stream)
    else:
        move_bytes(there + offset, here, n, AHEAD, there_ahead, stream)


cdef void move_stack_tiles(
    const Stack* self, char* stack, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef char memory[TILE_BYTES + 64]
    cdef char* stage = <char*>align_to_line(memory)
    cdef Py_ssize_t _, i, first, count, outer, run, size = self.size, row = self.count * size
    cdef Py_ssize_t ahead = rows_ahead(self.tile_outer * self.tile_size)
    cdef char* whole
    cdef Cursor tile
    seek(&tile, &self.tiles, start)
    for _ in range(start, stop):
        first = tile.index[1] * self.tile_count
        count = min(self.tile_count, self.count - first)
        whole = stack + tile.src
        if size >= LONG_RUN or self.outer == 1:
            run = min(self.tile_size, size - tile.index[0] * self.tile_size)
            for i in range(count):
                move_piece(self, whole + i * size, first + i, tile.dst, run, ahead, self.stream)
        else:
            outer = min(self.tile_outer, self.outer - tile.index[2] * self.tile_outer)
            run = outer * size
            if not self.joins:
                copy_tile(stage, whole, Axis(count, size, run), Axis(outer, row, size), size, False)
            for i in range(count):
                move_piece(
                    self, stage + i * run, first + i, tile.dst, run, ahead,
                    self.stream and not self.joins,
                )
            if self.joins:
                copy_tile(whole, stage, Axis(outer, size, row), Axis(count, run, size), size, False)
        advance(&tile, &self.tiles)


def move_stack(whole, pieces, bint joins, int threads, bint stream):
    """Copy the packed ``pieces`` into the packed, 3-D ``whole`` if it ``joins``, else out of it."""
    cdef Stack plan
    cdef Layout layout = layout_of(whole)
    plan.outer, plan.count = layout.shape[0], layout.shape[1]
    plan.size = layout.shape[2] * layout.item_size
    addresses = new_vector(plan.count, POINTER_DTYPE)
    plan.pieces = <char**>address(addresses)
    cdef Py_ssize_t i
    for i, piece in enumerate(pieces):
        plan.pieces[i] = NULL if piece is None else address(piece)
    plan.joins, plan.stream = joins, stream
    if plan.size >= LONG_RUN or plan.outer == 1:
        plan.tile_size = min(plan.size, <Py_ssize_t>RUN_TILE_BYTES)
        plan.tile_outer, plan.tile_count = 1, min(plan.count, RUN_TILE_BYTES // plan.tile_size)
    else:
        plan.tile_outer, plan.tile_count, plan.tile_size = plan.outer, plan.count, plan.size
        shape_tile(&plan.tile_count, &plan.tile_outer, plan.size)
    clear_grid(&plan.tiles)
    add_axis(&plan.tiles, ceil_div(plan.size, plan.tile_size), plan.tile_size, plan.tile_size)
    add_axis(&plan.tiles, ceil_div(plan.count, plan.tile_count), plan.tile_count * plan.size, 0)
    add_axis(
        &plan.tiles, ceil_div(plan.outer, plan.tile_outer),
        plan.tile_outer * plan.count * plan.size, plan.tile_outer * plan.size,
    )
    share_out(<Work>move_stack_tiles, &plan, layout.data, plan.tiles.size, threads)
