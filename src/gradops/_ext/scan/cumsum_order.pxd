"""The one order of additions of a cumulative sum. It depends only on the position in the line.

A *group* of 8 is scanned Sklansky's way. The carry c1 chains 16 groups, c2 chains 16 of those
(a block), c3 chains 32 blocks, and c4 chains without limit. An output is
``c4 + (c3 + (c2 + (c1 + local)))``. Carries start at -0.0, and each total is the last prefix of
what it covers, never a separate sum: that keeps the result monotone.
"""

from gradops._ext.scan.partition cimport BLOCK
from gradops._ext.simd.bytes cimport prefetch_far
from gradops._ext.simd.vec8 cimport (
    INT64, is_float, item_size, store_wide, vec8, vec8_accumulate, vec8_add, vec8_group_totals,
    vec8_identity, vec8_last, vec8_load, vec8_prefix, vec8_splat, vec8_store, vec8_uniform,
    vec8_zero, wide, wide_add, wide_kind,
)


cdef enum:
    C1_ROWS = 128
    C3_ROWS = 32 * BLOCK

# What a vector holds: 8 rows of the only column, in either direction, or one row of 4 or 8 columns.
cdef enum Shape:
    FORWARD_ROWS
    BACKWARD_ROWS
    FOUR_COLUMNS
    EIGHT_COLUMNS

cdef struct Carries:
    vec8 c1, c2, c3, c4
    int levels  # those above hold only the identity

cdef struct SavedCarries:
    wide c1[8]
    wide c2[8]
    wide c3[8]
    wide c4[8]

# Only whole vectors are read and written, so both run over the end of a line that is ragged.
cdef struct Track:
    const char* src
    char* dst  # NULL if only the carries are wanted
    Py_ssize_t src_step, dst_step  # bytes from row to row
    Py_ssize_t ahead  # bytes by which to prefetch
    bint widens  # integers to 64 bits


cdef inline int width_of(Shape shape) noexcept nogil:
    return 4 if shape == FOUR_COLUMNS else 8


cdef inline Carries fresh_carries(int kind) noexcept nogil:
    cdef vec8 identity = vec8_identity(kind)
    return Carries(identity, identity, identity, identity, 4)


cdef inline Carries load_carries(const SavedCarries* saved, int n, int kind) noexcept nogil:
    kind = wide_kind(kind)
    return Carries(
        vec8_load(saved.c1, n, kind), vec8_load(saved.c2, n, kind),
        vec8_load(saved.c3, n, kind), vec8_load(saved.c4, n, kind), 4,
    )


cdef inline void save_carries(SavedCarries* saved, Carries c, int n, int kind) noexcept nogil:
    kind = wide_kind(kind)
    vec8_store(saved.c1, c.c1, n, kind)
    vec8_store(saved.c2, c.c2, n, kind)
    vec8_store(saved.c3, c.c3, n, kind)
    vec8_store(saved.c4, c.c4, n, kind)


cdef inline vec8 add_carries(const Carries* c, vec8 v, Shape shape, int kind) noexcept nogil:
    v = vec8_add(c.c1, v, kind)
    if shape > BACKWARD_ROWS:  # columns have no register to spare
        v = vec8_add(c.c2, v, kind)
        return v if c.levels == 2 else vec8_add(c.c4, vec8_add(c.c3, v, kind), kind)
    v = vec8_accumulate(c.c3, vec8_accumulate(c.c2, v, kind), kind)
    return vec8_accumulate(c.c4, v, kind)


cdef inline void close_block(Carries* c, vec8 total, Py_ssize_t position, int kind) noexcept nogil:
    c.c3 = vec8_add(c.c3, total, kind)
    if position & (C3_ROWS - 1) == 0:
        c.c4, c.c3 = vec8_add(c.c4, c.c3, kind), vec8_identity(kind)


