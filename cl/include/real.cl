// A real_t is a float64, whether or not the device has them. Kernels compute with these functions
// alone, and write a constant as REAL(1.5), which _gpu/sources.py turns into its bits.
//
// FLOAT64  the device has float64
// FLUSHES  it may take float32 subnormals for zeros
#include "include/soft_float.cl"
#if FLOAT64
#include "include/real_native.cl"
#else
#include "include/real_soft.cl"
#endif

#if FLOAT64 && !FLUSHES
INLINE real_t real_from_float(float x) { return x; }
INLINE float real_to_float(real_t x) { return x; }
#else
INLINE real_t real_from_float(float x) { return real_from_bits(soft_widen(as_uint(x))); }
INLINE float real_to_float(real_t x) { return as_float(soft_narrow(real_bits(x))); }
#endif

INLINE real_t minus(real_t a, real_t b) { return plus(a, negated(b)); }
