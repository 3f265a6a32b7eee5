"""Arithmetic on four float64 values at a time. See simd/f64x4.h."""

cdef extern from "simd/f64x4.h" nogil:
    ctypedef struct f64x4:
        pass

    f64x4 f64x4_load(const void* p, int kind)
    void f64x4_store(void* p, f64x4 v, int kind)
    void f64x4_transpose(f64x4* v)
    f64x4 f64x4_add(f64x4 a, f64x4 b)
