/* A thread's floating-point mode. Other libraries leave it flushing subnormals to zero, rounding
 * another way or trapping, and kernels need IEEE 754's defaults. */
#pragma once

#include <fenv.h>
#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#define read_control _mm_getcsr
#define write_control(bits) _mm_setcsr((unsigned)(bits))
#define CONTROL_BITS 0xffc0 /* the others are the exception flags */
#define DEFAULT_CONTROL 0x1f80
#elif defined(__aarch64__)
static inline uint64_t read_control(void) {
    uint64_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
static inline void write_control(uint64_t bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits)); }
#define CONTROL_BITS UINT64_MAX
#define DEFAULT_CONTROL 0
#else
#define read_control() ((uint64_t)fegetround())
#define write_control(bits) fesetround((int)(bits))
#define CONTROL_BITS UINT64_MAX
#define DEFAULT_CONTROL FE_TONEAREST
#endif

static inline void restore_float_mode(uint64_t difference) {
    if (difference) write_control(read_control() ^ difference);
}

/* Returns the bits that it changed. */
static inline uint64_t default_float_mode(void) {
    const uint64_t difference = (read_control() ^ DEFAULT_CONTROL) & CONTROL_BITS;
    restore_float_mode(difference);
    return difference;
}

/* Whether any operation has raised one of these exceptions since the last call for it. That costs
 * far less than to watch the values. Work that goes from memory to memory stays between two calls. */
static inline int take_exceptions(int exceptions) {
    __asm__ volatile("" ::: "memory");
#ifdef __x86_64__
    const int raised = _mm_getcsr() & exceptions;
    if (raised) _mm_setcsr(_mm_getcsr() & ~exceptions);
#else
    const int raised = fetestexcept(exceptions);
    if (raised) feclearexcept(exceptions);
#endif
    __asm__ volatile("" ::: "memory");
    return raised != 0;
}

static inline int overflowed(void) { return take_exceptions(FE_OVERFLOW); }
static inline int lost_range(void) { return take_exceptions(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW); }
