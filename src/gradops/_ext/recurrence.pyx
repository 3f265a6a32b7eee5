"""Products, log-sum-exps and linear recurrences along an axis, and their gradients.

Each is a few scans of a panel (see panels.pxd and chains.pxd) with elementwise steps between them.
Where the axis is split, a scan totals each run of its panel, takes the state from the panel before
and passes it on, and only then writes.

The gradients of the two scans run backwards but need the forward states. A first sweep saves those
where each panel starts, and the backward sweep *replays* the forward scan from there.
"""

from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from gradops._ext.cache cimport new_doubles
from gradops._ext.chains cimport (
    ABSORBING_ADJOINT, ABSORBING_AFFINE, ADJOINT, AFFINE, MAXIMUM, PRODUCT, Chains, Rule,
    advance_lanes, identity, measure_lanes, pass_over,
)
from gradops._ext.fours cimport (
    absorbing_product, four, four_load, four_replace, four_store, larger,
)
from gradops._ext.lanes cimport BFLOAT16, FLOAT64
from gradops._ext.lookahead cimport PACED_ITEMS, keep_pace
from gradops._ext.ndarray cimport address
from gradops._ext.operands cimport Operand, open_operand
from gradops._ext.panel_moves cimport drop_payloads, load_panel, store_panel
from gradops._ext.panel_sums cimport (
    Gradient, add_panel, add_steps, close_sums, count_sums, open_sums,
)
from gradops._ext.panels cimport (
    Layout, Panel, fill, lay_out, one_row, pad_panel, state_row,
)
from gradops._ext.parallel cimport CHAINED_BYTES, await_turn, pass_turn, threads_for
from gradops._ext.scan_plan cimport Scratch, open_lines, open_scratch
from gradops._ext.sweeps cimport (
    Relay, Sweep, Worker, bytes_for_thread, launch_sweep, mark_restarts, saved_panels, saved_states,
)
from gradops._ext.tasks cimport align_to_line, ceil_div

from math import prod


cdef extern from "simd/exponential.h" nogil:
    double reduce_exp(double x, double* scale)
    double small_exp(double r)
    double reduce_log1p(double x, double* whole)
    double twice_atanh(double s)


cdef enum:
    FEWEST_STEPS = 8
    PACED_STEPS = 32
    MOST_SUMMING_TASKS = 64
    FEWEST_SUMMING_TASKS = 4
    TERMS_TO_A_SUM = 16  # more tasks than leave so many would mostly clear and merge their sums


cdef void load(
    Worker* self, const Panel* panel, const Operand* operand, double* values, double padding
) noexcept nogil:
    load_panel(panel, operand, values, self.stage, &self.lookahead)
    pad_panel(panel, values, padding)


cdef void store(
    Worker* self, const Panel* panel, const Operand* operand, double* values
) noexcept nogil:
    if operand.kind == BFLOAT16 and self.sweep.mixes_kinds:
        drop_payloads(values, panel.steps * panel.pitch)
    store_panel(panel, operand, values, self.stage, &self.lookahead, self.sweep.stream)


cdef Py_ssize_t paced(Worker* self, Py_ssize_t part, Py_ssize_t cost) noexcept nogil:
    """The end of a part of an elementwise loop, whose step takes ``cost`` times a plain one's."""
    keep_pace(&self.lookahead, cost * PACED_ITEMS)
    return min((part + 1) * PACED_ITEMS, self.size)


cdef void advance(Worker* self, Chains chains, double* state) noexcept nogil:
    cdef Py_ssize_t lane, step, n, done = 0, pitch = self.panel.pitch, steps = self.panel.steps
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
    cdef Py_ssize_t lane, steps = self.panel.steps, whole = self.panel.pitch & -16
    for lane in range(0, whole, 16):
        measure_lanes(chains, 4, self.totals, lane, steps)
    for lane in range(whole, self.panel.pitch, 4):
        measure_lanes(chains, 1, self.totals, lane, steps)


