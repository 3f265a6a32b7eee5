"""Products, log-sum-exps and linear recurrences along an axis, and their gradients.

Each is a few scans of a tile (see tiles.pxd and scan_op.pxd) with elementwise steps between them.
Where the axis is split, a scan totals each run of its tile, takes the state from the tile before
and passes it on, and only then writes.

The gradients of the two scans run backwards but need the forward states. A first sweep saves those
where each tile starts, and the backward sweep *replays* the forward scan from there.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memcpy, memset

from gradops._ext.common.array cimport Argument, Array, address, kernel, product, size_of, vector
from gradops._ext.common.cache cimport new_bytes, new_doubles
from gradops._ext.common.grid cimport MAX_AXES, align_to_line, ceil_div, task_count
from gradops._ext.common.team cimport (
    CHAINED_BYTES, Team, await_turn, claim_task, close_team, open_team, pass_turn, threads_for,
)
from gradops._ext.recurrence.generic_scan cimport (
    Relay, Sweep, Worker, bytes_for_thread, mark_restarts, saved_states, saved_tiles, work,
)
from gradops._ext.recurrence.operands cimport Operand, open_operand
from gradops._ext.recurrence.prefetch cimport PACED_ITEMS, keep_pace
from gradops._ext.recurrence.scan_op cimport (
    ABSORBING_ADJOINT, ABSORBING_AFFINE, ADJOINT, AFFINE, MAXIMUM, PRODUCT, Chains, Rule,
    advance_lanes, identity, measure_lanes, pass_over,
)
from gradops._ext.recurrence.tile_io cimport drop_payloads, load_tile, store_tile
from gradops._ext.recurrence.tile_sums cimport (
    Gradient, add_steps, add_tile, close_sums, count_sums, open_sums,
)
from gradops._ext.recurrence.tiles cimport Layout, Tile, fill, lay_out, one_row, pad_tile, state_row
from gradops._ext.scan.partition cimport open_lines
from gradops._ext.simd.f64x4 cimport (
    absorbing_product, f64x4, f64x4_load, f64x4_replace, f64x4_store, larger,
)
from gradops._ext.simd.vec8 cimport BFLOAT16, FLOAT64


cdef extern from "simd/exponential.h" nogil:
    double reduce_exp(double x, double* scale)
    double small_exp(double r)
    double reduce_log1p(double x, double* whole)
    double twice_atanh(double s)


cdef enum:
    FEWEST_STEPS = 8
    LITTLE_SCRATCH = 8 << 10  # bytes that are had on the stack
    PACED_STEPS = 32
    MOST_SUMMING_TASKS = 64
    FEWEST_SUMMING_TASKS = 4
    TERMS_TO_A_SUM = 16  # more tasks than leave so many would mostly clear and merge their sums


cdef void load(
    Worker* self, const Tile* tile, const Operand* operand, double* values, double padding
) noexcept nogil:
    load_tile(tile, operand, values, self.stage, &self.lookahead)
    pad_tile(tile, values, padding)


cdef void store(
    Worker* self, const Tile* tile, const Operand* operand, double* values
) noexcept nogil:
    if operand.kind == BFLOAT16 and self.sweep.mixes_kinds:
        drop_payloads(values, tile.steps * tile.pitch)
    store_tile(tile, operand, values, self.stage, &self.lookahead, self.sweep.stream)


cdef Py_ssize_t paced(Worker* self, Py_ssize_t part, Py_ssize_t cost) noexcept nogil:
    """The end of a part of an elementwise loop, whose step takes ``cost`` times a plain one's."""
    keep_pace(&self.lookahead, cost * PACED_ITEMS)
    return min((part + 1) * PACED_ITEMS, self.size)


