from libc.stdint cimport uint64_t

from gradops._ext.common.grid cimport MOST_THREADS


cdef extern from "common/float_mode.h" nogil:
    uint64_t default_float_mode()
    void restore_float_mode(uint64_t difference)
    bint overflowed()
    bint lost_range()

cdef extern from "common/turns.h" nogil:
    void pass_turn(void* turn)


cdef enum:
    # What a term costs, in bytes copied. Sums are carried in 64 bits, whatever is in memory.
    WIDE_BYTES = 8
    CHAINED_BYTES = 32  # in a scan or a scatter

cdef struct Work:
    Py_ssize_t start, stop  # the units that the thread has claimed
    long claimed  # of the pieces of its own share, by any thread
    int shares_done  # -1 before its first claim
    uint64_t mode
    double seconds

cdef struct Team:
    int threads
    int size  # if there are fewer real threads, each stands for several in turn
    Py_ssize_t units
    long claimed, late_before
    double start
    Work work[MOST_THREADS]


cpdef int threads_for(double traffic) noexcept
cdef bint open_team(Team* team, Py_ssize_t units, int threads) noexcept nogil
cdef bint claim_range(Team* team, int thread) noexcept nogil
cdef bint claim_task(Team* team, int thread) noexcept nogil
cdef void close_team(Team* team) noexcept nogil
cdef void await_turn(const void* turn, Py_ssize_t mine) noexcept nogil
