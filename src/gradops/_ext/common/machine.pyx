"""What this processor and this build can do."""

cdef extern from "common/machine.h":
    bint has_avx2()
    bint has_avx512()
    bint has_openmp()
    bint streams_well()

HAS_AVX2 = has_avx2()
HAS_AVX512 = has_avx512()
HAS_OPENMP = has_openmp()
STREAMS_WELL = streams_well()
