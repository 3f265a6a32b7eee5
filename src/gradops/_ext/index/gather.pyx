"""Gathering by checked positions: each item or row is copied, while later ones are prefetched."""

from cython.parallel cimport prange
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from gradops._ext.common.array cimport Argument, cube, kernel, vector
from gradops._ext.common.grid cimport ceil_div
from gradops._ext.common.team cimport (
    WIDE_BYTES, Team, claim_range, close_team, open_team, threads_for,
)
from gradops._ext.copy.tile_copy cimport move_item
from gradops._ext.index.positions cimport position
from gradops._ext.simd.bytes cimport (
    AHEAD, CACHED_BYTES, LINE, is_cached, move_bytes, prefetch, prefetch_far, rows_ahead,
)


cdef enum:
    LONG_INDEX = 256  # a much shorter one is repeated to this length, to span several slabs
    RUN_BYTES = 64 << 10  # longer items are cut up, so that a few of them can be shared out


# The source is (outer, length, size bytes); a *slab* is one outer index of it.
cdef struct Gather:
    const char* src
    char* dst
    char* duplicate
    Py_ssize_t src_bytes
    Py_ssize_t length, count, size
    Py_ssize_t index_step  # from one slab's positions to the next's; 0 if they share them
    Py_ssize_t runs  # to an item
    Py_ssize_t ahead  # bytes by which to prefetch what is walked in order; 0 in a small call
    bint stream


cdef inline void gather_items(
    char* dst, const char* slab, const position* positions, Py_ssize_t count, Py_ssize_t size,
    bint fixed, Py_ssize_t slab_bytes,
) noexcept nogil:
    cdef Py_ssize_t i, j = 0, ahead = rows_ahead(size), batch = 16
    if slab_bytes > CACHED_BYTES:
        for j in range(max(0, count - ahead)):
            prefetch(slab + positions[j + ahead] * size, 0)
            if not fixed:
                prefetch(slab + positions[j + ahead] * size, size - 1)
            prefetch(dst + j * size, AHEAD)
            move_item(dst + j * size, slab + positions[j] * size, size, fixed)
        j = max(0, count - ahead)
    else:
        while j + batch <= count:
            for i in range(0, batch * size, 64):
                prefetch(dst + j * size + i, AHEAD)
                # The next slab, in order, in the hope that it is needed about as much as this one.
                prefetch_far(slab + j * size + i, max(slab_bytes, <Py_ssize_t>AHEAD))
            for i in range(batch):
                move_item(dst + (j + i) * size, slab + positions[j + i] * size, size, fixed)
            j += batch
        prefetch(slab, AHEAD)
        prefetch(dst, AHEAD)
    for i in range(j, count):
        move_item(dst + i * size, slab + positions[i] * size, size, fixed)


cdef inline void gather_rows(
    char* dst, const char* slab, const position* positions, Py_ssize_t count, Py_ssize_t size,
    Py_ssize_t offset, Py_ssize_t n, Py_ssize_t next_slab, Py_ssize_t dst_ahead, bint stream,
) noexcept nogil:
    """Bytes ``offset`` to ``offset + n`` of items that are longer than a line."""
    cdef Py_ssize_t j, src_ahead = dst_ahead, ahead = rows_ahead(n)
    for j in range(count):
        if n < 2 * dst_ahead:
            src_ahead = next_slab
            if j + ahead < count:
                src_ahead = (<Py_ssize_t>positions[j + ahead] - <Py_ssize_t>positions[j]) * size
        move_bytes(
            dst + j * size + offset, slab + positions[j] * size + offset, n, src_ahead, dst_ahead,
            stream,
        )


cdef inline void gather_slabs(
    const Gather* shared, const position* positions, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t size, bint fixed,
) noexcept nogil:
    """Items ``start`` to ``stop`` of the result."""
    cdef Gather self = shared[0]
    cdef Py_ssize_t count, outer = start // self.count, first = start % self.count
    cdef Py_ssize_t slab_bytes = self.length * size
    cdef const char* slab = self.src + outer * slab_bytes
    cdef char* dst
    positions += outer * self.index_step
    while start < stop:
        count = min(self.count - first, stop - start)
        dst = self.dst + start * size
        if self.duplicate != NULL and first == 0:
            move_bytes(
                self.duplicate + (slab - self.src), slab,
                min(slab_bytes, self.src_bytes - (slab - self.src)), self.ahead, self.ahead,
                self.stream and slab_bytes > AHEAD,
            )
        if size <= LINE:
            gather_items(dst, slab, positions + first, count, size, fixed, slab_bytes)
        else:
            gather_rows(
                dst, slab, positions + first, count, size, 0, size, slab_bytes, self.ahead,
                self.stream,
            )
        slab += slab_bytes
        positions += self.index_step
        start += count
        first = 0


