"""Stable orderings of an index by destination, in time and memory that grow with it alone."""

from cython.parallel cimport prange
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from gradops._ext.common.array cimport Argument, Array, address, bytes_of, kernel, size_of
from gradops._ext.common.cache cimport new_bytes
from gradops._ext.common.grid cimport ceil_div, share
from gradops._ext.common.team cimport Team, claim_task, close_team, open_team, threads_for
from gradops._ext.copy.tile_copy cimport move_item
from gradops._ext.index.positions cimport ascends, position
from gradops._ext.simd.bytes cimport finish_streaming, move_bytes, prefetch


cdef enum:
    # A pass appends to one stream a digit value; their lines must stay in the second-level cache.
    MOST_DIGIT_BITS = 11
    # Entries wait in a bucket's *tray* until this many can go to memory as whole lines.
    TRAY = 64


# One pass deals keys by one digit. Each task takes an equal share of them.
cdef struct Pass:
    const void* keys
    bint are_long
    Py_ssize_t count
    Py_ssize_t step  # 1 for positions, 2 for pairs
    int shift
    Py_ssize_t digits  # a power of two
    Py_ssize_t tasks
    Py_ssize_t* places  # a row for each task: where its first key with each digit goes
    char* dealt_keys
    # The rest is for buckets alone.
    const char* values
    Py_ssize_t size
    char* dealt_values
    char* trays  # for each task and bucket


cdef inline void count_digits_of(
    const Pass* self, const position* keys, Py_ssize_t task
) noexcept nogil:
    cdef Py_ssize_t* counts = self.places + task * self.digits
    cdef Py_ssize_t i, step = self.step, mask = self.digits - 1
    cdef int shift = self.shift
    for i in range(self.digits):
        counts[i] = 0
    for i in range(share(self.count, task, self.tasks), share(self.count, task + 1, self.tasks)):
        counts[keys[i * step] >> shift & mask] += 1


cdef void count_digits(const Pass* self, Py_ssize_t task) noexcept nogil:
    if self.are_long:
        count_digits_of(self, <const uint64_t*>self.keys, task)
    else:
        count_digits_of(self, <const uint32_t*>self.keys, task)


ctypedef void (*Phase)(const Pass*, Py_ssize_t task) noexcept nogil


cdef void run_phase(const Pass* self, Phase phase) noexcept nogil:
    cdef Team team
    cdef int thread
    cdef Py_ssize_t task
    if open_team(&team, self.tasks, self.tasks):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_task(&team, thread):
                phase(self, team.work[thread].start)
    else:
        for task in range(self.tasks):
            phase(self, task)
    close_team(&team)


cdef void run_pass(const Pass* self, Phase deal) noexcept:
    cdef Py_ssize_t task, digit, total = 0
    cdef Py_ssize_t* place
    with nogil:
        run_phase(self, count_digits)
        for digit in range(self.digits):
            for task in range(self.tasks):
                place = self.places + task * self.digits + digit
                place[0], total = total, total + place[0]
        run_phase(self, deal)


cdef void open_pass(Pass* self, Array positions, int threads) noexcept:
    self.keys, self.count, self.step = positions.data, size_of(positions), 1
    self.are_long, self.tasks = positions.item_size == 8, threads


cdef inline void deal_pairs_of(
    const Pass* self, const position* keys, Py_ssize_t task
) noexcept nogil:
    cdef Py_ssize_t* places = self.places + task * self.digits
    cdef Py_ssize_t i, step = self.step, mask = self.digits - 1
    cdef int shift = self.shift
    cdef position key
    cdef position* pairs = <position*>self.dealt_keys
    cdef position* pair
    for i in range(share(self.count, task, self.tasks), share(self.count, task + 1, self.tasks)):
        key = keys[i * step]
        pair = pairs + 2 * places[key >> shift & mask]
        places[key >> shift & mask] += 1
        prefetch(pair, 64)
        pair[0] = key
        pair[1] = <position>i if step == 1 else keys[2 * i + 1]


cdef void deal_pairs(const Pass* self, Py_ssize_t task) noexcept nogil:
    if self.are_long:
        deal_pairs_of(self, <const uint64_t*>self.keys, task)
    else:
        deal_pairs_of(self, <const uint32_t*>self.keys, task)


cdef void number_keys(const Pass* self, Py_ssize_t task) noexcept nogil:
    cdef const uint32_t* keys = <const uint32_t*>self.keys
    cdef uint32_t* pairs = <uint32_t*>self.dealt_keys
    cdef Py_ssize_t i
    for i in range(share(self.count, task, self.tasks), share(self.count, task + 1, self.tasks)):
        pairs[2 * i], pairs[2 * i + 1] = keys[i], i