cdef inline void close_chains(Carries* c, Py_ssize_t position, int kind) noexcept nogil:
    """``position`` is that of the row after the last group that c1 has taken."""
    if position & (C1_ROWS - 1) == 0:
        c.c2, c.c1 = vec8_add(c.c2, c.c1, kind), vec8_identity(kind)
        if position & (BLOCK - 1) == 0:
            close_block(c, c.c2, position, kind)
            c.c2 = vec8_identity(kind)


cdef inline vec8 take(Track* track, int rows, Shape shape, int kind) noexcept nogil:
    cdef const char* src = track.src
    track.src += rows * track.src_step
    prefetch_far(src, track.ahead)
    return vec8_load(src, width_of(shape), kind)


cdef inline void put(Track* track, vec8 v, int rows, Shape shape, int kind) noexcept nogil:
    if not is_float(kind) and item_size(kind) < 8 and track.widens:
        vec8_store(track.dst, v, width_of(shape), INT64)
    else:
        vec8_store(track.dst, v, width_of(shape), kind)
    track.dst += rows * track.dst_step


cdef inline void emit(
    Track* track, const Carries* c, vec8 v, int rows, Shape shape, int kind
) noexcept nogil:
    """``c`` is NULL in a line's only group."""
    if c == NULL:
        put(track, v, rows, shape, kind)
    elif shape <= BACKWARD_ROWS or track.dst != NULL:
        put(track, add_carries(c, v, shape, kind), rows, shape, kind)


cdef inline void finish_row_group(
    Track* track, Carries* c, vec8 local, Shape shape, int kind
) noexcept nogil:
    cdef Carries held = Carries(
        vec8_uniform(c.c1), vec8_uniform(c.c2), vec8_uniform(c.c3), vec8_uniform(c.c4), 4
    )
    emit(track, &held, local, 8, shape, kind)
    c.c1 = vec8_uniform(vec8_add(held.c1, vec8_last(local, shape == BACKWARD_ROWS), kind))


cdef inline void scan_row_groups(
    Track* track, Carries* c, Py_ssize_t position, Py_ssize_t stop, Shape shape, int kind
) noexcept nogil:
    """Each group is begun before the last is finished, to hide its long chain of additions."""
    cdef bint reverse = shape == BACKWARD_ROWS
    cdef vec8 local, following = vec8_prefix(take(track, 8, shape, kind), kind, reverse)
    cdef Py_ssize_t end, last = (stop - 1) & -8
    while position < last:
        end = min((position & -C1_ROWS) + C1_ROWS, last)
        while position < end:  # only c1 changes here, so all stay in registers
            local, following = following, vec8_prefix(take(track, 8, shape, kind), kind, reverse)
            finish_row_group(track, c, local, shape, kind)
            position += 8
        close_chains(c, position, kind)
    finish_row_group(track, c, following, shape, kind)
    close_chains(c, position + 8, kind)


