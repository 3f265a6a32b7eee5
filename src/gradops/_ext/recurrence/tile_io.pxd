"""Widening an operand's elements into a tile, and rounding a tile into an operand."""

from libc.math cimport NAN
from libc.string cimport memcpy

from gradops._ext.recurrence.operands cimport Operand, find_columns, run_start, stretch_of
from gradops._ext.recurrence.prefetch cimport PACED_ITEMS, Lookahead, Stretch, keep_pace
from gradops._ext.recurrence.tiles cimport MOST_COLUMNS, Tile, fill, steps_of
from gradops._ext.simd.bytes cimport move_bytes, prefetch_ragged_ends
from gradops._ext.simd.f64x4 cimport f64x4, f64x4_load, f64x4_store
from gradops._ext.simd.transpose4x4 cimport transpose_reals
from gradops._ext.simd.vec8 cimport FLOAT64, narrow_reals, widen_reals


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
    const Tile* tile, const Operand* operand, double* values, char* stage, Lookahead* lookahead
) noexcept nogil:
    """Of at least four items each, side by side."""
    cdef Py_ssize_t k, slot, row = tile.width * operand.size
    cdef char* runs[4]
    cdef char* last = run_start(tile, operand, tile.runs - 1)
    if tile.last_steps < tile.steps:  # nothing may be read beyond a short run
        last = <char*>memcpy(stage, last, tile.last_steps * row)
    for slot in range(0, tile.runs, 4):
        for k in range(4):
            runs[k] = run_start(tile, operand, slot + k) if slot + k < tile.runs - 1 else last
        transpose(
            values + slot, tile.slots, runs, tile.steps * tile.width, operand.kind, True,
            lookahead,
        )


cdef inline void pick_as(
    const Tile* tile, const Operand* operand, const Py_ssize_t* columns, char* stage,
    Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t run, step, column, width = tile.width, apart = tile.slots * size
    cdef Py_ssize_t runs = tile.runs, stride = operand.outer.step
    cdef const char* src = run_start(tile, operand, 0)
    cdef char* dst
    if runs > width and stride >= 0 and not tile.layout.split:  # the longer loop goes inside
        for step in range(tile.steps):
            for column in range(width):
                dst = stage + step * tile.pitch * size + column * apart
                for run in range(runs):
                    memcpy(dst + run * size, src + columns[column] + run * stride, size)
            src += operand.step
        return
    for run in range(runs):
        src, dst = run_start(tile, operand, run), stage + run * size
        for _ in range(steps_of(tile, run)):
            for column in range(width):
                memcpy(dst + column * apart, src + columns[column], size)
            src, dst = src + operand.step, dst + tile.pitch * size


cdef inline void pick(const Tile* tile, const Operand* operand, char* stage) noexcept nogil:
    """Item by item into ``stage``, laid out as the tile but not yet widened."""
    cdef Py_ssize_t columns[MOST_COLUMNS]
    find_columns(tile, operand, columns)
    if operand.size == 4:
        pick_as(tile, operand, columns, stage, 4)
    elif operand.size == 8:
        pick_as(tile, operand, columns, stage, 8)
    else:
        pick_as(tile, operand, columns, stage, 2)


cdef inline void repeat_columns(const Tile* tile, double* values) noexcept nogil:
    """From a tile of one column, in place."""
    cdef Py_ssize_t step, slot, lane, slots = tile.slots, pitch = tile.pitch
    cdef f64x4 own
    for step in reversed(range(tile.steps)):
        if slots == 1:
            fill(values + step * pitch, values[step], pitch)
            continue
        for slot in range(0, slots, 4):
            own = f64x4_load(values + step * slots + slot, FLOAT64)
            for lane in range(tile.width):
                f64x4_store(values + step * pitch + lane * slots + slot, own, FLOAT64)


cdef inline void load_tile(
    const Tile* whole, const Operand* operand, double* values, char* stage, Lookahead* lookahead
) noexcept nogil:
    cdef Tile tile = whole[0]
    if not operand.step:
        tile.steps = tile.last_steps = 1
    cdef Tile own = tile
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
    if own.pitch < tile.pitch:
        repeat_columns(&tile, values)
    for row in range(tile.steps, whole.steps):
        memcpy(values + row * tile.pitch, values, tile.pitch * sizeof(double))


cdef inline void drop_payloads(double* values, Py_ssize_t n) noexcept nogil:
    """Rounding to bfloat16 could carry out of a NaN that came from a wider type."""
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = values[i] if values[i] == values[i] else NAN


cdef inline void store_tile(
    const Tile* tile, const Operand* operand, double* values, char* stage, Lookahead* lookahead,
    bint stream,
) noexcept nogil:
    """For an operand with an element for each of the tile's."""
    cdef Stretch to = stretch_of(tile, operand)
    cdef Py_ssize_t i, k, count, size = operand.size, n = tile.steps * tile.width
    cdef bint is_ragged = n < 4 or tile.runs & 3 or tile.last_steps < tile.steps
    cdef bint is_staged = stream or (tile.slots > 1 and is_ragged)  # squares run over
    cdef char* dst = <char*>to.start
    cdef char* target = stage if is_staged else dst
    cdef char* runs[4]
    for i in range(to.pieces if stream else 0):
        prefetch_ragged_ends(dst + i * to.stride, to.size)
    cdef bint is_whole = is_staged or to.pieces == 1
    count = tile.runs
    if tile.slots == 1 and not (is_whole and tile.pitch == tile.width):
        count, n = tile.steps, tile.width
    cdef Py_ssize_t apart = n * size if is_whole else to.stride
    if tile.slots == 1:
        for i in range(count):
            keep_pace(lookahead, min(n, <Py_ssize_t>PACED_ITEMS))
            narrow_reals(target + i * apart, values + i * tile.pitch, n, operand.kind, 0, False)
    else:
        for i in range(0, count, 4):
            for k in range(4):
                runs[k] = target + (i + k) * apart
            transpose(values + i, tile.slots, runs, n, operand.kind, False, lookahead)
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
