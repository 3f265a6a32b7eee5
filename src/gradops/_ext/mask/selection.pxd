"""Walking a broadcast mask from any position, without ever building it at full size."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from gradops._ext.common.array cimport Array, distinct_items, size_of
from gradops._ext.common.grid cimport Cursor, Grid, add_axis, advance, clear_grid, seek
from gradops._ext.simd.bytes cimport AHEAD, fill_bytes, move_bytes, prefetch, zero_bytes


cdef extern from "simd/mask.h" nogil:
    enum:
        OVERRUN

    uint64_t mask_bits(const uint8_t* mask, Py_ssize_t n)
    int count_bits(uint64_t bits)
    void move_selected(
        char* sparse, char* dense, uint64_t bits, Py_ssize_t n, int size, bint spread, bint roomy
    )


cdef enum:
    COUNTED_BLOCK = 512  # mask bytes to an entry of the table of counts
    STAGE_SLACK = 16 * 16  # bytes beyond the items on a stage that vectors may run over

# The *dense* array holds the selected items, in order. In the grids, src_step walks the mask and
# dst_step walks x; either is 0 on an axis where it is broadcast.
cdef struct Selection:
    const uint8_t* mask
    const int64_t* counts  # of the true bytes before each block
    Grid rows
    Py_ssize_t width
    bint mask_varies  # along a row
    bint x_varies
    Py_ssize_t mask_length, x_length
    char* dense
    Py_ssize_t dense_length
    Py_ssize_t item_size
    bint stream

cdef struct Walk:
    Py_ssize_t position
    Py_ssize_t column
    Py_ssize_t rank  # the items selected before this position, but no more than dense_length
    Py_ssize_t mask_ahead, items_ahead  # bytes by which to prefetch
    Cursor row


cdef inline void open_selection(
    Selection* self, Array mask, const int64_t[::1] counts, Array x, Array dense
) noexcept:
    """``mask`` and ``x`` are packed arrays, broadcast to one shape."""
    cdef int k, last = mask.rank - 1
    self.mask, self.counts = <const uint8_t*>mask.data, &counts[0]
    self.dense, self.dense_length, self.item_size = dense.data, size_of(dense), dense.item_size
    self.mask_length, self.x_length = distinct_items(mask), distinct_items(x)
    self.width = mask.shape[last]
    self.mask_varies, self.x_varies = mask.strides[last] != 0, x.strides[last] != 0
    clear_grid(&self.rows)
    for k in reversed(range(last)):
        add_axis(&self.rows, mask.shape[k], mask.strides[k], x.strides[k] // x.item_size)


cdef inline Py_ssize_t count_true(const uint8_t* mask, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, count = 0, whole = n & -64
    for i in range(0, whole, 64):
        prefetch(mask + i, AHEAD)
        count += count_bits(mask_bits(mask + i, 64))
    return count + count_bits(mask_bits(mask + whole, n - whole)) if whole < n else count


cdef inline Py_ssize_t true_before(const Selection* self, Py_ssize_t offset) noexcept nogil:
    cdef Py_ssize_t within = offset % COUNTED_BLOCK
    return self.counts[offset // COUNTED_BLOCK] + count_true(self.mask + offset - within, within)


cdef inline void start_walk(const Selection* self, Walk* walk, Py_ssize_t position) noexcept nogil:
    walk.position, walk.column = position, position % self.width
    seek(&walk.row, &self.rows, position // self.width)
    # From the row outwards, each axis adds the items of the slices before the current one.
    # `start` and `extent` bound the part of the mask under the current slice, which each of its
    # true bytes selects from `repeats` times.
    cdef Py_ssize_t start = walk.row.src, extent = 1, repeats = self.width, rank, index, before
    cdef int k
    if self.mask_varies:
        extent, repeats = self.width, 1
        rank = true_before(self, start + walk.column) - true_before(self, start)
    else:
        rank = walk.column if self.mask[start] else 0
    for k in range(self.rows.rank):
        index, before = walk.row.index[k], true_before(self, start)
        if self.rows.axes[k].src_step:
            start -= index * extent
            rank += (before - true_before(self, start)) * repeats
            extent *= self.rows.axes[k].length
        else:
            rank += index * (true_before(self, start + extent) - before) * repeats
            repeats *= self.rows.axes[k].length
    # Bounded on both sides, in case another thread writes to the mask meanwhile.
    walk.rank = max(0, min(rank, self.dense_length))
    walk.mask_ahead, walk.items_ahead = AHEAD // 2, AHEAD


cdef inline void step_walk(const Selection* self, Walk* walk, Py_ssize_t n) noexcept nogil:
    walk.position += n
    walk.column += n
    if walk.column == self.width:
        walk.column = 0
        advance(&walk.row, &self.rows)


cdef inline uint64_t first_set_bits(uint64_t bits, Py_ssize_t count) noexcept nogil:
    cdef uint64_t rest = bits
    cdef Py_ssize_t _
    for _ in range(count):
        rest &= rest - 1
    return bits ^ rest


cdef inline Py_ssize_t move_word(
    const uint8_t* mask, Py_ssize_t mask_left, char* sparse, char* dense, Py_ssize_t n,
    Py_ssize_t room, bint roomy, int size, bint spread,
) noexcept nogil:
    cdef uint64_t bits
    if n < 64 and mask_left >= 64:
        bits = mask_bits(mask, 64) & ((<uint64_t>1 << n) - 1)
    else:
        bits = mask_bits(mask, n)
    cdef Py_ssize_t count = count_bits(bits)
    if count > room:
        bits, count = first_set_bits(bits, room), room
    move_selected(sparse, dense, bits, n, size, spread, roomy)
    return count


cdef inline char* move_run(
    const Selection* self, Walk* walk, char* sparse, char* dense, Py_ssize_t n, int size,
    bint spread,
) noexcept nogil:
    """``n`` items of a row along which the mask varies. Returns the new end of ``dense``."""
    cdef Py_ssize_t i, count, start = walk.row.src + walk.column
    cdef const uint8_t* mask = self.mask + start
    cdef Py_ssize_t mask_left = self.mask_length - start, room = self.dense_length - walk.rank
    # The side that is written is a stage, so only the other can lack room for whole vectors.
    cdef Py_ssize_t x_left = self.x_length - walk.row.dst - walk.column
    cdef Py_ssize_t k, mask_ahead = walk.mask_ahead, items_ahead = walk.items_ahead
    for i in range(0, n, 64):
        prefetch(mask + i, mask_ahead)
        for k in range(0, min(n, 64) * size, 64):
            prefetch((dense if spread else sparse + i * size) + k, items_ahead)
        if n - i >= 64 and (room if spread else x_left - i) >= 64 + OVERRUN:
            count = move_word(mask + i, 64, sparse + i * size, dense, 64, room, True, size, spread)
        else:
            count = min(n - i, 64)
            count = move_word(
                mask + i, mask_left - i, sparse + i * size, dense, count, room,
                (room if spread else x_left - i) >= count + OVERRUN, size, spread,
            )
        dense += count * size
        room -= count
    walk.rank = self.dense_length - room
    return dense


cdef inline void spread_as(
    const Selection* self, Walk* walk, char* dst, Py_ssize_t count, int size, bint stream
) noexcept nogil:
    cdef Py_ssize_t n, taken
    while count:
        n = min(count, self.width - walk.column)
        if self.mask_varies:
            move_run(self, walk, dst, self.dense + walk.rank * size, n, size, True)
        else:
            taken = min(n, self.dense_length - walk.rank) if self.mask[walk.row.src] else 0
            if taken:
                move_bytes(dst, self.dense + walk.rank * size, taken * size, AHEAD, AHEAD, stream)
                walk.rank += taken
            if taken < n:
                zero_bytes(dst + taken * size, (n - taken) * size, stream)
        step_walk(self, walk, n)
        dst += n * size
        count -= n


cdef inline char* compress_as(
    const Selection* self, Walk* walk, const char* x, char* dst, Py_ssize_t count, int size,
    bint stream,
) noexcept nogil:
    cdef Py_ssize_t n, taken
    cdef const char* src
    while count and walk.rank < self.dense_length:
        n = min(count, self.width - walk.column)
        src = x + (walk.row.dst + walk.column * self.x_varies) * size
        if self.mask_varies and self.x_varies:
            dst = move_run(self, walk, <char*>src, dst, n, size, False)
        else:
            if self.mask_varies:
                taken = count_true(self.mask + walk.row.src + walk.column, n)
            else:
                taken = n if self.mask[walk.row.src] else 0
            taken = min(taken, self.dense_length - walk.rank)
            if not self.x_varies:
                fill_bytes(dst, src, size, taken * size, AHEAD, stream)
            elif taken:
                move_bytes(dst, src, taken * size, AHEAD, AHEAD, stream)
            walk.rank += taken
            dst += taken * size
        step_walk(self, walk, n)
        count -= n
    return dst


cdef inline void spread_items(
    const Selection* self, Walk* walk, char* dst, Py_ssize_t count, bint stream
) noexcept nogil:
    """Write the next ``count`` items of the full-size array: dense ones where selected, else 0.

    If the mask varies along a row, ``dst`` must be a stage.
    """
    if self.item_size == 4:
        spread_as(self, walk, dst, count, 4, stream)
    elif self.item_size == 8:
        spread_as(self, walk, dst, count, 8, stream)
    elif self.item_size == 2:
        spread_as(self, walk, dst, count, 2, stream)
    elif self.item_size == 1:
        spread_as(self, walk, dst, count, 1, stream)
    else:
        spread_as(self, walk, dst, count, 16, stream)


cdef inline char* compress_items(
    const Selection* self, Walk* walk, const char* x, char* dst, Py_ssize_t count, bint stream
) noexcept nogil:
    """The inverse: write those of the next items of ``x`` that are selected. Returns their end."""
    if self.item_size == 4:
        return compress_as(self, walk, x, dst, count, 4, stream)
    elif self.item_size == 8:
        return compress_as(self, walk, x, dst, count, 8, stream)
    elif self.item_size == 2:
        return compress_as(self, walk, x, dst, count, 2, stream)
    elif self.item_size == 1:
        return compress_as(self, walk, x, dst, count, 1, stream)
    return compress_as(self, walk, x, dst, count, 16, stream)