cdef void gather_range(
    const Gather* self, const position* positions, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t unit, item, offset
    if self.runs > 1:
        for unit in range(start, stop):
            item, offset = unit // self.runs, unit % self.runs * RUN_BYTES
            gather_rows(
                self.dst + item * self.size,
                self.src + item // self.count * self.length * self.size,
                positions + (item if self.index_step else item % self.count), 1, self.size, offset,
                min(self.size - offset, <Py_ssize_t>RUN_BYTES), AHEAD, self.ahead, self.stream,
            )
    elif self.size == 4:
        gather_slabs(self, positions, start, stop, 4, True)
    elif self.size == 8:
        gather_slabs(self, positions, start, stop, 8, True)
    elif self.size == 2:
        gather_slabs(self, positions, start, stop, 2, True)
    elif self.size == 1:
        gather_slabs(self, positions, start, stop, 1, True)
    elif self.size == 16:
        gather_slabs(self, positions, start, stop, 16, True)
    else:
        gather_slabs(self, positions, start, stop, self.size, False)


cdef void join_slabs(Gather* self, const position* positions, position* joined) noexcept:
    """Take several slabs as one. The last may then be cut short."""
    cdef Py_ssize_t i, slabs = LONG_INDEX // self.count
    for i in range(slabs * self.count):
        joined[i] = positions[i] if i < self.count else joined[i - self.count] + self.length
    self.count *= slabs
    self.length *= slabs


cdef void gather(
    const uint8_t[:, :, ::1] src, const position[::1] positions, uint8_t[:, :, ::1] dst,
    uint8_t[::1] duplicate, bint stream,
) noexcept:
    """``positions`` has one row, or one for each slab. ``duplicate``, unless it is empty, gets a
    copy of ``src``, which leaves each slab in cache for the gather."""
    cdef Gather plan
    cdef Team team
    plan.length, plan.size, plan.count = src.shape[1], src.shape[2], dst.shape[1]
    plan.src, plan.dst = <const char*>&src[0, 0, 0], <char*>&dst[0, 0, 0]
    plan.index_step = plan.count if positions.shape[0] > plan.count else 0
    plan.runs, plan.stream = ceil_div(plan.size, RUN_BYTES), stream
    plan.src_bytes = src.shape[0] * src.strides[0]
    plan.duplicate = <char*>&duplicate[0] if duplicate.shape[0] else NULL
    cdef Py_ssize_t units = src.shape[0] * plan.count * plan.runs
    cdef const position* first = &positions[0]
    cdef position joined[LONG_INDEX]
    if (
        plan.index_step == 0 and plan.size <= LINE
        and 4 * max(plan.count, plan.length) <= LONG_INDEX <= units // 4
    ):
        join_slabs(&plan, first, &joined[0])
        first = &joined[0]
    cdef Py_ssize_t traffic = 2 * dst.shape[0] * dst.strides[0] + duplicate.shape[0]
    traffic += positions.shape[0] * sizeof(position)
    cdef int thread, threads = threads_for(max(traffic, 2 * WIDE_BYTES * units))
    plan.ahead = 0 if is_cached(traffic + plan.src_bytes, threads) else AHEAD
    with nogil:
        if open_team(&team, units, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    gather_range(&plan, first, team.work[thread].start, team.work[thread].stop)
        else:
            gather_range(&plan, first, 0, units)
        close_team(&team)


cdef object enter(const Argument* a, const uint8_t* typed):
    cdef uint8_t[:, :, ::1] src = cube(a[0].array, typed), dst = cube(a[2].array, typed)
    cdef uint8_t[::1] duplicate = vector(a[3].array, typed)
    if a[1].array.item_size == 8:
        gather(src, vector(a[1].array, <uint64_t*>NULL), dst, duplicate, a[4].number)
    else:
        gather(src, vector(a[1].array, <uint32_t*>NULL), dst, duplicate, a[4].number)


GATHER = kernel(<void*>enter)
