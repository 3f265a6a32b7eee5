"""The parallel loops of the kernels, and how many threads they get."""

from cython.parallel cimport prange
from libc.stdint cimport uint64_t

from gradops._ext.bytes cimport finish_streaming
from gradops._ext.caller cimport default_float_mode, restore_float_mode
from gradops._ext.tasks cimport MOST_THREADS, TASKS_PER_THREAD, share


cdef extern from "system/turns.h" nogil:
    long add_to(long* counter, long amount)
    long claim_next(long* counter)
    bint spin_until(const void* turn, Py_ssize_t mine)
    double clock_seconds()
    int openmp_limit()

cdef extern from "system/threads.h" nogil:
    int possible_team(int wanted)


cdef enum:
    # With less memory traffic than this, waking a thread costs more than its help saves.
    PARALLEL_BYTES = 512 << 10

cdef int quota = MOST_THREADS
cdef int fixed = 0  # if not 0, it overrides every other limit

# Where other processes keep cores busy, two of a team can land on one, and each then spins out its
# time slice waiting for the other. After such a stall, calls do without threads for a while.
cdef double LEAST_STALL = 0.002
cdef double PAUSE_TO_STALL = 10
cdef double LONGEST_PAUSE = 0.25
cdef double paused_until = 0

# Where several threads call at once, as Dask's do, they share the cores. The most that have done so
# are remembered for a while, since each spends only part of its time in kernels.
cdef double CROWD_SECONDS = 0.25
cdef long running = 0
cdef long crowd = 1
cdef double crowd_until = 0


def set_limits(fixed_count, quota_count):
    global fixed, quota
    fixed, quota = min(fixed_count, MOST_THREADS), min(quota_count, MOST_THREADS)


def forget_callers():
    """For a forked child, in which they do not exist."""
    global running
    running = 0


cpdef int default_threads() noexcept:
    return min(openmp_limit(), quota)


cpdef void pause_threads(double seconds) noexcept nogil:
    global paused_until
    paused_until = clock_seconds() + seconds


cpdef int threads_for(double traffic) noexcept:
    """For a kernel that reads and writes this many bytes, or takes as long.

    One, or the caller's whole share: OpenMP ends and restarts threads when a team's size changes.
    """
    global crowd, crowd_until
    if traffic < PARALLEL_BYTES:
        return 1
    if fixed:
        return fixed
    cdef double now = clock_seconds()
    if running + 1 >= crowd or now > crowd_until:
        crowd, crowd_until = running + 1, now + CROWD_SECONDS
    return 1 if now < paused_until else max(1, default_threads() // crowd)


ctypedef void (*Member)(void* job, int thread, int threads) noexcept nogil


cdef void run_team(Member member, void* job, int threads) noexcept nogil:
    cdef double worked[MOST_THREADS]
    cdef int thread, team = possible_team(threads)  # if fewer, each stands for several in turn
    cdef double began, start = clock_seconds(), longest = 0
    cdef uint64_t mode
    for thread in prange(threads, num_threads=team, schedule="static", use_threads_if=team > 1):
        began, mode = clock_seconds(), default_float_mode()
        member(job, thread, threads)
        finish_streaming()
        restore_float_mode(mode)
        worked[thread] = clock_seconds() - began
    for thread in range(threads):
        longest = max(longest, worked[thread])
    cdef double stall = clock_seconds() - start - longest
    if stall > max(LEAST_STALL, longest):
        pause_threads(min(PAUSE_TO_STALL * stall, LONGEST_PAUSE))


cdef struct Shares:
    Work work
    const void* plan
    const void* data
    Py_ssize_t units
    long claimed[MOST_THREADS]


cdef void work_on_shares(Shares* job, int thread, int threads) noexcept nogil:
    """First a thread's own, whose data it may hold from the last call. Then those left over."""
    cdef Py_ssize_t k, owner, task, start, stop, first, count
    for k in range(threads):
        owner = (thread + k) % threads
        first = share(job.units, owner, threads)
        count = share(job.units, owner + 1, threads) - first
        task = claim_next(job.claimed + owner)
        while task < TASKS_PER_THREAD:
            start = share(count, task, TASKS_PER_THREAD)
            stop = share(count, task + 1, TASKS_PER_THREAD)
            if start < stop:
                job.work(job.plan, job.data, first + start, first + stop)
            task = claim_next(job.claimed + owner)


cdef void share_out(
    Work work, const void* plan, const void* data, Py_ssize_t units, int threads
) noexcept:
    """Releases the GIL meanwhile."""
    cdef Shares job
    cdef int thread
    add_to(&running, 1)
    with nogil:
        if threads == 1 or units == 1:  # even a team of one would double the time of a small call
            work(plan, data, 0, units)
            finish_streaming()
        else:
            job.work, job.plan, job.data, job.units = work, plan, data, units
            for thread in range(threads):
                job.claimed[thread] = 0
            run_team(<Member>work_on_shares, &job, threads)
        add_to(&running, -1)


cdef enum:
    TASKS_TO_A_LATE_TURN = 16

cdef long late_turns = 0  # in the whole process


cdef void await_turn(const void* turn, Py_ssize_t mine) noexcept nogil:
    if spin_until(turn, mine):
        claim_next(&late_turns)


cdef struct Tasks:
    Task run
    void* plan
    Py_ssize_t count
    long claimed
    long late_before


cdef void work_on_tasks(Tasks* job, int thread, int threads) noexcept nogil:
    """Threads that share a core wait long for every turn. Then all but one of them stop."""
    cdef Py_ssize_t task = claim_next(&job.claimed)
    while task < job.count:
        job.run(job.plan, task, thread)
        if thread and late_turns - job.late_before > threads + task // TASKS_TO_A_LATE_TURN:
            return
        task = claim_next(&job.claimed)


cdef void launch_tasks(Task run, void* plan, Py_ssize_t tasks, int threads) noexcept nogil:
    """Tasks start in order, so if they take turns, the one whose turn it is always runs."""
    cdef Tasks job = Tasks(run, plan, tasks, 0, late_turns)
    cdef Py_ssize_t task
    add_to(&running, 1)
    if threads == 1 or tasks == 1:
        for task in range(tasks):
            run(plan, task, 0)
    else:
        run_team(<Member>work_on_tasks, &job, threads)
    add_to(&running, -1)
