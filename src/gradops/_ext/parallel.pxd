cdef enum:
    # What a term costs, in bytes copied. Sums are carried in 64 bits, whatever is in memory.
    WIDE_BYTES = 8
    CHAINED_BYTES = 32  # in a scan or a scatter

cpdef int threads_for(double traffic) noexcept


# Does the units from ``start`` to ``stop``. ``data`` gives a fused function its type.
ctypedef void (*Work)(
    const void* plan, const void* data, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil

cdef void share_out(
    Work work, const void* plan, const void* data, Py_ssize_t units, int threads
) noexcept


# ``thread`` counts from 0, and is for finding a thread's scratch.
ctypedef void (*Task)(void* plan, Py_ssize_t task, int thread) noexcept nogil

cdef void launch_tasks(Task run, void* plan, Py_ssize_t tasks, int threads) noexcept nogil
cdef void await_turn(const void* turn, Py_ssize_t mine) noexcept nogil


cdef extern from "system/turns.h" nogil:
    void pass_turn(void* turn)