cdef void relay_states(Worker* self, Chains chains, int scan, const double* start) noexcept nogil:
    """Find the state that enters each run of a split axis."""
    cdef const Panel* panel = &self.panel
    cdef Relay* relay = &self.sweep.relays[scan]
    cdef Py_ssize_t i, run, column, lane
    cdef double state
    cdef int restarted = 0 if chains.restarts == NULL else self.restarted
    chains.out = NULL
    fill(self.totals.alone, identity(chains.rule), panel.pitch)
    if chains.rule != PRODUCT or restarted:
        advance(self, chains, self.totals.alone)
    if chains.rule != MAXIMUM:
        measure(self, chains)
    await_turn(&relay.turn, self.task)
    for column in range(panel.width):
        state = start[column] if self.is_first else relay.state[column]
        for i in range(panel.runs):
            run = panel.runs - 1 - i if chains.backward else i
            lane = column * panel.slots + run
            self.states[scan][lane] = state
            if restarted >> run & 1:
                state = self.totals.alone[lane]
            else:
                state = pass_over(&chains, &self.totals, state, lane, panel.steps, panel.pitch)
        relay.state[column] = state
    pass_turn(&relay.turn)


cdef void scan_panel(Worker* self, Chains chains, int scan, const double* start) noexcept nogil:
    """Scan number ``scan`` of this sweep, from the row ``start``, or NULL for the identity."""
    if self.is_first and start == NULL:
        fill(self.spare, identity(chains.rule), self.panel.pitch)
        start = self.spare
    if self.panel.layout.split:
        relay_states(self, chains, scan, start)
    elif self.is_first:
        memcpy(self.states[scan], start, self.panel.pitch * sizeof(double))
    cdef double* saved = saved_states(self, scan)
    if saved != NULL and not self.sweep.replays:
        memcpy(saved, self.states[scan], self.panel.pitch * sizeof(double))
    if chains.out != NULL or not self.panel.layout.split:
        advance(self, chains, self.states[scan])


cdef void scan_forwards(
    Worker* self, int scan, Rule rule, const double* a, const double* b, double* out,
    bint exclusive, const uint16_t* restarts,
) noexcept nogil:
    cdef Py_ssize_t pitch = self.panel.pitch
    cdef Chains chains = Chains(rule, a, b, out, exclusive, self.sweep.reverse, restarts, pitch)
    if not self.sweep.replays:
        scan_panel(self, chains, scan, NULL)
        return
    cdef const double* saved = saved_states(self, scan)
    if saved == NULL:
        fill(self.spare, identity(rule), pitch)
    else:
        memcpy(self.spare, saved, pitch * sizeof(double))
    advance(self, chains, self.spare)


cdef void clear_at(const uint16_t* restarts, const Panel* panel, double* values) noexcept nogil:
    cdef Py_ssize_t step, lane
    cdef four own
    for step in range(panel.steps):
        for lane in range(0, panel.pitch if restarts[step] else 0, 4):
            own = four_load(values + lane, FLOAT64)
            four_store(values + lane, four_replace(own, restarts[step] >> lane % 16, 0), FLOAT64)
        values += panel.pitch


cdef void pull_back(Worker* self, double* factors, double* terms, double* weights) noexcept nogil:
    """Finish a scan's gradient: carry ``terms`` backwards through the factors, and weigh them."""
    cdef const Sweep* sweep = self.sweep
    cdef const uint16_t* restarts = mark_restarts(self, sweep.backward)
    cdef Py_ssize_t i, part, pitch = self.panel.pitch
    if sweep.exclusive and restarts != NULL:  # no result has a segment's last element, even a NaN
        clear_at(restarts, &self.panel, factors)
        clear_at(restarts, &self.panel, weights)
    cdef Rule rule = ABSORBING_AFFINE if sweep.exclusive else ABSORBING_ADJOINT
    cdef Chains chains = Chains(rule, factors, terms, terms, True, sweep.backward, restarts, pitch)
    scan_panel(self, chains, 0, NULL)
    for part in range(ceil_div(self.size, PACED_ITEMS)):
        for i in range(part * PACED_ITEMS, paced(self, part, 1)):
            terms[i] = absorbing_product(weights[i], terms[i])


cdef void visit_product(Worker* self) noexcept nogil:
    cdef const Sweep* sweep = self.sweep
    cdef double* x = self.values[0]
    cdef double* grads = self.values[2]
    cdef double* products = self.values[1] if sweep.replays else x if sweep.dst.data else NULL
    cdef bint exclusive = sweep.exclusive or sweep.replays
    load(self, &self.panel, &sweep.x, x, 1)
    scan_forwards(self, 0, PRODUCT, x, x, products, exclusive, mark_restarts(self, sweep.reverse))
    if sweep.replays:
        load(self, &self.panel, &sweep.grad, grads, 0)
        pull_back(self, x, grads, products)
    if sweep.dst.data != NULL:
        store(self, &self.panel, &sweep.dst, grads if sweep.replays else x)


