"""Products, log-sum-exps and linear recurrences along an axis, and their gradients.

scan/partition.pyx shares the array among threads. Each *visits* its tiles in the direction of the
scan: it takes a few scans of the tile (see chain.pxd), with elementwise steps between them.

The gradients of the two scans run backwards but need the forward states. A first sweep saves those
between the pieces of long lines.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from gradops._ext.common.array cimport Argument, Array, address, kernel, product, size_of, vector
from gradops._ext.common.cache cimport new_doubles
from gradops._ext.common.grid cimport ceil_div, round_up
from gradops._ext.common.team cimport CHAINED_BYTES, lost_range, threads_for
from gradops._ext.recurrence.chain cimport (
    chain, copy_numbers, fill_numbers, has_chains, measure, start_lanes, state_of, walk,
)
from gradops._ext.recurrence.direct cimport plan_direct_walks, walk_directly, walks_directly
from gradops._ext.recurrence.lanes cimport (
    ADJOINT, AFFINE, DECAYING, MAXIMUM, PRODUCT, RANGED, STEPS_OF_A_RUN, TWO_PARTS, Carry, chains_t,
    conjugate, decay_of, finish_log1p, gap_of, get_number, is_wild, is_wild_gradient, lanes_t,
    larger, magnified, number_t, power_of_two, power_t, product_of, put_scaled_gradients,
    put_scaled_products, reduce_exp, reduce_log1p, run_t, scaled_t, set_number, small_exp,
    spread_of, sum_of, weigh_lanes, weighed,
)
from gradops._ext.recurrence.operands cimport Operand, open_operand
from gradops._ext.recurrence.prefetch cimport PACED_ITEMS, keep_pace
from gradops._ext.recurrence.tile_io cimport drop_payloads, move_tile
from gradops._ext.recurrence.tiles cimport (
    TILE_COLUMNS, WIDEST_STRIP, Tile, clear_missing_steps, fill, lane_of, lay_out, take_columns,
    take_lines, take_piece,
)
from gradops._ext.recurrence.worker cimport (
    AT_FIRST_STEP, AT_NEXT_STEPS, AT_RUN, AT_SEGMENT, AT_STEPS, AT_STEP_BEFORE, SCANS, Place, Task,
    Worker, aim, look_ahead, open_worker, scratch_size,
)
from gradops._ext.scan.partition cimport (
    COLUMN_UNIT, Line, Scan, Sweep, next_line, open_lines, run_scan,
)
from gradops._ext.simd.bytes cimport finish_streaming, move_bytes, prefetch_ragged_ends
from gradops._ext.simd.vec8 cimport BFLOAT16, widen_reals


cdef void load_aimed(Worker* self, const Operand* operand, double* values) noexcept nogil:
    move_tile(&self.transfer, operand, values, True)


cdef void load(Worker* self, const Operand* operand, Place place, double* values) noexcept nogil:
    aim(self, operand, place)
    load_aimed(self, operand, values)


cdef void store(Worker* self, const Operand* operand, Place place, double* values) noexcept nogil:
    """To stream a tile of whole rows, it is first put together in the last of the values."""
    cdef const Task* task = self.task
    cdef const Tile* tile = &self.tile
    cdef Py_ssize_t slot, size, last = tile.runs - 1
    cdef char* stage = <char*>self.values[task.values - 1]
    cdef char* dst = NULL
    aim(self, operand, place)
    if operand.kind == BFLOAT16 and task.mixes_kinds:
        drop_payloads(values, self.transfer.steps * tile.pitch)
    for slot in range(tile.runs if place == AT_STEPS and task.exclusive else 0):
        self.transfer.counts[slot] = min(tile.left[slot], STEPS_OF_A_RUN)
    self.transfer.stream = task.stream and place == AT_STEPS
    if self.transfer.stream and tile.width == task.layout.inner and task.layout.parts == 1:
        self.transfer.stream = False
        size = (tile.row[last] + self.transfer.counts[last] - tile.row[0]) * operand.step
        dst = self.transfer.starts[0] + (operand.step - size if task.scan.lines.reverse else 0)
        prefetch_ragged_ends(dst, size)
        for slot in range(tile.runs):
            self.transfer.starts[slot] = stage + (self.transfer.starts[slot] - dst)
    move_tile(&self.transfer, operand, values, False)
    if dst != NULL:
        move_bytes(dst, stage, size, 0, 0, True)


cdef void store_scan(Worker* self, double* values, double first) noexcept nogil:
    """An exclusive scan is the inclusive one, a step later."""
    if not self.task.exclusive:
        store(self, &self.task.dst, AT_STEPS, values)
        return
    store(self, &self.task.dst, AT_NEXT_STEPS, values)
    fill_numbers(TWO_PARTS * (self.task.layout.parts - 1), self, self.spare[0], first)
    store(self, &self.task.dst, AT_FIRST_STEP, self.spare[0])


cdef inline chains_t chains_of(
    Worker* self, const double* a, const double* b, double* out
) noexcept nogil:
    return chains_t(a, b, out, self.tile.pitch, self.tile.pitch, self.plane, self.tile.steps)


cdef inline void find_states(int rule, Worker* self, chains_t* chains, int scan) noexcept nogil:
    """After ``start_lanes``."""
    if has_chains(self):
        measure(rule, self, chains[0], scan, False, False)
        chain(rule, self, chains, scan)


cdef inline void conjugate_rows(
    int rule, Worker* self, double* values, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(self.plane, self.plane + rows * self.tile.pitch if rule & TWO_PARTS else 0):
        values[i] = -values[i]


cdef inline void weigh(int rule, Worker* self, chains_t chains, bint watched) noexcept nogil:
    """Finish a product, or if the rule is RANGED its gradient, from the products within runs."""
    cdef Py_ssize_t done, whole = chains.steps & -8 if not watched or rule & TWO_PARTS else 0
    if rule & RANGED:
        copy_numbers(rule, self, self.spare[0], self.lanes[1].state)
    for done in range(0, whole, 8):
        keep_pace(&self.lookahead, 8 * chains.pitch)
        weigh_lanes(rule, chains, self.lanes[0], self.spare[0], done, 8, watched)
    for done in range(whole, chains.steps):
        weigh_lanes(rule, chains, self.lanes[0], self.spare[0], done, 1, watched)


cdef inline bint has_exponents(Worker* self, int scan) noexcept nogil:
    cdef Py_ssize_t lane
    cdef long bits = 0
    for lane in range(self.tile.pitch):
        bits |= self.lanes[scan].exponent[lane]
    return bits != 0


cdef void apply_exponents(Worker* self, double* values) noexcept nogil:
    cdef lanes_t before = self.lanes[0]
    cdef Py_ssize_t part, step, lane, pitch = self.tile.pitch
    cdef power_t power
    cdef double* row
    if not has_exponents(self, 0):
        return
    for lane in range(pitch):
        power = power_of_two(before.exponent[lane])
        before.gain[lane], before.offset[lane] = power.third, power.rest
    for part in range(self.task.layout.parts):
        for step in range(self.tile.steps):
            row = values + part * self.plane + step * pitch
            for lane in range(pitch):
                power = power_t(before.gain[lane], before.offset[lane])
                row[lane] = magnified(PRODUCT, number_t(row[lane], 0), power).re


cdef void mend_wild_runs(int rule, Worker* self, const chains_t* chains) noexcept nogil:
    cdef const Tile* tile = &self.tile
    cdef Py_ssize_t slot, column
    cdef run_t run
    cdef scaled_t before, h
    for slot in range(tile.runs):
        for column in range(tile.width):
            run = run_t(chains, lane_of(tile, slot, column), tile.count[slot])
            before = state_of(rule, self.lanes[0], run.lane, self.plane)
            if rule & RANGED:
                h = state_of(rule, self.lanes[1], run.lane, self.plane)
                if is_wild_gradient(rule, spread_of(self.lanes[0], run.lane), before, h):
                    put_scaled_gradients(rule, run, before, h)
            elif is_wild(spread_of(self.lanes[0], run.lane)):
                put_scaled_products(rule, run, before)


cdef inline void multiply_runs(
    int rule, Worker* self, chains_t chains, bint exclusive, bint watched
) noexcept nogil:
    """Unless it is watched, a forward product takes the place of its factors."""
    if not (watched or exclusive):
        chains.a = chains.out
    load(self, &self.task.x, AT_STEPS, <double*>chains.a)
    if exclusive or self.task.saves:
        conjugate_rows(rule, self, <double*>chains.a, chains.steps)
    lost_range()
    measure(rule, self, chains, 0, exclusive, watched)


cdef inline void visit_product_as(Worker* self, int parts, bint is_grad) noexcept nogil:
    """Real values are only watched once plain arithmetic has left their range."""
    cdef const Task* task = self.task
    cdef int forward = PRODUCT | parts, backward = ADJOINT | RANGED | parts
    cdef chains_t chains = chains_of(self, self.values[1], self.values[1], self.values[0])
    cdef bint watched = parts
    start_lanes(forward, self, 0)
    if not watched:
        multiply_runs(forward, self, chains, is_grad, False)
        watched = lost_range()
    if watched:
        multiply_runs(forward, self, chains, is_grad, True)
    if has_chains(self):
        chain(forward, self, &chains, 0)
    if task.saves:
        return
    if is_grad:
        chains.b = self.values[2]
        load(self, &task.grad, AT_NEXT_STEPS if task.exclusive else AT_STEPS, self.values[2])
        start_lanes(backward, self, 1)
    if is_grad and has_chains(self):
        if not parts:
            lost_range()
            measure(backward, self, chains, 1, False, False)
        if parts or lost_range():
            measure(backward, self, chains, 1, False, True)
        chain(backward, self, &chains, 1)
    if not watched:
        lost_range()
        weigh(backward if is_grad else forward, self, chains, False)
        watched = lost_range() or (is_grad and has_exponents(self, 1))
        if watched:
            multiply_runs(forward, self, chains, is_grad, True)
    if watched:
        weigh(backward if is_grad else forward, self, chains, True)
    apply_exponents(self, chains.out)
    if watched:
        mend_wild_runs(backward if is_grad else forward, self, &chains)
    if is_grad:
        store_gradient(self, chains.out)
    else:
        store_scan(self, chains.out, 1)


cdef void store_gradient(Worker* self, double* values) noexcept nogil:
    """No result of an exclusive scan has a line's last element, even if that is NaN."""
    cdef int part
    for part in range(self.task.layout.parts if self.task.exclusive else 0):
        clear_missing_steps(&self.tile, values + part * self.plane)
    store(self, &self.task.dst, AT_STEPS, values)


