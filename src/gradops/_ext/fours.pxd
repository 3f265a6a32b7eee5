"""Arithmetic on four float64 values at a time. See simd/fours.h."""

cdef extern from "simd/fours.h" nogil:
    ctypedef struct four:
        pass

    double larger(double kept, double other)
    double absorbing_product(double a, double b)
    four four_load(const void* p, int kind)
    void four_store(void* p, four v, int kind)
    void four_transpose(four* v)
    four four_splat(double value)
    four four_add(four a, four b)
    four four_product(four a, four b)
    four four_larger(four kept, four other)
    four four_magnitude(four v)
    four four_absorbing_product(four a, four b)
    four four_replace(four v, int bits, double value)
