"""A recurrence over wide rows, in one pass from memory to memory.

Where the state that enters each run of a tile is known beforehand, the run can be walked while it
is measured. Its values are then only widened into the tile if its map turns out not to be trusted.
"""

from gradops._ext.common.grid cimport round_up
from gradops._ext.recurrence.chain cimport (
    begins, copy_numbers, ends, has_chains, start_measures,
)
from gradops._ext.recurrence.lanes cimport ADJOINT, STEPS_OF_A_RUN, lanes_t
from gradops._ext.recurrence.operands cimport Operand
from gradops._ext.recurrence.tiles cimport MOST_COLUMNS, TILE_COLUMNS, WIDEST_TILE, Layout, Tile
from gradops._ext.recurrence.worker cimport AT_STEPS, Task, Worker, aim, in_memory
from gradops._ext.simd.bytes cimport prefetch_far
from gradops._ext.simd.vec8 cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, item_size, load_doubles, store_doubles, vec8, vec8_add,
    vec8_higher, vec8_identity, vec8_load, vec8_multiply, vec8_store, vec8_where_zero, vec8_zero,
)


cdef enum:
    ROWS_AHEAD = 4


# Column 0 of the first step that is taken, and the bytes to the next.
cdef struct Rows:
    const char* a
    const char* b
    char* out
    const char* previous  # states, for the products of a gradient
    char* products
    Py_ssize_t a_step, step, ahead
    Py_ssize_t count
    const double* initial  # in the place of the last of the previous states, or NULL