cdef void visit_product(Worker* self) noexcept nogil:
    if self.task.layout.parts == 1:
        visit_product_as(self, 0, False)
    else:
        visit_product_as(self, TWO_PARTS, False)


cdef void visit_product_grad(Worker* self) noexcept nogil:
    if self.task.layout.parts == 1:
        visit_product_as(self, 0, True)
    else:
        visit_product_as(self, TWO_PARTS, True)


cdef inline Py_ssize_t paced(Worker* self, Py_ssize_t start, Py_ssize_t cost) noexcept nogil:
    """The end of a part of an elementwise loop, whose step takes ``cost`` times a plain one's."""
    keep_pace(&self.lookahead, cost * PACED_ITEMS)
    return min(start + PACED_ITEMS, self.tile.steps * self.tile.pitch)


cdef void visit_logsumexp(Worker* self) noexcept nogil:
    """See cl/recurrence/exponential.cl."""
    cdef const Task* task = self.task
    cdef double* x = self.values[0]
    cdef double* peaks = self.values[1]
    cdef double* decays = self.values[2]
    cdef double* rests = self.values[3]
    cdef Py_ssize_t i, start, stop, size = self.tile.steps * self.tile.pitch
    cdef double ratio
    cdef chains_t chains = chains_of(self, x, x, peaks)
    load(self, &task.x, AT_STEPS, x)
    start_lanes(MAXIMUM, self, 0)
    find_states(MAXIMUM, self, &chains, 0)
    walk(MAXIMUM, self, chains, self.lanes[0].state, True)
    stop = 0
    while stop < size:
        start, stop = stop, paced(self, stop, 2)
        for i in range(start, stop):
            rests[i] = reduce_exp(gap_of(x[i], peaks[i]), decays + i)
        paced(self, start, 2)
        for i in range(start, stop):
            ratio = decays[i] * small_exp(rests[i])
            decays[i], rests[i] = decay_of(x[i] > peaks[i], ratio), ratio
        for i in range(start, stop if task.scan.backward else 0):
            peaks[i] = decay_of(x[i] < peaks[i], rests[i])  # now its weight in its own prefix
    chains = chains_of(self, decays, rests, rests)
    start_lanes(DECAYING, self, 1)
    find_states(DECAYING, self, &chains, 1)
    if task.saves:
        return
    walk(DECAYING, self, chains, self.lanes[1].state, True)
    if task.scan.backward:
        differentiate_logsumexp(self, chains, x, peaks)
        return
    stop = 0
    while stop < size:
        start, stop = stop, paced(self, stop, 3)
        for i in range(start, stop):
            x[i] = larger(peaks[i], x[i])
            rests[i] = reduce_log1p(rests[i], decays + i, peaks + i)
        for i in range(start, stop):
            x[i] += finish_log1p(rests[i], decays[i], peaks[i])
    store_scan(self, x, -INFINITY)


