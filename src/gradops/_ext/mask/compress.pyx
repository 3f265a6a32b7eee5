"""Counting a mask, compressing an array by it, and the inverse.

A table of counts tells a thread where its part of the mask starts in the selection. From there, up
to 64 items at a time move by the bits of a word.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t

from gradops._ext.common.array cimport Argument, Array, address, bytes_of, kernel, size_of, vector
from gradops._ext.common.cache cimport new_array
from gradops._ext.common.grid cimport align_to_line, ceil_div
from gradops._ext.common.team cimport Team, claim_range, close_team, open_team, threads_for
from gradops._ext.mask.selection cimport (
    COUNTED_BLOCK, STAGE_SLACK, Selection, Walk, compress_items, count_true, open_selection,
    spread_items, start_walk,
)
from gradops._ext.simd.bytes cimport AHEAD, move_bytes


cdef enum:
    # Items go by way of a stage in cache, where whole vectors may run over their end, and from
    # which whole lines can be streamed.
    STAGE_BYTES = 2048


cdef void count_blocks(
    const uint8_t* mask, Py_ssize_t length, int64_t* counts, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t block, first
    for block in range(start, stop):
        first = block * COUNTED_BLOCK
        counts[block + 1] = count_true(mask + first, min(length - first, <Py_ssize_t>COUNTED_BLOCK))


cdef int64_t count(const uint8_t[::1] mask, int64_t[::1] counts) noexcept:
    """Lists the true bytes before each block, and returns their number in all."""
    cdef Team team
    cdef Py_ssize_t block, length = mask.shape[0], blocks = ceil_div(length, COUNTED_BLOCK)
    cdef int thread, threads = threads_for(length)
    with nogil:
        if open_team(&team, blocks, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    count_blocks(
                        &mask[0], length, &counts[0],
                        team.work[thread].start, team.work[thread].stop
                    )
        else:
            count_blocks(&mask[0], length, &counts[0], 0, blocks)
        close_team(&team)
    counts[0] = 0
    for block in range(blocks):
        counts[block + 1] += counts[block]
    return counts[blocks]


cdef inline bint is_staged(const Selection* self) noexcept nogil:
    """Long rows that are all selected, or not at all, are moved as they are."""
    return self.mask_varies or self.width * self.item_size < STAGE_BYTES


cdef void compress_range(
    const Selection* self, char* x, Py_ssize_t start, Py_ssize_t stop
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


cdef void move_selection(
    Array mask, const int64_t[::1] counts, Array x, Array dense, bint spreads, bint stream
) noexcept:
    """Write as many of the selected items of ``x`` as ``dense`` holds. Or if it ``spreads``, write
    ``dense`` to them, and zero the others."""
    cdef Selection plan
    cdef Team team
    open_selection(&plan, mask, counts, x, dense)
    plan.stream = stream
    cdef Py_ssize_t items = size_of(mask)
    cdef int thread, threads = threads_for(<double>items * (plan.item_size + 1) + bytes_of(dense))
    move_range = spread_range if spreads else compress_range
    with nogil:
        if open_team(&team, items, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_range(&team, thread):
                    move_range(&plan, x.data, team.work[thread].start, team.work[thread].stop)
        else:
            move_range(&plan, x.data, 0, items)
        close_team(&team)


cdef object enter_count(const Argument* a, const uint8_t* typed):
    return count(vector(a[0].array, typed), vector(a[1].array, <int64_t*>NULL)) * a[2].number


cdef object enter_move(const Argument* a, const void* typed):
    cdef const int64_t[::1] counts = vector(a[1].array, <int64_t*>NULL)
    move_selection(a[0].array, counts, a[2].array, a[3].array, a[4].number, a[5].number)


cdef object enter_compress_all(const Argument* a, const void* typed):
    """Into a new array of a given length and dtype. From a given size on, it is streamed."""
    cdef Py_ssize_t length = <object>a[3].value
    selected = new_array(1, &length, <object>a[4].value)
    cdef Array dense = Array(address(selected), 1, &length, NULL, a[2].array.item_size, 0)
    cdef const int64_t[::1] counts = vector(a[1].array, <int64_t*>NULL)
    if length:
        move_selection(a[0].array, counts, a[2].array, dense, False, bytes_of(dense) >= a[5].number)
    return selected


COUNT, MOVE = kernel(<void*>enter_count), kernel(<void*>enter_move)
COMPRESS_ALL = kernel(<void*>enter_compress_all)
