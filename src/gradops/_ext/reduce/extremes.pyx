"""The maxima or minima along the middle axis of ``(outer, length, inner)``, or the running ones.

Offsets divide that axis into parts, which each have their own.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from gradops._ext.common.array cimport Argument, Array, address, cube, kernel
from gradops._ext.common.cache cimport new_bytes
from gradops._ext.common.grid cimport ceil_div, share, task_count
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team, threads_for
from gradops._ext.reduce.keys cimport (
    Keying, bits_of, key, key_of, keying_for, largest, make_bits, make_keys,
)
from gradops._ext.reduce.small_slabs cimport Slabs, are_small, run_slabs
from gradops._ext.simd.bytes cimport AHEAD, prefetch


cdef enum:
    STRIP_WORDS = 1024, STRIP_BYTES = 8 * STRIP_WORDS
    NARROW_BYTES = 256  # shorter rows are taken several at a time
    CHUNK_BYTES = 1024  # between prefetches
    SHORT_LINE = 32, FEW_COLUMNS = 7
    STEP_BYTES = 16  # a step of a scan takes as long as to copy so many


cdef struct Task:
    Keying how
    Py_ssize_t size, length, inner
    Py_ssize_t parts, strips  # a unit is one of each
    Py_ssize_t strip_width
    const int64_t* offsets  # of the parts, unless they are even
    const void* fill  # for a part that is empty, unless it scans
    bint scans, reverse


cdef inline void fetch(const void* first, Py_ssize_t size, Py_ssize_t ahead) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(0, size, 64):
        prefetch(first, ahead + i)


cdef inline key best_of_line(
    const key* src, Py_ssize_t n, Py_ssize_t room, Keying how
) noexcept nogil:
    """``room`` is what may be read."""
    cdef key best = <key>~largest(src[0])
    cdef key keys[CHUNK_BYTES]
    cdef Py_ssize_t i, chunk
    if n <= SHORT_LINE <= room:  # with no branch for its length
        make_keys(&keys[0], src, SHORT_LINE, how)
        for i in range(SHORT_LINE):
            keys[i] = keys[i] if <key>i < <key>n else best
        for i in range(SHORT_LINE):
            best = max(best, keys[i])
        return best
    while n:
        chunk = min(n, <Py_ssize_t>(CHUNK_BYTES // sizeof(key)))
        fetch(src, chunk * sizeof(key), AHEAD)
        make_keys(&keys[0], src, chunk, how)
        for i in range(chunk):  # apart, or neither is vectorised
            best = max(best, keys[i])
        src, n = src + chunk, n - chunk
    return best


cdef inline void raise_keys(key* best, const key* src, Py_ssize_t n, Keying how) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        best[i] = max(best[i], key_of(src[i], how))


cdef void reduce_strip(
    const Task* self, const key* src, key* dst, Py_ssize_t rows, Py_ssize_t width
) noexcept nogil:
    cdef int64_t memory[STRIP_WORDS]
    cdef key* best = <key*>memory
    cdef Keying how = self.how
    cdef Py_ssize_t i, n, inner = self.inner, together = 1, row = inner * sizeof(key)
    while row < NARROW_BYTES and 2 * together * row <= CHUNK_BYTES and 16 * together <= rows:
        together *= 2
    for i in range(together * width):
        best[i] = <key>~largest(src[0])
    while rows:
        n = min(rows, together)
        fetch(src, n * width * sizeof(key), AHEAD if width == inner else row)
        raise_keys(best, src, n * width, how)
        src, rows = src + n * inner, rows - n
    while together > 1:
        together //= 2
        for i in range(together * width):
            best[i] = max(best[i], best[together * width + i])
    make_bits(dst, best, width, how)


cdef void scan_narrow(
    const Task* self, const key* src, key* dst, Py_ssize_t rows
) noexcept nogil:
    """Only the comparisons are serial."""
    cdef key keys[CHUNK_BYTES]
    cdef key carried[FEW_COLUMNS]
    cdef key own
    cdef Py_ssize_t i, k, n, at, _, inner = self.inner, step = -inner if self.reverse else inner
    for k in range(inner):
        carried[k] = <key>~largest(src[0])
    while rows:
        n = min(rows, CHUNK_BYTES // <Py_ssize_t>sizeof(key) // inner)
        rows -= n
        at = rows * inner if self.reverse else 0
        fetch(src + at, n * inner * sizeof(key), -AHEAD if self.reverse else AHEAD)
        make_keys(&keys[0], src + at, n * inner, self.how)
        for k in range(inner):
            own, i = carried[k], k + (n - 1) * inner if self.reverse else k
            for _ in range(n):
                keys[i] = own = max(own, keys[i])
                i += step
            carried[k] = own
        make_bits(dst + at, &keys[0], n * inner, self.how)
        if not self.reverse:
            src, dst = src + n * inner, dst + n * inner


cdef void scan_strip(
    const Task* self, const key* src, key* dst, Py_ssize_t rows, Py_ssize_t width
) noexcept nogil:
    cdef int64_t memory[STRIP_WORDS]
    cdef key* best = <key*>memory
    cdef key own, lowest = <key>~largest(src[0])
    cdef Keying how = self.how
    cdef Py_ssize_t i, at, _, step = -self.inner if self.reverse else self.inner
    at = (rows - 1) * self.inner if self.reverse else 0
    for i in range(width):
        best[i] = lowest
    for _ in range(rows):
        fetch(src + at, width * sizeof(key), step * sizeof(key) * (1 if width > 64 else 16))
        for i in range(width):
            best[i] = own = max(best[i], key_of(src[at + i], how))
            dst[at + i] = bits_of(own, how)
        at += step


cdef void run_units(
    const Task* self, const key* src, key* dst, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t strip = start % self.strips, part = start // self.strips % self.parts
    cdef Py_ssize_t _, first, last, at, column, width, outer = start // self.strips // self.parts
    cdef Keying how = self.how
    cdef key best
    for _ in range(start, stop):
        if self.offsets != NULL:
            first, last = self.offsets[part], self.offsets[part + 1]
        else:
            first = share(self.length, part, self.parts)
            last = share(self.length, part + 1, self.parts)
        column = strip * self.strip_width
        at, width = (outer * self.length + first) * self.inner, self.inner - column
        width = min(width, self.strip_width)
        if self.scans:
            if self.inner <= FEW_COLUMNS:
                scan_narrow(self, src + at, dst + at, last - first)
            elif first < last:
                scan_strip(self, src + at + column, dst + at + column, last - first, width)
        elif first == last:
            for at in range(width):
                dst[(outer * self.parts + part) * self.inner + column + at] = (<key*>self.fill)[0]
        elif self.inner == 1:
            best = best_of_line(src + at, last - first, self.size - at, how)
            dst[outer * self.parts + part] = bits_of(best, how)
        else:
            at, first = at + column, last - first
            reduce_strip(
                self, src + at, dst + (outer * self.parts + part) * self.inner + column, first,
                width,
            )
        strip += 1
        if strip == self.strips:
            strip, part = 0, part + 1
        if part == self.parts:
            part, outer = 0, outer + 1


cdef void run_task(
    const Task* self, const key* src, key* dst, Py_ssize_t outer, int threads
) noexcept nogil:
    cdef Team team
    cdef int thread
    cdef Py_ssize_t units = outer * self.parts * self.strips
    if open_team(&team, units, threads):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_range(&team, thread):
                run_units(self, src, dst, team.work[thread].start, team.work[thread].stop)
    else:
        run_units(self, src, dst, 0, units)
    close_team(&team)


cdef void run_small_slabs(
    const Slabs* self, const key* src, key* dst, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    run_slabs(self, src, dst, start, stop)


cdef void share_slabs(
    const Slabs* self, const key* src, key* dst, Py_ssize_t outer, int threads
) noexcept nogil:
    cdef Team team
    cdef int thread
    if open_team(&team, outer, threads):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_range(&team, thread):
                run_small_slabs(self, src, dst, team.work[thread].start, team.work[thread].stop)
    else:
        run_small_slabs(self, src, dst, 0, outer)
    close_team(&team)


cdef int find_extremes(
    const key[:, :, ::1] src, key[:, :, ::1] dst, Keying how, bint scans, bint reverse,
    Array offsets, Array fill,
) except -1:
    cdef Py_ssize_t outer = src.shape[0], length = src.shape[1], inner = src.shape[2]
    cdef int threads = threads_for(outer * length * inner * (STEP_BYTES if scans else sizeof(key)))
    cdef Slabs slabs = Slabs(
        how, length, inner, offsets.shape[0] - 1 if offsets.data else 1,
        <const int64_t*>offsets.data, fill.data, scans, reverse,
    )
    if are_small(&slabs, outer, sizeof(key)):
        threads = threads_for(outer * length * inner * STEP_BYTES)
        with nogil:
            share_slabs(&slabs, &src[0, 0, 0], &dst[0, 0, 0], outer, threads)
        return 0
    cdef Py_ssize_t strips = ceil_div(inner * sizeof(key), STRIP_BYTES)
    if scans and outer < threads:
        strips = max(strips, min(threads, inner * <Py_ssize_t>sizeof(key) // NARROW_BYTES))
    cdef Py_ssize_t width = (ceil_div(inner, strips) + 15) & -16
    cdef Task task = Task(
        how, outer * length * inner, length, inner, 1, ceil_div(inner, width), width,
        <const int64_t*>offsets.data,
        fill.data, scans, reverse,
    )
    cdef const key* first = &src[0, 0, 0]
    cdef key* parts
    if offsets.data != NULL:
        task.parts = offsets.shape[0] - 1
    elif not scans and outer * task.strips < 2 * threads:
        task.parts = task_count(length, threads)
    if task.parts > 1 and offsets.data == NULL:
        memory = new_bytes(outer * task.parts * inner * sizeof(key))
        parts = <key*>address(memory)
        with nogil:
            run_task(&task, first, parts, outer, threads)
        first, task.length, task.parts, threads = parts, task.parts, 1, 1
        task.size = outer * task.length * inner
    with nogil:
        run_task(&task, first, &dst[0, 0, 0], outer, threads)
    return 0


cdef object enter(const Argument* a, const key* typed):
    cdef Keying how = keying_for(<key>a[2].number, a[3].number, a[4].number)
    cdef const key[:, :, ::1] src = cube(a[0].array, typed)
    cdef key[:, :, ::1] dst = cube(a[1].array, typed)
    find_extremes(src, dst, how, a[5].number, a[6].number, a[7].array, a[8].array)


def extremes_for(const key[::1] specimen):
    return kernel(<void*>enter[key])
