"""The parallel loops of the kernels."""

from cython.parallel cimport prange, threadid

from gradops._ext.bytes cimport finish_streaming
from gradops._ext.tasks cimport MOST_THREADS, TASKS_PER_THREAD, share


cdef extern from "system/turns.h" nogil:
    long claim_next(long* counter)


cdef void run_tasks(
    Work work, const void* plan, const void* data, Py_ssize_t units, int thread, int threads,
    long* claimed,
) noexcept nogil:
    """First a thread's own, whose data it may hold from the last call. Then those left over."""
    cdef Py_ssize_t k, owner, task, start, stop, first, count
    for k in range(threads):
        owner = (thread + k) % threads
        first = share(units, owner, threads)
        count = share(units, owner + 1, threads) - first
        task = claim_next(claimed + owner)
        while task < TASKS_PER_THREAD:
            start = share(count, task, TASKS_PER_THREAD)
            stop = share(count, task + 1, TASKS_PER_THREAD)
            if start < stop:
                work(plan, data, first + start, first + stop)
            task = claim_next(claimed + owner)
    finish_streaming()


cdef void share_out(
    Work work, const void* plan, const void* data, Py_ssize_t units, int threads
) noexcept:
    """Releases the GIL meanwhile."""
    cdef long claimed[MOST_THREADS]
    cdef int thread
    with nogil:
        if threads == 1 or units == 1:  # even a team of one would double the time of a small call
            work(plan, data, 0, units)
            finish_streaming()
        else:
            for thread in range(threads):
                claimed[thread] = 0
            for thread in prange(threads, num_threads=threads, schedule="static"):
                run_tasks(work, plan, data, units, thread, threads, claimed)


cdef void launch_tasks(
    Task run, void* plan, Py_ssize_t tasks, int threads, bint take_turns
) noexcept nogil:
    """Tasks that take turns are dealt out in order, so the one whose turn it is always runs."""
    cdef Py_ssize_t task
    if threads == 1 or tasks == 1:
        for task in range(tasks):
            run(plan, task, 0)
    elif take_turns:
        for task in prange(tasks, num_threads=threads, schedule="static", chunksize=1):
            run(plan, task, threadid())
    else:
        for task in prange(tasks, num_threads=threads, schedule="dynamic"):
            run(plan, task, threadid())
