from gradops._ext.common.array cimport Array


cdef tuple partition(
    Array positions, const char* values, Py_ssize_t size, Py_ssize_t length, int bits, int threads
)
