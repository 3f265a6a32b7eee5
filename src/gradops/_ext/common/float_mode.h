/* A thread's floating-point mode. Other libraries leave it flushing subnormals to zero, rounding
 * another way or trapping, and kernels need IEEE 754's defaults. */
#pragma once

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
#include <fenv.h>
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
