cpdef enum:
    # The slots start with a submission and its buffers. Then come the arguments as they were given,
    # and then again as arrays.
    FIRST_ARGUMENT = 2

cdef struct Words:
    Py_ssize_t* data
    Py_ssize_t count, room

cdef struct Parameters:
    const char* kinds
    void** defaults  # NULL where there is none
    Py_ssize_t count
    void* op
    void* roles

cdef int reserve(Words* self, Py_ssize_t room) except -1


cdef class Checked:
    cdef object storage
    cdef Py_ssize_t entries, length
    cdef bint has_negative, is_on_host


cdef class Signature:
    cdef const Parameters* parameters
    cdef Words words, sizes, kept, slots  # the slots borrow from the caller, or from ``kept``
    cdef list objects, on_device  # ``objects`` are what else plans depend on
    cdef object submit  # that of their ``Adopter``
    cdef bint has_objects, has_device, has_summary
    cdef size_t pattern

    cdef int describe_arrays(self, bint sums_up) except -1
    cdef int describe_options(self, bint on_host) except -1
    cdef int relate_to_out(self, submission) except -1
    cdef object key(self, Py_ssize_t operation, submission)
    cdef int clear(self) except -1
    cdef void* keep(self, value) except NULL
    cdef int add_object(self, value) except -1
    cdef void* add_array(self, void* given, Py_ssize_t parameter, Py_ssize_t entry) except NULL
    cdef int add_device_array(self, borrowed, submit) except -1
    cdef tuple add_arrays(self, tuple values, Py_ssize_t parameter)
    cdef int sum_up_pieces(self, void* arrays, Py_ssize_t head, Py_ssize_t first) except -1
    cdef int sum_up_outs(self, void* arrays, Py_ssize_t head, Py_ssize_t first) except -1
    cdef bint add_option(self, value, bint are_sizes) except -1
