"""A stable sort of an index by destination, in time and memory that grow with the index alone."""

from cython.parallel cimport prange

from gradops._ext.bytes cimport prefetch
from gradops._ext.positions cimport position
from gradops._ext.tasks cimport ceil_div, share

import numpy as np

from gradops._ext import cache


cdef enum:
    # A pass appends to one stream a digit value; their lines must stay in the second-level cache.
    MOST_DIGIT_BITS = 11


cdef void count_digits(
    const position* keys, Py_ssize_t step, Py_ssize_t start, Py_ssize_t stop, int shift,
    position mask, Py_ssize_t* counts,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>mask + 1):
        counts[i] = 0
    for i in range(start, stop):
        counts[keys[i * step] >> shift & mask] += 1


cdef void deal(
    const position* keys, Py_ssize_t step, Py_ssize_t start, Py_ssize_t stop, int shift,
    position mask, Py_ssize_t* places, position* pairs,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef position key
    cdef position* pair
    for i in range(start, stop):
        key = keys[i * step]
        pair = pairs + 2 * places[key >> shift & mask]
        places[key >> shift & mask] += 1
        prefetch(pair, 64)
        pair[0] = key
        pair[1] = <position>i if step == 1 else keys[2 * i + 1]


def sort(const position[::1] positions, dtype, length, int threads):
    """Rows of (destination, place in the index), by a least-significant-digit radix sort."""
    cdef Py_ssize_t n = positions.shape[0], task, digit, total
    cdef int key_bits = max(1, (length - 1).bit_length())
    cdef int passes = ceil_div(key_bits, min(MOST_DIGIT_BITS, max(4, (<object>n).bit_length())))
    cdef int shift, done, bits = ceil_div(key_bits, passes)
    cdef position mask = (1 << bits) - 1
    cdef Py_ssize_t[:, ::1] places = np.empty((threads, mask + 1), np.intp)
    buffers = [cache.empty((n, 2), dtype) for _ in range(min(passes, 2))]
    cdef position[:, ::1] pairs
    cdef const position* keys = &positions[0]
    cdef Py_ssize_t step = 1
    for done in range(passes):
        pairs, shift = buffers[done % 2], done * bits
        with nogil:
            for task in prange(threads, num_threads=threads, schedule="static"):
                count_digits(
                    keys, step, share(n, task, threads), share(n, task + 1, threads), shift, mask,
                    &places[task, 0],
                )
            total = 0
            for digit in range(<Py_ssize_t>mask + 1):
                for task in range(threads):
                    places[task, digit], total = total, total + places[task, digit]
            for task in prange(threads, num_threads=threads, schedule="static"):
                deal(
                    keys, step, share(n, task, threads), share(n, task + 1, threads), shift, mask,
                    &places[task, 0], &pairs[0, 0],
                )
        keys, step = &pairs[0, 0], 2
    return buffers[(passes - 1) % 2]
