"""Packing an array of any strides a stretch at a time, to spare a kernel a copy of it all."""

from gradops._ext.common.array cimport Array
from gradops._ext.common.grid cimport Axis, Cursor, add_axis, load_axes, seek
from gradops._ext.copy.tile_copy cimport move_items, move_runs


cdef enum:
    SHORTEST_RUN = 32  # consecutive bytes that move faster together than item by item


cdef void open_strided(Strided* self, Array array) noexcept:
    self.data, self.size = array.data, array.item_size
    load_axes(&self.axes, array)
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