cdef void differentiate_logsumexp(
    Worker* self, chains_t chains, double* x, const double* weights
) noexcept nogil:
    cdef Py_ssize_t i, size = self.tile.steps * self.tile.pitch
    cdef double* grads = self.values[4]
    cdef double* terms = chains.out
    load(self, &self.task.grad, AT_NEXT_STEPS if self.task.exclusive else AT_STEPS, grads)
    for i in range(size):
        terms[i] = grads[i] / (1 + terms[i])
    clear_missing_steps(&self.tile, terms)
    start_lanes(DECAYING | ADJOINT, self, 0)
    find_states(DECAYING | ADJOINT, self, &chains, 0)
    walk(DECAYING | ADJOINT, self, chains, self.lanes[0].state, True)
    for i in range(size):
        x[i] = weighed(x[i] == -INFINITY, weights[i], terms[i])
    store_gradient(self, x)


cdef chains_t load_recurrence(Worker* self, const Operand* terms) noexcept nogil:
    """One row of steady factors will do, unless a gradient has to pass missing steps."""
    cdef const Operand* a = &self.task.a
    cdef chains_t chains = chains_of(self, self.values[1], self.values[0], self.values[0])
    cdef Py_ssize_t slot
    cdef double value[8]
    cdef bint is_steady = not a.step and not (self.tile.is_ragged and self.task.scan.backward)
    load(self, terms, AT_STEPS, self.values[0])
    if is_steady and not (a.outer.step or a.inner.step) and self.task.layout.parts == 1:
        widen_reals(value, a.data, 1, a.kind, 0)
        fill(self.values[1], value[0], chains.pitch)
        chains.a_pitch = 0
        return chains
    aim(self, a, AT_STEPS)
    if is_steady:
        chains.a_pitch, self.transfer.steps = 0, 1
        for slot in range(self.tile.runs):
            self.transfer.counts[slot] = 1
    load_aimed(self, a, self.values[1])
    return chains


