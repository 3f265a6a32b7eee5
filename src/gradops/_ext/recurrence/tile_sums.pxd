"""Summing the gradient of a broadcast operand, in an order that the shape alone decides."""

from libc.string cimport memset

from gradops._ext.common.array cimport Array, address, product
from gradops._ext.common.grid cimport share
from gradops._ext.recurrence.operands cimport (
    Operand, find_columns, offset_on, open_operand, run_start,
)
from gradops._ext.recurrence.tile_io cimport drop_payloads
from gradops._ext.recurrence.tiles cimport MOST_COLUMNS, Layout, Tile, open_bundle, steps_of
from gradops._ext.simd.f64x4 cimport f64x4_add, f64x4_load, f64x4_store
from gradops._ext.simd.vec8 cimport (
    FLOAT64, narrow_reals, vec8, vec8_add, vec8_load, vec8_total, vec8_zero,
)


# The gradient of a coefficient. If tasks can meet in its elements, each adds to its own rows of
# ``sums``: those of the first axis, moved down by the number of the task.
cdef struct Gradient:
    Operand dst
    Operand sums  # with no data if every element is written just once
    Py_ssize_t rows, row_size
    Py_ssize_t tasks


cdef inline void add_steps(const Tile* tile, const double* values, double* row) noexcept nogil:
    cdef Py_ssize_t lane, pitch = tile.pitch
    for _ in range(tile.steps):
        for lane in range(pitch >> 2):
            total = f64x4_load(row + 4 * lane, FLOAT64)
            total = f64x4_add(total, f64x4_load(values + 4 * lane, FLOAT64))
            f64x4_store(row + 4 * lane, total, FLOAT64)
        values += pitch


cdef inline double sum_of(const double* values, Py_ssize_t n) noexcept nogil:
    cdef vec8 total = vec8_zero()
    cdef Py_ssize_t i
    for i in range(0, n & -8, 8):
        total = vec8_add(total, vec8_load(values + i, 8, FLOAT64), FLOAT64)
    if n & 7:
        total = vec8_add(total, vec8_load(values + (n & -8), n & 7, FLOAT64), FLOAT64)
    return vec8_total(total, FLOAT64).real


cdef inline void add_tile(
    const Tile* tile, const Gradient* to, const double* values, Py_ssize_t task
) noexcept nogil:
    """Add each value to the sum that is broadcast to it."""
    cdef const Operand* sums = &to.sums
    cdef Py_ssize_t run, step, column, width = tile.width, stride = sums.step // sizeof(double)
    cdef Py_ssize_t pitch = tile.pitch, shift = task * to.row_size if to.tasks > 1 else 0
    cdef Py_ssize_t columns[MOST_COLUMNS]
    cdef double* start = <double*>run_start(tile, sums, 0) + shift
    cdef double* target
    cdef const double* terms
    if tile.slots == 1 and sums.dense:
        for step in range(tile.steps):
            target, terms = start + step * stride + tile.column, values + step * pitch
            for column in range(width):
                target[column] += terms[column]
    elif tile.slots == 1 and sums.inner.step == 0:
        for step in range(tile.steps):
            start[step * stride] += sum_of(values + step * pitch, width)
    else:
        find_columns(tile, sums, columns)
        for run in range(tile.runs):
            start = <double*>run_start(tile, sums, run) + shift
            for column in range(width):
                target = <double*>(<char*>start + columns[column])
                terms = values + column * tile.slots + run
                for step in range(steps_of(tile, run)):
                    target[step * stride] += terms[step * pitch]


cdef inline Py_ssize_t count_sums(Array array, Py_ssize_t tasks) noexcept:
    return (array.shape[0] + tasks - 1) * product(array.shape, 1, array.rank) + 8  # read in eights


cdef inline void open_sums(
    Gradient* self, Array array, Array like, int axis, Py_ssize_t tasks, memory, Py_ssize_t* strides
) noexcept:
    """The caller keeps ``memory`` and ``strides`` for as long as the sums are in use."""
    cdef int k
    self.rows, self.row_size = array.shape[0], product(array.shape, 1, array.rank)
    self.tasks = tasks
    memset(address(memory), 0, count_sums(array, tasks) * sizeof(double))
    for k in range(array.rank):
        strides[k] = product(array.shape, k + 1, array.rank) * sizeof(double)
    array = Array(address(memory), array.rank, array.shape, strides, sizeof(double), c"d")
    open_operand(&self.sums, &array, &like, axis)


cdef inline void close_sums(const Gradient* self, const Layout* layout) noexcept nogil:
    """Move the rows of each task back up, in order, adding where tasks share one. Then round."""
    cdef Py_ssize_t task, i, start, stop, size = self.row_size, done = 0
    cdef Py_ssize_t repeats = layout.outer // self.rows
    cdef double* sums = <double*>self.sums.data
    cdef Tile first, last
    for task in range(self.tasks):
        first = open_bundle(layout, share(layout.bundles, task, self.tasks))
        last = open_bundle(layout, share(layout.bundles, task + 1, self.tasks) - 1)
        start = first.outer // repeats * size
        stop = ((last.outer + last.runs - 1) // repeats + 1) * size
        if task:
            for i in range(start, done):
                sums[i] += sums[i + task * size]
            for i in range(done, stop):
                sums[i] = sums[i + task * size]
        done = stop
    drop_payloads(sums, self.rows * size)

    cdef Operand dst = self.dst  # perhaps a window, so only each outer index is in one piece
    cdef Py_ssize_t pieces = 1
    dst.outer.full, dst.outer.step = dst.outer.own, -1
    for i in range(dst.outer.rank):
        pieces *= dst.outer.own[i]
    size = self.rows * size // pieces
    for i in range(pieces):
        narrow_reals(dst.data + offset_on(&dst.outer, i), sums + i * size, size, dst.kind, 0, False)
