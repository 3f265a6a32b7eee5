"""Summing the gradient of an operand that stretches, in an order that the shape alone decides."""

from libc.string cimport memset

from gradops._ext.cache cimport new_doubles
from gradops._ext.lanes cimport narrow_reals
from gradops._ext.ndarray cimport address
from gradops._ext.panels cimport (
    Layout, Operand, Panel, locate, pad_panel, row_step, run_start, steps_of,
)
from gradops._ext.tasks cimport share


# The gradient of a coefficient. If that stretches, each task of an axis that is not split adds to
# its own rows of ``sums``: those of the outer indices, moved down by the number of the task.
cdef struct Gradient:
    Operand dst
    double* sums


cdef inline void add_panel(
    const Panel* panel, const Operand* operand, double* values, double* sums
) noexcept nogil:
    """Add each value to the element of ``sums`` that stretches to it. Overwrites ``values``."""
    cdef Py_ssize_t run, step, steps, lane, i, n, column, repeats = operand.inner_repeats
    cdef Py_ssize_t lanes = panel.lanes, stride = row_step(operand)
    cdef double* target
    cdef const double* terms
    cdef double total
    pad_panel(panel, values, 0)
    if operand.length == 1:
        for step in range(1, panel.steps):
            terms = values + step * lanes
            for lane in range(lanes):
                values[lane] += terms[lane]
    for run in range(panel.runs):
        steps = 1 if operand.length == 1 else steps_of(panel, run)
        target, terms = sums + run_start(panel, operand, run), values + run * panel.width
        if panel.layout.inner == 1:
            for step in range(steps):
                target[step] += terms[step * lanes]
        elif repeats == 1:
            for step in range(steps):
                for lane in range(panel.width):
                    target[step * stride + panel.column + lane] += terms[step * lanes + lane]
        else:
            lane = 0
            while lane < panel.width:
                column = (panel.column + lane) // repeats
                n = min((column + 1) * repeats - panel.column, panel.width) - lane
                for step in range(steps):
                    total = 0
                    for i in range(n):
                        total += terms[step * lanes + lane + i]
                    target[step * stride + column] += total
                lane += n


cdef inline object open_sums(Gradient* gradient, Py_ssize_t tasks):
    """The caller keeps the result for as long as the sums are in use."""
    cdef Operand* dst = &gradient.dst
    cdef Py_ssize_t size = (dst.outer + tasks - 1) * dst.length * dst.inner + 8  # read in eights
    sums = new_doubles(size)
    gradient.sums = <double*>memset(address(sums), 0, size * sizeof(double))
    return sums


cdef inline void close_sums(
    const Gradient* gradient, const Layout* layout, Py_ssize_t tasks
) noexcept nogil:
    """Move the rows of each task back up, in order, adding where tasks share an outer index."""
    cdef const Operand* dst = &gradient.dst
    cdef Py_ssize_t task, i, size = dst.length * dst.inner, done = 0
    cdef Py_ssize_t start, stop
    cdef Panel first, last
    for task in range(tasks):
        first = locate(layout, share(layout.bundles, task, tasks), 0)
        last = locate(layout, share(layout.bundles, task + 1, tasks) - 1, 0)
        start = first.outer // dst.outer_repeats * size
        stop = ((last.outer + last.runs - 1) // dst.outer_repeats + 1) * size
        if task:
            for i in range(start, done):
                gradient.sums[i] += gradient.sums[i + task * size]
            for i in range(done, stop):
                gradient.sums[i] = gradient.sums[i + task * size]
        done = stop
    narrow_reals(dst.data, gradient.sums, dst.outer * size, dst.kind, 0, False)
