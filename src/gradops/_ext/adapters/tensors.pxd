cimport cython


@cython.final
cdef class Borrower:
    cdef list dtypes
    cdef dict codes
    cdef object to_dlpack, from_dlpack, is_neg, is_conj

    cpdef array(self, tensor)
    cpdef tensor(self, result)
