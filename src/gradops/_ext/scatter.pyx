"""Scatter-add. Every destination is summed by one thread, in index order, in the wide type.

There are two ways. *Direct* keeps wide sums for a range of destinations and walks the index as
it is: best for narrow rows. *Grouped* walks the sorted index and finishes one destination at a
time: it needs no table of sums, and never visits a row that it does not change.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport uint32_t, uint64_t

from gradops._ext.bytes cimport (
    AHEAD, finish_streaming, move_bytes, prefetch, prefetch_far, rows_ahead, zero_bytes,
)
from gradops._ext.lanes cimport (
    FLOAT64, INT64, fill_wide, is_float, kind_of, lanes_zero, narrow, narrow_past_cache, number,
    wide, wide_add, widen,
)
from gradops._ext.ndarray cimport address, layout_of
from gradops._ext.parallel cimport Work, share_out
from gradops._ext.positions cimport position
from gradops._ext.tasks cimport align_to_line, ceil_div, share, task_count

import numpy as np

from gradops._ext import cache


cdef enum:
    BATCH = 512  # values that are widened at a time, and the widest strip of a grouped row
    CACHED_SUMS = 1 << 16  # as many as stay in the second-level cache
    SUMS_AHEAD = 24  # entries by which to prefetch the sums when they do not
    COLUMNS_PER_THREAD = 64  # narrower strips would have threads share lines

cdef object WIDE_DTYPE = np.dtype(np.float64)


cdef struct Scatter:
    const char* base  # NULL stands for zeros
    char* dst
    const void* index  # positions, or for the grouped way (destination, place) pairs
    bint long_index
    Py_ssize_t length, count, inner
    Py_ssize_t parts  # ranges of destinations
    Py_ssize_t strips, strip_width
    bint stream


cdef void open_scatter(Scatter* self, base, index, dst, bint stream) noexcept:
    self.base = NULL if base is None else address(base)
    self.index, self.long_index = address(index), layout_of(index).item_size == 8
    self.dst, self.length, self.stream = address(dst), layout_of(dst).shape[1], stream


cdef inline void put_sums(
    const Scatter* self, number* dst, const wide* sums, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    if self.stream:
        narrow_past_cache(<char*>dst, sums, n, kind_of(dst), ahead)
    else:
        narrow(dst, sums, n, kind_of(dst), ahead)


cdef inline void add_entries(
    wide* sums, const position* positions, const wide* terms, Py_ssize_t count, Py_ssize_t inner,
    int kind,
) noexcept nogil:
    cdef Py_ssize_t j, i
    cdef wide* row
    for j in range(count):
        row = sums + positions[j] * inner
        for i in range(inner):
            wide_add(row + i, terms[j * inner + i], kind)


cdef inline void add_entries_within(
    wide* sums, const position* positions, const wide* terms, Py_ssize_t count, Py_ssize_t inner,
    Py_ssize_t first, Py_ssize_t length, int kind,
) noexcept nogil:
    """Only the entries for ``length`` destinations from ``first``, picked without branching."""
    cdef uint32_t chosen[BATCH]
    cdef Py_ssize_t j, i, n = 0
    cdef wide* row
    for j in range(count):
        chosen[n] = j
        n += <uint64_t>(positions[j] - first) < <uint64_t>length
    for j in range(min(n, <Py_ssize_t>SUMS_AHEAD)):
        prefetch(sums + (positions[chosen[j]] - first) * inner, 0)
    for j in range(n):
        if j + SUMS_AHEAD < n:
            prefetch(sums + (positions[chosen[j + SUMS_AHEAD]] - first) * inner, 0)
        row = sums + (positions[chosen[j]] - first) * inner
        for i in range(inner):
            wide_add(row + i, terms[chosen[j] * inner + i], kind)


cdef inline void add_batch_as(
    const Scatter* self, wide* sums, const position* positions, const wide* terms,
    Py_ssize_t count, Py_ssize_t first, Py_ssize_t length, int kind,
) noexcept nogil:
    if self.length * self.inner > CACHED_SUMS or length < self.length:
        if self.inner == 1:
            add_entries_within(sums, positions, terms, count, 1, first, length, kind)
        else:
            add_entries_within(sums, positions, terms, count, self.inner, first, length, kind)
    elif self.inner == 1:
        add_entries(sums, positions, terms, count, 1, kind)
    elif self.inner == 2:
        add_entries(sums, positions, terms, count, 2, kind)
    else:
        add_entries(sums, positions, terms, count, self.inner, kind)


cdef void add_batch(
    const Scatter* self, wide* sums, const position* positions, const wide* terms,
    Py_ssize_t count, Py_ssize_t first, Py_ssize_t length, bint floating,
) noexcept nogil:
    if floating:
        add_batch_as(self, sums, positions, terms, count, first, length, FLOAT64)
    else:
        add_batch_as(self, sums, positions, terms, count, first, length, INT64)


cdef void scatter_direct(
    const Scatter* self, const number* values, wide* sums, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A unit is one part of the destinations of one outer index."""
    cdef wide memory[BATCH + 16]
    cdef wide* terms = <wide*>align_to_line(memory)
    cdef int kind = kind_of(values)
    cdef Py_ssize_t unit, outer, j, n, at, inner = self.inner, batch = BATCH // inner
    cdef Py_ssize_t i, first = 0, length = self.length
    cdef const number* following
    for unit in range(start, stop):
        outer = unit
        if self.parts > 1:
            outer, first = unit // self.parts, share(self.length, unit % self.parts, self.parts)
            length = share(self.length, unit % self.parts + 1, self.parts) - first
        at = (outer * self.length + first) * inner
        if self.base == NULL:
            fill_wide(sums, lanes_zero(), length * inner, kind)
        else:
            widen(sums, <const number*>self.base + at, length * inner, kind, AHEAD, False)
        j = 0
        while j < self.count:
            n = min(batch, self.count - j)
            if self.base != NULL and j < length and length * inner <= CACHED_SUMS:
                # Adding leaves memory idle, so the next unit's base is fetched meanwhile.
                following = <const number*>self.base + at + (length + j) * inner
                for i in range(0, n * inner * <Py_ssize_t>sizeof(number), 64):
                    prefetch_far(following, i)
            widen(terms, values + (outer * self.count + j) * inner, n * inner, kind, AHEAD, False)
            if self.long_index:
                add_batch(
                    self, sums, <const uint64_t*>self.index + j, terms, n, first, length,
                    is_float(kind),
                )
            else:
                add_batch(
                    self, sums, <const uint32_t*>self.index + j, terms, n, first, length,
                    is_float(kind),
                )
            j += n
        put_sums(self, <number*>self.dst + at, sums, length * inner, AHEAD)
    finish_streaming()


