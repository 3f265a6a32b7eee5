"""Counting a mask, compressing an array by it, and the inverse."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t

from gradops._ext.bytes cimport AHEAD, address, finish_streaming, move_bytes
from gradops._ext.selection cimport (
    COUNTED_BLOCK, Selection, Walk, compress_items, count_true, open_selection, spread_items,
    start_walk,
)
from gradops._ext.tasks cimport align_to_line, ceil_div, share, task_count

import numpy as np


cdef enum:
    STAGE_BYTES = 4096  # what is spread in cache before it is streamed out


cdef void count_blocks(
    const uint8_t* mask, Py_ssize_t length, int64_t* counts, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t block
    for block in range(start, stop):
        counts[block + 1] = count_true(
            mask + block * COUNTED_BLOCK,
            min(length - block * COUNTED_BLOCK, <Py_ssize_t>COUNTED_BLOCK),
        )


def count(mask, int threads):
    """The table of the true bytes before each block of a packed mask, and their number in all."""
    cdef const uint8_t* flags = <const uint8_t*>address(mask)
    cdef Py_ssize_t block, task, length = mask.size, blocks = ceil_div(length, COUNTED_BLOCK)
    cdef Py_ssize_t tasks = task_count(blocks, threads)
    table = np.empty(blocks + 1, np.int64)
    cdef int64_t[::1] counts = table
    with nogil:
        for task in prange(tasks, num_threads=threads, schedule="dynamic"):
            count_blocks(
                flags, length, &counts[0], share(blocks, task, tasks),
                share(blocks, task + 1, tasks),
            )
        counts[0] = 0
        for block in range(blocks):
            counts[block + 1] += counts[block]
    return table, counts[blocks]


cdef void compress_range(
    const Selection* selection, const char* x, Py_ssize_t start, Py_ssize_t stop, bint stream
) noexcept nogil:
    cdef Walk walk
    start_walk(selection, &walk, start)
    compress_items(selection, &walk, x, stop - start, stream)
    finish_streaming()


cdef void spread_range(
    const Selection* selection, char* dst, Py_ssize_t start, Py_ssize_t stop, bint stream
) noexcept nogil:
    cdef char memory[STAGE_BYTES + 64]
    cdef char* stage = <char*>align_to_line(memory)
    cdef Py_ssize_t n, size = selection.item_size
    cdef bint staged = stream and selection.mask_varies
    cdef Walk walk
    start_walk(selection, &walk, start)
    dst += start * size
    while walk.position < stop:
        n = stop - walk.position
        if staged:  # up to a boundary in dst, so that only the first and last lines are partial
            n = min(n, ceil_div(STAGE_BYTES - <size_t>dst % STAGE_BYTES, size))
        spread_items(selection, &walk, stage if staged else dst, n, stream and not staged)
        if staged:
            move_bytes(dst, stage, n * size, 0, AHEAD, True)
        dst += n * size
    finish_streaming()


def compress(x, counted, dense, int threads, bint stream):
    """Write as many of the selected items of ``x`` as ``dense`` holds."""
    cdef Selection selection
    open_selection(&selection, counted, x.shape, dense)
    cdef const char* src = address(x)
    cdef Py_ssize_t total = selection.rows.size * selection.width
    cdef Py_ssize_t task, tasks = task_count(total, threads)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        compress_range(
            &selection, src, share(total, task, tasks), share(total, task + 1, tasks), stream
        )


def spread(dense, counted, full, int threads, bint stream):
    """Write ``dense`` to the selected items of ``full``, and zero the others."""
    cdef Selection selection
    open_selection(&selection, counted, full.shape, dense)
    cdef char* dst = address(full)
    cdef Py_ssize_t total = selection.rows.size * selection.width
    cdef Py_ssize_t task, tasks = task_count(total, threads)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        spread_range(
            &selection, dst, share(total, task, tasks), share(total, task + 1, tasks), stream
        )
