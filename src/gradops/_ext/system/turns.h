/* Tasks of one parallel loop taking turns, in order, at a shared value. */
#pragma once

#include <stddef.h>

#ifdef _WIN32
#include <windows.h>
#define yield_processor SwitchToThread
#else
#include <sched.h>
#define yield_processor sched_yield
#endif

static inline void await_turn(const volatile ptrdiff_t *turn, ptrdiff_t mine) {
    while (*turn != mine) yield_processor();
#pragma omp flush
}

static inline void pass_turn(volatile ptrdiff_t *turn) {
#pragma omp flush
    *turn = *turn + 1;
}
