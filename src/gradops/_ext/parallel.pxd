# Does the units from ``start`` to ``stop``. ``data`` gives a fused function its type.
ctypedef void (*Work)(
    const void* plan, const void* data, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil

cdef void share_out(
    Work work, const void* plan, const void* data, Py_ssize_t units, int threads
) noexcept
