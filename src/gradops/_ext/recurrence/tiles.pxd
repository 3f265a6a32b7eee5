"""Tiles: some consecutive runs of a strip of columns, widened, with a row for each step.

A tile holds whole lines, or else is a *piece* of one that is too long for that. Each run has a
*slot*, and each of its columns a *lane*. Slots vary fastest along a row if the array is narrow, and
columns otherwise. Steps that a run lacks hold zeros.
"""

from gradops._ext.common.grid cimport ceil_div, round_up
from gradops._ext.recurrence.lanes cimport STEPS_OF_A_RUN, runs_of_level
from gradops._ext.scan.partition cimport COLUMN_UNIT, Line, Lines, next_line


cdef enum:
    TILE_ITEMS = 2048  # two tiles fit in the first-level cache
    SHARED_ITEMS = 4096  # threads take turns once a tile, and pass on a carry for each column
    LONG_LINE = 1 << 14
    TILE_COLUMNS = 64
    MOST_COLUMNS = 2 * TILE_COLUMNS + COLUMN_UNIT  # the strip of a shared line is a single tile
    WIDEST_STRIP = 1024  # its carries stay in the second-level cache
    WIDEST_TILE = WIDEST_STRIP + 2 * COLUMN_UNIT  # for a direct walk, which takes a whole strip
    NARROW = 16  # reals in a row
    MOST_SLOTS = 128


cdef struct Layout:
    Py_ssize_t length, inner
    int parts  # reals to a number
    bint is_narrow
    Py_ssize_t slots, steps, width, pitch  # the most of any tile

cdef struct Tile:
    Py_ssize_t column, width
    Py_ssize_t runs, steps, pitch
    Py_ssize_t slot_stride, column_stride  # in lanes
    bint is_piece
    bint is_ragged  # some run has fewer than ``steps``
    # For each slot: its first row, the rows from there to the end of its line, its steps...
    Py_ssize_t row[MOST_SLOTS]
    Py_ssize_t left[MOST_SLOTS]
    int count[MOST_SLOTS]
    # ...and the runs before it in its line, and that line's number.
    Py_ssize_t rank[MOST_SLOTS]
    Py_ssize_t line[MOST_SLOTS]


cdef inline Layout lay_out(
    Py_ssize_t rows, Py_ssize_t length, Py_ssize_t inner, int parts, Py_ssize_t fewest_slots,
    Py_ssize_t segments,
) noexcept nogil:
    """Slots are a power of two, so that no piece straddles two blocks."""
    cdef Layout self = Layout(length, inner, parts, False, 1, min(length, STEPS_OF_A_RUN), 0, 0)
    cdef Py_ssize_t width = min(inner, TILE_COLUMNS)
    cdef Py_ssize_t most = MOST_SLOTS if length <= STEPS_OF_A_RUN else runs_of_level(0)
    self.is_narrow = inner * parts < NARROW and inner != 8
    if self.is_narrow:
        self.slots = 8
    else:
        width = round_up(width, 8)
    cdef bint may_share = rows == length > LONG_LINE and 1 < inner <= TILE_COLUMNS
    cdef Py_ssize_t items = SHARED_ITEMS if may_share else TILE_ITEMS
    most = min(most, rows // length * (length // STEPS_OF_A_RUN + segments))
    while self.slots < most and (
        self.slots < fewest_slots or 2 * self.slots * self.steps * width * parts <= items
    ):
        self.slots *= 2
    self.width = min(inner, MOST_COLUMNS)
    self.pitch = self.slots * (inner if self.is_narrow else round_up(self.width, 8))
    return self


cdef inline void add_runs(
    Tile* self, Line line, Py_ssize_t row, Py_ssize_t stop, bint exclusive
) noexcept nogil:
    """An exclusive scan has no step for a line's last element."""
    cdef Py_ssize_t slot = self.runs
    self.steps = max(self.steps, min(line.end - row, STEPS_OF_A_RUN))
    cdef Py_ssize_t i, rank = <size_t>(row - line.start) // STEPS_OF_A_RUN
    cdef Py_ssize_t runs = <size_t>(stop - row + STEPS_OF_A_RUN - 1) // STEPS_OF_A_RUN
    for i in range(runs):
        self.row[slot + i], self.left[slot + i] = row, line.end - row
        self.count[slot + i] = min(line.end - row - exclusive, STEPS_OF_A_RUN)
        self.rank[slot + i], self.line[slot + i] = rank + i, line.number
        row += STEPS_OF_A_RUN
    self.runs += runs


cdef inline void close_tile(Tile* self) noexcept nogil:
    cdef Py_ssize_t slot
    cdef int fewest = STEPS_OF_A_RUN
    for slot in range(self.runs):
        fewest = min(fewest, self.count[slot])
    self.is_ragged = fewest < self.steps


cdef inline void take_columns(
    Tile* self, const Layout* layout, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t slots = (self.runs + 7) & -8
    self.column, self.width = column, width
    if layout.is_narrow:
        self.slot_stride, self.column_stride, self.pitch = 1, slots, slots * self.width
    else:
        self.slot_stride, self.column_stride = (self.width + 7) & -8, 1
        self.pitch = self.slot_stride * self.runs


cdef inline void take_piece(
    Tile* self, const Layout* layout, Line line, Py_ssize_t row, bint exclusive
) noexcept nogil:
    self.runs, self.steps, self.is_piece = 0, 0, True
    add_runs(self, line, row, min(row + layout.slots * STEPS_OF_A_RUN, line.end), exclusive)
    close_tile(self)


cdef inline void take_lines(
    Tile* self, const Layout* layout, const Lines* lines, Line* line, Py_ssize_t stop,
    bint exclusive,
) noexcept nogil:
    """As many as fit, and moves past them."""
    cdef Line own = line[0]
    cdef Py_ssize_t slot, length = layout.length, first = line.start
    self.runs, self.steps, self.is_piece = 0, 0, False
    if lines.offsets == NULL and length <= STEPS_OF_A_RUN:  # a run each, in loops that vectorise
        self.runs, self.steps = min(layout.slots, ceil_div(stop - first, length)), length
        for slot in range(self.runs):
            self.row[slot], self.left[slot] = first + slot * length, length
            self.count[slot], self.rank[slot], self.line[slot] = length - exclusive, 0, 0
        first += self.runs * length
        line[0], self.is_ragged = Line(first, first + length, 0), exclusive
        return
    while own.start < stop and own.end - own.start <= (layout.slots - self.runs) * STEPS_OF_A_RUN:
        add_runs(self, own, own.start, own.end, exclusive)
        next_line(lines, &own)
    line[0] = own
    close_tile(self)


cdef inline Py_ssize_t lane_of(const Tile* tile, Py_ssize_t slot, Py_ssize_t column) noexcept nogil:
    return slot * tile.slot_stride + column * tile.column_stride


cdef inline void fill(double* values, double value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = value


cdef inline void clear_missing_steps(const Tile* tile, double* values) noexcept nogil:
    cdef Py_ssize_t slot, step, column
    for slot in range(tile.runs if tile.is_ragged else 0):
        for column in range(tile.width):
            for step in range(tile.count[slot], tile.steps):
                values[step * tile.pitch + lane_of(tile, slot, column)] = 0
