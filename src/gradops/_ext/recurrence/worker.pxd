"""A thread's part in a scan other than a sum: its tile, and what it moves in and out of that."""

from libc.string cimport memset

from gradops._ext.common.grid cimport round_up
from gradops._ext.recurrence.lanes cimport STEPS_OF_A_RUN, Carry, lanes_t
from gradops._ext.recurrence.operands cimport Operand, offset_on
from gradops._ext.recurrence.prefetch cimport Lookahead, Stretch, set_pace
from gradops._ext.recurrence.tile_io cimport Transfer, number_rows
from gradops._ext.recurrence.tiles cimport Layout, Tile
from gradops._ext.scan.partition cimport Scan, Sweep, line_start


cdef enum:
    SCANS = 2  # the most that a tile takes part in at once
    MOST_VALUES = 5
    ROWS = 7 * SCANS  # a lanes_t and a spare one for each

# Where a slot's numbers lie along the axis of an operand.
cdef enum Place:
    AT_STEPS
    AT_NEXT_STEPS
    AT_STEP_BEFORE  # the run's first, if there is one
    AT_RUN  # in the slots of _core/backend.py
    AT_SEGMENT  # only for its first run
    AT_FIRST_STEP  # likewise

cdef struct Task:
    Scan scan
    Layout layout
    void (*visit)(Worker*) noexcept nogil
    int values  # the tiles of them that a visit needs
    bint exclusive
    bint saves  # it only leaves in ``saved`` the states between pieces
    bint stream
    bint mixes_kinds  # some operand is not bfloat16
    bint sums  # ``products`` are one for each run
    bint is_direct  # see direct.pxd
    Operand x, a, initial, grad, dst, products, leaving, entering, checkpoints
    double* saved
    Py_ssize_t saved_words

# It starts a thread's scratch.
cdef struct Worker:
    const Task* task  # NULL until its first part
    Sweep part
    Carry* carries[SCANS]  # of the tile's columns, and shared with other threads if the line is
    Carry* own_carries
    Lookahead lookahead
    Py_ssize_t plane
    double* values[MOST_VALUES]  # each has a row to spare before it
    void (*load_late)(Worker*) noexcept nogil  # NULL if the tile is in them
    lanes_t lanes[SCANS]
    double* spare[2]
    Tile tile
    Transfer transfer


cdef inline Py_ssize_t plane_size(const Task* task) noexcept nogil:
    """Its pieces are a line apart, or their rows would compete for the same sets of the cache."""
    cdef Py_ssize_t rows = task.values * (task.layout.steps + 1) + ROWS
    return rows * task.layout.pitch + 8 * (task.values + 1)


cdef inline Py_ssize_t scratch_size(const Task* task) noexcept nogil:
    cdef Py_ssize_t size = round_up(sizeof(Worker), 64) + task.layout.width * sizeof(Carry)
    return round_up(size + task.layout.parts * plane_size(task) * sizeof(double), 64)


cdef inline void open_worker(Worker* self, const Task* task) noexcept nogil:
    cdef Py_ssize_t i, pitch = task.layout.pitch
    cdef double* memory = <double*>(<char*>self + round_up(sizeof(Worker), 64))
    self.task, self.plane, self.load_late = task, plane_size(task), NULL
    self.own_carries = <Carry*>(memory + task.layout.parts * self.plane)
    # No subnormals in spare lanes.
    if task.layout.inner & 7 and not (task.layout.is_narrow or task.is_direct):
        memset(memory, 0, task.layout.parts * self.plane * sizeof(double))
    for i in range(SCANS):
        self.lanes[i] = lanes_t(
            memory, memory + pitch, memory + 2 * pitch, memory + 3 * pitch, memory + 4 * pitch,
            <long*>memory + 5 * pitch,
        )
        self.spare[i] = memory + 6 * pitch
        memory += 7 * pitch
    for i in range(task.values):
        self.values[i] = memory + pitch + 8
        memory = self.values[i] + task.layout.steps * pitch
    self.lookahead.count = self.lookahead.worked = self.lookahead.rate = self.lookahead.due = 0
    self.lookahead.done = 0
    self.transfer.layout, self.transfer.tile = &task.layout, &self.tile
    self.transfer.lookahead, self.transfer.plane = &self.lookahead, self.plane
    number_rows(&self.transfer)


cdef inline Py_ssize_t in_memory(const Task* task, Py_ssize_t row) noexcept nogil:
    return task.scan.rows - 1 - row if task.scan.lines.reverse else row


cdef inline void aim(Worker* self, const Operand* operand, Place place) noexcept nogil:
    """Sets up the transfer."""
    cdef const Task* task = self.task
    cdef const Tile* tile = &self.tile
    cdef Transfer* to = &self.transfer
    cdef bint reverse = task.scan.lines.reverse, is_segmented = task.scan.lines.offsets != NULL
    cdef Py_ssize_t slot, at, outer, number, length = task.layout.length, runs = tile.runs
    cdef Py_ssize_t shift = (place == AT_NEXT_STEPS) - (place == AT_STEP_BEFORE)
    to.steps, to.stream = tile.steps if place <= AT_NEXT_STEPS else 1, False
    to.step = -operand.step if reverse and to.steps > 1 else operand.step
    for slot in range(runs):
        to.counts[slot] = tile.count[slot]
    for slot in range(runs if place > AT_NEXT_STEPS else 0):
        to.counts[slot] = place == AT_RUN or (tile.rank[slot] > 0) == (place == AT_STEP_BEFORE)
    to.is_even = operand.is_whole and place <= AT_NEXT_STEPS and not tile.is_ragged
    if operand.is_whole and place != AT_RUN and place != AT_SEGMENT:
        at = -operand.step if reverse else operand.step
        outer = in_memory(task, shift) * operand.step
        for slot in range(runs):
            to.starts[slot] = operand.data + outer + tile.row[slot] * at
        return
    outer = 0
    for slot in range(runs):
        at = in_memory(task, tile.row[slot])
        if not 0 <= at - outer * length < length and (operand.outer.step or operand.step):
            outer = at // length
        at, number = at - outer * length, tile.line[slot]
        if place == AT_SEGMENT:
            at = task.scan.lines.count - 1 - number if reverse and is_segmented else number
            at *= operand.length > 1
        elif place == AT_RUN:
            at = tile.rank[slot]
            if is_segmented:
                at += line_start(&task.scan.lines, number) // STEPS_OF_A_RUN + number
        to.starts[slot] = operand.data + offset_on(&operand.outer, outer) + at * operand.step


cdef inline void look_ahead(
    Worker* self, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column
) noexcept nogil:
    """At those that the thread takes next."""
    cdef const Task* task = self.task
    cdef const Operand* operands[5]
    operands[:] = [&task.x, &task.grad, &task.a, &task.dst, &task.products]
    cdef Py_ssize_t k, first = max(row, 0), stop = min(row + rows, task.scan.rows)
    cdef Stretch* stretch = self.lookahead.stretches
    cdef Py_ssize_t lowest = min(in_memory(task, first), in_memory(task, stop - 1))
    for k in reversed(range(0 if stop <= first else 3 if task.stream else 5)):
        if operands[k].is_whole:
            stretch[0] = Stretch(
                operands[k].data + lowest * operands[k].step + column * operands[k].size,
                stop - first, self.tile.width * operands[k].size, operands[k].step,
            )
            if stretch.size == stretch.stride:
                stretch.pieces, stretch.size = 1, stretch.pieces * stretch.size
            stretch += 1
    self.lookahead.count = stretch - self.lookahead.stretches
    set_pace(&self.lookahead)
