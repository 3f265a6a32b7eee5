"""The parallel loop of the kernels whose units of work are independent."""

from cython.parallel cimport prange

from gradops._ext.bytes cimport finish_streaming
from gradops._ext.tasks cimport share, task_count


cdef void share_out(
    Work work, const void* plan, const void* data, Py_ssize_t units, int threads
) noexcept:
    """Releases the GIL meanwhile."""
    cdef Py_ssize_t task, tasks = task_count(units, threads)
    with nogil:
        if tasks == 1:  # even a team of one would double the time of a small call
            work(plan, data, 0, units)
            finish_streaming()
        else:
            for task in prange(tasks, num_threads=threads, schedule="dynamic"):
                work(plan, data, share(units, task, tasks), share(units, task + 1, tasks))
                finish_streaming()
