"""Products, log-sum-exps and linear recurrences along an axis, and their gradients.

Each is a few scans of a panel (see panels.pxd and chains.pxd) with elementwise steps between them.
Where the axis is split, a scan totals each run of its panel, takes the state from the panel before
and passes it on, and only then writes.

The gradients of the two scans run backwards but need the forward states. A first sweep saves those
where each panel starts, and the backward sweep *replays* the forward scan from there.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from gradops._ext.cache cimport new_doubles
from gradops._ext.chains cimport (
    ABSORBING_ADJOINT, ABSORBING_AFFINE, ADJOINT, AFFINE, MAXIMUM, PRODUCT, Chains,
    absorbing_product, advance_chains, identity, larger, measure_gains, pass_over,
)
from gradops._ext.lanes cimport item_size, widen_reals
from gradops._ext.ndarray cimport address
from gradops._ext.panel_sums cimport Gradient, add_panel, close_sums, open_sums
from gradops._ext.panels cimport (
    Layout, Operand, Panel, distance, first_of, load_panel, one_row, open_operand, pad_panel,
    run_start, steps_of, store_panel,
)
from gradops._ext.parallel cimport await_turn, pass_turn
from gradops._ext.sweeps cimport (
    Relay, Sweep, Worker, fill, mark_restarts, open_sweep, run_sweep, saved_panels, saved_states,
)

import numpy as np


cdef extern from "simd/exponential.h" nogil:
    double exp_of_negative(double x)
    double log1p_of_positive(double x)


cdef enum:
    FEWEST_STEPS = 8
    SAVED_EVERY = 512  # bytes of a chain; the saved states then take a few percent of the array
    MOST_SUMMING_TASKS = 64
    SPARE_SUM_BYTES = 4 << 20


cdef void load(
    Worker* self, const Panel* panel, const Operand* operand, double* values, double padding
) noexcept nogil:
    load_panel(panel, operand, values, self.stage, distance(&self.panel, &self.next, operand))
    pad_panel(panel, values, padding)


cdef void store(
    Worker* self, const Panel* panel, const Operand* operand, double* values
) noexcept nogil:
    cdef Py_ssize_t ahead = distance(&self.panel, &self.next, operand)
    store_panel(panel, operand, values, self.stage, ahead, self.sweep.stream)


cdef void advance(Worker* self, Chains chains, double* state) noexcept nogil:
    advance_chains(chains, state, self.panel.steps, self.panel.lanes)


cdef void relay_states(Worker* self, Chains chains, int scan, const double* start) noexcept nogil:
    """Find the state that enters each run of a split axis."""
    cdef const Panel* panel = &self.panel
    cdef Relay* relay = &self.sweep.relays[scan]
    cdef Py_ssize_t i, column, lane
    chains.out = NULL
    fill(self.totals.alone, identity(chains.rule), panel.lanes)
    if chains.rule != PRODUCT or chains.restarts != NULL:
        advance(self, chains, self.totals.alone)
    if chains.rule != MAXIMUM:
        measure_gains(chains.a, self.totals, panel.steps, panel.lanes)
    await_turn(&relay.turn, self.task)
    if self.is_first:
        memcpy(relay.state, start, panel.width * sizeof(double))
    for i in range(panel.runs):
        for column in range(panel.width):
            lane = (panel.runs - 1 - i if chains.backward else i) * panel.width + column
            self.states[scan][lane] = relay.state[column]
            relay.state[column] = pass_over(
                &chains, &self.totals, relay.state[column], lane, panel.steps, panel.lanes
            )
    pass_turn(&relay.turn)


cdef void scan_panel(Worker* self, Chains chains, int scan, const double* start) noexcept nogil:
    """Scan number ``scan`` of this sweep, from the row ``start``, or NULL for the identity."""
    if self.is_first and start == NULL:
        fill(self.spare, identity(chains.rule), self.panel.lanes)
        start = self.spare
    if self.panel.layout.split:
        relay_states(self, chains, scan, start)
    elif self.is_first:
        memcpy(self.states[scan], start, self.panel.lanes * sizeof(double))
    cdef double* saved = saved_states(self, scan)
    if saved != NULL and not self.sweep.replays:
        memcpy(saved, self.states[scan], self.panel.lanes * sizeof(double))
    if chains.out != NULL or not self.panel.layout.split:
        advance(self, chains, self.states[scan])


cdef void scan_forwards(Worker* self, Chains chains, int scan) noexcept nogil:
    if not self.sweep.replays:
        scan_panel(self, chains, scan, NULL)
        return
    cdef const double* saved = saved_states(self, scan)
    if saved == NULL:
        fill(self.spare, identity(chains.rule), self.panel.lanes)
    else:
        memcpy(self.spare, saved, self.panel.lanes * sizeof(double))
    advance(self, chains, self.spare)


cdef void pull_back(
    Worker* self, const double* factors, const double* terms, const double* weights, double* grads
) noexcept nogil:
    """Finish a scan's gradient: carry ``terms`` backwards through the factors, and weigh them."""
    cdef const Sweep* sweep = self.sweep
    cdef Chains chains = Chains(
        ABSORBING_AFFINE if sweep.exclusive else ABSORBING_ADJOINT, factors, terms,
        mark_restarts(self, sweep.backward), grads, True, sweep.backward,
    )
    scan_panel(self, chains, 0, NULL)
    cdef Py_ssize_t i
    if sweep.exclusive:
        for i in range(self.size):
            grads[i] = absorbing_product(weights[i], grads[i])
    else:
        for i in range(self.size):
            grads[i] = absorbing_product(weights[i], grads[i] + terms[i])