cdef void advance(Worker* self, Chains chains, double* state) noexcept nogil:
    cdef Py_ssize_t lane, step, n, done = 0, pitch = self.tile.pitch, steps = self.tile.steps
    cdef Py_ssize_t whole = pitch & -16
    while done < steps:
        step = steps - 1 - done if chains.backward else done
        n = min(steps - done, <Py_ssize_t>PACED_STEPS)
        done += n
        for lane in range(0, whole, 16):
            keep_pace(&self.lookahead, 16 * n)
            advance_lanes(chains, 4, state, pitch, lane, step, n)
        for lane in range(whole, pitch, 4):
            advance_lanes(chains, 1, state, pitch, lane, step, n)


cdef void measure(Worker* self, Chains chains) noexcept nogil:
    cdef Py_ssize_t lane, steps = self.tile.steps, whole = self.tile.pitch & -16
    for lane in range(0, whole, 16):
        measure_lanes(chains, 4, self.totals, lane, steps)
    for lane in range(whole, self.tile.pitch, 4):
        measure_lanes(chains, 1, self.totals, lane, steps)


cdef void relay_states(Worker* self, Chains chains, int scan, const double* start) noexcept nogil:
    """Find the state that enters each run of a split axis."""
    cdef const Tile* tile = &self.tile
    cdef Relay* relay = &self.sweep.relays[scan]
    cdef Py_ssize_t i, run, column, lane
    cdef double state
    cdef int restarted = 0 if chains.restarts == NULL else self.restarted
    chains.out = NULL
    fill(self.totals.alone, identity(chains.rule), tile.pitch)
    if chains.rule != PRODUCT or restarted:
        advance(self, chains, self.totals.alone)
    if chains.rule != MAXIMUM:
        measure(self, chains)
    await_turn(&relay.turn, self.task)
    for column in range(tile.width):
        state = start[column] if self.is_first else relay.state[column]
        for i in range(tile.runs):
            run = tile.runs - 1 - i if chains.backward else i
            lane = column * tile.slots + run
            self.states[scan][lane] = state
            if restarted >> run & 1:
                state = self.totals.alone[lane]
            else:
                state = pass_over(&chains, &self.totals, state, lane, tile.steps, tile.pitch)
        relay.state[column] = state
    pass_turn(&relay.turn)


cdef void scan_tile(Worker* self, Chains chains, int scan, const double* start) noexcept nogil:
    """Scan number ``scan`` of this sweep, from the row ``start``, or NULL for the identity."""
    if self.is_first and start == NULL:
        fill(self.spare, identity(chains.rule), self.tile.pitch)
        start = self.spare
    if self.tile.layout.split:
        relay_states(self, chains, scan, start)
    elif self.is_first:
        memcpy(self.states[scan], start, self.tile.pitch * sizeof(double))
    cdef double* saved = saved_states(self, scan)
    if saved != NULL and not self.sweep.replays:
        memcpy(saved, self.states[scan], self.tile.pitch * sizeof(double))
    if chains.out != NULL or not self.tile.layout.split:
        advance(self, chains, self.states[scan])


cdef void scan_forwards(
    Worker* self, int scan, Rule rule, const double* a, const double* b, double* out,
    bint exclusive, const uint16_t* restarts,
) noexcept nogil:
    cdef Py_ssize_t pitch = self.tile.pitch
    cdef Chains chains = Chains(rule, a, b, out, exclusive, self.sweep.reverse, restarts, pitch)
    if not self.sweep.replays:
        scan_tile(self, chains, scan, NULL)
        return
    cdef const double* saved = saved_states(self, scan)
    if saved == NULL:
        fill(self.spare, identity(rule), pitch)
    else:
        memcpy(self.spare, saved, pitch * sizeof(double))
    advance(self, chains, self.spare)


cdef void clear_at(const uint16_t* restarts, const Tile* tile, double* values) noexcept nogil:
    cdef Py_ssize_t step, lane
    cdef f64x4 own
    for step in range(tile.steps):
        for lane in range(0, tile.pitch if restarts[step] else 0, 4):
            own = f64x4_load(values + lane, FLOAT64)
            f64x4_store(values + lane, f64x4_replace(own, restarts[step] >> lane % 16, 0), FLOAT64)
        values += tile.pitch


