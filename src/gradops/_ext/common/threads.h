/* What a thread must have before it runs a kernel, or the process ends without a word. */
#pragma once

#include <stddef.h>

enum { LEAST_STACK = 128 << 10 }; /* kernels keep their tiles on it */

#ifdef __linux__
#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static inline int has_enough_stack(void) {
    static __thread size_t size = 0;
    pthread_attr_t attributes;
    if (!size) {
        size = LEAST_STACK;
        if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getstacksize(&attributes, &size);
            pthread_attr_destroy(&attributes);
        }
    }
    return size >= LEAST_STACK;
}

/* OMP_STACKSIZE is a number and a unit, by default K. 0 if it is not set. */
static inline size_t openmp_stack(void) {
    const char *const units = "BKMG", *setting = getenv("OMP_STACKSIZE");
    if (!setting) setting = getenv("GOMP_STACKSIZE");
    if (!setting) return 0;
    char *end;
    const size_t count = strtoull(setting, &end, 10);
    end += strspn(end, " ");
    const char *const unit = *end ? strchr(units, toupper(*end)) : NULL;
    return count << 10 * (unit ? unit - units : 1);
}

static inline void *wait_at(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* How many of `count` threads like OpenMP's can exist at once. */
static inline int try_threads(int count) {
    pthread_t threads[count];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t attributes;
    const size_t stack = openmp_stack();
    if (stack && stack < LEAST_STACK) return 0;
    pthread_attr_init(&attributes);
    if (stack) pthread_attr_setstacksize(&attributes, stack);
    pthread_mutex_lock(&gate);
    int started = 0;
    while (started < count && !pthread_create(threads + started, &attributes, wait_at, &gate))
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

/* The largest team, up to `wanted`, that OpenMP can give the calling thread. It keeps the threads
 * of that thread's last team. One more than it lacks is tried, as room for what it allocates. */
static inline int possible_team(int wanted) {
    static __thread int last = 1;
    if (wanted <= last) return last = wanted;
    const int started = try_threads(wanted - last + 1);
    return last += started ? started - 1 : 0;
}
#else
#define has_enough_stack() 1
#define possible_team(wanted) (wanted)
#endif
