"""Widening an operand's elements into a tile, and rounding a tile into an operand."""

from libc.math cimport NAN
from libc.stdint cimport int16_t

from gradops._ext.recurrence.lanes cimport STEPS_OF_A_RUN
from gradops._ext.recurrence.operands cimport Operand, find_columns
from gradops._ext.recurrence.prefetch cimport Lookahead, keep_pace
from gradops._ext.recurrence.tiles cimport (
    MOST_COLUMNS, MOST_SLOTS, NARROW, TILE_COLUMNS, WIDEST_TILE, Layout, Tile, fill, lane_of,
)
from gradops._ext.simd.bytes cimport LINE, move_bytes, prefetch_ragged_ends, stream_line
from gradops._ext.simd.vec8 cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, item_size, narrow_reals, vec8, vec8_load, vec8_load_last,
    vec8_store, vec8_store_last, vec8_transpose, vec8_zero, widen_reals,
)


cdef enum:
    SHORT_RUN = 5  # reals


# Between the first ``steps`` rows of a tile and memory.
cdef struct Transfer:
    const Layout* layout
    const Tile* tile
    Lookahead* lookahead
    Py_ssize_t plane
    Py_ssize_t steps
    Py_ssize_t step  # in bytes
    bint stream
    bint is_even  # each run has all the steps, and starts where the last one ends
    # For each real of a narrow run, forwards and backwards: its row, in vectors of slots.
    int16_t rows[2][NARROW * STEPS_OF_A_RUN]
    char* starts[MOST_SLOTS]  # column 0 of each slot's first step
    int counts[MOST_SLOTS]


cdef inline void number_rows(Transfer* self) noexcept nogil:
    cdef Py_ssize_t step, i, row, width = self.layout.inner, shift = self.layout.parts - 1
    for step in range(self.layout.steps if self.layout.is_narrow else 0):
        row = step * width
        for i in range(width << shift):
            self.rows[0][(row << shift) + i] = row + (i >> shift)
            self.rows[1][(row << shift) + i] = row + width - 1 - (i >> shift)


cdef inline void move_square(
    vec8* square, double* values, Py_ssize_t slots, Py_ssize_t done, Py_ssize_t reals,
    const int16_t* rows, Py_ssize_t plane, bint reverse, bint loads,
) noexcept nogil:
    """To or from a tile, transposed. Without ``rows``, they are in order and the numbers real."""
    cdef Py_ssize_t k, n
    cdef double* place
    if loads:
        vec8_transpose(square)
    for k in range(8):
        n = done + (7 - k if reverse else k)
        if n < reals:
            place = values + (
                n * slots if rows == NULL else rows[n] * slots + ((n ^ reverse) & 1) * plane
            )
            if loads:
                vec8_store(place, square[k], 8, FLOAT64)
            else:
                square[k] = vec8_load(place, 8, FLOAT64)
        elif not loads:
            square[k] = vec8_zero()
    if not loads:
        vec8_transpose(square)


cdef inline void move_even_runs(
    char* start, Py_ssize_t apart, double* values, Py_ssize_t slots, Py_ssize_t reals, bint reverse,
    bint loads, int kind,
) noexcept nogil:
    cdef vec8 square[8]
    cdef Py_ssize_t done, k
    for done in range(0, reals, 8):
        if not loads:
            move_square(square, values + done * slots, slots, 0, 8, NULL, 0, reverse, False)
        for k in range(8):
            move_part(square + k, start + k * apart, 8, reverse, loads, kind)
        if loads:
            move_square(square, values + done * slots, slots, 0, 8, NULL, 0, reverse, True)
        start += (-8 if reverse else 8) * item_size(kind)


cdef inline void move_any_runs(
    Transfer* self, Py_ssize_t first, double* values, const int16_t* rows, bint reverse, bint loads,
    int kind,
) noexcept nogil:
    cdef vec8 square[8]
    cdef int left[8]
    cdef char* place
    cdef Py_ssize_t done, k, size = item_size(kind), row = self.tile.width * self.layout.parts
    cdef Py_ssize_t reals = self.steps * row, slots = self.tile.column_stride, most = 0
    cdef Py_ssize_t plane = (self.layout.parts - 1) * self.plane, at = row * size if reverse else 0
    for k in range(8):
        left[k] = self.counts[first + k] * row
        most = max(most, left[k])
    for done in range(0, most, 8):
        if not loads:
            move_square(square, values, slots, done, reals, rows, plane, reverse, False)
        for k in range(8):
            # Under QEMU, even a load of no items faults if it lies outside the array's pages.
            place = self.starts[first + k] + at if left[k] else <char*>values
            move_part(square + k, place, min(left[k], 8), reverse, loads, kind)
            left[k] = max(left[k] - 8, 0)
        if loads:
            move_square(square, values, slots, done, reals, rows, plane, reverse, True)
        at += -8 * size if reverse else 8 * size
    for k in range((most + 7) & -8, reals if loads else 0):
        done = k * slots if rows == NULL else rows[k] * slots + ((k ^ reverse) & 1) * plane
        vec8_store(values + done, vec8_zero(), 8, FLOAT64)


