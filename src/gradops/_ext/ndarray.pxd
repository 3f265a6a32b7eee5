"""The fields of a NumPy array. Reading them through Python would dominate a small call."""

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArrayObject:
        pass

    enum:
        NPY_ARRAY_ALIGNED, NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE

    char* PyArray_BYTES(PyArrayObject*)
    int PyArray_NDIM(PyArrayObject*)
    Py_ssize_t* PyArray_DIMS(PyArrayObject*)
    Py_ssize_t* PyArray_STRIDES(PyArrayObject*)
    Py_ssize_t PyArray_ITEMSIZE(PyArrayObject*)
    void* PyArray_DESCR(PyArrayObject*)
    int PyArray_FLAGS(PyArrayObject*)


cdef struct Layout:
    char* data  # valid while the array lives
    int rank
    const Py_ssize_t* shape
    const Py_ssize_t* strides
    Py_ssize_t item_size


cdef inline char* address(array) noexcept:
    return PyArray_BYTES(<PyArrayObject*>array)


cdef inline Layout layout_of(array) noexcept:
    cdef PyArrayObject* fields = <PyArrayObject*>array
    return Layout(
        PyArray_BYTES(fields), PyArray_NDIM(fields), PyArray_DIMS(fields), PyArray_STRIDES(fields),
        PyArray_ITEMSIZE(fields),
    )


cdef inline Py_ssize_t bytes_of(array) noexcept:
    cdef Layout layout = layout_of(array)
    cdef Py_ssize_t size = layout.item_size
    cdef int k
    for k in range(layout.rank):
        size *= layout.shape[k]
    return size


cdef inline object dtype_of(array):
    return <object>PyArray_DESCR(<PyArrayObject*>array)


cdef inline bint has_flags(array, int flags) noexcept:
    return PyArray_FLAGS(<PyArrayObject*>array) & flags == flags
