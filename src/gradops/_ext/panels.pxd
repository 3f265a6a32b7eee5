"""Panels: widened pieces of ``(outer, length, inner)`` arrays, in which many chains advance.

A panel is ``steps`` rows of ``lanes`` doubles. Its lanes are one strip of the columns of several
*runs*. The runs are the same stretch of neighbouring outer indices or, where those are too few and
the axis is *split*, neighbouring stretches of one. Nothing here depends on the number of threads.
"""

from libc.string cimport memcpy

from gradops._ext.bytes cimport move_bytes
from gradops._ext.lanes cimport FLOAT64, item_size, narrow_reals, real_kind, widen_reals
from gradops._ext.ndarray cimport address
from gradops._ext.tasks cimport ceil_div, round_up
from gradops._ext.transposition cimport LONGEST_SIDE, Columns, gather_columns


cdef enum:
    PANEL_ITEMS = 4096  # a few panels stay in the second-level cache together
    FEWEST_LANES = 32  # enough independent chains to hide the latency of a step
    MOST_LANES = LONGEST_SIDE
    NARROWEST_PANEL = 128  # of those that are cut from wider rows
    FEWEST_BUNDLES = 8  # with fewer to share among threads, the axis is split
    FEWEST_SPLIT_STEPS = 64  # threads take turns once a run, so runs must not be short


# A *bundle* is the chains that share panels: ``panels`` of them, one after another along the axis.
cdef struct Layout:
    Py_ssize_t outer, length, inner
    Py_ssize_t strips, width
    Py_ssize_t runs, steps
    Py_ssize_t bundles, panels
    bint split

cdef struct Panel:
    const Layout* layout
    Py_ssize_t bundle, number
    Py_ssize_t outer, first, column  # of its first element
    Py_ssize_t runs, width, lanes, steps
    Py_ssize_t last_steps  # of the last run, which alone may be shorter

# An array that stretches to the layout: each of its outer indices and columns serves several.
cdef struct Operand:
    char* data  # NULL if there is none
    int kind
    Py_ssize_t outer, length, inner
    Py_ssize_t outer_repeats, inner_repeats


