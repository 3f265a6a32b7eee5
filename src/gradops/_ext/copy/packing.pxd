from gradops._ext.common.array cimport Array
from gradops._ext.common.grid cimport Grid


cdef struct Strided:
    const char* data
    Py_ssize_t size  # of an item
    Grid axes  # at least two, with the strides as src_step


cdef void open_strided(Strided* self, Array array) noexcept
cdef void pack_range(const Strided* self, char* dst, Py_ssize_t at, Py_ssize_t count) noexcept nogil
