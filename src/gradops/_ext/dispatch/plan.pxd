cdef class Plan:
    cdef bytes traced, code, order
    cdef const Py_ssize_t* registers  # those of the call that was planned
    cdef const int* instructions
    cdef void** steps
    cdef Py_ssize_t size_count, register_count, code_count, step_count, given, slots, weight
    cdef object result, kept

    cdef const Py_ssize_t* admit(self, Py_ssize_t* r) noexcept
    cdef object run(self, void** slots, const Py_ssize_t* registers)
