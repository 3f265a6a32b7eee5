"""A *sweep* visits every panel of an array in the direction of its scans. See recurrence.pyx."""

from libc.stdint cimport uint16_t
from libc.string cimport memset

from gradops._ext.bytes cimport finish_streaming
from gradops._ext.chains cimport Totals
from gradops._ext.lookahead cimport Lookahead, set_pace
from gradops._ext.operands cimport Operand, stretch_of
from gradops._ext.panel_sums cimport Gradient
from gradops._ext.panels cimport MOST_COLUMNS, Layout, Panel, move_panel, open_bundle
from gradops._ext.parallel cimport Task, launch_tasks
from gradops._ext.scan_plan cimport Line, Lines, line_at, next_line
from gradops._ext.tasks cimport round_up, share, task_count


cdef enum:
    SCANS = 2  # the most that one sweep carries from panel to panel
    MOST_VALUES = 5
    ROWS = SCANS + 5  # to a thread: the states, the totals, the initial state and a spare


cdef struct Relay:
    Py_ssize_t turn
    double state[MOST_COLUMNS]

cdef struct Sweep:
    Layout layout
    Lines lines  # in the order of memory; none unless the scans restart
    void (*visit)(Worker*) noexcept nogil
    int values  # the panels of them that a visit needs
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
    Panel panel
    Lookahead lookahead
    Py_ssize_t task
    Py_ssize_t size  # of the panel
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
    cdef const Panel* panel = &self.panel
    cdef const Lines* lines = &self.sweep.lines
    if not lines.count:
        return NULL
    cdef Py_ssize_t at, first = panel.first, stop = first + panel.last_steps
    cdef int bits = 0xFFFF  # the lanes of the first run
    if panel.layout.split:
        stop, bits = stop + (panel.runs - 1) * panel.steps, bits // ((1 << panel.slots) - 1)
    cdef Line line = line_at(lines, first)
    memset(self.restarts, 0, panel.steps * sizeof(uint16_t))
    self.restarted = 0
    while line.start < stop:
        at = line.end - 1 if backward else line.start
        if line.start < line.end and first <= at < stop:
            while at >= first + panel.steps:
                first, bits = first + panel.steps, bits << 1
            self.restarts[at - first] |= bits
            self.restarted |= bits
        next_line(lines, &line)
    return self.restarts if self.restarted else NULL


cdef inline double* saved_states(Worker* self, int scan) noexcept nogil:
    """Where a forward scan's states at the panel's start are kept; NULL for the identity."""
    cdef const Layout* layout = self.panel.layout
    cdef Py_ssize_t kept = saved_panels(layout), number = self.panel.number
    number = (layout.panels - 1 - number if self.sweep.reverse else number) - (layout.panels - kept)
    if self.sweep.saved == NULL or number < 0:
        return NULL
    number += (scan * layout.bundles + self.panel.bundle) * kept
    return self.sweep.saved + number * layout.pitch


cdef inline Py_ssize_t saved_panels(const Layout* layout) noexcept nogil:
    return layout.panels if layout.split else layout.panels - 1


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


cdef inline Panel panel_after(
    const Sweep* sweep, Panel panel, Py_ssize_t distance
) noexcept nogil:
    """In the order of the sweep. It may lie beyond the last bundle."""
    cdef Py_ssize_t panels = sweep.layout.panels
    cdef Py_ssize_t i = distance + (panels - 1 - panel.number if sweep.backward else panel.number)
    if i >= panels:
        panel, i = open_bundle(&sweep.layout, panel.bundle + i // panels), i % panels
    move_panel(&panel, panels - 1 - i if sweep.backward else i)
    return panel


cdef inline void look_ahead(Worker* self, const Panel* later) noexcept nogil:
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
    """One panel of a split axis, or else a range of whole bundles."""
    cdef const Layout* layout = &sweep.layout
    cdef Worker* self = <Worker*>(sweep.scratch + thread * sweep.thread_bytes)
    if self.sweep == NULL:
        open_worker(self, sweep)
    cdef Py_ssize_t start = task, stop = task + 1, last = layout.panels - 1
    if not layout.split:
        start = share(layout.bundles, task, sweep.tasks) * layout.panels
        stop = share(layout.bundles, task + 1, sweep.tasks) * layout.panels
    cdef Panel later = open_bundle(layout, 0)
    later.number = last if sweep.backward else 0
    later, self.task = panel_after(sweep, later, start), task
    while start < stop:
        self.panel = later
        self.size = later.steps * later.pitch
        self.is_first = later.number == (last if sweep.backward else 0)
        self.is_last = later.number == (0 if sweep.backward else last)
        later = panel_after(sweep, later, sweep.threads if layout.split else 1)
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


cdef inline void launch_sweep(Sweep* sweep, bint backward, int threads, char* scratch) noexcept:
    """``scratch`` starts on a line, and has ``bytes_for_thread`` for each."""
    cdef const Layout* layout = &sweep.layout
    cdef Py_ssize_t thread
    sweep.thread_bytes = bytes_for_thread(sweep)
    for thread in range(threads):
        (<Worker*>(scratch + thread * sweep.thread_bytes)).sweep = NULL
    sweep.scratch, sweep.backward, sweep.threads = scratch, backward, threads
    sweep.relays[0].turn = sweep.relays[1].turn = 0
    sweep.tasks = sweep.summing_tasks or task_count(layout.bundles, threads)
    if layout.split:
        sweep.tasks = layout.bundles * layout.panels
    with nogil:
        launch_tasks(<Task>work, sweep, sweep.tasks, threads)