cdef inline Layout lay_out(
    Py_ssize_t outer, Py_ssize_t length, Py_ssize_t inner, Py_ssize_t fewest_steps
) noexcept nogil:
    cdef Layout self
    self.outer, self.length, self.inner = outer, length, inner
    cdef Py_ssize_t widest = MOST_LANES
    while widest > NARROWEST_PANEL and (
        widest * min(length, fewest_steps) > PANEL_ITEMS
        or outer * ceil_div(inner, widest) < 2 * FEWEST_BUNDLES
    ):
        widest //= 2
    self.width = min(inner, round_up(ceil_div(inner, ceil_div(inner, widest)), 16))
    self.strips = ceil_div(inner, self.width)
    self.runs = ceil_div(FEWEST_LANES, self.width)
    self.steps = max(fewest_steps, PANEL_ITEMS // (self.runs * self.width))
    self.split = (
        ceil_div(outer, self.runs) * self.strips < FEWEST_BUNDLES
        and length > 4 * max(self.steps, <Py_ssize_t>FEWEST_SPLIT_STEPS)
    )
    if self.split:
        self.steps = max(self.steps, <Py_ssize_t>FEWEST_SPLIT_STEPS)
        self.bundles, self.panels = outer * self.strips, ceil_div(length, self.runs * self.steps)
        return self
    self.steps = min(self.steps, length)
    if self.strips == 1:
        self.runs = max(self.runs, min(PANEL_ITEMS // self.steps, <Py_ssize_t>MOST_LANES) // inner)
    self.runs = min(self.runs, outer)
    self.bundles = ceil_div(outer, self.runs) * self.strips
    self.panels = ceil_div(length, self.steps)
    return self


cdef inline Panel locate(const Layout* layout, Py_ssize_t bundle, Py_ssize_t number) noexcept nogil:
    cdef Panel self
    self.layout, self.bundle, self.number = layout, bundle, number
    self.outer, self.column = bundle // layout.strips, bundle % layout.strips * layout.width
    self.width = min(layout.width, layout.inner - self.column)
    self.first = number * layout.steps * (layout.runs if layout.split else 1)
    cdef Py_ssize_t left = layout.length - self.first
    self.steps = self.last_steps = min(layout.steps, left)
    if layout.split:
        self.runs = min(layout.runs, ceil_div(left, self.steps))
        self.last_steps = min(self.steps, left - (self.runs - 1) * self.steps)
    else:
        self.outer *= layout.runs
        self.runs = min(layout.runs, layout.outer - self.outer)
    self.lanes = self.runs * self.width
    return self


cdef inline Panel one_row(const Panel* panel) noexcept nogil:
    """One step of the panel's chains, each chain once: the shape of an initial state."""
    cdef Panel row = panel[0]
    row.first, row.steps, row.last_steps = 0, 1, 1
    if panel.layout.split:
        row.runs, row.lanes = 1, panel.width
    return row


cdef inline Operand open_operand(array, const Layout* layout) except *:
    cdef Operand self = Operand(NULL, FLOAT64, 1, 1, 1, 1, 1)
    if array is not None:
        self.data = address(array)
        self.kind = real_kind(array)
        self.outer, self.length, self.inner = array.shape
        self.outer_repeats = layout.outer // self.outer
        self.inner_repeats = layout.inner // self.inner
    return self


cdef inline Py_ssize_t outer_of(const Panel* panel, Py_ssize_t run) noexcept nogil:
    return panel.outer if panel.layout.split else panel.outer + run


cdef inline Py_ssize_t first_of(const Panel* panel, Py_ssize_t run) noexcept nogil:
    return panel.first + run * panel.steps if panel.layout.split else panel.first


cdef inline Py_ssize_t steps_of(const Panel* panel, Py_ssize_t run) noexcept nogil:
    return panel.last_steps if run == panel.runs - 1 else panel.steps


cdef inline Py_ssize_t row_step(const Operand* operand) noexcept nogil:
    return operand.inner if operand.length > 1 else 0


cdef inline Py_ssize_t run_start(
    const Panel* panel, const Operand* operand, Py_ssize_t run
) noexcept nogil:
    """The element of the operand at column 0 of a run's first step."""
    cdef Py_ssize_t outer = outer_of(panel, run)
    if operand.outer_repeats > 1:
        outer //= operand.outer_repeats
    return outer * operand.length * operand.inner + first_of(panel, run) * row_step(operand)


cdef inline void pad_panel(const Panel* panel, double* values, double padding) noexcept nogil:
    cdef Py_ssize_t step, lane
    for step in range(panel.last_steps, panel.steps):
        for lane in range(panel.lanes - panel.width, panel.lanes):
            values[step * panel.lanes + lane] = padding


cdef inline Py_ssize_t distance(
    const Panel* panel, const Panel* later, const Operand* operand
) noexcept nogil:
    """In bytes, from an element of one panel to the same of another: how far to prefetch."""
    cdef Py_ssize_t columns = (later.column - panel.column) // operand.inner_repeats
    cdef Py_ssize_t rows = run_start(later, operand, 0) - run_start(panel, operand, 0)
    return (rows + columns) * item_size(operand.kind)


cdef inline void gather_runs(
    const Panel* panel, const Operand* operand, char* stage, char* spare, Py_ssize_t ahead
) noexcept nogil:
    """Into ``stage``, laid out as the panel but not yet widened."""
    cdef Py_ssize_t size = item_size(operand.kind), repeats = operand.inner_repeats
    cdef Py_ssize_t run, lane, column, step = row_step(operand) * size
    cdef Columns columns, later
    cdef char* start
    columns.count, later.count = panel.lanes, 0
    for run in range(panel.runs):
        start = operand.data + run_start(panel, operand, run) * size
        later.starts[run] = start + ahead
        if steps_of(panel, run) < panel.steps:  # nothing may be read beyond a short run
            start = <char*>memcpy(spare, start, panel.last_steps * step)
        if repeats == 1:
            columns.starts[run] = start
            continue
        for lane in range(panel.width):
            column = (panel.column + lane) // repeats
            columns.starts[run * panel.width + lane] = start + column * size
    if repeats == 1:  # a run's columns move as one item
        size, columns.count, later.count = size * panel.width, panel.runs, panel.runs
    gather_columns(stage, &columns, &later, panel.steps, step, size)


cdef inline void load_panel(
    const Panel* whole, const Operand* operand, double* values, char* stage, Py_ssize_t ahead
) noexcept nogil:
    cdef Panel panel = whole[0]
    cdef Py_ssize_t step, size = item_size(operand.kind), stride = row_step(operand) * size
    if operand.length == 1:
        panel.steps = panel.last_steps = 1
    cdef Py_ssize_t rows = 1, n = panel.steps * panel.lanes
    cdef const char* src = stage
    if panel.runs > 1 or operand.inner_repeats > 1:
        gather_runs(&panel, operand, stage, <char*>values, ahead)
        ahead = 0
    else:
        src = operand.data + (run_start(&panel, operand, 0) + panel.column) * size
        if panel.width < operand.inner:
            rows, n = panel.steps, panel.width
    for step in range(rows):
        widen_reals(values + step * n, src + step * stride, n, operand.kind, ahead)
    step = panel.steps
    while step < whole.steps:  # the same row all along the axis
        rows = min(step, whole.steps - step)
        memcpy(values + step * panel.lanes, values, rows * panel.lanes * sizeof(double))
        step += rows


cdef inline void store_panel(
    const Panel* panel, const Operand* operand, double* values, char* stage, Py_ssize_t ahead,
    bint stream,
) noexcept nogil:
    """For an operand that does not stretch. Overwrites ``values``."""
    cdef Py_ssize_t i, size = item_size(operand.kind), row = panel.width * size
    cdef Py_ssize_t pieces = panel.steps, piece = row, stride = operand.inner * size
    cdef Py_ssize_t left = ((panel.runs - 1) * panel.steps + panel.last_steps) * row
    cdef char* dst = operand.data + (run_start(panel, operand, 0) + panel.column) * size
    cdef Columns steps, none
    narrow_reals(stage, values, panel.steps * panel.lanes, operand.kind, 0, False)
    if panel.runs > 1:
        pieces, piece = panel.runs, panel.steps * row
        stride = piece if panel.layout.split else stride * operand.length
        steps.count, none.count = panel.steps, 0
        for i in range(panel.steps):
            steps.starts[i] = stage + i * panel.lanes * size
        gather_columns(<char*>values, &steps, &none, panel.runs, row, row)
        stage = <char*>values
    if piece == stride:
        pieces, piece = 1, left
    for i in range(pieces):
        move_bytes(dst + i * stride, stage + i * piece, piece, 0, ahead, stream)