cdef void visit_logsumexp(Worker* self) noexcept nogil:
    """A prefix is ``peak + log1p(rest)``: its largest term, and the others relative to that."""
    cdef const Sweep* sweep = self.sweep
    cdef double* x = self.values[0]
    cdef double* peaks = self.values[1]
    cdef double* decays = self.values[2]
    cdef double* rests = self.values[3]
    cdef const uint16_t* restarts = mark_restarts(self, sweep.reverse)
    load(self, &self.panel, &sweep.x, x, -INFINITY)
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
        store(self, &self.panel, &sweep.dst, x)


cdef void differentiate_logsumexp(
    Worker* self, double* x, double* weights, double* decays, double* rests
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* grads = self.values[4]
    load(self, &self.panel, &self.sweep.grad, grads, 0)
    for i in range(self.size):
        rests[i] = grads[i] / (1 + rests[i])
    pad_panel(&self.panel, rests, 0)
    pull_back(self, decays, rests, weights)
    for i in range(self.size):
        x[i] = 0 if x[i] == -INFINITY else rests[i]
    store(self, &self.panel, &self.sweep.dst, x)


cdef const double* load_state(Worker* self, const Operand* operand) noexcept nogil:
    """A row of them, with +0 for an operand that is missing."""
    cdef Panel row = state_row(&self.panel)
    if operand.data == NULL:
        fill(self.initial, 0, row.pitch)
    else:
        load(self, &row, operand, self.initial, 0)
    return self.initial


cdef void recur_panel(
    Worker* self, Rule rule, const Operand* terms, double padding, const Operand* start
) noexcept nogil:
    """Leaves the states in the first panel of values."""
    cdef const Operand* a = &self.sweep.a
    cdef Panel factors = self.panel
    cdef Chains chains = Chains(
        rule, self.values[1], self.values[0], self.values[0], False, self.sweep.backward, NULL,
        factors.pitch,
    )
    if not a.step and factors.last_steps == factors.steps:
        factors, chains.a_pitch = one_row(&self.panel), 0
    load(self, &factors, a, self.values[1], 1)
    load(self, &self.panel, terms, self.values[0], padding)
    scan_panel(self, chains, 0, load_state(self, start) if self.is_first else NULL)


cdef void visit_recurrence(Worker* self) noexcept nogil:
    recur_panel(self, AFFINE, &self.sweep.x, -0.0, &self.sweep.initial)
    store(self, &self.panel, &self.sweep.dst, self.values[0])


cdef const double* load_previous_states(Worker* self, double* values) noexcept nogil:
    """``values`` has room for one more row than the panel."""
    cdef Panel panel = self.panel
    cdef bint reverse = self.sweep.reverse
    if not self.is_last:
        panel.first += 1 if reverse else -1
        load(self, &panel, &self.sweep.x, values, 0)
        return values
    cdef double* rows = values if reverse else values + panel.pitch
    cdef double* edge = values + self.size if reverse else values
    load(self, &panel, &self.sweep.x, rows, 0)
    cdef const double* initial = load_state(self, &self.sweep.initial)
    cdef Py_ssize_t column, run, lane
    if not panel.layout.split:
        memcpy(edge, initial, panel.pitch * sizeof(double))
        return values + panel.pitch if reverse else values
    for column in range(panel.width):
        lane = column * panel.slots
        for run in range(lane, lane + panel.runs - 1):  # these meet their neighbours
            if reverse:
                edge[run] = rows[run + 1]
            else:
                edge[run + 1] = values[self.size + run]
        if reverse:
            rows[panel.last_steps * panel.pitch + lane + panel.runs - 1] = initial[column]
        else:
            edge[lane] = initial[column]
    return values + panel.pitch if reverse else values


cdef void deliver(
    Worker* self, const Panel* panel, const Gradient* to, double* terms
) noexcept nogil:
    if to.sums.data == NULL:
        store(self, panel, &to.dst, terms)
    else:
        add_panel(panel, to, terms, self.task)


cdef void visit_recurrence_grad(Worker* self) noexcept nogil:
    cdef Sweep* sweep = self.sweep
    cdef Panel* panel = &self.panel
    cdef double* grads = self.values[0]
    cdef Py_ssize_t i, part, run
    cdef bint split = panel.layout.split, has_products = sweep.a_grad.dst.data != NULL
    recur_panel(self, ADJOINT, &sweep.grad, 0, &sweep.entering)
    if sweep.dst.data != NULL:
        store(self, panel, &sweep.dst, grads)

    cdef const double* previous
    cdef Panel products = panel[0]
    if has_products:
        previous = load_previous_states(self, self.values[1])
        for part in range(ceil_div(self.size, PACED_ITEMS)):
            for i in range(part * PACED_ITEMS, paced(self, part, 1)):
                grads[i] *= previous[i]
    if has_products and not sweep.a_grad.dst.step:  # each lane sums its own, as long as it can
        if self.is_first or split:
            fill(self.states[1], 0, panel.pitch)
        pad_panel(panel, grads, 0)
        add_steps(panel, grads, self.states[1])
        grads, products, has_products = self.states[1], one_row(panel), self.is_last or split

    cdef bint takes_turns = split and sweep.summing_tasks
    if takes_turns:
        await_turn(&sweep.relays[1].turn, self.task)
    if has_products:
        deliver(self, &products, &sweep.a_grad, grads)
    cdef Panel row = state_row(panel)
    if self.is_last and sweep.initial_grad.dst.data != NULL:
        if split:
            run = 0 if sweep.backward else panel.runs - 1
            for i in range(panel.width):
                self.states[0][i] = self.states[0][i * panel.slots + run]
        deliver(self, &row, &sweep.initial_grad, self.states[0])
    if takes_turns:
        pass_turn(&sweep.relays[1].turn)


cdef int open_sweep(
    Sweep* sweep, like, int axis, bint reverse, bint stream, Py_ssize_t fewest_steps
) except -1:
    cdef Py_ssize_t outer = prod(like.shape[:axis]), length = like.shape[axis]
    memset(sweep, 0, sizeof(Sweep))
    sweep.layout = lay_out(outer, length, like.size // (outer * length), fewest_steps)
    sweep.reverse, sweep.stream = reverse, stream
    return 0


cdef Operand operand(Sweep* sweep, array, like, int axis) except *:
    cdef Operand self = open_operand(array, like, axis)
    sweep.mixes_kinds |= array is not None and self.kind != BFLOAT16
    return self


cdef int threads_of(const Layout* layout) noexcept:
    return threads_for(CHAINED_BYTES * layout.outer * layout.length * layout.inner)


cdef int run_sweep(Sweep* sweep, bint backward) except -1:
    cdef int threads = threads_of(&sweep.layout)
    cdef Scratch scratch = open_scratch(threads * bytes_for_thread(sweep))
    launch_sweep(sweep, backward, threads, scratch.memory)
    PyMem_Free(scratch.block)
    return 0


cdef object reserved(dict reserve, str role, Py_ssize_t doubles):
    if len(reserve.get(role, ())) < doubles:
        reserve[role] = new_doubles(doubles)
    return reserve[role]


def scan(
    x, grad, dst, bint is_product, bint exclusive, bint reverse, offsets, Py_ssize_t room,
    bint stream,
):
    """A product or a log-sum-exp, or with ``grad`` its gradient, which may keep ``room`` bytes of
    states. ``dst`` may be a scan's ``x``."""
    cdef Sweep sweep
    cdef Layout* layout = &sweep.layout
    cdef Py_ssize_t scans = 1 if is_product else 2, steps = FEWEST_STEPS
    if grad is not None:
        steps = max(2 * steps, ceil_div(scans * sizeof(double) * x.size, room))
    open_sweep(&sweep, x, 1, reverse, stream, steps)
    sweep.x, sweep.exclusive = operand(&sweep, x, x, 1), exclusive
    sweep.visit, sweep.values = visit_logsumexp, 4 if grad is None else 5
    if is_product:
        sweep.visit, sweep.values = visit_product, 1 if grad is None else 3
    if offsets is not None or (exclusive and is_product and grad is not None):  # see pull_back
        sweep.lines = open_lines(layout.length, offsets, False)
    if grad is not None and saved_panels(layout):
        saved = new_doubles(scans * layout.bundles * saved_panels(layout) * layout.pitch)
        sweep.saved = <double*>address(saved)
        run_sweep(&sweep, reverse)
    sweep.grad, sweep.dst = operand(&sweep, grad, x, 1), operand(&sweep, dst, x, 1)
    sweep.replays = grad is not None
    run_sweep(&sweep, reverse != sweep.replays)


def recur(b, dst, a, initial, int axis, bint reverse, bint stream):
    """``dst`` may be ``b``."""
    cdef Sweep sweep
    open_sweep(&sweep, b, axis, reverse, stream, FEWEST_STEPS)
    sweep.visit, sweep.values = visit_recurrence, 2
    sweep.x, sweep.dst = operand(&sweep, b, b, axis), operand(&sweep, dst, b, axis)
    sweep.a, sweep.initial = operand(&sweep, a, b, axis), operand(&sweep, initial, b, axis)
    run_sweep(&sweep, reverse)


def recur_grad(
    dict reserve, Py_ssize_t room, bint stream, bint rehearses, grad, h, how, grads, entering
):
    """A ``PullBack`` of _core/windows.py, whose tasks may keep ``room`` bytes of sums. Its scratch
    stays in ``reserve``, from one window to the next."""
    cdef Sweep sweep
    cdef Layout* layout = &sweep.layout
    (a, initial, axis, reverse), (a_grad, b_grad, initial_grad) = how, grads
    open_sweep(&sweep, grad, axis, reverse, stream, FEWEST_STEPS)
    sweep.visit, sweep.values = visit_recurrence_grad, 2
    sweep.x = operand(&sweep, None if a_grad is None else h, grad, axis)
    sweep.a, sweep.initial = operand(&sweep, a, grad, axis), operand(&sweep, initial, grad, axis)
    sweep.grad, sweep.dst = operand(&sweep, grad, grad, axis), operand(&sweep, b_grad, grad, axis)
    sweep.entering = operand(&sweep, entering, grad, axis)
    sweep.a_grad.dst = operand(&sweep, a_grad, grad, axis)
    sweep.initial_grad.dst = operand(&sweep, initial_grad, grad, axis)

    cdef Py_ssize_t tracks = layout.outer * layout.inner, shared = 0, task_size = 1
    cdef bint sums_a = a_grad is not None and (
        a_grad.size < tracks * a_grad.shape[axis] or (layout.split and not sweep.a_grad.dst.step)
    )
    cdef bint sums_initial = initial_grad is not None and initial_grad.size < tracks
    for summed in [a_grad] * sums_a + [initial_grad] * sums_initial:
        shared, task_size = shared + summed.size, task_size + summed.size // len(summed)
    if shared:  # The number of tasks decides the order of additions, so the threads have no say.
        sweep.summing_tasks = 1 if layout.split else min(
            layout.bundles,
            <Py_ssize_t>MOST_SUMMING_TASKS,
            1 + max(0, room // <Py_ssize_t>sizeof(double) - shared) // task_size,
            FEWEST_SUMMING_TASKS + tracks * layout.length // (TERMS_TO_A_SUM * task_size),
        )
    cdef Py_ssize_t tasks = sweep.summing_tasks, per_thread = bytes_for_thread(&sweep) // 8 + 8
    cdef int threads = threads_of(layout)
    if "workers" in reserve and not rehearses:  # more threads may be free than were then
        threads = min(threads, len(reserve["workers"]) // per_thread)
    workers = reserved(reserve, "workers", threads * per_thread)
    a_sums = sums_a and reserved(reserve, "a", count_sums(a_grad, tasks))
    initial_sums = sums_initial and reserved(reserve, "initial", count_sums(initial_grad, tasks))
    if rehearses:
        return
    held = [
        sums_a and open_sums(&sweep.a_grad, a_grad, grad, axis, tasks, a_sums),
        sums_initial and open_sums(
            &sweep.initial_grad, initial_grad, grad, axis, tasks, initial_sums
        ),
    ]
    launch_sweep(&sweep, not reverse, threads, <char*>align_to_line(address(workers)))
    close_gradient(&sweep.a_grad, layout)
    close_gradient(&sweep.initial_grad, layout)
    del held


cdef void close_gradient(const Gradient* gradient, const Layout* layout) noexcept:
    if gradient.sums.data != NULL:
        with nogil:
            close_sums(gradient, layout)
