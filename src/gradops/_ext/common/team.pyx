"""How many threads a kernel gets, and how the threads of its ``prange`` share out its units.

Each iteration is a thread, which claims work until there is none. OpenMP's own schedules either
wait for a thread that is held up, or give a thread other data than it cached in the last call.
"""

from gradops._ext.common.grid cimport MOST_THREADS, TASKS_PER_THREAD, share
from gradops._ext.simd.bytes cimport finish_streaming


cdef extern from "common/turns.h" nogil:
    long add_to(long* counter, long amount)
    long claim_next(long* counter)
    bint spin_until(const void* turn, Py_ssize_t mine)
    double clock_seconds()
    int openmp_limit()

cdef extern from "common/threads.h" nogil:
    int possible_team(int wanted)


cdef enum:
    # With less memory traffic than this, waking a thread costs more than its help saves.
    PARALLEL_BYTES = 512 << 10
    TASKS_TO_A_LATE_TURN = 16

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
cdef long late_turns = 0  # in the whole process


def set_limits(fixed_count, quota_count):
    global fixed, quota
    fixed, quota = min(fixed_count, MOST_THREADS), min(quota_count, MOST_THREADS)


def enter_default_mode():
    return default_float_mode()


def leave_default_mode(difference):
    restore_float_mode(difference)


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


cdef bint open_team(Team* team, Py_ssize_t units, int threads) noexcept nogil:
    """Whether to enter the ``prange``: even one of one thread would double a small call's time."""
    cdef int thread
    add_to(&running, 1)
    team.threads = threads if threads > 1 and units > 1 else 0
    if team.threads:
        team.units, team.claimed, team.late_before = units, 0, late_turns
        for thread in range(threads):
            team.work[thread].claimed, team.work[thread].shares_done = 0, -1
        team.size = possible_team(threads)
        team.start = clock_seconds()
    return team.threads


cdef void close_team(Team* team) noexcept nogil:
    cdef double stall, longest = 0
    cdef int thread
    finish_streaming()
    add_to(&running, -1)
    for thread in range(team.threads):
        longest = max(longest, team.work[thread].seconds)
    stall = clock_seconds() - team.start - longest if team.threads else 0
    if stall > max(LEAST_STALL, longest):
        pause_threads(min(PAUSE_TO_STALL * stall, LONGEST_PAUSE))


cdef Work* begin(Team* team, int thread) noexcept nogil:
    cdef Work* own = &team.work[thread]
    if own.shares_done < 0:
        own.shares_done, own.seconds, own.mode = 0, clock_seconds(), default_float_mode()
    return own


cdef bint end(Work* own) noexcept nogil:
    finish_streaming()
    restore_float_mode(own.mode)
    own.seconds = clock_seconds() - own.seconds
    return False


cdef bint claim_range(Team* team, int thread) noexcept nogil:
    """A piece of the thread's own share, and after those, of what is left of the others."""
    cdef Work* own = begin(team, thread)
    cdef Py_ssize_t owner, piece, first, count
    while own.shares_done < team.threads:
        owner = (thread + own.shares_done) % team.threads
        piece = claim_next(&team.work[owner].claimed)
        if piece >= TASKS_PER_THREAD:
            own.shares_done += 1
            continue
        first = share(team.units, owner, team.threads)
        count = share(team.units, owner + 1, team.threads) - first
        own.start = first + share(count, piece, TASKS_PER_THREAD)
        own.stop = first + share(count, piece + 1, TASKS_PER_THREAD)
        if own.start < own.stop:
            return True
    return end(own)


cdef bint claim_task(Team* team, int thread) noexcept nogil:
    """One unit. They start in order, so if they take turns, the one whose turn it is always runs.

    Threads that share a core wait long for every turn. Then all but one of them stop.
    """
    cdef bint has_worked = team.work[thread].shares_done >= 0
    cdef Work* own = begin(team, thread)
    cdef long late = late_turns - team.late_before
    if thread and has_worked and late > team.threads + own.start // TASKS_TO_A_LATE_TURN:
        return end(own)
    own.start = claim_next(&team.claimed)
    return own.start < team.units or end(own)


cdef void await_turn(const void* turn, Py_ssize_t mine) noexcept nogil:
    if spin_until(turn, mine):
        claim_next(&late_turns)
