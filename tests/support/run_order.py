"""A NumPy model of the order of products, log-sum-exps and recurrences, to compare bits with.

It follows docs/numerics.md, one segment of one lane at a time. Runs of 32 steps have maps, which
are combined in groups of 64, 32 and 32. A state passes over the largest groups that it can trust.
Gradients run backwards over the same groups.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from support import sum_order
from support.twins import cast

RUN = 32
GROUPS = (64, 32, 32)


def joined(real, imag):
    result = np.empty(np.broadcast(real, imag).shape, complex)
    result.real, result.imag = real, imag
    return result


def times(x, y):
    """NumPy's own complex product may fuse its multiplications."""
    if not np.iscomplexobj(x):
        return x * y
    return joined(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def absorbing(x, y):
    product = times(x, y)
    return np.where(
        np.isnan(product) & ~np.isnan(x) & ~np.isnan(y) & ((x == 0) | (y == 0)), 0, product
    )


def size(x):
    return np.maximum(abs(x.real), abs(x.imag))


def shifted(x, exponent):
    exponent = np.clip(exponent, -5000, 5000)
    if np.iscomplexobj(x):
        return joined(np.ldexp(x.real, exponent), np.ldexp(x.imag, exponent))
    return np.ldexp(x, exponent)


def scaled(x, exponent=0):
    """Numbers with no bound on their exponents, as records."""
    own = np.frexp(size(x))[1].astype(np.int64)
    result = np.empty(np.shape(x), [("value", x.dtype), ("exponent", np.int64)])
    result["value"] = shifted(x, -own)
    result["exponent"] = np.where((x != 0) & np.isfinite(x), own + exponent, 0)
    return result


def unscaled(x):
    return shifted(x["value"], x["exponent"])


def scaled_product(x, y, multiply=times):
    return scaled(multiply(x["value"], y["value"]), x["exponent"] + y["exponent"])


def scaled_sum(x, y):
    own = [np.where(each["value"] == 0, -(1 << 60), each["exponent"]) for each in (x, y)]
    top = np.maximum(*own)
    return scaled(shifted(x["value"], own[0] - top) + shifted(y["value"], own[1] - top), top)


def exceeds(x, margin, y):
    return size(shifted(x["value"], x["exponent"] - y["exponent"] - margin)) > size(y["value"])


def _is_short(x):
    parts = np.array([x.real, x.imag], np.float64).view(np.uint64)
    return ((parts[0] | parts[1]) & 0xFFFFF) == 0


@dataclass(frozen=True)
class Rule:
    kind: str  # "recurrence", "ranged", "decaying" or "product"
    backward: bool = False

    @property
    def is_scaled(self):
        return self.kind in ("ranged", "product")

    @property
    def multiply(self):
        return absorbing if self.backward and self.kind != "recurrence" else times

    def step(self, a, b, h):
        """What it puts out, and the next state."""
        if self.kind == "product":
            return (scaled_product(h, scaled(a)),) * 2
        if self.kind == "ranged":
            total = scaled_sum(h, scaled(b))
            return total, scaled_product(scaled(a), total, absorbing)
        cuts = (a == 0) & (self.kind == "recurrence")
        if self.backward:
            return h + b, np.where(cuts, 0, self.multiply(a, h + b))
        return (np.where(cuts, b, times(a, h) + b),) * 2

    def gain_product(self, x, y):
        if self.kind == "decaying":
            return x * y
        return scaled_product(x, y, self.multiply)

    def pass_over(self, maps, h):
        """The states that leave, and whether each can be trusted."""
        gain, offset, cut, in_order = (maps[name] for name in maps.dtype.names)
        if self.kind == "product":
            return scaled_product(h, gain), np.ones(len(h), bool)
        if self.kind == "decaying":
            return self.multiply(gain, h) + offset, np.ones(len(h), bool)
        carried = scaled_product(gain, h if self.is_scaled else scaled(h), self.multiply)
        cancels = False
        if self.is_scaled:
            result = scaled_sum(carried, offset)
            before, after, added = h["value"], result["value"], offset["value"]
            cancels = exceeds(carried, 10, result) & exceeds(carried, 1, h)
        else:
            result = unscaled(carried) + offset
            before, after, added = h, result, offset
        pair = (h, result) if self.is_scaled else (scaled(h), scaled(result))
        is_sum = (size(unscaled(gain)) == 1) & ~exceeds(pair[0], 20, pair[1])
        is_harmless = (before == 0) | (added == 0) | is_sum | (result == h)
        trusted = np.where(
            np.isfinite(after),
            ~(cancels | (_is_short(before) & ~is_harmless)),
            ~np.isfinite(before) & np.isfinite(added),
        )
        trusted = (trusted & ~in_order) | np.isnan(before)
        return np.where(cut, offset, result), np.where(cut, ~in_order, trusted)


class Scan:
    """Of 1-D factors and terms."""

    def __init__(self, rule, a, b, start):
        self.rule, self.a, self.b, self.runs = rule, a, b, -(-len(a) // RUN)
        self.start = self._states(start, 1)
        self.levels = [self._measure_runs()]
        for group in GROUPS:
            self.levels.append(self._combine(self.levels[-1], group))

    def _states(self, value, count):
        states = np.full(count, value, self.a.dtype)
        return scaled(states) if self.rule.is_scaled else states

    def _new_maps(self, count):
        ones = np.ones(count, self.a.dtype)
        gain, offset = (
            ones if self.rule.kind == "decaying" else scaled(ones),
            self._states(0, count),
        )
        fields = [("gain", gain.dtype), ("offset", offset.dtype), ("cut", "?"), ("in_order", "?")]
        maps = np.zeros(count, fields)
        maps["gain"] = gain
        return maps

    def _members(self, nodes, group, count):
        """For each turn: which nodes have a member then, and those members."""
        turns = range(min(group, count))
        for i in reversed(turns) if self.rule.backward else turns:
            has = nodes * group + i < count
            yield has, nodes[has] * group + i

    def walk(self, runs, h, out=None):
        h = h.copy()
        for has, at in self._members(runs, RUN, len(self.a)):
            result, h[has] = self.rule.step(self.a[at], self.b[at], h[has])
            if out is not None:
                out[at] = result
        return h

    def _measure_runs(self):
        maps, runs, rule = self._new_maps(self.runs), np.arange(self.runs), self.rule
        first = -1 if rule.backward else 0
        maps["offset"][first] = self.start[0]
        maps["offset"] = self.walk(runs, maps["offset"])
        for has, at in self._members(runs, RUN, len(self.a)):
            a = self.a[at]
            factor = a if rule.kind == "decaying" else scaled(a)
            maps["gain"][has] = rule.gain_product(maps["gain"][has], factor)
            if rule.kind == "recurrence":
                maps["cut"][has] |= a == 0
                grows = a.real**2 + a.imag**2 > 1 + 2**-22 if np.iscomplexobj(a) else abs(a) > 1
                maps["in_order"][has] |= grows
        if rule.kind in ("recurrence", "ranged"):
            maps["cut"][first], maps["in_order"][first] = True, False
        return maps

    def _combine(self, parts, group):
        maps = self._new_maps(-(-len(parts) // group))
        for has, at in self._members(np.arange(len(maps)), group, len(parts)):
            total, later = maps[has], parts[at]
            total["gain"] = self.rule.gain_product(total["gain"], later["gain"])
            if len(self.levels) == 1:
                total["offset"], trusted = self._leave(0, at, total["offset"]), np.True_
            else:
                total["offset"], trusted = self.rule.pass_over(later, total["offset"])
            total["in_order"] = (total["in_order"] & ~later["cut"]) | later["in_order"] | ~trusted
            total["cut"] |= later["cut"]
            maps[has] = total
        return maps

    def _leave(self, level, nodes, h):
        result, trusted = self.rule.pass_over(self.levels[level][nodes], h)
        if not trusted.all():
            nodes, h = nodes[~trusted], h[~trusted]
            result[~trusted] = self._descend(level, nodes, h) if level else self.walk(nodes, h)
        return result

    def _descend(self, level, nodes, h, entering=None):
        h, count = h.copy(), len(self.levels[level - 1])
        for has, at in self._members(nodes, (*GROUPS, count)[level - 1], count):
            if entering is not None:
                entering[at] = h[has]
            h[has] = self._leave(level - 1, at, h[has])
        return h

    def entering(self):
        """The state that enters each run."""
        h = self.start
        for level in range(len(self.levels), 0, -1):
            below = np.empty(len(self.levels[level - 1]), h.dtype)
            self._descend(level, np.arange(len(h)), h, below)
            h = below
        return h

    def results(self):
        """What the steps put out, and the state that leaves each run."""
        out = np.empty(len(self.a), self.start.dtype)
        return out, self.walk(np.arange(self.runs), self.entering(), out)


def _products(x):
    """Those up to each element, and before it."""
    scan, ones = Scan(Rule("product"), x, x, 1), scaled(np.ones_like(x))
    own = ones.copy()
    scan.walk(np.arange(scan.runs), ones[::RUN], own)
    carried = np.repeat(scan.entering(), RUN)[: len(x)]
    before = np.where(np.arange(len(x)) % RUN == 0, ones, np.roll(own, 1))
    return scaled_product(carried, own), scaled_product(carried, before)


def _product_grad(grad, x):
    totals, _ = Scan(Rule("ranged", True), x.conj(), grad, 0).results()
    return unscaled(scaled_product(_products(x.conj())[1], totals, absorbing))


def _exact_sum(a, b):
    total = a + b
    return total, (a - (total - (total - a))) + (b - (total - a))


def _line(at_zero, x, slope):
    """Rounded once: the errors of the product and the sum are added with rounding to odd."""
    x1, slope1 = (v * (2**27 + 1) - (v * (2**27 + 1) - v) for v in (x, slope))
    x2, slope2 = x - x1, slope - slope1
    high, error = _exact_sum(at_zero, x * slope)
    low, error = _exact_sum(
        error, x1 * slope1 - x * slope + x1 * slope2 + x2 * slope1 + x2 * slope2
    )
    is_even = low.view(np.int64) % 2 == 0
    return high + np.where((error != 0) & is_even, np.nextafter(low, np.sign(error) * np.inf), low)


def _polynomial(x, c0, c1, c2, c3):
    return _line(_line(c0, x, c1), x * x, _line(c2, x, c3))


def _exp(x):
    vanishes = x < -746
    x = np.where(vanishes, 0, x)
    k = _line(1.5 * 2**52, x, 1.4426950408889634) - 1.5 * 2**52
    r = _line(_line(x, -k, np.log(2)), -k, float.fromhex("0x1.abc9e3b39803fp-56"))
    low = _polynomial(
        r, 0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062
    )
    middle = _polynomial(
        r,
        0.0013888888917213717,
        1.9841269863053618e-4,
        2.4801521295954376e-5,
        2.7557268459997064e-6,
    )
    high, r4 = _line(2.7620088445409746e-07, r, 2.510038549551032e-08), (r * r) * (r * r)
    small = 1 + _line(r, r * r, _line(low, r4, _line(middle, r4, high)))
    return np.where(vanishes, 0, np.ldexp(small, np.nan_to_num(k).astype(int)))


def _log1p(x):
    fraction, k = np.frexp(1 + x)
    k = (k - (fraction < np.sqrt(0.5))).astype(float)
    f = _line(2**-k - 1, x, 2**-k)
    reciprocal = _line(0.985, -2 - f, 0.239)
    for _ in range(2):
        error = _line(1.0, -2 - f, reciprocal)
        reciprocal = _line(reciprocal, reciprocal, _line(error, error, error))
    s = f * reciprocal
    z = s * s
    low = _polynomial(
        z, 0.666666666666667, 0.39999999999899444, 0.2857142862600327, 0.22222211130259878
    )
    high = _polynomial(z, 0.18182889455674947, 0.15331710618210773, 0.14616585424888623, 0.0)
    return _line(_line(f, s, _line(-f, z, _line(low, (z * z) * (z * z), high))), k, np.log(2))


def _rests(x):
    """For each element: the peak so far, the factor of the rest, its weight, and the rest."""
    peaks = np.fmax.accumulate(np.r_[-np.inf, x])
    ratios = _exp(np.where(x == peaks[:-1], 0, -abs(x - peaks[:-1])))
    decays, weights = np.where(x > peaks[:-1], ratios, 1), np.where(x < peaks[:-1], ratios, 1)
    return peaks[1:], decays, weights, Scan(Rule("decaying"), decays, ratios, 0).results()[0]


def _logsumexp(x):
    peaks, _, _, rests = _rests(x)
    return peaks + _log1p(rests)


def _logsumexp_grad(grad, x):
    _, decays, weights, rests = _rests(x)
    totals, _ = Scan(Rule("decaying", True), decays, grad / (1 + rests), 0).results()
    return np.where(x == -np.inf, 0, absorbing(weights, totals))


def _segments(shape, axis, reverse, offsets):
    """For each that is not empty: its lane, its number, and its index in the order of the scan."""
    for lane in np.ndindex(*shape[:axis], *shape[axis + 1 :]):
        for number, (start, stop) in enumerate(
            pairwise([0, shape[axis]] if offsets is None else offsets)
        ):
            steps = np.arange(start, stop)[:: -1 if reverse else 1]
            if len(steps):
                yield lambda along, lane=lane: (*lane[:axis], along, *lane[axis:]), number, steps


def _widened(*arrays):
    dtype = complex if any(np.iscomplexobj(each) for each in arrays) else float
    return [np.asarray(each).astype(dtype) for each in arrays]


def _rounded(wide, like, is_complex=None):
    dtype = like.dtype.newbyteorder("=")
    if np.iscomplexobj(wide) if is_complex is None else is_complex:
        return cast(wide, complex if dtype in (np.float64, complex) else np.complex64)
    return cast(wide.real, np.empty(0, dtype).real.dtype)


def _forward(function, first):
    @np.errstate(all="ignore")
    def operation(x, axis, *, exclusive=False, reverse=False, offsets=None):
        (wide,) = _widened(x)
        out = np.full_like(wide, first)
        for at, _, steps in _segments(x.shape, axis % x.ndim, reverse, offsets):
            out[at(steps[exclusive:])] = function(wide[at(steps)])[: len(steps) - exclusive]
        return _rounded(out, x)

    return operation


def _backward(function):
    @np.errstate(all="ignore")
    def operation(out_grad, x, axis, *, exclusive=False, reverse=False, offsets=None):
        grad, wide = _widened(out_grad, x)
        out = np.zeros_like(wide)
        for at, _, steps in _segments(x.shape, axis % x.ndim, reverse, offsets):
            terms = grad[at(steps)]
            factors = wide[at(steps)]
            if exclusive:  # the last element takes no part, but keeps its place in the runs
                terms, factors = np.r_[terms[1:], 0], np.r_[factors[:-1], 0]
            out[at(steps[: len(steps) - exclusive])] = function(terms, factors)[
                : len(steps) - exclusive
            ]
        return _rounded(out, out_grad)

    return operation


cumprod = _forward(lambda x: unscaled(_products(x)[0]), 1)
cumprod_grad = _backward(_product_grad)
logcumsumexp = _forward(_logsumexp, -np.inf)
logcumsumexp_grad = _backward(_logsumexp_grad)


def _initial_states(initial, shape, axis, offsets):
    if offsets is None:
        return np.expand_dims(np.broadcast_to(initial, shape[:axis] + shape[axis + 1 :]), axis)
    return np.broadcast_to(initial, (*shape[:axis], len(offsets) - 1, *shape[axis + 1 :]))


@np.errstate(all="ignore")
def linear_recurrence(a, b, axis, *, initial=None, reverse=False, offsets=None):
    axis %= b.ndim
    factors, terms, start = _widened(a, b, 0 if initial is None else initial)
    factors, start = (
        np.broadcast_to(factors, b.shape),
        _initial_states(start, b.shape, axis, offsets),
    )
    h = np.empty_like(terms)
    for at, number, steps in _segments(b.shape, axis, reverse, offsets):
        scan = Scan(Rule("recurrence"), factors[at(steps)], terms[at(steps)], start[at(number)])
        h[at(steps)] = scan.results()[0]
    return _rounded(h, b)


def _summed_to(terms, shape):
    shape = (1,) * (terms.ndim - len(shape)) + shape
    axes = tuple(k for k, n in enumerate(shape) if n != terms.shape[k])
    return sum_order.sum(terms, axes, keepdims=True)


@np.errstate(all="ignore")
def linear_recurrence_grad(out_grad, a, h, axis, *, initial=None, reverse=False, offsets=None):
    shape, axis = h.shape, axis % h.ndim
    grad, factors, states, start = _widened(out_grad, a, h, 0 if initial is None else initial)
    factors, start = np.broadcast_to(factors, shape), _initial_states(start, shape, axis, offsets)
    length, segments = shape[axis], start.shape[axis]
    slots = -(-length // RUN) if offsets is None else length // RUN + segments
    sums = np.zeros((*shape[:axis], slots, *shape[axis + 1 :]), grad.dtype)
    b_grad, products, leaving = np.empty_like(grad), np.empty_like(grad), np.zeros_like(start)
    for at, number, steps in _segments(shape, axis, reverse, offsets):
        scan = Scan(Rule("recurrence", True), factors[at(steps)].conj(), grad[at(steps)], 0)
        b_grad[at(steps)], (leaving[at(number)], *_) = scan.results()
        previous = np.r_[start[at(number)], states[at(steps[:-1])]]
        own = products[at(steps)] = times(b_grad[at(steps)], previous.conj())
        runs = np.r_[own, np.zeros(-len(own) % RUN)].reshape(-1, RUN)
        first = (length - 1 - steps[0] if reverse else steps[0]) // RUN
        first += segments - 1 - number if reverse else number
        sums[at(first + np.arange(len(runs)))] = 0 + np.add.accumulate(runs[:, ::-1], 1)[:, -1]

    def gradient(terms, of, own_shape):
        is_whole = terms.shape == own_shape and np.iscomplexobj(terms) == np.iscomplexobj(of)
        wide = terms if is_whole and terms is not sums else _summed_to(terms, own_shape)
        return _rounded(wide.reshape(np.shape(of)), out_grad, np.iscomplexobj(of))

    a_shape = (1,) * (len(shape) - np.ndim(a)) + np.shape(a)
    a_grad = gradient(sums if a_shape[axis] < length else products, a, a_shape)
    initial_grad = None
    if initial is not None:
        own = leaving if offsets is not None else leaving.squeeze(axis)
        initial_grad = gradient(
            own, initial, (1,) * (own.ndim - np.ndim(initial)) + np.shape(initial)
        )
    return a_grad, _rounded(b_grad, out_grad), initial_grad
