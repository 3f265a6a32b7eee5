/* What this processor and this build can do. Compiled without any SIMD flags. */
#pragma once

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>

static int has_avx2(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C) && (c & bit_FMA);
}

static int has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

/* A core of a Skylake-generation Xeon streams more slowly than it writes with prefetching. */
static int streams_well(void) {
    unsigned a, b, c, d;
    const unsigned family_and_model = 0x0fff0ff0, skylake_server = 0x00050650;
    return __get_cpuid(1, &a, &b, &c, &d) && (a & family_and_model) != skylake_server;
}
#else
static int has_avx2(void) { return 0; }
static int has_avx512(void) { return 0; }
static int streams_well(void) { return 0; }
#endif

#ifdef _OPENMP
static int has_openmp(void) { return 1; }
#else
static int has_openmp(void) { return 0; }
#endif
