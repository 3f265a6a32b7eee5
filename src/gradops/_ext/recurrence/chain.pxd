"""One scan of a tile: measuring its runs, and finding the state that enters each.

Every ``rule`` is a constant. See cl/recurrence/scan_op.cl for the order.
"""

from libc.string cimport memcpy

from gradops._ext.common.team cimport await_turn, pass_turn
from gradops._ext.recurrence.lanes cimport (
    ADJOINT, DECAYING, IN_ORDER, MAXIMUM, PRODUCT, RANGED, STEPS_OF_A_RUN, TWO_PARTS, Carry,
    chains_t, close_levels, cross_lanes, cross_run, first_state, flags_of_factors, get_number,
    identity_map, is_recurrence, is_wary, lanes_t, measure_lanes, measure_of, measure_steadily,
    open_levels, pass_over, plain, run_t, runs_of_level, scaled_t, set_number, settled, spread_of,
    walk_lanes,
)
from gradops._ext.recurrence.prefetch cimport keep_pace
from gradops._ext.recurrence.tiles cimport Tile, fill, lane_of
from gradops._ext.recurrence.worker cimport Worker


cdef inline void fill_numbers(int rule, Worker* self, double* row, double value) noexcept nogil:
    fill(row, value, self.tile.pitch)
    if rule & TWO_PARTS:
        fill(row + self.plane, 0, self.tile.pitch)


cdef inline void copy_numbers(int rule, Worker* self, double* to, const double* row) noexcept nogil:
    memcpy(to, row, self.tile.pitch * sizeof(double))
    if rule & TWO_PARTS:
        memcpy(to + self.plane, row + self.plane, self.tile.pitch * sizeof(double))


cdef inline void start_lanes(int rule, Worker* self, int scan) noexcept nogil:
    fill_numbers(rule, self, self.lanes[scan].state, first_state(rule).re)
    if rule & (PRODUCT | RANGED):
        fill(<double*>self.lanes[scan].exponent, 0, self.tile.pitch)


cdef inline void start_measures(int rule, Worker* self, lanes_t lanes) noexcept nogil:
    fill_numbers(rule, self, lanes.gain, 1)
    if rule & RANGED:
        fill_numbers(rule, self, lanes.offset, 0)
    elif not rule & PRODUCT:
        copy_numbers(rule, self, lanes.offset, lanes.state)
    if not rule & (MAXIMUM | DECAYING):
        fill(lanes.least, 1, self.tile.pitch)
        fill(lanes.most, 1, self.tile.pitch)


cdef inline void measure(
    int rule, Worker* self, chains_t chains, int scan, bint exclusive, bint watched
) noexcept nogil:
    cdef lanes_t lanes = self.lanes[scan]
    cdef Py_ssize_t done, whole = chains.steps & -8 if not watched or rule & TWO_PARTS else 0
    start_measures(rule, self, lanes)
    for done in range(0, whole, 8):
        keep_pace(&self.lookahead, 8 * chains.pitch)
        if is_recurrence(rule) and not rule & TWO_PARTS and not chains.a_pitch:
            measure_steadily(rule, chains, lanes, done, 8)
        else:
            measure_lanes(rule, chains, lanes, done, 8, exclusive, watched)
    for done in range(whole, chains.steps):
        measure_lanes(rule, chains, lanes, done, 1, exclusive, watched)


cdef inline void walk(
    int rule, Worker* self, chains_t chains, double* states, bint puts
) noexcept nogil:
    cdef Py_ssize_t done, whole = chains.steps & -8 if puts else 0
    for done in range(0, whole, 8):
        keep_pace(&self.lookahead, 8 * chains.pitch)
        walk_lanes(rule, chains, states, done, 8, puts)
    for done in range(whole, chains.steps):
        walk_lanes(rule, chains, states, done, 1, puts)


cdef inline scaled_t state_of(
    int rule, lanes_t lanes, Py_ssize_t lane, Py_ssize_t plane
) noexcept nogil:
    cdef scaled_t h = plain(get_number(rule, lanes.state + lane, plane))
    if rule & (PRODUCT | RANGED):
        h.exponent = lanes.exponent[lane]
    return h


cdef inline bint begins(int rule, const Tile* tile, Py_ssize_t slot) noexcept nogil:
    return tile.left[slot] <= STEPS_OF_A_RUN if rule & ADJOINT else tile.rank[slot] == 0


cdef inline bint ends(int rule, const Tile* tile, Py_ssize_t slot) noexcept nogil:
    return begins(rule ^ ADJOINT, tile, slot)


