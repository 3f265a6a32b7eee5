"""Walking a broadcast mask from any position, without ever building it at full size."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from gradops._ext.bytes cimport (
    AHEAD, address, fill_bytes, move_bytes, prefetch, zero_bytes,
)
from gradops._ext.tasks cimport Cursor, Grid, add_axis, advance, clear_grid, seek


cdef extern from "simd/mask.h" nogil:
    uint64_t mask_bits(const uint8_t* mask, Py_ssize_t n)
    int count_bits(uint64_t bits)
    void move_selected(char* sparse, char* dense, uint64_t bits, Py_ssize_t n, int size, bint spread)


cdef enum:
    COUNTED_BLOCK = 512  # mask bytes to an entry of the table of counts

# The *dense* array holds the selected items, in order. In the grids, src_step walks the mask and
# dst_step walks x; either is 0 on an axis where it is broadcast.
cdef struct Selection:
    const uint8_t* mask
    const int64_t* counts  # of the true bytes before each block
    Grid rows
    Py_ssize_t width
    bint mask_varies  # along a row
    bint x_varies
    char* dense
    Py_ssize_t dense_length
    Py_ssize_t item_size

cdef struct Walk:
    Py_ssize_t position
    Py_ssize_t column
    Py_ssize_t rank  # the items selected before this position, but no more than dense_length
    Cursor row


cdef inline int open_selection(Selection* self, selection, tuple x_shape, dense) except -1:
    """The arrays must outlive ``self``."""
    mask, counts, shape, _ = selection
    cdef tuple mask_shape = mask.shape
    self.mask = <const uint8_t*>address(mask)
    self.counts = <const int64_t*>address(counts)
    self.dense, self.dense_length, self.item_size = address(dense), len(dense), dense.itemsize
    cdef Py_ssize_t axis = len(mask_shape) - 1
    cdef Py_ssize_t mask_step = mask_shape[axis], x_step = x_shape[axis], mask_length, x_length
    self.width = shape[axis]
    self.mask_varies, self.x_varies = mask_step == self.width, x_step == self.width
    clear_grid(&self.rows)
    for axis in range(axis - 1, -1, -1):
        mask_length, x_length = mask_shape[axis], x_shape[axis]
        add_axis(&self.rows, shape[axis], mask_step * (mask_length > 1), x_step * (x_length > 1))
        mask_step *= mask_length
        x_step *= x_length
    return 0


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


cdef inline void step_walk(const Selection* self, Walk* walk, Py_ssize_t n) noexcept nogil:
    walk.position += n
    walk.column += n
    if walk.column == self.width:
        walk.column = 0
        advance(&walk.row, &self.rows)


cdef inline Py_ssize_t move_word(
    const uint8_t* mask, char* sparse, char* dense, Py_ssize_t n, Py_ssize_t room, int size,
    bint spread,
) noexcept nogil:
    cdef uint64_t rest, bits = mask_bits(mask, n)
    cdef Py_ssize_t i, count = count_bits(bits)
    if count > room:
        rest = bits
        for i in range(room):
            rest &= rest - 1
        bits, count = bits ^ rest, room
    prefetch(mask, AHEAD // 2)
    for i in range(0, n * size, 64):
        prefetch(sparse + i, AHEAD)
        prefetch(dense + i, AHEAD)
    move_selected(sparse, dense, bits, n, size, spread)
    return count


cdef inline void move_words(
    const Selection* self, Walk* walk, char* sparse, Py_ssize_t n, int size, bint spread
) noexcept nogil:
    cdef const uint8_t* mask = self.mask + walk.row.src + walk.column
    cdef char* dense = self.dense
    cdef Py_ssize_t i, rank = walk.rank, limit = self.dense_length, whole = n & -64
    for i in range(0, whole, 64):
        rank += move_word(
            mask + i, sparse + i * size, dense + rank * size, 64, limit - rank, size, spread
        )
    if whole < n:
        rank += move_word(
            mask + whole, sparse + whole * size, dense + rank * size, n - whole, limit - rank,
            size, spread,
        )
    walk.rank = rank


cdef inline void move_masked(
    const Selection* self, Walk* walk, char* sparse, Py_ssize_t n, bint spread
) noexcept nogil:
    """Compress or spread ``n`` items of a row along which the mask varies."""
    if self.item_size == 4:
        move_words(self, walk, sparse, n, 4, spread)
    elif self.item_size == 8:
        move_words(self, walk, sparse, n, 8, spread)
    elif self.item_size == 2:
        move_words(self, walk, sparse, n, 2, spread)
    elif self.item_size == 1:
        move_words(self, walk, sparse, n, 1, spread)
    else:
        move_words(self, walk, sparse, n, 16, spread)


cdef inline void spread_items(
    const Selection* self, Walk* walk, char* dst, Py_ssize_t count, bint stream
) noexcept nogil:
    """Write the next ``count`` items of the full-size array: dense ones where selected, else 0."""
    cdef Py_ssize_t n, taken, size = self.item_size
    while count:
        n = min(count, self.width - walk.column)
        if self.mask_varies:
            move_masked(self, walk, dst, n, True)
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


cdef inline void compress_items(
    const Selection* self, Walk* walk, const char* x, Py_ssize_t count, bint stream
) noexcept nogil:
    """Append those of the next ``count`` items of ``x`` that are selected to the dense array."""
    cdef Py_ssize_t n, taken, size = self.item_size
    cdef const char* src
    cdef char* dst
    while count and walk.rank < self.dense_length:
        n = min(count, self.width - walk.column)
        src = x + (walk.row.dst + walk.column * self.x_varies) * size
        if self.mask_varies and self.x_varies:
            move_masked(self, walk, <char*>src, n, False)
        else:
            if self.mask_varies:
                taken = count_true(self.mask + walk.row.src + walk.column, n)
            else:
                taken = n if self.mask[walk.row.src] else 0
            taken = min(taken, self.dense_length - walk.rank)
            dst = self.dense + walk.rank * size
            if not self.x_varies:
                fill_bytes(dst, src, size, taken * size, stream)
            elif taken:
                move_bytes(dst, src, taken * size, AHEAD, AHEAD, stream)
            walk.rank += taken
        step_walk(self, walk, n)
        count -= n
