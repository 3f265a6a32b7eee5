cdef object new_array(int rank, const Py_ssize_t* shape, dtype)
cdef object new_bytes(Py_ssize_t size)


cdef inline object new_doubles(Py_ssize_t length):
    return new_bytes(length * sizeof(double))
