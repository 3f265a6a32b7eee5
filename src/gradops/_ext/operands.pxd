"""Arrays that broadcast to the shape of a sweep, and where a panel's elements lie in them."""

from gradops._ext.lanes cimport FLOAT64, real_kind
from gradops._ext.lookahead cimport Stretch
from gradops._ext.ndarray cimport Layout as Fields, layout_of
from gradops._ext.panels cimport Panel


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


cdef inline Side open_side(
    const Fields* array, const Py_ssize_t* full, int start, int stop
) noexcept:
    cdef Side self = Side(stop - start, full + start, array.shape + start, array.strides + start, 0)
    cdef Py_ssize_t k, stride, count = 1
    for k in reversed(range(self.rank)):
        stride = self.strides[k] if self.own[k] > 1 else 0
        if count == 1:
            self.step = stride
        elif self.full[k] > 1 and stride != count * self.step:
            self.step = -1
            break
        count *= self.full[k]
    return self


cdef inline Operand open_operand(array, like, int axis) except *:
    """``array`` is ``None``, or a packed array cut along the first axis or the scanned one."""
    cdef Operand self
    self.data, self.kind, self.step = NULL, FLOAT64, 0
    if array is None:
        return self
    cdef Fields own = layout_of(array), full = layout_of(like)
    self.data, self.kind, self.size = own.data, real_kind(array), own.item_size
    self.step = own.strides[axis] if own.shape[axis] > 1 else 0
    self.outer = open_side(&own, full.shape, 0, axis)
    self.inner = open_side(&own, full.shape, axis + 1, own.rank)
    self.dense = array.shape[axis + 1:] == like.shape[axis + 1:]
    return self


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
    const Panel* panel, const Operand* operand, Py_ssize_t run
) noexcept nogil:
    """Column 0 of a run's first step."""
    cdef bint split = panel.layout.split
    return (
        operand.data
        + offset_on(&operand.outer, panel.outer + (0 if split else run))
        + (panel.first + (run * panel.steps if split else 0)) * operand.step
    )


cdef inline void find_columns(
    const Panel* panel, const Operand* operand, Py_ssize_t* offsets
) noexcept nogil:
    """In bytes. Only the start of each pass along the last axis takes divisions."""
    cdef const Side* side = &operand.inner
    cdef Py_ssize_t i, n, start, column = 0, last = side.rank - 1
    cdef Py_ssize_t stride = side.strides[last] if side.own[last] > 1 else 0
    cdef Py_ssize_t left = side.full[last] - panel.column % side.full[last]
    while column < panel.width:
        start, n = offset_on(side, panel.column + column), min(left, panel.width - column)
        for i in range(n):
            offsets[column + i] = start + i * stride
        column, left = column + n, side.full[last]


cdef inline Stretch stretch_of(const Panel* panel, const Operand* operand) noexcept nogil:
    """The memory of a dense operand: a piece for each run or step, or one for all."""
    cdef Py_ssize_t row = panel.width * operand.size
    cdef const char* start = run_start(panel, operand, 0) + panel.column * operand.size
    cdef Stretch self = Stretch(start, panel.steps, row, operand.step)
    if panel.slots > 1:
        self.pieces, self.size = panel.runs, panel.steps * row
        self.stride = run_start(panel, operand, 1) - start if panel.runs > 1 else self.size
    if self.size == self.stride:
        self.pieces, self.size = 1, ((panel.runs - 1) * panel.steps + panel.last_steps) * row
    return self
