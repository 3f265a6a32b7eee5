cdef object new_array(int rank, const Py_ssize_t* shape, dtype)
cdef object new_doubles(Py_ssize_t length)


cdef inline object new_vector(Py_ssize_t length, dtype):
    return new_array(1, &length, dtype)