cdef void load_late(Worker* self) noexcept nogil:
    cdef const Task* task = self.task
    load(self, &task.grad if task.scan.backward else &task.x, AT_STEPS, self.values[0])
    load(self, &task.a, AT_STEPS, self.values[1])


cdef void load_initial(Worker* self, double* states) noexcept nogil:
    if self.task.initial.data != NULL and self.tile.rank[0] == 0:
        load(self, &self.task.initial, AT_SEGMENT, states)


cdef inline void visit_directly(Worker* self, int rule) noexcept nogil:
    cdef const Task* task = self.task
    cdef chains_t chains = chains_of(self, self.values[1], self.values[0], self.values[0])
    cdef double* states = self.lanes[1].state
    cdef double* initial = self.spare[0] if rule & ADJOINT else self.lanes[0].state
    start_lanes(rule, self, 0)
    if task.products.data != NULL:
        fill(initial, 0, chains.pitch)
    load_initial(self, initial)
    if walk_directly(rule, self, states, initial):
        self.load_late = load_late
        chain(rule, self, &chains, 0)
        self.load_late = NULL
    elif task.leaving.data != NULL:
        store(self, &task.leaving, AT_SEGMENT, states)


cdef inline void visit_recurrence_as(Worker* self, int rule) noexcept nogil:
    cdef chains_t chains = load_recurrence(self, &self.task.x)
    start_lanes(rule, self, 0)
    load_initial(self, self.lanes[0].state)
    find_states(rule, self, &chains, 0)
    walk(rule, self, chains, self.lanes[0].state, True)
    store(self, &self.task.dst, AT_STEPS, chains.out)


