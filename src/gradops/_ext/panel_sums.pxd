"""Summing the gradient of a broadcast operand, in an order that the shape alone decides."""

from libc.string cimport memset

from gradops._ext.fours cimport four_add, four_load, four_store
from gradops._ext.lanes cimport (
    FLOAT64, lanes, lanes_add, lanes_load, lanes_total, lanes_zero, narrow_reals,
)
from gradops._ext.ndarray cimport address
from gradops._ext.operands cimport Operand, find_columns, offset_on, open_operand, run_start
from gradops._ext.panel_moves cimport drop_payloads
from gradops._ext.panels cimport MOST_COLUMNS, Layout, Panel, open_bundle, steps_of
from gradops._ext.tasks cimport share


# The gradient of a coefficient. If tasks can meet in its elements, each adds to its own rows of
# ``sums``: those of the first axis, moved down by the number of the task.
cdef struct Gradient:
    Operand dst
    Operand sums  # with no data if every element is written just once
    Py_ssize_t rows, row_size
    Py_ssize_t tasks


cdef inline void add_steps(const Panel* panel, const double* values, double* row) noexcept nogil:
    cdef Py_ssize_t lane, pitch = panel.pitch
    for _ in range(panel.steps):
        for lane in range(pitch >> 2):
            four_store(
                row + 4 * lane,
                four_add(four_load(row + 4 * lane, FLOAT64), four_load(values + 4 * lane, FLOAT64)),
                FLOAT64,
            )
        values += pitch


cdef inline double sum_of(const double* values, Py_ssize_t n) noexcept nogil:
    cdef lanes total = lanes_zero()
    cdef Py_ssize_t i
    for i in range(0, n & -8, 8):
        total = lanes_add(total, lanes_load(values + i, 8, FLOAT64), FLOAT64)
    if n & 7:
        total = lanes_add(total, lanes_load(values + (n & -8), n & 7, FLOAT64), FLOAT64)
    return lanes_total(total, FLOAT64).real


cdef inline void add_panel(
    const Panel* panel, const Gradient* to, const double* values, Py_ssize_t task
) noexcept nogil:
    """Add each value to the sum that is broadcast to it."""
    cdef const Operand* sums = &to.sums
    cdef Py_ssize_t run, step, column, width = panel.width, stride = sums.step // sizeof(double)
    cdef Py_ssize_t pitch = panel.pitch, shift = task * to.row_size if to.tasks > 1 else 0
    cdef Py_ssize_t columns[MOST_COLUMNS]
    cdef double* start = <double*>run_start(panel, sums, 0) + shift
    cdef double* target
    cdef const double* terms
    if panel.slots == 1 and sums.dense:
        for step in range(panel.steps):
            target, terms = start + step * stride + panel.column, values + step * pitch
            for column in range(width):
                target[column] += terms[column]
    elif panel.slots == 1 and sums.inner.step == 0:
        for step in range(panel.steps):
            start[step * stride] += sum_of(values + step * pitch, width)
    else:
        find_columns(panel, sums, columns)
        for run in range(panel.runs):
            start = <double*>run_start(panel, sums, run) + shift
            for column in range(width):
                target = <double*>(<char*>start + columns[column])
                terms = values + column * panel.slots + run
                for step in range(steps_of(panel, run)):
                    target[step * stride] += terms[step * pitch]


cdef inline Py_ssize_t count_sums(array, Py_ssize_t tasks) except -1:
    return array.size + (tasks - 1) * (array.size // len(array)) + 8  # they are read in eights


cdef inline object open_sums(Gradient* self, array, like, int axis, Py_ssize_t tasks, memory):
    """The caller keeps the result for as long as the sums are in use."""
    self.rows, self.row_size, self.tasks = len(array), array.size // len(array), tasks
    memset(address(memory), 0, count_sums(array, tasks) * sizeof(double))
    sums = memory[:array.size].reshape(array.shape)
    self.sums = open_operand(sums, like, axis)
    return sums


cdef inline void close_sums(const Gradient* self, const Layout* layout) noexcept nogil:
    """Move the rows of each task back up, in order, adding where tasks share one. Then round."""
    cdef Py_ssize_t task, i, start, stop, size = self.row_size, done = 0
    cdef Py_ssize_t repeats = layout.outer // self.rows
    cdef double* sums = <double*>self.sums.data
    cdef Panel first, last
    for task in range(self.tasks):
        first = open_bundle(layout, share(layout.bundles, task, self.tasks))
        last = open_bundle(layout, share(layout.bundles, task + 1, self.tasks) - 1)
        start = first.outer // repeats * size
        stop = ((last.outer + last.runs - 1) // repeats + 1) * size
        if task:
            for i in range(start, done):
                sums[i] += sums[i + task * size]
            for i in range(done, stop):
                sums[i] = sums[i + task * size]
        done = stop
    drop_payloads(sums, self.rows * size)

    cdef Operand dst = self.dst  # perhaps a window, so only each outer index is in one piece
    cdef Py_ssize_t pieces = 1
    dst.outer.full, dst.outer.step = dst.outer.own, -1
    for i in range(dst.outer.rank):
        pieces *= dst.outer.own[i]
    size = self.rows * size // pieces
    for i in range(pieces):
        narrow_reals(dst.data + offset_on(&dst.outer, i), sums + i * size, size, dst.kind, 0, False)