cdef void pull_back(Worker* self, double* factors, double* terms, double* weights) noexcept nogil:
    """Finish a scan's gradient: carry ``terms`` backwards through the factors, and weigh them."""
    cdef const Sweep* sweep = self.sweep
    cdef const uint16_t* restarts = mark_restarts(self, sweep.backward)
    cdef Py_ssize_t i, part, pitch = self.tile.pitch
    if sweep.exclusive and restarts != NULL:  # no result has a segment's last element, even a NaN
        clear_at(restarts, &self.tile, factors)
        clear_at(restarts, &self.tile, weights)
    cdef Rule rule = ABSORBING_AFFINE if sweep.exclusive else ABSORBING_ADJOINT
    cdef Chains chains = Chains(rule, factors, terms, terms, True, sweep.backward, restarts, pitch)
    scan_tile(self, chains, 0, NULL)
    for part in range(ceil_div(self.size, PACED_ITEMS)):
        for i in range(part * PACED_ITEMS, paced(self, part, 1)):
            terms[i] = absorbing_product(weights[i], terms[i])


cdef void visit_product(Worker* self) noexcept nogil:
    cdef const Sweep* sweep = self.sweep
    cdef double* x = self.values[0]
    cdef double* grads = self.values[2]
    cdef double* products = self.values[1] if sweep.replays else x if sweep.dst.data else NULL
    cdef bint exclusive = sweep.exclusive or sweep.replays
    load(self, &self.tile, &sweep.x, x, 1)
    scan_forwards(self, 0, PRODUCT, x, x, products, exclusive, mark_restarts(self, sweep.reverse))
    if sweep.replays:
        load(self, &self.tile, &sweep.grad, grads, 0)
        pull_back(self, x, grads, products)
    if sweep.dst.data != NULL:
        store(self, &self.tile, &sweep.dst, grads if sweep.replays else x)


cdef void visit_logsumexp(Worker* self) noexcept nogil:
    """A prefix is ``peak + log1p(rest)``: its largest term, and the others relative to that."""
    cdef const Sweep* sweep = self.sweep
    cdef double* x = self.values[0]
    cdef double* peaks = self.values[1]
    cdef double* decays = self.values[2]
    cdef double* rests = self.values[3]
    cdef const uint16_t* restarts = mark_restarts(self, sweep.reverse)
    load(self, &self.tile, &sweep.x, x, -INFINITY)
    scan_forwards(self, 0, MAXIMUM, x, x, peaks, True, restarts)
    cdef Py_ssize_t i, part, start, stop
    cdef double ratio, gap
    cdef bint exclusive = sweep.exclusive
    for part in range(ceil_div(self.size, PACED_ITEMS)):
        start, stop = part * PACED_ITEMS, paced(self, part, 2)
        for i in range(start, stop):
            gap = 0 if x[i] == peaks[i] else -fabs(x[i] - peaks[i])  # infinities tie
            rests[i] = reduce_exp(gap, decays + i)
        paced(self, part, 2)
        for i in range(start, stop):
            ratio = decays[i] * small_exp(rests[i])
            decays[i], rests[i] = ratio if x[i] > peaks[i] else 1, ratio
        for i in range(start, stop if sweep.replays else 0):
            ratio = rests[i]
            peaks[i] = ratio if x[i] < peaks[i] else 1  # now the element's weight in its own prefix
    scan_forwards(
        self, 1, AFFINE, decays, rests, rests if sweep.dst.data else NULL, exclusive, restarts
    )
    if sweep.replays:
        differentiate_logsumexp(self, x, peaks, decays, rests)
    elif sweep.dst.data != NULL:
        for part in range(ceil_div(self.size, PACED_ITEMS)):
            start, stop = part * PACED_ITEMS, paced(self, part, 3)
            for i in range(start, stop):
                rests[i] = reduce_log1p(rests[i], decays + i)
            for i in range(start, stop):
                gap = decays[i] + twice_atanh(rests[i])
                x[i] = (peaks[i] if exclusive else larger(peaks[i], x[i])) + gap
        store(self, &self.tile, &sweep.dst, x)


