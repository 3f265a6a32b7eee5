cdef tuple partition(
    positions, const char* values, Py_ssize_t size, Py_ssize_t length, int bits, int threads
)