cdef inline void set_state(
    int rule, lanes_t lanes, Py_ssize_t lane, Py_ssize_t plane, scaled_t h
) noexcept nogil:
    set_number(rule, lanes.state + lane, plane, h.value)
    if rule & (PRODUCT | RANGED):
        lanes.exponent[lane] = h.exponent


cdef inline void need_values(Worker* self) noexcept nogil:
    if self.load_late != NULL:
        self.load_late(self)
        self.load_late = NULL


cdef inline void cross_one(
    int rule, Worker* self, const chains_t* chains, lanes_t lanes, Py_ssize_t slot, Py_ssize_t lane,
    bint passes, bint folds, Carry* carry,
) noexcept nogil:
    cdef bint is_first = begins(rule, &self.tile, slot)
    if passes and is_first:
        carry.state = state_of(rule, lanes, lane, self.plane)
    elif passes:
        set_state(rule, lanes, lane, self.plane, carry.state)
    if ends(rule, &self.tile, slot):
        return
    if is_first and is_recurrence(rule) and not folds:
        carry.state.value = get_number(rule, lanes.offset + lane, self.plane)
        return
    need_values(self)
    cross_run(
        rule, run_t(chains, lane, self.tile.count[slot]), measure_of(rule, lanes, lane, self.plane),
        is_first, passes, &carry.state, folds, carry.levels.totals,
    )


cdef inline Py_ssize_t cross_some(
    int rule, lanes_t lanes, Py_ssize_t lane, Py_ssize_t step, Py_ssize_t count, bint is_serial,
    bint passes, bint folds, Carry* carry,
) noexcept nogil:
    """The calls differ only in what the compiler can take as constant."""
    if rule & TWO_PARTS:
        return 0
    if passes and folds:
        return cross_lanes(rule, lanes, lane, step, count, is_serial, True, True, carry)
    return cross_lanes(rule, lanes, lane, step, count, is_serial, passes, not passes, carry)


cdef inline void chain_runs(
    int rule, Worker* self, const chains_t* chains, lanes_t lanes, bint passes, bint folds,
    Carry* carries,
) noexcept nogil:
    """``cross_run`` for all, and the quick way for as many at a time as can be."""
    cdef const Tile* tile = &self.tile
    cdef Py_ssize_t way = -1 if rule & ADJOINT else 1, slot = tile.runs - 1 if rule & ADJOINT else 0
    cdef Py_ssize_t stop = slot + way * tile.runs, column, count, lane, width = tile.width
    cdef Py_ssize_t stride = tile.column_stride
    while slot != stop:
        count = (
            tile.rank[slot] if rule & ADJOINT else <size_t>(tile.left[slot] - 1) // STEPS_OF_A_RUN
        )
        if begins(rule, tile, slot):  # which is as any other, if the maps need not say so
            count *= not is_wary(rule)
            for column in range(width if passes and count else 0):
                carries[column].state = state_of(
                    rule, lanes, lane_of(tile, slot, column), self.plane
                )
        column, lane = 0, slot * tile.slot_stride
        if width == 1 and count:
            count = min(count, way * (stop - slot))
            count = cross_some(rule, lanes, lane, way, count, True, passes, folds, carries)
            slot, lane, count = slot + way * count, lane + way * count, 0
            if slot == stop:
                break
        while True:
            if count:
                column += cross_some(
                    rule, lanes, lane + column * stride, stride, width - column, False, passes,
                    folds, carries + column,
                )
            if column == width:
                break
            cross_one(
                rule, self, chains, lanes, slot, lane + column * stride, passes, folds,
                carries + column,
            )
            column += 1
        slot += way


cdef inline bint walk_ahead(
    int rule, Worker* self, const chains_t* chains, lanes_t lanes, Carry* carries
) noexcept nogil:
    """Takes the carries over a tile of one run that amplifies in every column, all at once."""
    cdef Py_ssize_t column, lane, plane = self.plane
    if not is_recurrence(rule) or self.tile.runs > 1 or begins(rule, &self.tile, 0):
        return False
    for column in range(self.tile.width):
        if not flags_of_factors(rule, spread_of(lanes, lane_of(&self.tile, 0, column))) & IN_ORDER:
            return False
    for column in range(self.tile.width):
        set_state(rule, lanes, lane_of(&self.tile, 0, column), plane, carries[column].state)
    copy_numbers(rule, self, self.spare[1], lanes.state)
    need_values(self)
    walk(rule, self, chains[0], self.spare[1], False)
    for column in range(self.tile.width):
        lane = lane_of(&self.tile, 0, column)
        carries[column].state.value = get_number(rule, self.spare[1] + lane, plane)
    return True