cdef void visit_recurrence(Worker* self) noexcept nogil:
    if walks_directly(self):
        visit_directly(self, AFFINE)
    elif self.task.layout.parts == 1:
        visit_recurrence_as(self, AFFINE)
    else:
        visit_recurrence_as(self, AFFINE | TWO_PARTS)


cdef double* load_previous_states(Worker* self) noexcept nogil:
    """Those before each step, in place of the factors."""
    cdef const Task* task = self.task
    cdef const Tile* tile = &self.tile
    cdef double* states = self.values[1] - tile.pitch
    cdef Py_ssize_t slot, part, lane
    aim(self, &task.x, AT_STEPS)
    for slot in range(tile.runs if tile.is_ragged else 0):
        self.transfer.counts[slot] -= self.transfer.counts[slot] < tile.steps
    load_aimed(self, &task.x, self.values[1])
    load(self, &task.x, AT_STEP_BEFORE, states)
    if task.initial.data != NULL and tile.rank[0] == 0:
        load(self, &task.initial, AT_SEGMENT, self.spare[0])
        for part in range(task.layout.parts):  # one of the two is zero, so no bit is lost
            for lane in range(part * self.plane, part * self.plane + tile.pitch):
                (<long*>states)[lane] |= (<long*>self.spare[0])[lane]
    return states


cdef inline number_t factor_grad(
    int rule, const double* grad, const double* previous, Py_ssize_t plane
) noexcept nogil:
    cdef number_t state = conjugate(get_number(rule, previous, plane))
    return product_of(rule, get_number(rule, grad, plane), state)


cdef inline void visit_recurrence_grad_as(Worker* self, int rule) noexcept nogil:
    cdef const Task* task = self.task
    cdef chains_t chains = load_recurrence(self, &task.grad)
    cdef double* states = self.lanes[0].state
    cdef double* grads = chains.out
    cdef Py_ssize_t step, lane, at, pitch = chains.pitch, plane = self.plane
    cdef number_t term
    conjugate_rows(rule, self, self.values[1], chains.steps if chains.a_pitch else 1)
    start_lanes(rule, self, 0)
    if task.entering.data != NULL:
        load(self, &task.entering, AT_RUN, states)
    find_states(rule, self, &chains, 0)
    if task.checkpoints.data != NULL:
        store(self, &task.checkpoints, AT_RUN, states)
    walk(rule, self, chains, states, True)
    if task.leaving.data != NULL and self.tile.rank[0] == 0:
        store(self, &task.leaving, AT_SEGMENT, states)
    if task.dst.data != NULL:
        store(self, &task.dst, AT_STEPS, grads)
    if task.products.data == NULL:
        return
    cdef const double* previous = load_previous_states(self)
    if not task.sums:
        for at in range(chains.steps * pitch):
            set_number(rule, grads + at, plane, factor_grad(rule, grads + at, previous + at, plane))
        store(self, &task.products, AT_STEPS, grads)
        return
    fill_numbers(rule, self, states, 0)
    for step in range(chains.steps - 1, -1, -1):
        for lane in range(pitch):
            term = factor_grad(
                rule, grads + step * pitch + lane, previous + step * pitch + lane, plane
            )
            term = sum_of(rule, get_number(rule, states + lane, plane), term)
            set_number(rule, states + lane, plane, term)
    store(self, &task.products, AT_RUN, states)


cdef void visit_recurrence_grad(Worker* self) noexcept nogil:
    if walks_directly(self):
        visit_directly(self, ADJOINT)
    elif self.task.layout.parts == 1:
        visit_recurrence_grad_as(self, ADJOINT)
    else:
        visit_recurrence_grad_as(self, ADJOINT | TWO_PARTS)