def direct(const number[:, :, ::1] values, base, positions, dst, int threads, bint stream):
    """For rows of a few elements. ``base`` may be ``dst``, or ``None`` for zeros."""
    cdef Scatter plan
    open_scatter(&plan, base, positions, dst, stream)
    plan.count, plan.inner = values.shape[1], values.shape[2]
    # Parts each read the whole index. They pay only when there are too few outer indices to share
    # out, and are needed when each thread's sums would otherwise add up to more than one table.
    plan.parts = 1
    if plan.length * plan.inner > CACHED_SUMS and values.shape[0] < threads:
        plan.parts = min(plan.length, ceil_div(threads, values.shape[0]))
    cdef Py_ssize_t task, units = values.shape[0] * plan.parts
    threads = min(threads, units)
    cdef Py_ssize_t tasks = task_count(units, threads)
    cdef Py_ssize_t table = (ceil_div(plan.length, plan.parts) * plan.inner + 15) & -8
    memory = cache.empty((threads * table + 8,), WIDE_DTYPE)
    cdef wide* sums = <wide*>align_to_line(address(memory))
    if threads == 1:
        with nogil:
            scatter_direct(&plan, &values[0, 0, 0], sums, 0, units)
        return
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        scatter_direct(
            &plan, &values[0, 0, 0], sums + threadid() * table, share(units, task, tasks),
            share(units, task + 1, tasks),
        )


cdef inline Py_ssize_t pair_field(const Scatter* self, Py_ssize_t entry, int field) noexcept nogil:
    if self.long_index:
        return (<const uint64_t*>self.index)[2 * entry + field]
    return (<const uint32_t*>self.index)[2 * entry + field]


cdef inline Py_ssize_t destination(const Scatter* self, Py_ssize_t entry) noexcept nogil:
    return pair_field(self, entry, 0)


cdef inline Py_ssize_t place(const Scatter* self, Py_ssize_t entry) noexcept nogil:
    return pair_field(self, entry, 1)


