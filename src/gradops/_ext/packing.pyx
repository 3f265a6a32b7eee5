"""Packing an array of any strides a stretch at a time, to spare a kernel a copy of it all."""

from gradops._ext.ndarray cimport Layout, layout_of
from gradops._ext.tasks cimport Axis, Cursor, add_axis, clear_grid, seek
from gradops._ext.tiles cimport move_items, move_runs


cdef enum:
    SHORTEST_RUN = 32  # consecutive bytes that move faster together than item by item


cdef void open_strided(Strided* self, array) noexcept:
    cdef Layout layout = layout_of(array)
    cdef Axis* last = NULL
    cdef int k
    self.data, self.size = layout.data, layout.item_size
    clear_grid(&self.axes)
    for k in range(layout.rank - 1, -1, -1):
        if last != NULL and layout.strides[k] == last.length * last.src_step:
            last.length *= layout.shape[k]
        elif layout.shape[k] > 1:
            add_axis(&self.axes, layout.shape[k], layout.strides[k], 0)
            last = &self.axes.axes[self.axes.rank - 1]
    while self.axes.rank < 2:
        add_axis(&self.axes, 1, 0, 0)


cdef void pack_range(
    const Strided* self, char* dst, Py_ssize_t at, Py_ssize_t count
) noexcept nogil:
    """``count`` items from the position ``at`` in C order."""
    cdef Axis rows, columns
    cdef Cursor first
    cdef Py_ssize_t size = self.size, stop = at + count
    while at < stop:
        seek(&first, &self.axes, at)
        columns, rows = self.axes.axes[0], self.axes.axes[1]
        if first.index[0] == 0 and columns.length <= stop - at:
            rows.length = min(rows.length - first.index[1], (stop - at) // columns.length)
        else:
            rows.length, columns.length = 1, min(columns.length - first.index[0], stop - at)
        rows.dst_step, columns.dst_step = columns.length * size, size
        if columns.src_step == size and rows.dst_step >= SHORTEST_RUN:
            move_runs(dst, self.data + first.src, rows, columns, size, False, False)
        else:
            move_items(dst, self.data + first.src, rows, columns, size)
        at += rows.length * columns.length
        dst += rows.length * rows.dst_step