cdef void visit_columns(
    Worker* self, Carry* carries, Py_ssize_t later, Py_ssize_t rows
) noexcept nogil:
    """From left to right, since rows that lie a power of two apart share few sets of the cache.

    The thread takes so many ``rows`` from ``later`` next.
    """
    cdef Tile* tile = &self.tile
    cdef Py_ssize_t k, start, stop = 0, first = self.part.column, width = self.part.width
    cdef Py_ssize_t last = tile.runs - 1
    cdef Py_ssize_t own_rows = tile.row[last] + min(tile.left[last], STEPS_OF_A_RUN) - tile.row[0]
    while stop < width:
        start, stop = stop, stop + TILE_COLUMNS
        if self.part.turns != NULL or self.task.is_direct or stop + COLUMN_UNIT > width:
            stop = width
        take_columns(tile, &self.task.layout, first + start, stop - start)
        for k in range(SCANS):
            self.carries[k] = carries + k * width + start
        if stop < width:
            look_ahead(self, tile.row[0], own_rows, first + stop)
        elif not walks_directly(self):
            look_ahead(self, later, rows, first)
        self.task.visit(self)


cdef void sweep(const Scan* scan, Sweep part, char* carries, char* scratch) noexcept nogil:
    """Lines are taken in their own order, and the pieces of each in that of the scan."""
    cdef const Task* task = <const Task*>scan
    cdef Worker* self = <Worker*>scratch
    cdef Tile* tile = &self.tile
    cdef Py_ssize_t i, row, pieces, rows = scan.span_rows
    cdef Py_ssize_t ahead = max(part.next_rows, rows) * (-1 if scan.backward else 1)
    cdef Line line = part.line
    if self.task == NULL:
        open_worker(self, task)
    self.part = part
    while line.start < part.stop:
        row = max(line.start, part.row)
        if line.end - line.start <= rows:
            take_lines(tile, &task.layout, &scan.lines, &line, part.stop, task.exclusive)
            if tile.runs and not task.saves:
                visit_columns(self, <Carry*>carries, line.start, line.start - row)
            continue
        pieces = ceil_div(min(line.end, part.stop) - row, rows)
        for i in range(pieces):
            take_piece(
                tile, &task.layout, line, row + (pieces - 1 - i if scan.backward else i) * rows,
                task.exclusive,
            )
            if scan.backward and tile.row[0] == line.start:  # the next line's last piece
                visit_columns(self, <Carry*>carries, 2 * line.end - line.start - rows, rows)
            else:
                visit_columns(self, <Carry*>carries, tile.row[0] + ahead, rows)
        next_line(&scan.lines, &line)
    finish_streaming()


cdef void open_task(
    Task* task, Array like, int axis, const int64_t[::1] offsets, bint reverse, bint stream,
    Py_ssize_t fewest_slots,
) noexcept:
    cdef int parts = 2 if like.code == c"F" or like.code == c"D" else 1
    memset(task, 0, sizeof(Task))
    task.scan.lines = open_lines(like.shape[axis], offsets, reverse)
    task.scan.rows = product(like.shape, 0, axis + 1)
    task.scan.inner = product(like.shape, axis + 1, like.rank)
    task.layout = lay_out(
        task.scan.rows, like.shape[axis], task.scan.inner, parts, fewest_slots,
        task.scan.lines.count,
    )
    task.scan.widest_strip, task.scan.narrowest_strip = WIDEST_STRIP, TILE_COLUMNS
    task.scan.span_rows = task.layout.slots * STEPS_OF_A_RUN
    task.scan.sweep, task.stream = sweep, stream
    if task.layout.length > task.scan.span_rows:
        task.scan.carry_bytes = round_up(8 * SCANS * sizeof(Carry), 64)


cdef void bind(Task* task, Operand* to, const Array* array, const Array* like, int axis) noexcept:
    open_operand(to, array, like, axis)
    task.mixes_kinds |= array.data != NULL and to.kind != BFLOAT16


cdef int run_task(Task* task, bint backward, list reserve=None, bint rehearses=False) except -1:
    cdef Py_ssize_t reals = task.scan.rows * task.scan.inner * task.layout.parts
    task.scan.backward, task.scan.scratch_bytes = backward, scratch_size(task)
    return run_scan(&task.scan, threads_for(CHAINED_BYTES * reals), reserve, rehearses)