cdef void visit_product(Worker* self) noexcept nogil:
    cdef const Sweep* sweep = self.sweep
    cdef double* x = self.values[0]
    cdef double* products = self.values[1] if sweep.replays else x
    load(self, &self.panel, &sweep.x, x, 1)
    cdef Chains chains = Chains(
        PRODUCT, x, x, mark_restarts(self, sweep.reverse), products,
        sweep.exclusive or sweep.replays, sweep.reverse,
    )
    if sweep.dst.data == NULL:
        chains.out = NULL
    scan_forwards(self, chains, 0)
    if sweep.replays:
        load(self, &self.panel, &sweep.grad, self.values[2], 0)
        pull_back(self, x, self.values[2], products, x)
    if sweep.dst.data != NULL:
        store(self, &self.panel, &sweep.dst, x)


cdef void visit_logsumexp(Worker* self) noexcept nogil:
    """A prefix is ``peak + log1p(rest)``: its largest term, and the others relative to that."""
    cdef const Sweep* sweep = self.sweep
    cdef double* x = self.values[0]
    cdef double* peaks = self.values[1]
    cdef double* decays = self.values[2]
    cdef double* rests = self.values[3]
    cdef const double* restarts = mark_restarts(self, sweep.reverse)
    load(self, &self.panel, &sweep.x, x, -INFINITY)
    scan_forwards(self, Chains(MAXIMUM, x, x, restarts, peaks, True, sweep.reverse), 0)
    cdef Py_ssize_t i
    cdef double ratio, value, peak
    cdef bint exclusive = sweep.exclusive
    for i in range(self.size):
        value, peak = x[i], peaks[i]
        ratio = exp_of_negative(0 if value == peak else -fabs(value - peak))  # infinities tie
        decays[i], rests[i] = ratio if value > peak else 1, ratio
    if sweep.replays:
        for i in range(self.size):
            ratio = rests[i]
            peaks[i] = ratio if x[i] < peaks[i] else 1  # now the element's weight in its own prefix
    cdef Chains chains = Chains(AFFINE, decays, rests, restarts, rests, exclusive, sweep.reverse)
    if sweep.dst.data == NULL:
        chains.out = NULL
    scan_forwards(self, chains, 1)
    if sweep.replays:
        differentiate_logsumexp(self, x, peaks, decays, rests)
    elif sweep.dst.data != NULL:
        for i in range(self.size):
            value, peak = x[i], peaks[i]
            x[i] = (peak if exclusive else larger(peak, value)) + log1p_of_positive(rests[i])
        store(self, &self.panel, &sweep.dst, x)