cdef inline double* saved_at(Worker* self, int scan, Py_ssize_t row) noexcept nogil:
    """For column 0 of the piece that starts there. No other starts within a piece's length."""
    cdef Py_ssize_t piece = row // (self.task.layout.slots * STEPS_OF_A_RUN)
    cdef Py_ssize_t at = piece * self.task.layout.inner + self.tile.column
    return self.task.saved + at * self.task.saved_words + scan


cdef inline void chain_piece(
    int rule, Worker* self, const chains_t* chains, int scan
) noexcept nogil:
    """Threads that share a line take turns at this."""
    cdef const Tile* tile = &self.tile
    cdef lanes_t lanes = self.lanes[scan]
    cdef Py_ssize_t column, words = self.task.saved_words, last = tile.runs - 1
    cdef Py_ssize_t rank = tile.rank[0] if rule & ADJOINT else tile.rank[last] + 1
    cdef Py_ssize_t block = runs_of_level(0)
    cdef bint opens = begins(rule, tile, last if rule & ADJOINT else 0)
    cdef bint goes_on = not ends(rule, tile, 0 if rule & ADJOINT else last)
    cdef bint folds = tile.rank[0] * STEPS_OF_A_RUN + tile.left[0] > block * STEPS_OF_A_RUN
    cdef Carry* carries = self.carries[scan]
    cdef Carry* carry
    cdef double* saved = NULL
    cdef Carry* own = self.own_carries
    cdef scaled_t h
    if self.task.saves and goes_on:
        saved = saved_at(self, scan, tile.row[last] + STEPS_OF_A_RUN)
    # A whole block of one column is folded before its turn, and its runs are passed afterwards.
    cdef bint hurries = self.part.turns != NULL and tile.runs == block and tile.width == 1
    if hurries:
        own.levels.totals[0] = identity_map(rule)
        chain_runs(rule, self, chains, lanes, False, True, own)
    if self.part.turns != NULL:
        await_turn(self.part.turns + scan, self.part.turn)
    for column in range(tile.width if opens else 0):
        h = state_of(rule, lanes, lane_of(tile, last if rule & ADJOINT else 0, column), self.plane)
        carries[column].state = h
        if folds:
            open_levels(rule, &carries[column].levels, h)
    if hurries:
        h = own.state = carries.state
        hurries = pass_over(rule, settled(rule, own.levels.totals[0]), &h)
    if hurries:
        carries.levels.totals[0] = own.levels.totals[0]
    elif not walk_ahead(rule, self, chains, lanes, carries):
        chain_runs(rule, self, chains, lanes, True, folds, carries)
    elif folds:
        chain_runs(rule, self, chains, lanes, False, True, carries)
    for column in range(tile.width if goes_on and not rank & (block - 1) else 0):
        carry = carries + column
        carry.state = close_levels(rule, &carry.levels, rank, carry.state)
    for column in range(tile.width if saved != NULL else 0):
        set_number(rule, saved + column * words, 1, carries[column].state.value)
        if rule & PRODUCT:
            (<long*>saved)[column * words + words - 1] = carries[column].state.exponent
    if self.part.turns != NULL:
        pass_turn(self.part.turns + scan)
    if hurries and not (self.task.saves and not rule & MAXIMUM):
        chain_runs(rule, self, chains, lanes, True, False, own)


cdef inline void chain(int rule, Worker* self, const chains_t* chains, int scan) noexcept nogil:
    """A gradient *replays* its forward scan, from the states that were saved."""
    cdef const Tile* tile = &self.tile
    cdef bint replays = self.task.scan.backward and not rule & ADJOINT
    if tile.is_piece and not replays:
        chain_piece(rule, self, chains, scan)
        return
    cdef Py_ssize_t column, words = self.task.saved_words
    cdef const double* saved = saved_at(self, scan, tile.row[0]) if tile.rank[0] else NULL
    cdef scaled_t* h
    for column in range(tile.width if saved != NULL else 0):
        h = &self.own_carries[column].state
        h[0] = plain(get_number(rule, saved + column * words, 1))
        if rule & PRODUCT:
            h.exponent = (<long*>saved)[column * words + words - 1]
    chain_runs(rule, self, chains, self.lanes[scan], True, False, self.own_carries)


cdef inline bint has_chains(const Worker* self) noexcept nogil:
    """Whether any state passes from run to run."""
    return self.tile.is_piece or self.task.layout.length > STEPS_OF_A_RUN == self.tile.steps
