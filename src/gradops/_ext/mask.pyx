"""Counting a mask, compressing an array by it, and the inverse."""

from libc.stdint cimport int64_t, uint8_t

from gradops._ext.bytes cimport AHEAD, move_bytes
from gradops._ext.cache cimport new_vector
from gradops._ext.ndarray cimport address, bytes_of
from gradops._ext.parallel cimport Work, share_out, threads_for
from gradops._ext.selection cimport (
    COUNTED_BLOCK, STAGE_SLACK, Selection, Walk, compress_items, count_true, open_selection,
    spread_items, start_walk,
)
from gradops._ext.tasks cimport align_to_line, ceil_div

import numpy as np


cdef enum:
    # Items go by way of a stage in cache, where whole vectors may run over their end, and from
    # which whole lines can be streamed.
    STAGE_BYTES = 2048

cdef object INT64_DTYPE = np.dtype(np.int64)


cdef struct Count:
    Py_ssize_t length
    int64_t* counts


cdef void count_blocks(
    const Count* self, const uint8_t* mask, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t block
    for block in range(start, stop):
        self.counts[block + 1] = count_true(
            mask + block * COUNTED_BLOCK,
            min(self.length - block * COUNTED_BLOCK, <Py_ssize_t>COUNTED_BLOCK),
        )


def count(mask):
    """The table of the true bytes before each block of a packed mask, and their number in all."""
    cdef Py_ssize_t block, length = bytes_of(mask), blocks = ceil_div(length, COUNTED_BLOCK)
    table = new_vector(blocks + 1, INT64_DTYPE)
    cdef Count plan = Count(length, <int64_t*>address(table))
    share_out(<Work>count_blocks, &plan, address(mask), blocks, threads_for(length))
    plan.counts[0] = 0
    for block in range(blocks):
        plan.counts[block + 1] += plan.counts[block]
    return table, plan.counts[blocks]


cdef inline bint is_staged(const Selection* self) noexcept nogil:
    """Long rows that are all selected, or not at all, are moved as they are."""
    return self.mask_varies or self.width * self.item_size < STAGE_BYTES


cdef void compress_range(
    const Selection* self, const char* x, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef char memory[2 * STAGE_BYTES + STAGE_SLACK + 64]
    cdef char* stage = <char*>align_to_line(memory)
    cdef char* end = stage
    cdef Py_ssize_t n, kept, items = STAGE_BYTES // self.item_size
    cdef Walk walk
    start_walk(self, &walk, start)
    cdef char* dst = self.dense + walk.rank * self.item_size
    cdef bint staged = is_staged(self)
    while walk.position < stop and walk.rank < self.dense_length:
        n = min(stop - walk.position, items) if staged else stop - walk.position
        end = compress_items(self, &walk, x, end if staged else dst, n, self.stream and not staged)
        if staged and end - stage >= STAGE_BYTES:  # up to a line of dst: a partial one is slow
            kept = <size_t>(dst + (end - stage)) & 63
            move_bytes(dst, stage, end - stage - kept, 0, AHEAD, self.stream)
            dst += end - stage - kept
            move_bytes(stage, end - kept, kept, 0, 0, False)
            end = stage + kept
    if staged:
        move_bytes(dst, stage, end - stage, 0, 0, self.stream)


cdef void spread_range(
    const Selection* self, char* dst, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef char memory[STAGE_BYTES + STAGE_SLACK + 64]
    cdef char* stage = <char*>align_to_line(memory)
    cdef Py_ssize_t n, size = self.item_size
    cdef bint staged = is_staged(self)
    cdef Walk walk
    start_walk(self, &walk, start)
    dst += start * size
    while walk.position < stop:
        n = stop - walk.position
        if staged:  # up to a boundary in dst, so that only the first and last lines are partial
            n = min(n, ceil_div(STAGE_BYTES - <size_t>dst % STAGE_BYTES, size))
        spread_items(self, &walk, stage if staged else dst, n, self.stream and not staged)
        if staged:
            move_bytes(dst, stage, n * size, 0, AHEAD, self.stream)
        dst += n * size


cdef int move_all(Work work, full, counted, dense, bint stream) except -1:
    cdef Selection selection
    open_selection(&selection, counted, full.shape, dense)
    selection.stream = stream
    cdef Py_ssize_t items = selection.rows.size * selection.width
    cdef int threads = threads_for(<double>items * (selection.item_size + 1) + bytes_of(dense))
    share_out(work, &selection, address(full), items, threads)
    return 0


def compress(x, counted, dense, bint stream):
    """Write as many of the selected items of ``x`` as ``dense`` holds."""
    move_all(<Work>compress_range, x, counted, dense, stream)


def spread(dense, counted, full, bint stream):
    """Write ``dense`` to the selected items of ``full``, and zero the others."""
    move_all(<Work>spread_range, full, counted, dense, stream)