cdef inline void total_row_block(Track track, SavedCarries* saved, int kind) noexcept nogil:
    """The carries that a block of one column leaves, with a chain of c1 in each lane."""
    cdef wide totals[BLOCK >> 7]
    cdef Py_ssize_t i, row, step = C1_ROWS * track.src_step
    cdef const char* first = track.src + min(0, 7 * track.src_step)
    cdef vec8 c1
    for i in range(0, BLOCK // C1_ROWS, 8):
        c1 = vec8_identity(kind)
        for row in range(0, C1_ROWS, 8):
            c1 = vec8_add(
                c1, vec8_group_totals(first + i * step + row * track.src_step, step, kind), kind
            )
        store_wide(totals + i, c1, kind)
    for i in range(1, BLOCK // C1_ROWS):
        wide_add(totals, totals[i], kind)
    cdef Carries c = fresh_carries(kind)
    c.c3 = vec8_splat(totals[0])
    save_carries(saved, c, 8, kind)


cdef inline vec8 scan_column_group(
    Track* track, const Carries* c, Py_ssize_t rows, Shape shape, int kind
) noexcept nogil:
    """The total is right only if there are 8 ``rows`` or more."""
    cdef vec8 one = take(track, 1, shape, kind)
    emit(track, c, one, 1, shape, kind)
    if rows == 1:
        return one
    cdef vec8 two = vec8_add(one, take(track, 1, shape, kind), kind)
    emit(track, c, two, 1, shape, kind)
    if rows == 2:
        return two
    one = take(track, 1, shape, kind)
    emit(track, c, vec8_add(two, one, kind), 1, shape, kind)
    if rows == 3:
        return two
    cdef vec8 four = vec8_add(two, vec8_add(one, take(track, 1, shape, kind), kind), kind)
    emit(track, c, four, 1, shape, kind)
    if rows == 4:
        return four
    one = take(track, 1, shape, kind)
    emit(track, c, vec8_add(four, one, kind), 1, shape, kind)
    if rows == 5:
        return four
    two = vec8_add(one, take(track, 1, shape, kind), kind)
    emit(track, c, vec8_add(four, two, kind), 1, shape, kind)
    if rows == 6:
        return four
    one = take(track, 1, shape, kind)
    emit(track, c, vec8_add(four, vec8_add(two, one, kind), kind), 1, shape, kind)
    if rows == 7:
        return four
    two = vec8_add(two, vec8_add(one, take(track, 1, shape, kind), kind), kind)
    four = vec8_add(four, two, kind)
    emit(track, c, four, 1, shape, kind)
    return four


cdef inline Py_ssize_t longest_short_line(Shape shape) noexcept nogil:
    return C1_ROWS if shape <= BACKWARD_ROWS else 8


cdef inline void scan_short_track(
    Track track, Py_ssize_t rows, bint exclusive, Shape shape, int kind
) noexcept nogil:
    """Scan a whole line that needs no carry but c1, or in columns none at all."""
    cdef bint reverse = shape == BACKWARD_ROWS
    cdef vec8 v
    if exclusive:
        put(&track, vec8_zero(), 1, shape, kind)
    if shape > BACKWARD_ROWS:
        scan_column_group(&track, NULL, rows, shape, kind)
        return
    v = vec8_prefix(take(&track, 8, shape, kind), kind, reverse)
    put(&track, v, 8, shape, kind)
    if rows <= 8:
        return
    cdef vec8 c1 = vec8_last(v, reverse)
    while rows > 8:
        v = vec8_prefix(take(&track, 8, shape, kind), kind, reverse)
        put(&track, vec8_add(c1, v, kind), 8, shape, kind)
        c1 = vec8_uniform(vec8_add(c1, vec8_last(v, reverse), kind))
        rows -= 8


cdef inline void scan_track(
    Track track, Py_ssize_t position, Py_ssize_t rows, SavedCarries* saved, bint continues,
    bint exclusive, Shape shape, int kind,
) noexcept nogil:
    """Scan ``rows`` from a ``position`` in a line that is a multiple of 8."""
    cdef Carries c = load_carries(saved, width_of(shape), kind) if position else fresh_carries(kind)
    cdef Py_ssize_t stop = position + rows
    cdef vec8 total
    if exclusive and track.dst != NULL:  # the rest is the inclusive scan, one row later
        total = add_carries(&c, vec8_identity(kind), shape, kind) if position else vec8_zero()
        put(&track, total, 1, shape, kind)
    if shape <= BACKWARD_ROWS:
        scan_row_groups(&track, &c, position, stop, shape, kind)
    else:
        c.levels = 2 if stop <= BLOCK else 4
        while position < stop:
            total = scan_column_group(&track, &c, stop - position, shape, kind)
            position += 8
            c.c1 = vec8_add(c.c1, total, kind)
            close_chains(&c, position, kind)
    if continues:
        save_carries(saved, c, width_of(shape), kind)
