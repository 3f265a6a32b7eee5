cdef class CudaArray:
    cdef readonly object library, address, layout, owner
    cdef public int gpu
    cdef readonly bint is_checked
