"""Cutting work into tasks, and walking an N-dimensional grid within one."""

from libc.stdint cimport uintptr_t

from gradops._ext.common.array cimport Array


cdef enum:
    TASKS_PER_THREAD = 4  # so that a thread that is held up delays the others by little
    MOST_THREADS = 256
    MAX_AXES = 68  # NumPy's 64, and the few that tiling adds


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return 1 if 0 < a <= b else (a + b - 1) // b  # dividing is slow enough to show in small calls


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline Py_ssize_t task_count(Py_ssize_t units, int threads) noexcept nogil:
    return 1 if threads == 1 else min(units, <Py_ssize_t>threads * TASKS_PER_THREAD)


cdef inline Py_ssize_t share(Py_ssize_t units, Py_ssize_t task, Py_ssize_t tasks) noexcept nogil:
    """The first unit of a task, when all are shared out evenly."""
    if task == 0 or task == tasks:
        return units if task else 0
    return units // tasks * task + min(task, units % tasks)


cdef inline void* align_to_line(void* p) noexcept nogil:
    """For buffers on the stack, which must be a line longer than needed."""
    return <char*>p + (-<uintptr_t>p & 63)


cdef struct Axis:
    Py_ssize_t length
    Py_ssize_t src_step
    Py_ssize_t dst_step

cdef struct Grid:
    int rank
    Py_ssize_t size
    Axis axes[MAX_AXES]  # the fastest first

cdef struct Cursor:
    Py_ssize_t src
    Py_ssize_t dst
    Py_ssize_t index[MAX_AXES]


cdef inline void clear_grid(Grid* grid) noexcept nogil:
    grid.rank = 0
    grid.size = 1


cdef inline void add_axis(
    Grid* grid, Py_ssize_t length, Py_ssize_t src_step, Py_ssize_t dst_step
) noexcept nogil:
    grid.axes[grid.rank] = Axis(length, src_step, dst_step)
    grid.rank += 1
    grid.size *= length


cdef inline void load_axes(Grid* grid, Array src) noexcept nogil:
    """Those of an array, which the plan has merged."""
    cdef int k
    clear_grid(grid)
    for k in reversed(range(src.rank)):
        add_axis(grid, src.shape[k], src.strides[k], 0)


cdef inline void seek(Cursor* cursor, const Grid* grid, Py_ssize_t position) noexcept nogil:
    cdef int k
    cursor.src = cursor.dst = 0
    for k in range(grid.rank):
        if position < grid.axes[k].length:
            cursor.index[k], position = position, 0
        else:
            cursor.index[k] = position % grid.axes[k].length
            position //= grid.axes[k].length
        cursor.src += cursor.index[k] * grid.axes[k].src_step
        cursor.dst += cursor.index[k] * grid.axes[k].dst_step


cdef inline void advance(Cursor* cursor, const Grid* grid) noexcept nogil:
    """To the next position; from the last, back to the first."""
    cdef int k
    for k in range(grid.rank):
        if cursor.index[k] + 1 < grid.axes[k].length:
            cursor.index[k] += 1
            cursor.src += grid.axes[k].src_step
            cursor.dst += grid.axes[k].dst_step
            return
        cursor.src -= cursor.index[k] * grid.axes[k].src_step
        cursor.dst -= cursor.index[k] * grid.axes[k].dst_step
        cursor.index[k] = 0
