"""Four runs of items as the lanes of vectors, and back."""

from gradops._ext.simd.f64x4 cimport f64x4, f64x4_load, f64x4_store, f64x4_transpose
from gradops._ext.simd.vec8 cimport BFLOAT16, FLOAT16, FLOAT32, FLOAT64, item_size


cdef inline void transpose_as(
    double* values, Py_ssize_t slots, char** runs, Py_ssize_t start, Py_ssize_t stop, int kind,
    bint loads,
) noexcept nogil:
    """Items ``start`` to ``stop`` of four runs, to or from rows of ``slots`` values.

    The last square overlaps the one before it. If there is none, it runs over.
    """
    cdef f64x4 square[4]
    cdef char* own[4]
    cdef Py_ssize_t k, at, i = start - 4, last = max(0, stop - 4)
    for k in range(4):
        own[k] = runs[k]
    while i < last:
        i = min(i + 4, last)
        at = i * item_size(kind)
        for k in range(4):
            square[k] = (
                f64x4_load(own[k] + at, kind)
                if loads
                else f64x4_load(values + (i + k) * slots, FLOAT64)
            )
        f64x4_transpose(square)
        for k in range(4):
            if loads:
                f64x4_store(values + (i + k) * slots, square[k], FLOAT64)
            else:
                f64x4_store(own[k] + at, square[k], kind)


cdef inline void transpose_reals(
    double* values, Py_ssize_t slots, char** runs, Py_ssize_t start, Py_ssize_t stop, int kind,
    bint loads,
) noexcept nogil:
    """For a floating ``kind`` that is not a constant."""
    if kind == FLOAT32:
        transpose_as(values, slots, runs, start, stop, FLOAT32, loads)
    elif kind == FLOAT64:
        transpose_as(values, slots, runs, start, stop, FLOAT64, loads)
    elif kind == FLOAT16:
        transpose_as(values, slots, runs, start, stop, FLOAT16, loads)
    else:
        transpose_as(values, slots, runs, start, stop, BFLOAT16, loads)
