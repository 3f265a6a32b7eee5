"""Gathering from an array of any strides, which reads nothing but what it takes.

The source's axes fall into three groups, which stand for ``(outer, length, inner)``. A tile of the
result first lists its offsets within each group, so that the rank does not matter to the copy.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport llabs

from gradops._ext.common.array cimport Argument, Array, cube, kernel
from gradops._ext.common.grid cimport (
    Axis, Cursor, Grid, add_axis, advance, ceil_div, clear_grid, load_axes, seek,
)
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.copy.tile_copy cimport move_item


cdef enum:
    SIDE = 256  # the longest of a tile
    TILE_ITEMS = 1 << 14
    # Where a row's items are further apart than the rows, a tile takes so few of each row that
    # other rows find the same lines and pages in cache.
    SCATTERED_SIDE = 16
    LONGEST_ITEM = 64 << 10


cdef struct Gather:
    const char* src
    char* dst
    Py_ssize_t size  # of an item: an element, or a run of them
    Grid outer, along, inner
    Py_ssize_t count
    const char* positions
    bint are_long
    Py_ssize_t outer_step, entry_step  # in the positions
    bint by_column  # each column has its own positions
    Grid tiles  # steps along the entries, inner and outer; ``src_step`` is the tile's side


cdef void list_offsets(
    Py_ssize_t* offsets, const Grid* group, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    cdef Cursor cursor
    cdef Py_ssize_t i
    seek(&cursor, group, first)
    for i in range(n):
        offsets[i] = cursor.src
        advance(&cursor, group)


cdef inline Py_ssize_t offset_along(const Gather* self, Py_ssize_t entry) noexcept nogil:
    cdef Py_ssize_t offset = 0, position
    cdef int k
    if self.are_long:
        position = (<const uint64_t*>self.positions)[entry]
    else:
        position = (<const uint32_t*>self.positions)[entry]
    for k in range(self.along.rank - 1):
        offset += position % self.along.axes[k].length * self.along.axes[k].src_step
        position //= self.along.axes[k].length
    return offset + position * self.along.axes[self.along.rank - 1].src_step


cdef inline void gather_tile(
    const Gather* self, const Cursor* tile, Py_ssize_t size, bint fixed
) noexcept nogil:
    cdef Py_ssize_t slabs[SIDE]
    cdef Py_ssize_t rows[SIDE]
    cdef Py_ssize_t columns[SIDE]
    cdef const Axis* sides = self.tiles.axes
    cdef Py_ssize_t o, j, i, entry, inner = self.inner.size
    cdef Py_ssize_t first_row = tile.index[0] * sides[0].src_step
    cdef Py_ssize_t first_column = tile.index[1] * sides[1].src_step
    cdef Py_ssize_t first_slab = tile.index[2] * sides[2].src_step
    cdef Py_ssize_t height = min(sides[0].src_step, self.count - first_row)
    cdef Py_ssize_t width = min(sides[1].src_step, inner - first_column)
    cdef Py_ssize_t depth = min(sides[2].src_step, self.outer.size - first_slab)
    cdef const char* slab
    cdef char* dst
    list_offsets(slabs, &self.outer, first_slab, depth)
    list_offsets(columns, &self.inner, first_column, width)
    for o in range(depth):
        slab = self.src + slabs[o]
        dst = self.dst + (((first_slab + o) * self.count + first_row) * inner + first_column) * size
        entry = (first_slab + o) * self.outer_step + first_row * self.entry_step
        if self.by_column:
            entry += first_column
            for j in range(height):
                for i in range(width):
                    move_item(
                        dst + (j * inner + i) * size,
                        slab + columns[i] + offset_along(self, entry + j * inner + i),
                        size, fixed,
                    )
            continue
        if o == 0 or self.outer_step:
            for j in range(height):
                rows[j] = offset_along(self, entry + j)
        if width == 1:
            for j in range(height):
                move_item(dst + j * inner * size, slab + columns[0] + rows[j], size, fixed)
            continue
        for j in range(height):
            for i in range(width):
                move_item(dst + (j * inner + i) * size, slab + rows[j] + columns[i], size, fixed)


cdef void gather_tiles(const Gather* self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Cursor tile
    cdef Py_ssize_t _
    seek(&tile, &self.tiles, start)
    for _ in range(start, stop):
        if self.size == 4:
            gather_tile(self, &tile, 4, True)
        elif self.size == 8:
            gather_tile(self, &tile, 8, True)
        elif self.size == 2:
            gather_tile(self, &tile, 2, True)
        elif self.size == 1:
            gather_tile(self, &tile, 1, True)
        else:
            gather_tile(self, &tile, self.size, False)
        advance(&tile, &self.tiles)


cdef void gather(const Argument* groups, Array index, uint8_t[:, :, ::1] dst) noexcept:
    """Into the packed ``(outer, count, inner)``. ``index`` is 1-D, or has that shape with 1
    for an axis that shares its positions."""
    cdef Gather plan
    cdef Team team
    load_axes(&plan.outer, groups[0].array)
    load_axes(&plan.along, groups[1].array)
    load_axes(&plan.inner, groups[2].array)
    cdef Py_ssize_t outer = plan.outer.size, inner = plan.inner.size
    plan.src, plan.size = groups[0].array.data, groups[0].array.item_size
    plan.dst, plan.count = <char*>&dst[0, 0, 0], dst.shape[1]
    plan.positions, plan.are_long = index.data, index.item_size == 8
    plan.by_column = index.rank == 3 and index.shape[2] > 1
    plan.entry_step = inner if plan.by_column else 1
    plan.outer_step = plan.count * plan.entry_step if index.rank == 3 and index.shape[0] > 1 else 0

    cdef Axis* run = plan.inner.axes
    if run.src_step == plan.size and run.length * plan.size <= LONGEST_ITEM and not plan.by_column:
        plan.size *= run.length
        plan.inner.size //= run.length
        run.length = 1
    cdef bint is_scattered = llabs(run.src_step) > llabs(plan.along.axes[0].src_step)
    cdef Py_ssize_t items = max(1, TILE_ITEMS // ceil_div(plan.size, WIDE_BYTES))
    cdef Py_ssize_t width = min(plan.inner.size, items, SCATTERED_SIDE if is_scattered else SIDE)
    cdef Py_ssize_t height = min(plan.count, items // width, <Py_ssize_t>SIDE)
    cdef Py_ssize_t depth = min(outer, items // (width * height), <Py_ssize_t>SIDE)
    clear_grid(&plan.tiles)
    add_axis(&plan.tiles, ceil_div(plan.count, height), height, 0)
    add_axis(&plan.tiles, ceil_div(plan.inner.size, width), width, 0)
    add_axis(&plan.tiles, ceil_div(outer, depth), depth, 0)
    cdef double traffic = 2.0 * outer * plan.count * plan.inner.size
    cdef int thread, threads = threads_for(traffic * max(plan.size, 2 * WIDE_BYTES))
    with nogil:
        if open_team(&team, plan.tiles.size, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    gather_tiles(&plan, team.work[thread].start, team.work[thread].stop)
        else:
            gather_tiles(&plan, 0, plan.tiles.size)
        close_team(&team)


cdef object enter(const Argument* a, const uint8_t* typed):
    gather(a, a[3].array, cube(a[4].array, typed))


GATHER = kernel(<void*>enter)
