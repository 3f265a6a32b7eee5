"""A *sweep* visits every panel of an array in the direction of its scans. See recurrence.pyx."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from gradops._ext.bytes cimport finish_streaming
from gradops._ext.cache cimport new_doubles
from gradops._ext.chains cimport Totals
from gradops._ext.ndarray cimport address
from gradops._ext.panel_sums cimport Gradient
from gradops._ext.panels cimport (
    MOST_LANES, Layout, Operand, Panel, first_of, lay_out, locate, open_operand,
)
from gradops._ext.parallel cimport Task, launch_tasks
from gradops._ext.tasks cimport align_to_line, round_up, share, task_count


cdef enum:
    SCANS = 2  # the most that one sweep carries from panel to panel
    BUFFERS = 6  # panels to a thread: four of values, the restarts and the stage
    ROWS = SCANS + 6  # rows, likewise: the states, the totals, the initial state and a spare


cdef struct Relay:
    Py_ssize_t turn
    double state[MOST_LANES]

cdef struct Sweep:
    Layout layout
    void (*visit)(Worker*) noexcept nogil
    bint reverse  # of the forward operation
    bint backward  # of this sweep
    bint exclusive
    bint replays
    bint stream
    int threads
    Py_ssize_t tasks
    double* scratch
    const int64_t* offsets
    Py_ssize_t offset_count
    Operand x, a, initial, grad, dst
    Gradient a_grad, initial_grad
    double* saved
    Py_ssize_t summing_tasks
    Relay relays[SCANS]

cdef struct Worker:
    Sweep* sweep
    Panel panel
    Panel next  # the one that this thread will probably visit
    Py_ssize_t task
    Py_ssize_t size  # of the panel
    bint is_first, is_last  # in this sweep
    double* values[4]
    double* restarts
    char* stage
    double* states[SCANS]
    Totals totals
    double* initial
    double* spare


cdef inline void fill(double* values, double value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = value


cdef inline const double* mark_restarts(Worker* self, bint backward) noexcept nogil:
    """The elements at which a scan in this direction enters a segment. NULL if there are none."""
    cdef const Panel* panel = &self.panel
    cdef const int64_t* offsets = self.sweep.offsets
    cdef Py_ssize_t middle, low = 0, high = self.sweep.offset_count, first = panel.first + backward
    cdef Py_ssize_t stop = first_of(panel, panel.runs - 1) + panel.last_steps + backward
    while low < high:
        middle = (low + high) // 2
        if offsets[middle] < first:
            low = middle + 1
        else:
            high = middle
    fill(self.totals.restarted, 0, panel.lanes)
    if low == self.sweep.offset_count or offsets[low] >= stop:
        return NULL
    memset(self.restarts, 0, self.size * sizeof(double))
    cdef Py_ssize_t step, column, lane = 0
    cdef Py_ssize_t width = panel.width if panel.layout.split else panel.lanes
    while low < self.sweep.offset_count and offsets[low] < stop:
        while offsets[low] >= first + panel.steps:
            first, lane = first + panel.steps, lane + width
        step = offsets[low] - first
        for column in range(lane, lane + width):
            self.restarts[step * panel.lanes + column] = self.totals.restarted[column] = 1
        low += 1
    return self.restarts


cdef inline double* saved_states(Worker* self, int scan) noexcept nogil:
    """Where a forward scan's states at the panel's start are kept; NULL for the identity."""
    cdef const Layout* layout = self.panel.layout
    cdef Py_ssize_t kept = saved_panels(layout), number = self.panel.number
    number = (layout.panels - 1 - number if self.sweep.reverse else number) - (layout.panels - kept)
    if self.sweep.saved == NULL or number < 0:
        return NULL
    number += (scan * layout.bundles + self.panel.bundle) * kept
    return self.sweep.saved + number * layout.runs * layout.width


cdef inline Py_ssize_t saved_panels(const Layout* layout) noexcept nogil:
    return layout.panels if layout.split else layout.panels - 1


cdef inline Py_ssize_t buffer_size(const Layout* layout) noexcept nogil:
    """A row to spare, and what widening may write beyond that."""
    return round_up((layout.steps + 1) * layout.runs * layout.width, 8) + 8


cdef inline Py_ssize_t row_size(const Layout* layout) noexcept nogil:
    return round_up(layout.runs * layout.width, 8) + 8


cdef inline Panel panel_at(const Sweep* sweep, Py_ssize_t unit) noexcept nogil:
    cdef Py_ssize_t panels = sweep.layout.panels, i = unit % panels
    return locate(&sweep.layout, unit // panels, panels - 1 - i if sweep.backward else i)


cdef inline Py_ssize_t scratch_size(const Layout* layout) noexcept nogil:
    return BUFFERS * buffer_size(layout) + ROWS * row_size(layout)


cdef inline void work(Sweep* sweep, Py_ssize_t task, int thread) noexcept nogil:
    """One panel of a split axis, or else a range of whole bundles."""
    cdef const Layout* layout = &sweep.layout
    cdef Py_ssize_t i, unit, size = buffer_size(layout), row = row_size(layout)
    cdef double* memory = sweep.scratch + thread * scratch_size(layout)
    cdef Worker self
    self.sweep, self.task = sweep, task
    for i in range(4):
        self.values[i] = memory + i * size
    self.restarts, self.stage = memory + 4 * size, <char*>(memory + 5 * size)
    memory += BUFFERS * size
    self.totals = Totals(memory, memory + row, memory + 2 * row, memory + 3 * row)
    self.initial, self.spare = memory + 4 * row, memory + 5 * row
    for i in range(SCANS):
        self.states[i] = memory + (6 + i) * row
    fill(self.totals.restarted, 0, row)

    cdef Py_ssize_t start = task, stop = task + 1
    if not layout.split:
        start = share(layout.bundles, task, sweep.tasks) * layout.panels
        stop = share(layout.bundles, task + 1, sweep.tasks) * layout.panels
    for unit in range(start, stop):
        i = unit % layout.panels
        self.is_first, self.is_last = i == 0, i == layout.panels - 1
        self.panel = panel_at(sweep, unit)
        self.next = panel_at(sweep, unit + (sweep.threads if layout.split else 1))
        self.size = self.panel.steps * self.panel.lanes
        sweep.visit(&self)
    finish_streaming()


cdef inline void run_sweep(Sweep* sweep, bint backward, int threads) except *:
    cdef const Layout* layout = &sweep.layout
    scratch = new_doubles(threads * scratch_size(layout) + 8)
    sweep.scratch = <double*>align_to_line(address(scratch))
    sweep.backward, sweep.threads = backward, threads
    sweep.relays[0].turn = sweep.relays[1].turn = 0
    sweep.tasks = sweep.summing_tasks or task_count(layout.bundles, threads)
    if layout.split:
        sweep.tasks = layout.bundles * layout.panels
    with nogil:
        launch_tasks(<Task>work, sweep, sweep.tasks, threads)


cdef inline void open_sweep(
    Sweep* sweep, x, bint reverse, bint stream, Py_ssize_t fewest_steps
) except *:
    memset(sweep, 0, sizeof(Sweep))
    sweep.layout = lay_out(x.shape[0], x.shape[1], x.shape[2], fewest_steps)
    sweep.x, sweep.reverse, sweep.stream = open_operand(x, &sweep.layout), reverse, stream
