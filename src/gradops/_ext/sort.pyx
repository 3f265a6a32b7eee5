"""Stable orderings of an index by destination, in time and memory that grow with it alone."""

from cython.parallel cimport prange
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from gradops._ext.bytes cimport finish_streaming, move_bytes, prefetch
from gradops._ext.ndarray cimport address
from gradops._ext.positions cimport position
from gradops._ext.tasks cimport ceil_div, share
from gradops._ext.tiles cimport move_item

import numpy as np

from gradops._ext import cache


cdef enum:
    # A pass appends to one stream a digit value; their lines must stay in the second-level cache.
    MOST_DIGIT_BITS = 11
    # Entries wait in a bucket's *tray* until this many can go to memory as whole lines.
    TRAY = 64

cdef object BYTE = np.dtype(np.uint8)


cdef void count_digits(
    const position* keys, Py_ssize_t step, Py_ssize_t start, Py_ssize_t stop, int shift,
    position mask, Py_ssize_t* counts,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>mask + 1):
        counts[i] = 0
    for i in range(start, stop):
        counts[keys[i * step] >> shift & mask] += 1


cdef void find_places(
    const position* keys, Py_ssize_t step, Py_ssize_t n, int shift, position mask,
    Py_ssize_t* places, int threads,
) noexcept nogil:
    """A row for each thread: where its first key with each digit goes."""
    cdef Py_ssize_t task, digit, digits = <Py_ssize_t>mask + 1, total = 0
    for task in prange(threads, num_threads=threads, schedule="static"):
        count_digits(
            keys, step, share(n, task, threads), share(n, task + 1, threads), shift, mask,
            places + task * digits,
        )
    for digit in range(digits):
        for task in range(threads):
            places[task * digits + digit], total = total, total + places[task * digits + digit]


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
    cdef Py_ssize_t n = positions.shape[0], task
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
            find_places(keys, step, n, shift, mask, &places[0, 0], threads)
            for task in prange(threads, num_threads=threads, schedule="static"):
                deal(
                    keys, step, share(n, task, threads), share(n, task + 1, threads), shift, mask,
                    &places[task, 0], &pairs[0, 0],
                )
        keys, step = &pairs[0, 0], 2
    return buffers[(passes - 1) % 2]


cdef struct Buckets:
    const char* values
    Py_ssize_t size, digits
    int bits
    char* dealt_keys
    char* dealt_values
    Py_ssize_t* places  # a row of first places for each thread, then a row of next ones for each
    char* trays  # for each thread and bucket


cdef inline Py_ssize_t tray_bytes(Py_ssize_t key_size, Py_ssize_t size) noexcept nogil:
    return TRAY * (key_size + size)


cdef void empty_tray(
    const Buckets* to, const char* tray, Py_ssize_t key_size, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """What it holds for the places before ``stop``, but not before ``first``."""
    cdef Py_ssize_t start = max(first, (stop - 1) & -TRAY), slot = start & (TRAY - 1)
    move_bytes(
        to.dealt_keys + start * key_size, tray + slot * key_size, (stop - start) * key_size, 0, 0,
        True,
    )
    move_bytes(
        to.dealt_values + start * to.size, tray + TRAY * key_size + slot * to.size,
        (stop - start) * to.size, 0, 0, True,
    )


cdef inline void deal_rows_of(
    const Buckets* to, const position* keys, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* places,
    const Py_ssize_t* firsts, char* trays, Py_ssize_t size, bint fixed,
) noexcept nogil:
    cdef const char* values = to.values
    cdef int bits = to.bits
    cdef position key, within = (<position>1 << bits) - 1
    cdef Py_ssize_t i, digit, slot
    cdef char* tray
    for i in range(start, stop):
        key = keys[i]
        digit = key >> bits
        tray, slot = trays + digit * tray_bytes(sizeof(key), size), places[digit] & (TRAY - 1)
        places[digit] += 1
        (<position*>tray)[slot] = key & within
        move_item(tray + TRAY * sizeof(key) + slot * size, values + i * size, size, fixed)
        if slot == TRAY - 1:
            empty_tray(to, tray, sizeof(key), firsts[digit], places[digit])
    for digit in range(to.digits):
        if places[digit] & (TRAY - 1) and places[digit] > firsts[digit]:
            tray = trays + digit * tray_bytes(sizeof(key), size)
            empty_tray(to, tray, sizeof(key), firsts[digit], places[digit])
    finish_streaming()


cdef void deal_rows(
    const Buckets* to, const position* keys, Py_ssize_t n, int threads
) noexcept nogil:
    cdef Py_ssize_t task, start, stop
    cdef Py_ssize_t* firsts
    cdef Py_ssize_t* places
    cdef char* trays
    find_places(keys, 1, n, to.bits, <position>(to.digits - 1), to.places, threads)
    for task in prange(threads, num_threads=threads, schedule="static"):
        start, stop = share(n, task, threads), share(n, task + 1, threads)
        firsts = to.places + task * to.digits
        places = firsts + threads * to.digits
        memcpy(places, firsts, to.digits * sizeof(Py_ssize_t))
        trays = to.trays + task * to.digits * tray_bytes(sizeof(position), to.size)
        if to.size == 4:
            deal_rows_of(to, keys, start, stop, places, firsts, trays, 4, True)
        elif to.size == 8:
            deal_rows_of(to, keys, start, stop, places, firsts, trays, 8, True)
        elif to.size == 2:
            deal_rows_of(to, keys, start, stop, places, firsts, trays, 2, True)
        elif to.size == 1:
            deal_rows_of(to, keys, start, stop, places, firsts, trays, 1, True)
        else:
            deal_rows_of(to, keys, start, stop, places, firsts, trays, to.size, False)


cdef tuple partition(
    positions, const char* values, Py_ssize_t size, Py_ssize_t length, int bits, int threads
):
    """Deal positions, and their ``values`` of ``size`` bytes (or NULL), into buckets of 2^bits.

    Returns the bounds of the buckets, the positions within them, and the values. It is stable.
    """
    cdef Py_ssize_t n = len(positions), buckets = ((length - 1) >> bits) + 1
    cdef Py_ssize_t digits = 1 << (<object>(buckets - 1)).bit_length()
    size = 0 if values == NULL else size
    dealt_keys, dealt_values = cache.empty((n,), positions.dtype), cache.empty((n, size), BYTE)
    places = np.empty((2 * threads, digits), np.intp)
    trays = cache.empty((threads, digits, tray_bytes(positions.itemsize, size)), BYTE)
    cdef Buckets to = Buckets(
        values, size, digits, bits, address(dealt_keys), address(dealt_values),
        <Py_ssize_t*>address(places), address(trays),
    )
    cdef const void* keys = address(positions)
    cdef bint are_long = positions.itemsize == 8
    with nogil:
        if are_long:
            deal_rows(&to, <const uint64_t*>keys, n, threads)
        else:
            deal_rows(&to, <const uint32_t*>keys, n, threads)
    return np.append(places[0, :buckets], n), dealt_keys, dealt_values
