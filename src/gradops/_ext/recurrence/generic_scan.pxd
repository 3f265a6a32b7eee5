"""A *sweep* visits every tile of an array in the direction of its scans. See recurrence.pyx."""

from libc.stdint cimport uint16_t
from libc.string cimport memset

from gradops._ext.common.grid cimport round_up, share
from gradops._ext.recurrence.operands cimport Operand, stretch_of
from gradops._ext.recurrence.prefetch cimport Lookahead, set_pace
from gradops._ext.recurrence.scan_op cimport Totals
from gradops._ext.recurrence.tile_sums cimport Gradient
from gradops._ext.recurrence.tiles cimport MOST_COLUMNS, Layout, Tile, move_tile, open_bundle
from gradops._ext.scan.partition cimport Line, Lines, line_at, next_line
from gradops._ext.simd.bytes cimport finish_streaming


cdef enum:
    SCANS = 2  # the most that one sweep carries from tile to tile
    MOST_VALUES = 5
    ROWS = SCANS + 5  # to a thread: the states, the totals, the initial state and a spare


cdef struct Relay:
    Py_ssize_t turn
    double state[MOST_COLUMNS]

cdef struct Sweep:
    Layout layout
    Lines lines  # in the order of memory; none unless the scans restart
    void (*visit)(Worker*) noexcept nogil
    int values  # the tiles of them that a visit needs
    bint reverse  # of the forward operation
    bint backward  # of this sweep
    bint exclusive
    bint replays
    bint stream
    bint mixes_kinds  # some operand is not bfloat16
    int threads
    Py_ssize_t tasks
    char* scratch
    Py_ssize_t thread_bytes
    Operand x, a, initial, entering, grad, dst
    Gradient a_grad, initial_grad
    double* saved
    Py_ssize_t summing_tasks
    Relay relays[SCANS]

# It starts a thread's scratch.
cdef struct Worker:
    Sweep* sweep  # NULL until the thread's first task
    Tile tile
    Lookahead lookahead
    Py_ssize_t task
    Py_ssize_t size  # of the tile
    bint is_first, is_last  # in this sweep
    double* values[MOST_VALUES]
    char* stage
    uint16_t* restarts
    int restarted  # the union of those
    double* states[SCANS]
    Totals totals
    double* initial
    double* spare


cdef inline const uint16_t* mark_restarts(Worker* self, bint backward) noexcept nogil:
    """The ``restarts`` of chains that run in this direction."""
    cdef const Tile* tile = &self.tile
    cdef const Lines* lines = &self.sweep.lines
    if not lines.count:
        return NULL
    cdef Py_ssize_t at, first = tile.first, stop = first + tile.last_steps
    cdef int bits = 0xFFFF  # the lanes of the first run
    if tile.layout.split:
        stop, bits = stop + (tile.runs - 1) * tile.steps, bits // ((1 << tile.slots) - 1)
    cdef Line line = line_at(lines, first)
    memset(self.restarts, 0, tile.steps * sizeof(uint16_t))
    self.restarted = 0
    while line.start < stop:
        at = line.end - 1 if backward else line.start
        if line.start < line.end and first <= at < stop:
            while at >= first + tile.steps:
                first, bits = first + tile.steps, bits << 1
            self.restarts[at - first] |= bits
            self.restarted |= bits
        next_line(lines, &line)
    return self.restarts if self.restarted else NULL


cdef inline double* saved_states(Worker* self, int scan) noexcept nogil:
    """Where a forward scan's states at the tile's start are kept; NULL for the identity."""
    cdef const Layout* layout = self.tile.layout
    cdef Py_ssize_t kept = saved_tiles(layout), number = self.tile.number
    number = (layout.tiles - 1 - number if self.sweep.reverse else number) - (layout.tiles - kept)
    if self.sweep.saved == NULL or number < 0:
        return NULL
    number += (scan * layout.bundles + self.tile.bundle) * kept
    return self.sweep.saved + number * layout.pitch


cdef inline Py_ssize_t saved_tiles(const Layout* layout) noexcept nogil:
    return layout.tiles if layout.split else layout.tiles - 1


