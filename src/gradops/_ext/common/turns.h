/* What a parallel loop needs of the system, and how its tasks share values. */
#pragma once

#include <sched.h>
#include <stddef.h>

/* Yielding hands a busy core to another process for milliseconds, so a wait spins first: for
 * longer than a task takes, unless the thread that has it was put to sleep. */
enum { SPINS = 1 << 18 };

/* Tells whether it had to yield. */
static inline int spin_until(const volatile ptrdiff_t *turn, ptrdiff_t mine) {
    int spins = 0;
    for (; *turn != mine; spins += spins < SPINS)
        if (spins == SPINS) sched_yield();
#pragma omp flush
    return spins == SPINS;
}

static inline void pass_turn(volatile ptrdiff_t *turn) {
#pragma omp flush
    *turn = *turn + 1;
}

/* Returns the counter as it was. */
#define add_to(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED)
#define claim_next(counter) add_to(counter, 1)

#ifdef _OPENMP
#include <omp.h>
#define clock_seconds omp_get_wtime

/* The first follows OMP_NUM_THREADS and threadpoolctl, the second the affinity mask. */
static inline int openmp_limit(void) {
    int allowed = omp_get_max_threads(), processors = omp_get_num_procs();
    return allowed < processors ? allowed : processors;
}
#else
#define openmp_limit() 1
#define clock_seconds() 0.0
#endif
