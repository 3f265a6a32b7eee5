// real.cl on a device that has float64.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define THRIFTY UNROLLED  // for a loop of arithmetic

typedef double real_t;
#define real_from_bits as_double
#define real_bits as_ulong

INLINE real_t plus(real_t a, real_t b) { return a + b; }
INLINE real_t times(real_t a, real_t b) { return a * b; }
#define fused fma
INLINE real_t over(real_t a, real_t b) { return a / b; }
INLINE real_t negated(real_t x) { return -x; }
INLINE real_t magnitude(real_t x) { return fabs(x); }
INLINE bool less(real_t a, real_t b) { return a < b; }
INLINE bool equal(real_t a, real_t b) { return a == b; }
INLINE real_t real_from_ulong(ulong n) { return n; }
INLINE real_t real_from_long(long n) { return n; }
