"""Arrays that broadcast to the shape of a sweep, and where a tile's elements lie in them."""

from gradops._ext.common.array cimport Array, product
from gradops._ext.recurrence.prefetch cimport Stretch
from gradops._ext.recurrence.tiles cimport Tile
from gradops._ext.simd.vec8 cimport FLOAT64, real_kind


# The axes before the scanned one, or those after it.
cdef struct Side:
    int rank
    const Py_ssize_t* full  # the lengths in the sweep
    const Py_ssize_t* own
    const Py_ssize_t* strides
    Py_ssize_t step  # in bytes from each index to the next, or -1 if that varies

cdef struct Operand:
    char* data  # NULL if there is none
    int kind
    Py_ssize_t size  # of an item
    Py_ssize_t step  # in bytes along the axis; 0 if it is *steady*, with one value for all steps
    Side outer, inner
    bint dense  # its columns are the sweep's, side by side


cdef inline void open_side(
    Side* self, const Array* array, const Py_ssize_t* full, int start, int stop
) noexcept:
    self.rank, self.full, self.step = stop - start, full + start, 0
    self.own, self.strides = array.shape + start, array.strides + start
    cdef Py_ssize_t k, stride, count = 1
    for k in reversed(range(self.rank)):
        stride = self.strides[k] if self.own[k] > 1 else 0
        if count == 1:
            self.step = stride
        elif self.full[k] > 1 and stride != count * self.step:
            self.step = -1
            break
        count *= self.full[k]


cdef inline void open_operand(
    Operand* self, const Array* array, const Array* like, int axis
) noexcept:
    """``array`` is ``None``, or a packed array cut along the first axis or the scanned one."""
    self.data, self.kind, self.step = array.data, FLOAT64, 0
    if array.data == NULL:
        return
    self.kind, self.size = real_kind(array[0]), array.item_size
    self.step = array.strides[axis] if array.shape[axis] > 1 else 0
    open_side(&self.outer, array, like.shape, 0, axis)
    open_side(&self.inner, array, like.shape, axis + 1, array.rank)
    axis += 1
    self.dense = product(array.shape, axis, like.rank) == product(like.shape, axis, like.rank)


cdef inline Py_ssize_t offset_on(const Side* side, Py_ssize_t index) noexcept nogil:
    if side.step >= 0:
        return index * side.step
    cdef Py_ssize_t k, offset = 0
    for k in reversed(range(side.rank)):
        if side.own[k] > 1:
            offset += index % side.full[k] * side.strides[k]
        index //= side.full[k]
    return offset


cdef inline char* run_start(
    const Tile* tile, const Operand* operand, Py_ssize_t run
) noexcept nogil:
    """Column 0 of a run's first step."""
    cdef bint split = tile.layout.split
    return (
        operand.data
        + offset_on(&operand.outer, tile.outer + (0 if split else run))
        + (tile.first + (run * tile.steps if split else 0)) * operand.step
    )


cdef inline void find_columns(
    const Tile* tile, const Operand* operand, Py_ssize_t* offsets
) noexcept nogil:
    """In bytes. Only the start of each pass along the last axis takes divisions."""
    cdef const Side* side = &operand.inner
    cdef Py_ssize_t i, n, start, column = 0, last = side.rank - 1
    cdef Py_ssize_t stride = side.strides[last] if side.own[last] > 1 else 0
    cdef Py_ssize_t left = side.full[last] - tile.column % side.full[last]
    while column < tile.width:
        start, n = offset_on(side, tile.column + column), min(left, tile.width - column)
        for i in range(n):
            offsets[column + i] = start + i * stride
        column, left = column + n, side.full[last]


cdef inline Stretch stretch_of(const Tile* tile, const Operand* operand) noexcept nogil:
    """The memory of a dense operand: a piece for each run or step, or one for all."""
    cdef Py_ssize_t row = tile.width * operand.size
    cdef const char* start = run_start(tile, operand, 0) + tile.column * operand.size
    cdef Stretch self = Stretch(start, tile.steps, row, operand.step)
    if tile.slots > 1:
        self.pieces, self.size = tile.runs, tile.steps * row
        self.stride = run_start(tile, operand, 1) - start if tile.runs > 1 else self.size
    if self.size == self.stride:
        self.pieces, self.size = 1, ((tile.runs - 1) * tile.steps + tile.last_steps) * row
    return self