cdef Py_ssize_t entries_before(const Scatter* self, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t middle, low = 0, high = self.count
    while low < high:
        middle = (low + high) // 2
        if destination(self, middle) < row:
            low = middle + 1
        else:
            high = middle
    return low


cdef Py_ssize_t part_start(const Scatter* self, Py_ssize_t part) noexcept nogil:
    """The first destination of a part. Parts have equal work, however skewed the index."""
    if part == 0 or part == self.parts:
        return self.length if part else 0
    cdef Py_ssize_t row_cost = 0 if self.base == self.dst else 2  # an entry costs 1
    cdef Py_ssize_t work = share(self.count + row_cost * self.length, part, self.parts)
    cdef Py_ssize_t middle, low = 0, high = self.length
    while low < high:
        middle = (low + high) // 2
        if entries_before(self, middle) + row_cost * middle < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef void pass_over(
    const Scatter* self, Py_ssize_t at, Py_ssize_t rows, Py_ssize_t run, Py_ssize_t step
) noexcept nogil:
    """Carry rows that receive nothing over from the base. All are in bytes but ``rows``."""
    cdef Py_ssize_t _, ahead = AHEAD if run == step else step
    if run == step:
        rows, run = 1, rows * run
    for _ in range(rows):
        if self.base == NULL:
            zero_bytes(self.dst + at, run, self.stream)
        else:
            move_bytes(self.dst + at, self.base + at, run, ahead, ahead, self.stream)
        at += step


cdef void scatter_strip(
    const Scatter* shared, const number* values, Py_ssize_t at, Py_ssize_t width, Py_ssize_t row,
    Py_ssize_t last_row, Py_ssize_t entry, Py_ssize_t last_entry,
) noexcept nogil:
    """``values`` and ``at`` are the strip's start in row 0 of the values and of the result."""
    cdef Scatter self = shared[0]
    cdef wide memory[BATCH + 8]
    cdef wide* sums = <wide*>align_to_line(memory)
    cdef int kind = kind_of(values)
    cdef Py_ssize_t size = sizeof(number), step = self.inner * size, run = width * size
    cdef Py_ssize_t target, later, ahead = rows_ahead(run), row_ahead = AHEAD
    cdef bint in_place = self.base == self.dst
    if run < step:
        row_ahead = step
    while entry < last_entry:
        target = destination(&self, entry)
        if in_place:
            row_ahead = (destination(&self, min(entry + ahead, self.count - 1)) - target) * step
        elif row < target:
            pass_over(&self, at * size + row * step, target - row, run, step)
        if self.base == NULL:
            fill_wide(sums, lanes_zero(), width, kind)
        else:
            widen(sums, self.base + at * size + target * step, width, kind, row_ahead, False)
        while entry < last_entry and destination(&self, entry) == target:
            later = place(&self, min(entry + ahead, self.count - 1)) - place(&self, entry)
            widen(sums, values + place(&self, entry) * self.inner, width, kind, later * step, True)
            entry += 1
        put_sums(&self, <number*>(self.dst + at * size + target * step), sums, width, row_ahead)
        row = target + 1
    if row < last_row and not in_place:
        pass_over(&self, at * size + row * step, last_row - row, run, step)


cdef void scatter_grouped(
    const Scatter* self, const number* values, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A unit is one part of the destinations of one strip of one outer index."""
    cdef Py_ssize_t unit, strip, outer, column, row = 0, last_row = self.length
    cdef Py_ssize_t entry = 0, last_entry = self.count
    for unit in range(start, stop):
        strip = unit
        if self.parts > 1:
            strip = unit // self.parts
            row = part_start(self, unit % self.parts)
            last_row = part_start(self, unit % self.parts + 1)
            entry, last_entry = entries_before(self, row), entries_before(self, last_row)
        outer, column = strip, 0
        if self.strips > 1:
            outer, column = strip // self.strips, strip % self.strips * self.strip_width
        scatter_strip(
            self, values + outer * self.count * self.inner + column,
            outer * self.length * self.inner + column, min(self.strip_width, self.inner - column),
            row, last_row, entry, last_entry,
        )


def grouped(const number[:, :, ::1] values, base, pairs, dst, int threads, bint stream):
    """For any rows, given the sorted index. ``base`` may be ``dst``, or ``None`` for zeros."""
    cdef Scatter plan
    open_scatter(&plan, base, pairs, dst, stream)
    plan.count, plan.inner = values.shape[1], values.shape[2]
    plan.strips = ceil_div(plan.inner, BATCH)
    # If one destination has most of the entries, only its columns can be shared out.
    cdef Py_ssize_t median = destination(&plan, plan.count // 2)
    if 2 * (entries_before(&plan, median + 1) - entries_before(&plan, median)) > plan.count:
        plan.strips = max(plan.strips, min(threads, plan.inner // COLUMNS_PER_THREAD))
    plan.strip_width = (ceil_div(plan.inner, plan.strips) + 15) & -16
    plan.strips = ceil_div(plan.inner, plan.strip_width)
    cdef Py_ssize_t strips = values.shape[0] * plan.strips
    plan.parts = ceil_div(task_count(strips * plan.length, threads), strips)
    share_out(<Work>scatter_grouped[number], &plan, &values[0, 0, 0], strips * plan.parts, threads)
