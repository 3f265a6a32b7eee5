"""The one order of additions of a cumulative sum. It depends only on the position in the line.

A *group* of 8 is scanned Sklansky's way. The carry c1 chains 16 groups, c2 chains 16 of those
(a block), c3 chains 32 blocks, and c4 chains without limit. An output is
``c4 + (c3 + (c2 + (c1 + local)))``. Carries start at -0.0, and each total is the last prefix of
what it covers, never a separate sum: that keeps the result monotone.
"""

from gradops._ext.bytes cimport prefetch_far
from gradops._ext.lanes cimport (
    INT64, is_float, item_size, lanes, lanes_accumulate, lanes_add, lanes_group_totals,
    lanes_identity, lanes_last, lanes_load, lanes_prefix, lanes_splat, lanes_store, lanes_uniform,
    lanes_zero, store_wide, wide, wide_add, wide_kind,
)
from gradops._ext.scan_plan cimport BLOCK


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
    lanes c1, c2, c3, c4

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
    cdef lanes identity = lanes_identity(kind)
    return Carries(identity, identity, identity, identity)


cdef inline Carries load_carries(const SavedCarries* saved, int n, int kind) noexcept nogil:
    kind = wide_kind(kind)
    return Carries(
        lanes_load(saved.c1, n, kind), lanes_load(saved.c2, n, kind),
        lanes_load(saved.c3, n, kind), lanes_load(saved.c4, n, kind),
    )


cdef inline void save_carries(SavedCarries* saved, Carries c, int n, int kind) noexcept nogil:
    kind = wide_kind(kind)
    lanes_store(saved.c1, c.c1, n, kind)
    lanes_store(saved.c2, c.c2, n, kind)
    lanes_store(saved.c3, c.c3, n, kind)
    lanes_store(saved.c4, c.c4, n, kind)


cdef inline lanes add_carries(const Carries* c, lanes v, Shape shape, int kind) noexcept nogil:
    v = lanes_add(c.c1, v, kind)
    if shape > BACKWARD_ROWS:  # columns have no register to spare
        return lanes_add(c.c4, lanes_add(c.c3, lanes_add(c.c2, v, kind), kind), kind)
    v = lanes_accumulate(c.c3, lanes_accumulate(c.c2, v, kind), kind)
    return lanes_accumulate(c.c4, v, kind)


cdef inline void close_block(Carries* c, lanes total, Py_ssize_t position, int kind) noexcept nogil:
    c.c3 = lanes_add(c.c3, total, kind)
    if position & (C3_ROWS - 1) == 0:
        c.c4, c.c3 = lanes_add(c.c4, c.c3, kind), lanes_identity(kind)


cdef inline void close_chains(Carries* c, Py_ssize_t position, int kind) noexcept nogil:
    """``position`` is that of the row after the last group that c1 has taken."""
    if position & (C1_ROWS - 1) == 0:
        c.c2, c.c1 = lanes_add(c.c2, c.c1, kind), lanes_identity(kind)
        if position & (BLOCK - 1) == 0:
            close_block(c, c.c2, position, kind)
            c.c2 = lanes_identity(kind)


cdef inline lanes take(Track* track, int rows, Shape shape, int kind) noexcept nogil:
    cdef const char* src = track.src
    track.src += rows * track.src_step
    prefetch_far(src, track.ahead)
    return lanes_load(src, width_of(shape), kind)


cdef inline void put(Track* track, lanes v, int rows, Shape shape, int kind) noexcept nogil:
    if not is_float(kind) and item_size(kind) < 8 and track.widens:
        lanes_store(track.dst, v, width_of(shape), INT64)
    else:
        lanes_store(track.dst, v, width_of(shape), kind)
    track.dst += rows * track.dst_step


cdef inline void emit(
    Track* track, const Carries* c, lanes v, int rows, Shape shape, int kind
) noexcept nogil:
    """``c`` is NULL in a line's only group."""
    if c == NULL:
        put(track, v, rows, shape, kind)
    elif shape <= BACKWARD_ROWS or track.dst != NULL:
        put(track, add_carries(c, v, shape, kind), rows, shape, kind)


cdef inline void finish_row_group(
    Track* track, Carries* c, lanes local, Shape shape, int kind
) noexcept nogil:
    cdef Carries held = Carries(
        lanes_uniform(c.c1), lanes_uniform(c.c2), lanes_uniform(c.c3), lanes_uniform(c.c4)
    )
    emit(track, &held, local, 8, shape, kind)
    c.c1 = lanes_uniform(lanes_add(held.c1, lanes_last(local, shape == BACKWARD_ROWS), kind))


