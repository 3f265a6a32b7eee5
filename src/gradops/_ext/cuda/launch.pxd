cdef int run(launched, size_t stream, given, int first) except -1
cpdef bint push_context(size_t context) except -1
cpdef int pop_context() except -1
cdef bint is_capturing(size_t stream) except -1