cdef int scan(
    Array x, Array grad, Array dst, const int64_t[::1] offsets, bint is_product, bint exclusive,
    bint reverse, Py_ssize_t room, bint stream,
) except -1:
    """A product or a log-sum-exp, or with ``grad`` its gradient, which may keep ``room`` bytes of
    states. ``dst`` may be an inclusive scan's ``x``."""
    cdef Task task
    cdef bint is_grad = grad.data != NULL
    cdef Py_ssize_t words = 3 if x.code == c"F" or x.code == c"D" else 2
    cdef Py_ssize_t slots = ceil_div(words * sizeof(double) * size_of(x), STEPS_OF_A_RUN * room)
    open_task(&task, x, 1, offsets, reverse, stream, slots if is_grad else 1)
    bind(&task, &task.x, &x, &x, 1)
    task.exclusive, task.saved_words = exclusive, words
    task.visit, task.values = visit_logsumexp, 5 if is_grad else 4
    if is_product:
        task.visit, task.values = visit_product, 3 if is_grad else 2
    if is_grad and task.layout.length > task.scan.span_rows:
        saved = new_doubles((task.scan.rows // task.scan.span_rows + 1) * task.scan.inner * words)
        task.saved, task.saves = <double*>address(saved), True
        run_task(&task, False)
        task.saves = False
    if is_grad and is_product:
        task.visit = visit_product_grad
    bind(&task, &task.grad, &grad, &x, 1)
    bind(&task, &task.dst, &dst, &x, 1)
    return run_task(&task, is_grad)


cdef int recur(
    Array b, Array dst, Array a, Array initial, int axis, bint reverse, const int64_t[::1] offsets,
    bint stream,
) except -1:
    """``dst`` may be ``b``."""
    cdef Task task
    open_task(&task, b, axis, offsets, reverse, stream, 1)
    task.visit, task.values = visit_recurrence, 2
    bind(&task, &task.x, &b, &b, axis)
    bind(&task, &task.dst, &dst, &b, axis)
    bind(&task, &task.a, &a, &b, axis)
    bind(&task, &task.initial, &initial, &b, axis)
    plan_direct_walks(&task)
    return run_task(&task, False)


cdef int recur_grad(
    Array grad, Array h, Array a, Array initial, int axis, bint reverse, const int64_t[::1] offsets,
    Array b_grad, Array products, Array sums, Array leaving, Array checkpoints, Array entering,
    bint stream, list reserve, bint rehearses,
) except -1:
    cdef Task task
    open_task(&task, grad, axis, offsets, reverse, stream, 1)
    task.visit, task.values, task.sums = visit_recurrence_grad, 2, sums.data != NULL
    bind(&task, &task.products, &sums if task.sums else &products, &grad, axis)
    if task.products.data != NULL:
        bind(&task, &task.x, &h, &grad, axis)
    bind(&task, &task.a, &a, &grad, axis)
    bind(&task, &task.initial, &initial, &grad, axis)
    bind(&task, &task.grad, &grad, &grad, axis)
    bind(&task, &task.dst, &b_grad, &grad, axis)
    bind(&task, &task.leaving, &leaving, &grad, axis)
    bind(&task, &task.checkpoints, &checkpoints, &grad, axis)
    bind(&task, &task.entering, &entering, &grad, axis)
    plan_direct_walks(&task)
    return run_task(&task, True, reserve, rehearses)


cdef object enter_scan(const Argument* a, const void* typed):
    scan(
        a[0].array, a[1].array, a[2].array, vector(a[3].array, <int64_t*>NULL), a[4].number,
        a[5].number, a[6].number, a[7].number, a[8].number,
    )


cdef object enter_recur(const Argument* a, const void* typed):
    recur(
        a[0].array, a[1].array, a[2].array, a[3].array, a[4].number, a[5].number,
        vector(a[6].array, <int64_t*>NULL), a[7].number,
    )


cdef object enter_recur_grad(const Argument* a, const void* typed):
    recur_grad(
        a[0].array, a[1].array, a[2].array, a[3].array, a[4].number, a[5].number,
        vector(a[6].array, <int64_t*>NULL), a[7].array, a[8].array, a[9].array, a[10].array,
        a[11].array, a[12].array, a[13].number, <list>a[14].value, a[15].number,
    )


SCAN, RECUR = kernel(<void*>enter_scan), kernel(<void*>enter_recur)
RECUR_GRAD = kernel(<void*>enter_recur_grad)