cdef inline void weave(double* values, double* packed, Py_ssize_t reals, bint loads) noexcept nogil:
    cdef Py_ssize_t slot, k
    for slot in range(MOST_SLOTS):
        for k in range(reals):
            if loads:
                values[k * MOST_SLOTS + slot] = packed[slot * reals + k]
            else:
                packed[slot * reals + k] = values[k * MOST_SLOTS + slot]


cdef inline void weave_short_runs(
    double* values, double* packed, Py_ssize_t reals, bint loads
) noexcept nogil:
    """With a constant length, the compiler does it by shuffling vectors."""
    if reals == 2:
        weave(values, packed, 2, loads)
    elif reals == 3:
        weave(values, packed, 3, loads)
    elif reals == 4:
        weave(values, packed, 4, loads)
    else:
        weave(values, packed, 5, loads)


cdef inline void move_short_runs(
    Transfer* self, double* values, Py_ssize_t reals, bint loads, int kind
) noexcept nogil:
    """A full tile of even runs in order, which would leave squares half empty."""
    cdef double packed[MOST_SLOTS * SHORT_RUN + 8]
    keep_pace(self.lookahead, MOST_SLOTS * reals)
    if loads:
        widen_reals(packed, self.starts[0], MOST_SLOTS * reals, kind, 0)
    weave_short_runs(values, packed, reals, loads)
    if not loads:
        narrow_reals(self.starts[0], packed, MOST_SLOTS * reals, kind, 0, False)


cdef inline void move_squares(
    Transfer* self, double* values, bint reverse, bint loads, int kind
) noexcept nogil:
    """A narrow run is consecutive reals, so eight runs move as squares that are transposed."""
    cdef Py_ssize_t first, k, size = item_size(kind), runs = self.tile.runs
    cdef Py_ssize_t row = self.tile.width * self.layout.parts, reals = self.steps * row
    cdef bint is_in_order = row == 1 or (self.layout.parts == 1 and not reverse)
    for k in range(runs, (runs + 7) & -8):
        self.starts[k], self.counts[k] = self.starts[0], 0
    for first in range(0, runs, 8):
        keep_pace(self.lookahead, 8 * reals)
        if not is_in_order:
            move_any_runs(self, first, values + first, self.rows[reverse], reverse, loads, kind)
        elif not self.is_even or reals & 7 or first + 8 > runs:
            move_any_runs(self, first, values + first, NULL, reverse, loads, kind)
        else:
            move_even_runs(
                self.starts[first] + reverse * size, (-reals if reverse else reals) * size,
                values + first, self.tile.column_stride, reals, reverse, loads, kind,
            )


cdef inline void move_part(
    vec8* v, char* at, Py_ssize_t n, bint reverse, bint loads, int kind
) noexcept nogil:
    """``n`` reals from ``at``, or in ``reverse`` up to it."""
    if reverse and n == 8:
        at, reverse = at - 8 * item_size(kind), False
    if loads:
        v[0] = vec8_load_last(at, n, kind) if reverse else vec8_load(at, n, kind)
    elif reverse:
        vec8_store_last(at, v[0], n, kind)
    else:
        vec8_store(at, v[0], n, kind)


cdef inline void move_row(
    char* at, double* row, Py_ssize_t width, bint loads, int kind
) noexcept nogil:
    cdef Py_ssize_t i, size = item_size(kind), whole = width & -8
    for i in range(0, whole, 8):
        if loads:
            vec8_store(row + i, vec8_load(at + i * size, 8, kind), 8, FLOAT64)
        else:
            vec8_store(at + i * size, vec8_load(row + i, 8, FLOAT64), 8, kind)
    if whole < width and loads:
        vec8_store(row + whole, vec8_load(at + whole * size, width & 7, kind), 8, FLOAT64)
    elif whole < width:
        vec8_store(at + whole * size, vec8_load(row + whole, 8, FLOAT64), width & 7, kind)