cdef inline Py_ssize_t buffer_size(const Layout* layout) noexcept nogil:
    """Rows to spare for a square that runs over, and what widening may write beyond them."""
    return round_up((layout.steps + 3) * layout.pitch, 8) + 8


cdef inline Py_ssize_t row_size(const Layout* layout) noexcept nogil:
    return round_up(4 * layout.pitch, 8) + 8


cdef inline void open_worker(Worker* self, Sweep* sweep) noexcept nogil:
    cdef Py_ssize_t i, size = buffer_size(&sweep.layout), row = row_size(&sweep.layout)
    cdef double* memory = <double*>(<char*>self + round_up(sizeof(Worker), 64))
    memset(self, 0, sweep.thread_bytes)  # so that spare lanes hold no subnormals, which are slow
    self.sweep = sweep
    for i in range(sweep.values):
        self.values[i] = memory + i * size
    self.stage = <char*>(memory + sweep.values * size)
    memory += (sweep.values + 1) * size
    self.restarts = <uint16_t*>(memory + ROWS * row)
    self.totals = Totals(memory, memory + row, memory + 2 * row)
    self.initial, self.spare = memory + 3 * row, memory + 4 * row
    for i in range(SCANS):
        self.states[i] = memory + (5 + i) * row


cdef inline Tile tile_after(
    const Sweep* sweep, Tile tile, Py_ssize_t distance
) noexcept nogil:
    """In the order of the sweep. It may lie beyond the last bundle."""
    cdef Py_ssize_t tiles = sweep.layout.tiles
    cdef Py_ssize_t i = distance + (tiles - 1 - tile.number if sweep.backward else tile.number)
    if i >= tiles:
        tile, i = open_bundle(&sweep.layout, tile.bundle + i // tiles), i % tiles
    move_tile(&tile, tiles - 1 - i if sweep.backward else i)
    return tile


cdef inline void look_ahead(Worker* self, const Tile* later) noexcept nogil:
    cdef const Sweep* sweep = self.sweep
    cdef Lookahead* lookahead = &self.lookahead
    cdef const Operand* operands[5]
    operands[:] = [&sweep.x, &sweep.grad, &sweep.a, &sweep.dst, &sweep.a_grad.dst]
    cdef int k
    lookahead.count = 0
    if later.bundle < sweep.layout.bundles:
        for k in reversed(range(3 if sweep.stream else 5)):
            if operands[k].step and operands[k].dense:
                lookahead.stretches[lookahead.count] = stretch_of(later, operands[k])
                lookahead.count += 1
    set_pace(lookahead)


cdef inline void work(Sweep* sweep, Py_ssize_t task, int thread) noexcept nogil:
    """One tile of a split axis, or else a range of whole bundles."""
    cdef const Layout* layout = &sweep.layout
    cdef Worker* self = <Worker*>(sweep.scratch + thread * sweep.thread_bytes)
    if self.sweep == NULL:
        open_worker(self, sweep)
    cdef Py_ssize_t start = task, stop = task + 1, last = layout.tiles - 1
    if not layout.split:
        start = share(layout.bundles, task, sweep.tasks) * layout.tiles
        stop = share(layout.bundles, task + 1, sweep.tasks) * layout.tiles
    cdef Tile later = open_bundle(layout, 0)
    later.number = last if sweep.backward else 0
    later, self.task = tile_after(sweep, later, start), task
    while start < stop:
        self.tile = later
        self.size = later.steps * later.pitch
        self.is_first = later.number == (last if sweep.backward else 0)
        self.is_last = later.number == (0 if sweep.backward else last)
        later = tile_after(sweep, later, sweep.threads if layout.split else 1)
        look_ahead(self, &later)
        sweep.visit(self)
        start += 1
    finish_streaming()


cdef inline Py_ssize_t bytes_for_thread(const Sweep* sweep) noexcept:
    cdef const Layout* layout = &sweep.layout
    return (
        round_up(sizeof(Worker), 64)
        + ((sweep.values + 1) * buffer_size(layout) + ROWS * row_size(layout)) * sizeof(double)
        + round_up(layout.steps * sizeof(uint16_t), 64)
    )