cdef inline void plan_direct_walks(Task* task) noexcept:
    """Their tiles need not fit in the cache, and memory is quicker in long rows."""
    cdef Layout* layout = &task.layout
    cdef const Operand* read[4]
    cdef const Operand* operand
    cdef bint overwrites = False
    read[:] = [&task.x, &task.grad, &task.a, &task.initial]
    if task.dst.data == NULL or not task.a.dense or layout.is_narrow or layout.parts > 1:
        return
    if task.sums or task.entering.data or task.checkpoints.data:
        return
    if task.products.data and task.products.kind != task.dst.kind:
        return
    for operand in read:
        if operand.data and operand.kind != task.dst.kind:
            return
        overwrites |= operand.data != NULL and operand.data in (task.dst.data, task.products.data)
    if layout.inner > TILE_COLUMNS:  # even if it overwrites: a rehearsal must ask for as much
        layout.width = min(layout.inner, WIDEST_TILE)
        layout.slots = max(1, layout.slots * TILE_COLUMNS // layout.width)
        layout.pitch = layout.slots * round_up(layout.width, 8)
        task.scan.span_rows = layout.slots * STEPS_OF_A_RUN
    task.is_direct = not overwrites  # a tile may have to read its values again


cdef inline bint walks_directly(const Worker* self) noexcept nogil:
    if not self.task.is_direct or self.part.turns != NULL:
        return False
    return self.tile.runs == 1 or not has_chains(self)


cdef inline vec8 take_step(int rule, vec8 a, vec8 b, vec8* h) noexcept nogil:
    """As in cl/recurrence/scan_op.cl."""
    cdef vec8 total
    if rule & ADJOINT:
        total = vec8_add(h[0], b, FLOAT64)
        h[0] = vec8_where_zero(a, vec8_zero(), vec8_multiply(a, total))
        return total
    h[0] = vec8_add(vec8_where_zero(a, vec8_identity(FLOAT64), vec8_multiply(a, h[0])), b, FLOAT64)
    return h[0]


cdef inline void walk_vector(
    int rule, Rows rows, lanes_t lanes, double* states, Py_ssize_t lane, Py_ssize_t n,
    Py_ssize_t start, Py_ssize_t stop, bint measures, int kind,
) noexcept nogil:
    """Of ``n`` columns. The spread says only whether a factor is 0, and whether one exceeds 1."""
    cdef vec8 a, b, result, previous, h = load_doubles(states + lane)
    cdef vec8 gain = load_doubles(lanes.gain + lane), offset = load_doubles(lanes.offset + lane)
    cdef vec8 least = load_doubles(lanes.least + lane), most = load_doubles(lanes.most + lane)
    cdef Py_ssize_t k, at, column = lane * item_size(kind)
    for k in range(start, stop):
        at = k * rows.step + column
        prefetch_far(rows.a + k * rows.a_step + column, rows.ahead)
        prefetch_far(rows.b + at, rows.ahead)
        prefetch_far(rows.out + at, rows.ahead)
        a = vec8_load(rows.a + k * rows.a_step + column, n, kind)
        b = vec8_load(rows.b + at, n, kind)
        result = take_step(rule, a, b, &h)
        vec8_store(rows.out + at, result, n, kind)
        if rule & ADJOINT and rows.products != NULL:
            prefetch_far(rows.previous + at, rows.ahead)
            prefetch_far(rows.products + at, rows.ahead)
            if rows.initial != NULL and k == rows.count - 1:
                previous = load_doubles(rows.initial + lane)
            else:
                previous = vec8_load(rows.previous + at, n, kind)
            vec8_store(rows.products + at, vec8_multiply(result, previous), n, kind)
        if measures:
            take_step(rule, a, b, &offset)
            gain, least = vec8_multiply(gain, a), vec8_where_zero(a, a, least)
            most = vec8_higher(most, vec8_multiply(a, a))
    store_doubles(states + lane, h)
    if measures:
        store_doubles(lanes.gain + lane, gain)
        store_doubles(lanes.offset + lane, offset)
        store_doubles(lanes.least + lane, least)
        store_doubles(lanes.most + lane, most)


cdef inline void walk_run_as(
    int rule, const Worker* self, Rows rows, double* states, bint measures, int kind
) noexcept nogil:
    cdef lanes_t lanes = self.lanes[0]
    cdef Py_ssize_t lane, start, stop = 0, width = self.tile.width, whole = width & -8
    # Long rows often lie a power of two apart, and then compete for the same sets of the cache.
    cdef Py_ssize_t at_once = 2 if width > MOST_COLUMNS else 4
    while stop < rows.count:
        start, stop = stop, min(stop + at_once, rows.count)
        for lane in range(0, whole if measures else 0, 8):
            walk_vector(rule, rows, lanes, states, lane, 8, start, stop, True, kind)
        for lane in range(0, 0 if measures else whole, 8):
            walk_vector(rule, rows, lanes, states, lane, 8, start, stop, False, kind)
        if whole < width:
            walk_vector(rule, rows, lanes, states, whole, width & 7, start, stop, measures, kind)


cdef inline void walk_run(
    int rule, const Worker* self, Rows rows, double* states, bint measures
) noexcept nogil:
    if self.task.dst.kind == FLOAT32:
        walk_run_as(rule, self, rows, states, measures, FLOAT32)
    elif self.task.dst.kind == FLOAT64:
        walk_run_as(rule, self, rows, states, measures, FLOAT64)
    elif self.task.dst.kind == FLOAT16:
        walk_run_as(rule, self, rows, states, measures, FLOAT16)
    else:
        walk_run_as(rule, self, rows, states, measures, BFLOAT16)


cdef inline Rows rows_of(int rule, const Worker* self, Py_ssize_t slot) noexcept nogil:
    """The transfer is aimed at the factors."""
    cdef const Task* task = self.task
    cdef const Tile* tile = &self.tile
    cdef Py_ssize_t way = -1 if rule & ADJOINT else 1, count = tile.count[slot]
    cdef Py_ssize_t first = count - 1 if rule & ADJOINT else 0
    cdef Py_ssize_t step = -task.dst.step if task.scan.lines.reverse else task.dst.step
    cdef Py_ssize_t column = tile.column * task.dst.size
    cdef Py_ssize_t at = in_memory(task, tile.row[slot] + first) * task.dst.step + column
    cdef Rows rows = Rows(
        self.transfer.starts[slot] + first * self.transfer.step + column,
        (task.grad.data if rule & ADJOINT else task.x.data) + at, task.dst.data + at, NULL, NULL,
        way * self.transfer.step, way * step, ROWS_AHEAD * (way if tile.is_piece else 1) * step,
        count, NULL,
    )
    if task.products.data != NULL:
        rows.previous, rows.products = task.x.data + at - step, task.products.data + at
    return rows


cdef inline bint walk_directly(
    int rule, Worker* self, double* states, const double* initial
) noexcept nogil:
    """After ``start_lanes``. Returns whether the line goes on, and so its run was measured.

    It leaves the last ``states``. A gradient's products take ``initial`` before a line.
    """
    cdef Py_ssize_t slot, lane
    cdef bint goes_on = not ends(rule, &self.tile, 0)
    cdef Rows rows
    copy_numbers(rule, self, states, self.lanes[0].state)
    for lane in range(0 if begins(rule, &self.tile, 0) else self.tile.width):
        states[lane] = self.carries[0][lane].state.value.re
    if goes_on:
        start_measures(rule, self, self.lanes[0])
    aim(self, &self.task.a, AT_STEPS)
    for slot in range(self.tile.runs):
        rows, lane = rows_of(rule, self, slot), slot * self.tile.slot_stride
        if self.tile.rank[slot] == 0:
            rows.initial = initial + lane
        walk_run(rule, self, rows, states + lane, goes_on)
    return goes_on