cdef void differentiate_logsumexp(
    Worker* self, double* x, double* weights, double* decays, double* rests
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* grads = self.restarts  # free until the backward scan marks its own
    load(self, &self.panel, &self.sweep.grad, grads, 0)
    for i in range(self.size):
        rests[i] = grads[i] / (1 + rests[i])
    pad_panel(&self.panel, rests, 0)
    pull_back(self, decays, rests, weights, decays)
    for i in range(self.size):
        x[i] = 0 if x[i] == -INFINITY else decays[i]
    store(self, &self.panel, &self.sweep.dst, x)


cdef void load_initial(Worker* self) noexcept nogil:
    cdef Panel row = one_row(&self.panel)
    if self.sweep.initial.data == NULL:
        fill(self.initial, 0, row.lanes)
    else:
        load(self, &row, &self.sweep.initial, self.initial, 0)


cdef void visit_recurrence(Worker* self) noexcept nogil:
    cdef const Sweep* sweep = self.sweep
    cdef double* a = self.values[0]
    cdef double* b = self.values[1]
    load(self, &self.panel, &sweep.a, a, 1)
    load(self, &self.panel, &sweep.x, b, -0.0)
    if self.is_first:
        load_initial(self)
    scan_panel(self, Chains(AFFINE, a, b, NULL, b, False, sweep.reverse), 0, self.initial)
    store(self, &self.panel, &sweep.dst, b)


cdef const double* load_previous_states(Worker* self, double* values) noexcept nogil:
    """``values`` has room for one more row than the panel."""
    cdef const Panel* panel = &self.panel
    cdef const Operand* h = &self.sweep.x
    cdef bint reverse = self.sweep.reverse
    cdef Py_ssize_t run, step, at, size = item_size(h.kind)
    cdef const double* row
    load(self, panel, h, values if reverse else values + panel.lanes, 0)
    if self.is_last:
        load_initial(self)
    if self.is_last and not panel.layout.split:  # every run is next to its initial state
        memcpy(values + (self.size if reverse else 0), self.initial, panel.lanes * sizeof(double))
        return values + panel.lanes if reverse else values
    for run in range(panel.runs):
        step = steps_of(panel, run) if reverse else -1
        if 0 <= first_of(panel, run) + step < h.length:
            row = self.spare
            at = run_start(panel, h, run) + step * h.inner + panel.column
            widen_reals(self.spare, h.data + at * size, panel.width, h.kind, 0)
        else:
            row = self.initial
        at = max(step, 0) * panel.lanes + run * panel.width
        memcpy(values + at, row, panel.width * sizeof(double))
    return values + panel.lanes if reverse else values


cdef void deliver(
    Worker* self, const Panel* panel, const Gradient* to, double* terms
) noexcept nogil:
    cdef Py_ssize_t shift = 0 if panel.layout.split else self.task
    if to.sums == NULL:
        store(self, panel, &to.dst, terms)
    else:
        add_panel(panel, &to.dst, terms, to.sums + shift * to.dst.length * to.dst.inner)


cdef void visit_recurrence_grad(Worker* self) noexcept nogil:
    cdef Sweep* sweep = self.sweep
    cdef Panel* panel = &self.panel
    cdef double* a = self.values[0]
    cdef double* grads = self.values[1]
    cdef Py_ssize_t i
    load(self, panel, &sweep.a, a, 1)
    load(self, panel, &sweep.grad, grads, 0)
    scan_panel(self, Chains(ADJOINT, a, grads, NULL, a, True, sweep.backward), 0, NULL)
    for i in range(self.size):
        a[i] = grads[i] = grads[i] + a[i]
    if sweep.dst.data != NULL:
        store(self, panel, &sweep.dst, grads)

    cdef const double* previous
    if sweep.a_grad.dst.data != NULL:
        previous = load_previous_states(self, self.values[2])
        for i in range(self.size):
            a[i] *= previous[i]
    cdef Panel row = one_row(panel)
    cdef bint takes_turns = panel.layout.split and sweep.summing_tasks
    if takes_turns:
        await_turn(&sweep.relays[1].turn, self.task)
    if sweep.a_grad.dst.data != NULL:
        deliver(self, panel, &sweep.a_grad, a)
    if self.is_last and sweep.initial_grad.dst.data != NULL:
        i = 0 if sweep.backward else panel.lanes - row.lanes
        deliver(self, &row, &sweep.initial_grad, self.states[0] + i)
    if takes_turns:
        pass_turn(&sweep.relays[1].turn)


def scan(
    x, grad, dst, offsets, bint is_product, bint exclusive, bint reverse, int threads, bint stream
):
    """A product or a log-sum-exp, or with ``grad`` its gradient. ``dst`` may be a scan's ``x``."""
    cdef Sweep sweep
    cdef Layout* layout = &sweep.layout
    steps = FEWEST_STEPS if grad is None else SAVED_EVERY // x.itemsize
    open_sweep(&sweep, x, reverse, stream, steps)
    sweep.visit, sweep.exclusive = visit_logsumexp, exclusive
    if is_product:
        sweep.visit = visit_product
    if offsets is None and exclusive and is_product and grad is not None:
        offsets = np.array([0, layout.length], np.int64)  # to mark the factor that is left out
    if offsets is not None:
        sweep.offsets, sweep.offset_count = <const int64_t*>address(offsets), len(offsets)
    if grad is not None and saved_panels(layout):
        rows = (1 if is_product else 2) * layout.bundles * saved_panels(layout)
        saved = new_doubles(rows * layout.runs * layout.width)
        sweep.saved = <double*>address(saved)
        run_sweep(&sweep, reverse, threads)
    sweep.grad, sweep.dst = open_operand(grad, layout), open_operand(dst, layout)
    sweep.replays = grad is not None
    run_sweep(&sweep, reverse != sweep.replays, threads)


def recur(a, b, initial, dst, bint reverse, int threads, bint stream):
    """``dst`` may be ``b``."""
    cdef Sweep sweep
    open_sweep(&sweep, b, reverse, stream, FEWEST_STEPS)
    sweep.visit, sweep.dst = visit_recurrence, open_operand(dst, &sweep.layout)
    sweep.a, sweep.initial = open_operand(a, &sweep.layout), open_operand(initial, &sweep.layout)
    run_sweep(&sweep, reverse, threads)


def recur_grad(
    grad, a, h, initial, a_grad, b_grad, initial_grad, bint reverse, int threads, bint stream
):
    """Any of the three results may be ``None``."""
    cdef Sweep sweep
    cdef Layout* layout = &sweep.layout
    open_sweep(&sweep, h, reverse, stream, FEWEST_STEPS)
    sweep.visit = visit_recurrence_grad
    sweep.a, sweep.initial = open_operand(a, layout), open_operand(initial, layout)
    sweep.grad, sweep.dst = open_operand(grad, layout), open_operand(b_grad, layout)
    sweep.a_grad.dst = open_operand(a_grad, layout)
    sweep.initial_grad.dst = open_operand(initial_grad, layout)

    cdef bint sums_a = a_grad is not None and a.size < h.size
    cdef bint sums_initial = initial_grad is not None and initial.size < layout.outer * layout.inner
    if sums_a or sums_initial:
        # The number of tasks decides the order of additions, so the threads have no say in it.
        task_bytes = 8 * (layout.inner + (a[0].size if a.size < h.size else 0))
        affordable = 1 + (SPARE_SUM_BYTES + h.nbytes // 32) // task_bytes
        tasks = min(layout.bundles, MOST_SUMMING_TASKS, affordable)
        sweep.summing_tasks = 1 if layout.split else tasks
    held = [
        open_sums(&sweep.a_grad, sweep.summing_tasks) if sums_a else None,
        open_sums(&sweep.initial_grad, sweep.summing_tasks) if sums_initial else None,
    ]
    run_sweep(&sweep, not reverse, threads)
    with nogil:
        if sums_a:
            close_sums(&sweep.a_grad, layout, sweep.summing_tasks)
        if sums_initial:
            close_sums(&sweep.initial_grad, layout, sweep.summing_tasks)
    del held