cdef inline void scan_row_groups(
    Track* track, Carries* c, Py_ssize_t position, Py_ssize_t stop, Shape shape, int kind
) noexcept nogil:
    """Each group is begun before the last is finished, to hide its long chain of additions."""
    cdef bint reverse = shape == BACKWARD_ROWS
    cdef lanes local, following = lanes_prefix(take(track, 8, shape, kind), kind, reverse)
    cdef Py_ssize_t end, last = (stop - 1) & -8
    while position < last:
        end = min((position & -C1_ROWS) + C1_ROWS, last)
        while position < end:  # only c1 changes here, so all stay in registers
            local, following = following, lanes_prefix(take(track, 8, shape, kind), kind, reverse)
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
    cdef lanes c1
    for i in range(0, BLOCK // C1_ROWS, 8):
        c1 = lanes_identity(kind)
        for row in range(0, C1_ROWS, 8):
            c1 = lanes_add(
                c1, lanes_group_totals(first + i * step + row * track.src_step, step, kind), kind
            )
        store_wide(totals + i, c1, kind)
    for i in range(1, BLOCK // C1_ROWS):
        wide_add(totals, totals[i], kind)
    cdef Carries c = fresh_carries(kind)
    c.c3 = lanes_splat(totals[0])
    save_carries(saved, c, 8, kind)


cdef inline lanes scan_column_group(
    Track* track, const Carries* c, Py_ssize_t rows, Shape shape, int kind
) noexcept nogil:
    """The total is right only if there are 8 ``rows`` or more."""
    cdef lanes one = take(track, 1, shape, kind)
    emit(track, c, one, 1, shape, kind)
    if rows == 1:
        return one
    cdef lanes two = lanes_add(one, take(track, 1, shape, kind), kind)
    emit(track, c, two, 1, shape, kind)
    if rows == 2:
        return two
    one = take(track, 1, shape, kind)
    emit(track, c, lanes_add(two, one, kind), 1, shape, kind)
    if rows == 3:
        return two
    cdef lanes four = lanes_add(two, lanes_add(one, take(track, 1, shape, kind), kind), kind)
    emit(track, c, four, 1, shape, kind)
    if rows == 4:
        return four
    one = take(track, 1, shape, kind)
    emit(track, c, lanes_add(four, one, kind), 1, shape, kind)
    if rows == 5:
        return four
    two = lanes_add(one, take(track, 1, shape, kind), kind)
    emit(track, c, lanes_add(four, two, kind), 1, shape, kind)
    if rows == 6:
        return four
    one = take(track, 1, shape, kind)
    emit(track, c, lanes_add(four, lanes_add(two, one, kind), kind), 1, shape, kind)
    if rows == 7:
        return four
    two = lanes_add(two, lanes_add(one, take(track, 1, shape, kind), kind), kind)
    four = lanes_add(four, two, kind)
    emit(track, c, four, 1, shape, kind)
    return four


cdef inline Py_ssize_t longest_short_line(Shape shape) noexcept nogil:
    return C1_ROWS if shape <= BACKWARD_ROWS else 8


cdef inline void scan_short_track(
    Track track, Py_ssize_t rows, bint exclusive, Shape shape, int kind
) noexcept nogil:
    """Scan a whole line that needs no carry but c1, or in columns none at all."""
    cdef bint reverse = shape == BACKWARD_ROWS
    cdef lanes v
    if exclusive:
        put(&track, lanes_zero(), 1, shape, kind)
    if shape > BACKWARD_ROWS:
        scan_column_group(&track, NULL, rows, shape, kind)
        return
    v = lanes_prefix(take(&track, 8, shape, kind), kind, reverse)
    put(&track, v, 8, shape, kind)
    if rows <= 8:
        return
    cdef lanes c1 = lanes_last(v, reverse)
    while rows > 8:
        v = lanes_prefix(take(&track, 8, shape, kind), kind, reverse)
        put(&track, lanes_add(c1, v, kind), 8, shape, kind)
        c1 = lanes_uniform(lanes_add(c1, lanes_last(v, reverse), kind))
        rows -= 8


cdef inline void scan_track(
    Track track, Py_ssize_t position, Py_ssize_t rows, SavedCarries* saved, bint continues,
    bint exclusive, Shape shape, int kind,
) noexcept nogil:
    """Scan ``rows`` from a ``position`` in a line that is a multiple of 8."""
    cdef Carries c = load_carries(saved, width_of(shape), kind) if position else fresh_carries(kind)
    cdef Py_ssize_t stop = position + rows
    cdef lanes total
    if exclusive and track.dst != NULL:  # the rest is the inclusive scan, one row later
        total = add_carries(&c, lanes_identity(kind), shape, kind) if position else lanes_zero()
        put(&track, total, 1, shape, kind)
    if shape <= BACKWARD_ROWS:
        scan_row_groups(&track, &c, position, stop, shape, kind)
    else:
        while position < stop:
            total = scan_column_group(&track, &c, stop - position, shape, kind)
            position += 8
            c.c1 = lanes_add(c.c1, total, kind)
            close_chains(&c, position, kind)
    if continues:
        save_carries(saved, c, width_of(shape), kind)
