cdef object new_array(int rank, const Py_ssize_t* shape, dtype)
cdef object new_bytes(Py_ssize_t size)


cdef inline object new_doubles(Py_ssize_t length):
    return new_bytes(length * sizeof(double))


cdef inline object reserved_bytes(list reserve, Py_ssize_t size, bint rehearses):
    """Kernels that follow a write must not fail. So each *rehearses* before it, which only makes
    the ``reserve`` large enough for its threads, and for one. ``None`` if it is too small."""
    if reserve is None:
        return new_bytes(size)
    if rehearses and (not reserve or len(reserve[0]) < size):
        reserve.clear()
        reserve.append(new_bytes(size))
    return reserve[0] if reserve and len(reserve[0]) >= size else None