cdef void differentiate_logsumexp(
    Worker* self, double* x, double* weights, double* decays, double* rests
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* grads = self.values[4]
    load(self, &self.tile, &self.sweep.grad, grads, 0)
    for i in range(self.size):
        rests[i] = grads[i] / (1 + rests[i])
    pad_tile(&self.tile, rests, 0)
    pull_back(self, decays, rests, weights)
    for i in range(self.size):
        x[i] = 0 if x[i] == -INFINITY else rests[i]
    store(self, &self.tile, &self.sweep.dst, x)


cdef const double* load_state(Worker* self, const Operand* operand) noexcept nogil:
    """A row of them, with +0 for an operand that is missing."""
    cdef Tile row = state_row(&self.tile)
    if operand.data == NULL:
        fill(self.initial, 0, row.pitch)
    else:
        load(self, &row, operand, self.initial, 0)
    return self.initial


cdef void recur_tile(
    Worker* self, Rule rule, const Operand* terms, double padding, const Operand* start
) noexcept nogil:
    """Leaves the states in the first tile of values."""
    cdef const Operand* a = &self.sweep.a
    cdef Tile factors = self.tile
    cdef Chains chains = Chains(
        rule, self.values[1], self.values[0], self.values[0], False, self.sweep.backward, NULL,
        factors.pitch,
    )
    if not a.step and factors.last_steps == factors.steps:
        factors, chains.a_pitch = one_row(&self.tile), 0
    load(self, &factors, a, self.values[1], 1)
    load(self, &self.tile, terms, self.values[0], padding)
    scan_tile(self, chains, 0, load_state(self, start) if self.is_first else NULL)


cdef void visit_recurrence(Worker* self) noexcept nogil:
    recur_tile(self, AFFINE, &self.sweep.x, -0.0, &self.sweep.initial)
    store(self, &self.tile, &self.sweep.dst, self.values[0])


cdef const double* load_previous_states(Worker* self, double* values) noexcept nogil:
    """``values`` has room for one more row than the tile."""
    cdef Tile tile = self.tile
    cdef bint reverse = self.sweep.reverse
    if not self.is_last:
        tile.first += 1 if reverse else -1
        load(self, &tile, &self.sweep.x, values, 0)
        return values
    cdef double* rows = values if reverse else values + tile.pitch
    cdef double* edge = values + self.size if reverse else values
    load(self, &tile, &self.sweep.x, rows, 0)
    cdef const double* initial = load_state(self, &self.sweep.initial)
    cdef Py_ssize_t column, run, lane
    if not tile.layout.split:
        memcpy(edge, initial, tile.pitch * sizeof(double))
        return values + tile.pitch if reverse else values
    for column in range(tile.width):
        lane = column * tile.slots
        for run in range(lane, lane + tile.runs - 1):  # these meet their neighbours
            if reverse:
                edge[run] = rows[run + 1]
            else:
                edge[run + 1] = values[self.size + run]
        if reverse:
            rows[tile.last_steps * tile.pitch + lane + tile.runs - 1] = initial[column]
        else:
            edge[lane] = initial[column]
    return values + tile.pitch if reverse else values


cdef void deliver(
    Worker* self, const Tile* tile, const Gradient* to, double* terms
) noexcept nogil:
    if to.sums.data == NULL:
        store(self, tile, &to.dst, terms)
    else:
        add_tile(tile, to, terms, self.task)


cdef void visit_recurrence_grad(Worker* self) noexcept nogil:
    cdef Sweep* sweep = self.sweep
    cdef Tile* tile = &self.tile
    cdef double* grads = self.values[0]
    cdef Py_ssize_t i, part, run
    cdef bint split = tile.layout.split, has_products = sweep.a_grad.dst.data != NULL
    recur_tile(self, ADJOINT, &sweep.grad, 0, &sweep.entering)
    if sweep.dst.data != NULL:
        store(self, tile, &sweep.dst, grads)

    cdef const double* previous
    cdef Tile products = tile[0]
    if has_products:
        previous = load_previous_states(self, self.values[1])
        for part in range(ceil_div(self.size, PACED_ITEMS)):
            for i in range(part * PACED_ITEMS, paced(self, part, 1)):
                grads[i] *= previous[i]
    if has_products and not sweep.a_grad.dst.step:  # each lane sums its own, as long as it can
        if self.is_first or split:
            fill(self.states[1], 0, tile.pitch)
        pad_tile(tile, grads, 0)
        add_steps(tile, grads, self.states[1])
        grads, products, has_products = self.states[1], one_row(tile), self.is_last or split

    cdef bint takes_turns = split and sweep.summing_tasks
    if takes_turns:
        await_turn(&sweep.relays[1].turn, self.task)
    if has_products:
        deliver(self, &products, &sweep.a_grad, grads)
    cdef Tile row = state_row(tile)
    if self.is_last and sweep.initial_grad.dst.data != NULL:
        if split:
            run = 0 if sweep.backward else tile.runs - 1
            for i in range(tile.width):
                self.states[0][i] = self.states[0][i * tile.slots + run]
        deliver(self, &row, &sweep.initial_grad, self.states[0])
    if takes_turns:
        pass_turn(&sweep.relays[1].turn)


cdef void visit_task(Sweep* sweep, Py_ssize_t task, int thread) noexcept nogil:
    work(sweep, task, thread)


cdef void launch_sweep(Sweep* sweep, bint backward, int threads, char* scratch) noexcept:
    """``scratch`` starts on a line, and has ``bytes_for_thread`` for each."""
    cdef const Layout* layout = &sweep.layout
    cdef Team team
    cdef Py_ssize_t task
    cdef int thread
    sweep.thread_bytes = bytes_for_thread(sweep)
    for thread in range(threads):
        (<Worker*>(scratch + thread * sweep.thread_bytes)).sweep = NULL
    sweep.scratch, sweep.backward, sweep.threads = scratch, backward, threads
    sweep.relays[0].turn = sweep.relays[1].turn = 0
    sweep.tasks = sweep.summing_tasks or task_count(layout.bundles, threads)
    if layout.split:
        sweep.tasks = layout.bundles * layout.tiles
    with nogil:
        if open_team(&team, sweep.tasks, threads):
            for thread in prange(team.threads, num_threads=team.size, schedule="static"):
                while claim_task(&team, thread):
                    visit_task(sweep, team.work[thread].start, thread)
        else:
            for task in range(sweep.tasks):
                visit_task(sweep, task, 0)
        close_team(&team)
        close_gradient(&sweep.a_grad, layout)
        close_gradient(&sweep.initial_grad, layout)


cdef void open_sweep(
    Sweep* sweep, Array like, int axis, bint reverse, bint stream, Py_ssize_t fewest_steps
) noexcept:
    cdef Py_ssize_t inner = product(like.shape, axis + 1, like.rank)
    memset(sweep, 0, sizeof(Sweep) - sizeof(sweep.relays))
    sweep.layout = lay_out(product(like.shape, 0, axis), like.shape[axis], inner, fewest_steps)
    sweep.reverse, sweep.stream = reverse, stream


cdef void bind(Sweep* sweep, Operand* to, const Array* array, const Array* like, int axis) noexcept:
    open_operand(to, array, like, axis)
    sweep.mixes_kinds |= array.data != NULL and to.kind != BFLOAT16


cdef int threads_of(const Layout* layout) noexcept:
    return threads_for(CHAINED_BYTES * layout.outer * layout.length * layout.inner)


cdef int run_sweep(Sweep* sweep, bint backward) except -1:
    cdef char little[LITTLE_SCRATCH]
    cdef int threads = threads_of(&sweep.layout)
    cdef Py_ssize_t size = threads * bytes_for_thread(sweep) + 64
    cdef char* scratch = little
    if size > LITTLE_SCRATCH:
        memory = new_bytes(size)
        scratch = address(memory)
    launch_sweep(sweep, backward, threads, <char*>align_to_line(scratch))
    return 0


cdef int scan(
    Array x, Array grad, Array dst, const int64_t[::1] offsets, bint is_product, bint exclusive,
    bint reverse, Py_ssize_t room, bint stream,
) except -1:
    """A product or a log-sum-exp, or with ``grad`` its gradient, which may keep ``room`` bytes of
    states. ``dst`` may be a scan's ``x``."""
    cdef Sweep sweep
    cdef Layout* layout = &sweep.layout
    cdef Py_ssize_t scans = 1 if is_product else 2, steps = FEWEST_STEPS
    cdef bint is_grad = grad.data != NULL
    if is_grad:
        steps = max(2 * steps, ceil_div(scans * sizeof(double) * size_of(x), room))
    open_sweep(&sweep, x, 1, reverse, stream, steps)
    bind(&sweep, &sweep.x, &x, &x, 1)
    sweep.exclusive = exclusive
    sweep.visit, sweep.values = visit_logsumexp, 5 if is_grad else 4
    if is_product:
        sweep.visit, sweep.values = visit_product, 3 if is_grad else 1
    if offsets.shape[0] or (exclusive and is_product and is_grad):  # see pull_back
        sweep.lines = open_lines(layout.length, offsets, False)
    if is_grad and saved_tiles(layout):
        saved = new_doubles(scans * layout.bundles * saved_tiles(layout) * layout.pitch)
        sweep.saved = <double*>address(saved)
        run_sweep(&sweep, reverse)
    bind(&sweep, &sweep.grad, &grad, &x, 1)
    bind(&sweep, &sweep.dst, &dst, &x, 1)
    sweep.replays = is_grad
    return run_sweep(&sweep, reverse != is_grad)


cdef int recur(
    Array b, Array dst, Array a, Array initial, int axis, bint reverse, bint stream
) except -1:
    """``dst`` may be ``b``."""
    cdef Sweep sweep
    open_sweep(&sweep, b, axis, reverse, stream, FEWEST_STEPS)
    sweep.visit, sweep.values = visit_recurrence, 2
    bind(&sweep, &sweep.x, &b, &b, axis)
    bind(&sweep, &sweep.dst, &dst, &b, axis)
    bind(&sweep, &sweep.a, &a, &b, axis)
    bind(&sweep, &sweep.initial, &initial, &b, axis)
    return run_sweep(&sweep, reverse)


cdef object reserved(dict reserve, str role, Py_ssize_t doubles):
    if reserve is None:
        return new_doubles(doubles)
    if len(reserve.get(role, ())) < 8 * doubles:
        reserve[role] = new_doubles(doubles)
    return reserve[role]


cdef int recur_grad(
    Array grad, Array h, Array a, Array initial, Array a_grad, Array b_grad, Array initial_grad,
    Array entering, int axis, bint reverse, Py_ssize_t room, bint stream, dict reserve,
    bint rehearses,
) except -1:
    """One window of _core/chunked_grad.py, whose tasks may keep ``room`` bytes of sums.

    Its scratch stays in ``reserve``, if there are several. To rehearse is only to take that.
    """
    cdef Sweep sweep
    cdef Layout* layout = &sweep.layout
    open_sweep(&sweep, grad, axis, reverse, stream, FEWEST_STEPS)
    sweep.visit, sweep.values = visit_recurrence_grad, 2
    if a_grad.data != NULL:
        bind(&sweep, &sweep.x, &h, &grad, axis)
    bind(&sweep, &sweep.a, &a, &grad, axis)
    bind(&sweep, &sweep.initial, &initial, &grad, axis)
    bind(&sweep, &sweep.grad, &grad, &grad, axis)
    bind(&sweep, &sweep.dst, &b_grad, &grad, axis)
    bind(&sweep, &sweep.entering, &entering, &grad, axis)
    bind(&sweep, &sweep.a_grad.dst, &a_grad, &grad, axis)
    bind(&sweep, &sweep.initial_grad.dst, &initial_grad, &grad, axis)

    cdef Py_ssize_t tracks = layout.outer * layout.inner
    cdef bint sums_a = a_grad.data != NULL and (
        size_of(a_grad) < tracks * a_grad.shape[axis]
        or (layout.split and not sweep.a_grad.dst.step)
    )
    cdef bint sums_initial = initial_grad.data != NULL and size_of(initial_grad) < tracks
    cdef Py_ssize_t shared = sums_a * size_of(a_grad) + sums_initial * size_of(initial_grad)
    cdef Py_ssize_t task_size = 1 + sums_a * product(a_grad.shape, 1, a_grad.rank)
    task_size += sums_initial * product(initial_grad.shape, 1, initial_grad.rank)
    if shared:  # The number of tasks decides the order of additions, so the threads have no say.
        sweep.summing_tasks = 1 if layout.split else min(
            layout.bundles,
            <Py_ssize_t>MOST_SUMMING_TASKS,
            1 + max(0, room // <Py_ssize_t>sizeof(double) - shared) // task_size,
            FEWEST_SUMMING_TASKS + tracks * layout.length // (TERMS_TO_A_SUM * task_size),
        )
    cdef Py_ssize_t tasks = sweep.summing_tasks, per_thread = bytes_for_thread(&sweep) // 8 + 8
    cdef int threads = threads_of(layout)
    if rehearses:
        reserved(reserve, "workers", threads * per_thread)
    elif reserve is not None:  # more threads may be free than were then
        threads = min(threads, len(reserve["workers"]) // (8 * per_thread))
    a_sums = sums_a and reserved(reserve, "a", count_sums(a_grad, tasks))
    initial_sums = sums_initial and reserved(reserve, "initial", count_sums(initial_grad, tasks))
    if rehearses:
        return 0
    cdef Py_ssize_t strides[2][MAX_AXES]
    if sums_a:
        open_sums(&sweep.a_grad, a_grad, grad, axis, tasks, a_sums, strides[0])
    if sums_initial:
        open_sums(&sweep.initial_grad, initial_grad, grad, axis, tasks, initial_sums, strides[1])
    if reserve is None:
        return run_sweep(&sweep, not reverse)
    workers = reserve["workers"]
    launch_sweep(&sweep, not reverse, threads, <char*>align_to_line(address(workers)))
    return 0


cdef void close_gradient(const Gradient* gradient, const Layout* layout) noexcept nogil:
    if gradient.sums.data != NULL:
        close_sums(gradient, layout)


cdef object enter_scan(const Argument* a, const void* typed):
    scan(
        a[0].array, a[1].array, a[2].array, vector(a[3].array, <int64_t*>NULL), a[4].number,
        a[5].number, a[6].number, a[7].number, a[8].number,
    )


cdef object enter_recur(const Argument* a, const void* typed):
    recur(a[0].array, a[1].array, a[2].array, a[3].array, a[4].number, a[5].number, a[6].number)


cdef object enter_recur_grad(const Argument* a, const void* typed):
    recur_grad(
        a[0].array, a[1].array, a[2].array, a[3].array, a[4].array, a[5].array, a[6].array,
        a[7].array, a[8].number, a[9].number, a[10].number, a[11].number, <dict>a[12].value,
        a[13].number,
    )


SCAN, RECUR = kernel(<void*>enter_scan), kernel(<void*>enter_recur)
RECUR_GRAD = kernel(<void*>enter_recur_grad)