cdef inline void move_staged_row(
    Transfer* self, char* at, double* row, bint loads, int kind
) noexcept nogil:
    """One that is complex, or is streamed."""
    cdef double pairs[2 * MOST_COLUMNS + 8]
    cdef double stage[2 * MOST_COLUMNS + 8]
    cdef Py_ssize_t i, width = self.tile.width, parts = self.layout.parts, plane = self.plane
    if loads:
        move_row(at, pairs, 2 * width, True, kind)
        for i in range(width):
            row[i], row[plane + i] = pairs[2 * i], pairs[2 * i + 1]
        return
    if parts == 2:
        for i in range(width):
            pairs[2 * i], pairs[2 * i + 1] = row[i], row[plane + i]
        row = pairs
    move_row(<char*>stage if self.stream else at, row, width * parts, False, kind)
    if self.stream and not (<size_t>at | width * item_size(kind)) & (LINE - 1):
        for i in range(width * parts * item_size(kind) // LINE):
            stream_line(at + i * LINE, <char*>stage + i * LINE)
    elif self.stream:
        move_bytes(at, <char*>stage, width * parts * item_size(kind), 0, 0, True)


cdef inline void move_rows(Transfer* self, double* values, bint loads, int kind) noexcept nogil:
    cdef const Tile* tile = self.tile
    cdef Py_ssize_t _, slot, step, count, part, width = tile.width, parts = self.layout.parts
    cdef Py_ssize_t size = parts * item_size(kind), pitch = tile.pitch, apart = self.step
    cdef bint is_staged = parts == 2 or self.stream
    cdef double* row
    cdef char* at
    for slot in range(tile.runs):
        row, at = values + slot * tile.slot_stride, self.starts[slot] + tile.column * size
        count = self.counts[slot]
        for step in range(count if self.stream and (<size_t>at | apart | width * size) & 63 else 0):
            prefetch_ragged_ends(at + step * apart, width * size)
        for step in range(count):
            if not step & 7:
                keep_pace(self.lookahead, 8 * width * parts)
            if is_staged:
                move_staged_row(self, at, row, loads, kind)
            elif width == 16:  # loops this short cost more than their work
                move_row(at, row, 16, loads, kind)
            elif width == TILE_COLUMNS:
                move_row(at, row, TILE_COLUMNS, loads, kind)
            else:
                move_row(at, row, width, loads, kind)
            row, at = row + pitch, at + apart
        for _ in range(count, self.steps if loads else 0):
            for part in range(parts):
                fill(row + part * self.plane, 0, tile.slot_stride)
            row += pitch


cdef inline void pick(
    Transfer* self, const Operand* operand, double* values, int kind
) noexcept nogil:
    """Load an operand that is broadcast along some columns, or a narrow one along the axis."""
    cdef const Tile* tile = self.tile
    cdef Py_ssize_t columns[WIDEST_TILE]
    cdef Py_ssize_t part, slot, step, column, stride = tile.column_stride
    cdef double value[8]
    cdef double* row
    cdef const char* at
    find_columns(&operand.inner, tile.column, tile.width, columns)
    for part in range(self.layout.parts):
        fill(values + part * self.plane, 0, self.steps * tile.pitch)
        for slot in range(tile.runs):
            keep_pace(self.lookahead, self.counts[slot] * tile.width)
            for step in range(self.counts[slot]):
                at = self.starts[slot] + step * self.step + part * item_size(kind)
                row = values + part * self.plane + step * tile.pitch + lane_of(tile, slot, 0)
                if operand.inner.step == 0 and stride == 1:
                    vec8_store(value, vec8_load(at, 1, kind), 8, FLOAT64)
                    fill(row, value[0], tile.width)
                    continue
                for column in range(tile.width):
                    vec8_store(
                        row + column * stride, vec8_load(at + columns[column], 1, kind), 1, FLOAT64
                    )


cdef inline void move_singles(Transfer* self, double* values, bint loads, int kind) noexcept nogil:
    """One real of each run, which a square would take eight times as long over."""
    cdef Py_ssize_t slot
    if loads:
        fill(values, 0, self.tile.pitch)
    for slot in range(self.tile.runs):
        if self.counts[slot] and loads:
            vec8_store(values + slot, vec8_load(self.starts[slot], 1, kind), 1, FLOAT64)
        elif self.counts[slot]:
            vec8_store(self.starts[slot], vec8_load(values + slot, 1, FLOAT64), 1, kind)


cdef inline void move_as(
    Transfer* self, const Operand* operand, double* values, bint loads, int kind
) noexcept nogil:
    cdef bint repeats_narrow_rows = self.layout.is_narrow and not self.step and self.steps > 1
    if self.steps == self.layout.inner == self.layout.parts == 1:
        move_singles(self, values, loads, kind)
    elif loads and (repeats_narrow_rows or not operand.dense):
        pick(self, operand, values, kind)
    elif not self.layout.is_narrow:
        move_rows(self, values, loads, kind)
    elif self.step < 0:
        move_squares(self, values, True, loads, kind)
    else:
        move_squares(self, values, False, loads, kind)


cdef inline void move_tile(
    Transfer* self, const Operand* operand, double* values, bint loads
) noexcept nogil:
    """What is stored has all the columns."""
    cdef Py_ssize_t reals = self.steps * self.layout.inner
    cdef bint is_plain = self.is_even and self.step > 0 and self.layout.parts == 1
    if is_plain and self.steps > 1 and reals <= SHORT_RUN and self.tile.runs == MOST_SLOTS:
        move_short_runs(self, values, reals, loads, operand.kind)
    elif operand.kind == FLOAT32:
        move_as(self, operand, values, loads, FLOAT32)
    elif operand.kind == FLOAT64:
        move_as(self, operand, values, loads, FLOAT64)
    elif operand.kind == FLOAT16:
        move_as(self, operand, values, loads, FLOAT16)
    else:
        move_as(self, operand, values, loads, BFLOAT16)


cdef inline void drop_payloads(double* values, Py_ssize_t n) noexcept nogil:
    """Rounding to bfloat16 could carry out of a NaN that came from a wider type."""
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = values[i] if values[i] == values[i] else NAN
