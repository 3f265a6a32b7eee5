from libc.stdint cimport uint64_t


cdef extern from "system/float_mode.h" nogil:
    uint64_t default_float_mode()
    void restore_float_mode(uint64_t difference)
