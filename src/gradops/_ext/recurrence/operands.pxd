"""Arrays that broadcast to the shape of a scan, and where their elements lie."""

from gradops._ext.common.array cimport Array, product
from gradops._ext.simd.vec8 cimport FLOAT64, real_kind


# The axes before the scanned one, or those after it.
cdef struct Side:
    int rank
    const Py_ssize_t* full  # the lengths in the scan
    const Py_ssize_t* own
    const Py_ssize_t* strides
    Py_ssize_t step  # in bytes from each index to the next, or -1 if that varies

cdef struct Operand:
    char* data  # NULL if there is none
    int kind  # of its reals
    Py_ssize_t size  # of a number
    Py_ssize_t step  # in bytes along the axis; 0 if it is *steady*, with one value for all steps
    Py_ssize_t length  # of the axis
    Side outer, inner
    bint dense  # its columns are the scan's, side by side
    bint is_whole  # it has the scan's shape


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
    """``array`` is packed, or ``None``."""
    self.data, self.kind, self.step, self.is_whole = array.data, FLOAT64, 0, False
    if array.data == NULL:
        return
    self.kind, self.size, self.length = real_kind(array[0]), array.item_size, array.shape[axis]
    self.step = array.strides[axis] if array.shape[axis] > 1 else 0
    open_side(&self.outer, array, like.shape, 0, axis)
    open_side(&self.inner, array, like.shape, axis + 1, array.rank)
    self.dense = (
        product(array.shape, axis + 1, like.rank) == product(like.shape, axis + 1, like.rank)
    )
    self.is_whole = self.dense and array.shape[axis] == like.shape[axis] and (
        product(array.shape, 0, axis) == product(like.shape, 0, axis)
    )
    if self.is_whole:
        self.step = product(array.shape, axis + 1, like.rank) * self.size


cdef inline Py_ssize_t offset_on(const Side* side, Py_ssize_t index) noexcept nogil:
    if side.step >= 0:
        return index * side.step
    cdef Py_ssize_t k, offset = 0
    for k in reversed(range(side.rank)):
        if side.own[k] > 1:
            offset += index % side.full[k] * side.strides[k]
        index //= side.full[k]
    return offset


cdef inline void find_columns(
    const Side* side, Py_ssize_t first, Py_ssize_t width, Py_ssize_t* offsets
) noexcept nogil:
    """In bytes. Only the start of each pass along the last axis takes divisions."""
    cdef Py_ssize_t i, n, start, column = 0, last = side.rank - 1
    cdef Py_ssize_t stride = side.strides[last] if side.own[last] > 1 else 0
    cdef Py_ssize_t left = side.full[last] - first % side.full[last]
    while column < width:
        start, n = offset_on(side, first + column), min(left, width - column)
        for i in range(n):
            offsets[column + i] = start + i * stride
        column, left = column + n, side.full[last]