cdef object sort(Array positions, length):
    """Pairs of destination and place in the index, by a least-significant-digit radix sort."""
    cdef Pass plan
    open_pass(&plan, positions, threads_for(8 * bytes_of(positions)))
    cdef int key_bits = max(1, (length - 1).bit_length())
    cdef int most_bits = min(MOST_DIGIT_BITS, max(4, (<object>plan.count).bit_length()))
    cdef int done, passes = ceil_div(key_bits, most_bits), bits = ceil_div(key_bits, passes)
    if not plan.are_long and ascends(<const uint32_t*>plan.keys, plan.count):
        pairs = new_bytes(2 * bytes_of(positions))
        plan.dealt_keys = address(pairs)
        with nogil:
            run_phase(&plan, number_keys)
        return pairs
    places = new_bytes(plan.tasks * sizeof(Py_ssize_t) << bits)
    plan.digits, plan.places = 1 << bits, <Py_ssize_t*>address(places)
    buffers = [new_bytes(2 * bytes_of(positions)) for _ in range(min(passes, 2))]
    for done in range(passes):
        plan.shift, plan.dealt_keys = done * bits, address(buffers[done % 2])
        run_pass(&plan, deal_pairs)
        plan.keys, plan.step = plan.dealt_keys, 2
    return buffers[(passes - 1) % 2]


cdef inline Py_ssize_t tray_bytes(Py_ssize_t key_size, Py_ssize_t size) noexcept nogil:
    return TRAY * (key_size + size)


cdef void empty_tray(
    const Pass* to, const char* tray, Py_ssize_t key_size, Py_ssize_t first, Py_ssize_t stop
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


cdef inline void deal_rows_as(
    const Pass* to, const position* keys, Py_ssize_t task, Py_ssize_t size, bint fixed
) noexcept nogil:
    cdef const char* values = to.values
    cdef int bits = to.shift
    cdef position key, within = (<position>1 << bits) - 1
    cdef Py_ssize_t i, digit, slot
    cdef const Py_ssize_t* firsts = to.places + task * to.digits
    cdef Py_ssize_t* places = to.places + (to.tasks + task) * to.digits
    cdef char* trays = to.trays + task * to.digits * tray_bytes(sizeof(key), size)
    cdef char* tray
    memcpy(places, firsts, to.digits * sizeof(Py_ssize_t))
    for i in range(share(to.count, task, to.tasks), share(to.count, task + 1, to.tasks)):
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


cdef inline void deal_rows_of(const Pass* to, const position* keys, Py_ssize_t task) noexcept nogil:
    if to.size == 4:
        deal_rows_as(to, keys, task, 4, True)
    elif to.size == 8:
        deal_rows_as(to, keys, task, 8, True)
    elif to.size == 2:
        deal_rows_as(to, keys, task, 2, True)
    elif to.size == 1:
        deal_rows_as(to, keys, task, 1, True)
    else:
        deal_rows_as(to, keys, task, to.size, False)


cdef void deal_rows(const Pass* self, Py_ssize_t task) noexcept nogil:
    if self.are_long:
        deal_rows_of(self, <const uint64_t*>self.keys, task)
    else:
        deal_rows_of(self, <const uint32_t*>self.keys, task)


cdef tuple partition(
    Array positions, const char* values, Py_ssize_t size, Py_ssize_t length, int bits, int threads
):
    """Deal positions, and their ``values`` of ``size`` bytes (or NULL), into buckets of 2^bits.

    Returns the bounds of the buckets, the positions within them, and the values. It is stable.
    """
    cdef Pass plan
    open_pass(&plan, positions, threads)
    cdef Py_ssize_t buckets = ((length - 1) >> bits) + 1
    plan.shift, plan.digits = bits, 1 << (<object>(buckets - 1)).bit_length()
    plan.values, plan.size = values, 0 if values == NULL else size
    dealt_keys = new_bytes(bytes_of(positions))
    dealt_values = new_bytes(plan.count * plan.size)
    places = new_bytes(2 * threads * plan.digits * sizeof(Py_ssize_t))  # the first, then the next
    trays = new_bytes(threads * plan.digits * tray_bytes(positions.item_size, plan.size))
    plan.dealt_keys, plan.dealt_values = address(dealt_keys), address(dealt_values)
    plan.places, plan.trays = <Py_ssize_t*>address(places), address(trays)
    run_pass(&plan, deal_rows)
    plan.places[buckets] = plan.count
    return places, dealt_keys, dealt_values


cdef object enter_sort(const Argument* a, const void* typed):
    return sort(a[0].array, a[1].number)


SORT = kernel(<void*>enter_sort)
