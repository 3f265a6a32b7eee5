"""What a scatter is to do, in any of its ways: table, sorted or sparse.

Every destination is reduced by one thread, in index order, in the wide type.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from gradops._ext.common.array cimport Array, bytes_of
from gradops._ext.common.team cimport CHAINED_BYTES, threads_for
from gradops._ext.index.positions cimport Positions, position_at
from gradops._ext.mask.selection cimport count_bits, mask_bits, move_selected
from gradops._ext.segment.reduce_op cimport MEAN, SUM, Reduction
from gradops._ext.simd.bytes cimport AHEAD, fill_bytes, move_bytes, zero_bytes
from gradops._ext.simd.vec8 cimport item_size, kind_of, number, real_kind, widen_reals


cdef enum:
    BATCH = 512  # values that are widened at a time, and the widest strip of a sorted row
    CACHED_SUMS = 1 << 16  # as many as stay in the second-level cache
    SUMS_AHEAD = 24  # entries by which to prefetch the sums when they do not


cdef struct Scatter:
    Reduction reduction
    const char* values  # NULL for the gradient of a mean
    int kind  # of the values
    const char* base  # NULL stands for zeros
    const char* fill  # the item for a destination that receives nothing; NULL for a sum
    # With ``grad``, which has the shape of a reduction's result, ``dst`` has that of its values.
    const char* grad
    int grad_kind
    char* dst
    const void* index  # positions
    Positions keys, order  # for the sorted way
    bint long_index
    Py_ssize_t index_step  # from one outer index's positions to the next's; 0 if they share them
    Py_ssize_t length, count, inner
    Py_ssize_t parts  # ranges of destinations
    Py_ssize_t strips, strip_width
    int threads
    bint stream


cdef inline void open_scatter(
    Scatter* self, const number[:, :, ::1] values, Array start, Array index, Array dst,
    Py_ssize_t reduction, bint is_grad, bint stream,
) noexcept:
    """``start`` is a sum's base (maybe ``dst``; ``None`` for zeros), another reduction's 0-d fill,
    or with ``is_grad`` the gradient of its result. The gradient of a mean reads no ``values``.
    """
    self.reduction, self.stream = <Reduction>reduction, stream
    self.values, self.kind = <const char*>&values[0, 0, 0], kind_of(&values[0, 0, 0])
    self.index, self.long_index, self.index_step = index.data, index.item_size == 8, 0
    self.dst, self.count, self.inner = dst.data, values.shape[1], values.shape[2]
    self.length = start.shape[1] if is_grad else dst.shape[1]
    self.base = self.fill = self.grad = NULL
    self.threads = threads_for(
        CHAINED_BYTES * values.shape[0] * self.count * self.inner
        + (0 if start.data == dst.data else 2 * bytes_of(dst))
    )
    if is_grad:
        self.grad, self.grad_kind = start.data, real_kind(start)
        if self.reduction == MEAN:
            self.values = NULL
    elif self.reduction != SUM:
        self.fill = start.data
    else:
        self.base = start.data


cdef inline void start_bytes(
    const Scatter* self, Py_ssize_t at, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    """Give a part of the result what it keeps if it receives nothing: the base, or the fill."""
    if self.fill != NULL:
        fill_bytes(self.dst + at, self.fill, item_size(self.kind), n, AHEAD, self.stream)
    elif self.base == NULL:
        zero_bytes(self.dst + at, n, self.stream)
    else:
        move_bytes(self.dst + at, self.base + at, n, ahead, ahead, self.stream)


cdef inline double fill_of(const Scatter* self) noexcept nogil:
    cdef double fill[8]
    widen_reals(fill, self.fill, 1, self.kind, 0)
    return fill[0]


cdef inline Py_ssize_t destination(const Scatter* self, Py_ssize_t entry) noexcept nogil:
    return position_at(self.keys, entry)


cdef inline Py_ssize_t place(const Scatter* self, Py_ssize_t entry) noexcept nogil:
    return position_at(self.order, entry)


cdef inline Py_ssize_t list_flagged(
    uint32_t* chosen, uint8_t* flags, Py_ssize_t count
) noexcept nogil:
    """Up to ``BATCH`` flags, with room for 64 more, as their numbers; without a branch for each."""
    cdef uint32_t entries[BATCH + 64]
    cdef uint64_t bits
    cdef Py_ssize_t j, n = 0
    for j in range(count):
        entries[j] = j
    memset(flags + count, 0, 64)
    for j in range(0, count, 64):
        bits = mask_bits(flags + j, 64)
        move_selected(<char*>(entries + j), <char*>(chosen + n), bits, 64, 4, False, True)
        n += count_bits(bits)
    return n
