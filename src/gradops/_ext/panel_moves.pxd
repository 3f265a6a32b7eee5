"""Widening an operand's elements into a panel, and rounding a panel into an operand."""

from libc.math cimport NAN
from libc.string cimport memcpy

from gradops._ext.bytes cimport move_bytes, prefetch_ragged_ends
from gradops._ext.fours cimport four, four_load, four_store
from gradops._ext.lanes cimport FLOAT64, narrow_reals, widen_reals
from gradops._ext.lookahead cimport PACED_ITEMS, Lookahead, Stretch, keep_pace
from gradops._ext.operands cimport Operand, find_columns, run_start, stretch_of
from gradops._ext.panels cimport MOST_COLUMNS, Panel, fill, steps_of
from gradops._ext.squares cimport transpose_reals


cdef inline void transpose(
    double* values, Py_ssize_t slots, char** runs, Py_ssize_t n, int kind, bint loads,
    Lookahead* lookahead,
) noexcept nogil:
    cdef Py_ssize_t start, stop = 0
    while stop < n:
        start, stop = stop, min(n, stop + PACED_ITEMS // 2)
        keep_pace(lookahead, 4 * (stop - start))
        transpose_reals(values, slots, runs, start, stop, kind, loads)


cdef inline void load_runs(
    const Panel* panel, const Operand* operand, double* values, char* stage, Lookahead* lookahead
) noexcept nogil:
    """Of at least four items each, side by side."""
    cdef Py_ssize_t k, slot, row = panel.width * operand.size
    cdef char* runs[4]
    cdef char* last = run_start(panel, operand, panel.runs - 1)
    if panel.last_steps < panel.steps:  # nothing may be read beyond a short run
        last = <char*>memcpy(stage, last, panel.last_steps * row)
    for slot in range(0, panel.runs, 4):
        for k in range(4):
            runs[k] = run_start(panel, operand, slot + k) if slot + k < panel.runs - 1 else last
        transpose(
            values + slot, panel.slots, runs, panel.steps * panel.width, operand.kind, True,
            lookahead,
        )


cdef inline void pick_as(
    const Panel* panel, const Operand* operand, const Py_ssize_t* columns, char* stage,
    Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t run, step, column, width = panel.width, apart = panel.slots * size
    cdef Py_ssize_t runs = panel.runs, stride = operand.outer.step
    cdef const char* src = run_start(panel, operand, 0)
    cdef char* dst
    if runs > width and stride >= 0 and not panel.layout.split:  # the longer loop goes inside
        for step in range(panel.steps):
            for column in range(width):
                dst = stage + step * panel.pitch * size + column * apart
                for run in range(runs):
                    memcpy(dst + run * size, src + columns[column] + run * stride, size)
            src += operand.step
        return
    for run in range(runs):
        src, dst = run_start(panel, operand, run), stage + run * size
        for _ in range(steps_of(panel, run)):
            for column in range(width):
                memcpy(dst + column * apart, src + columns[column], size)
            src, dst = src + operand.step, dst + panel.pitch * size


cdef inline void pick(const Panel* panel, const Operand* operand, char* stage) noexcept nogil:
    """Item by item into ``stage``, laid out as the panel but not yet widened."""
    cdef Py_ssize_t columns[MOST_COLUMNS]
    find_columns(panel, operand, columns)
    if operand.size == 4:
        pick_as(panel, operand, columns, stage, 4)
    elif operand.size == 8:
        pick_as(panel, operand, columns, stage, 8)
    else:
        pick_as(panel, operand, columns, stage, 2)


cdef inline void repeat_columns(const Panel* panel, double* values) noexcept nogil:
    """From a panel of one column, in place."""
    cdef Py_ssize_t step, slot, lane, slots = panel.slots, pitch = panel.pitch
    cdef four own
    for step in reversed(range(panel.steps)):
        if slots == 1:
            fill(values + step * pitch, values[step], pitch)
            continue
        for slot in range(0, slots, 4):
            own = four_load(values + step * slots + slot, FLOAT64)
            for lane in range(panel.width):
                four_store(values + step * pitch + lane * slots + slot, own, FLOAT64)


cdef inline void load_panel(
    const Panel* whole, const Operand* operand, double* values, char* stage, Lookahead* lookahead
) noexcept nogil:
    cdef Panel panel = whole[0]
    if not operand.step:
        panel.steps = panel.last_steps = 1
    cdef Panel own = panel
    cdef bint has_one_column = operand.inner.step == 0, dense = operand.dense or has_one_column
    if has_one_column:
        own.column, own.width, own.pitch = 0, 1, own.slots
    cdef Py_ssize_t row, rows = 1, n = own.steps * own.pitch
    cdef const char* src = stage
    if dense and own.slots == 1:
        src = run_start(&own, operand, 0) + own.column * operand.size
        if own.pitch * operand.size != operand.step or own.pitch != own.width:
            rows, n = own.steps, own.width
    elif dense and own.steps * own.width >= 4:
        load_runs(&own, operand, values, stage, lookahead)
        rows = 0
    else:
        pick(&own, operand, stage)
    cdef Py_ssize_t i, at, count
    for row in range(rows):
        i = 0
        while i < n:
            count = min(n - i, <Py_ssize_t>2 * PACED_ITEMS)
            keep_pace(lookahead, count)
            at = row * own.pitch + i
            widen_reals(values + at, src + i * operand.size, count, operand.kind, 0)
            i += count
        src += operand.step
    if own.pitch < panel.pitch:
        repeat_columns(&panel, values)
    for row in range(panel.steps, whole.steps):
        memcpy(values + row * panel.pitch, values, panel.pitch * sizeof(double))


cdef inline void drop_payloads(double* values, Py_ssize_t n) noexcept nogil:
    """Rounding to bfloat16 could carry out of a NaN that came from a wider type."""
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = values[i] if values[i] == values[i] else NAN


cdef inline void store_panel(
    const Panel* panel, const Operand* operand, double* values, char* stage, Lookahead* lookahead,
    bint stream,
) noexcept nogil:
    """For an operand with an element for each of the panel's."""
    cdef Stretch to = stretch_of(panel, operand)
    cdef Py_ssize_t i, k, count, size = operand.size, n = panel.steps * panel.width
    cdef bint is_ragged = n < 4 or panel.runs & 3 or panel.last_steps < panel.steps
    cdef bint is_staged = stream or (panel.slots > 1 and is_ragged)  # squares run over
    cdef char* dst = <char*>to.start
    cdef char* target = stage if is_staged else dst
    cdef char* runs[4]
    for i in range(to.pieces if stream else 0):
        prefetch_ragged_ends(dst + i * to.stride, to.size)
    cdef bint is_whole = is_staged or to.pieces == 1
    count = panel.runs
    if panel.slots == 1 and not (is_whole and panel.pitch == panel.width):
        count, n = panel.steps, panel.width
    cdef Py_ssize_t apart = n * size if is_whole else to.stride
    if panel.slots == 1:
        for i in range(count):
            keep_pace(lookahead, min(n, <Py_ssize_t>PACED_ITEMS))
            narrow_reals(target + i * apart, values + i * panel.pitch, n, operand.kind, 0, False)
    else:
        for i in range(0, count, 4):
            for k in range(4):
                runs[k] = target + (i + k) * apart
            transpose(values + i, panel.slots, runs, n, operand.kind, False, lookahead)
    for _ in range(to.pieces if is_staged else 0):
        k = 0
        while k < to.size:  # each part but the last ends on a line
            count = to.size - k
            if count > 2 * PACED_ITEMS * size:
                count = PACED_ITEMS * size - <Py_ssize_t>(<size_t>(dst + k) & 63)
            keep_pace(lookahead, count >> 2)
            move_bytes(dst + k, stage + k, count, 0, 0, stream)
            k += count
        dst, stage = dst + to.stride, stage + to.size
