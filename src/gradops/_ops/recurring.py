"""A checked recurrence as primitives take it, and the sums that its broadcasts' gradients are.

Those are ``sum`` of wide terms. Large ones are taken a window at a time, in ways that change no
bit. Arrays are packed, and have the rank of the states.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from gradops._core import dtypes
from gradops._core.backend import RUN, Adjoint, Recurrence, spare_bytes
from gradops._core.call import Call, zero
from gradops._core.layout import ceil_div, merge_broadcast, splice
from gradops._core.view import DType, Shape, View

_ALIGNMENT = 64


class Gradients(NamedTuple):
    a: View | None
    b: View | None
    initial: View | None


class _Loan:
    """Scratch in a result that is written later, as far as that has room."""

    def __init__(self, call: Call, lender: View | None) -> None:
        self._call, self._lender = call, lender and lender.pinned()
        self.taken = 0

    @property
    def room(self) -> int:
        return self._lender.nbytes - self.taken if self._lender else 0

    def empty(self, shape: Shape, dtype: DType) -> View:
        size = math.prod(shape) * dtype.itemsize + _ALIGNMENT
        if not self._lender or size > self.room:
            return self._call.empty(shape, dtype)
        start = self._lender.start + self.taken - (self._lender.address + self.taken) % -_ALIGNMENT
        self.taken += size
        return View(self._lender.buffer, shape, dtype, start)


def merged(how: Recurrence, *arrays: View | None) -> tuple[Recurrence, list[Any]]:
    """With as few axes as the broadcasts allow. The ``arrays`` differ only along the axis."""
    like, axis = next(each for each in arrays if each).shape, how.axis
    shapes = [like, how.a.shape, how.initial.shape if how.initial else (1,) * len(like)]
    before = merge_broadcast(*[each[:axis] for each in shapes])
    after = merge_broadcast(*[each[axis + 1 :] for each in shapes])

    def reshaped(array: View | None, which: int) -> Any:
        return array and array.reshape((*before[which], array.shape[axis], *after[which]))

    how = how._replace(a=reshaped(how.a, 1), initial=reshaped(how.initial, 2), axis=len(before[0]))
    return how, [reshaped(each, 0) for each in arrays]


def _wide(grad: View) -> DType:
    return dtypes.complex_if(grad.dtype.kind == "c", dtypes.FLOAT64)


def _carry_back(call: Call, grad: View, h: View, how: Recurrence, wanted: Adjoint) -> None:
    how, (grad, h, *arrays) = merged(how, grad, h, *wanted)
    call.backend.recur_grad(grad, h, how, Adjoint(*arrays))


def _deliver(call: Call, terms: View, dst: View) -> None:
    """A real coefficient gets the real parts."""
    if terms.dtype.kind == "c" != dst.dtype.kind:
        terms = terms.restride(terms.shape, terms.strides, dtypes.FLOAT64)
    call.backend.reduce(terms, dst, 1)


def _term_shapes(grad: View, how: Recurrence, grads: Gradients) -> list[Shape | None]:
    """Of the terms of ``a`` and of ``initial``, unless they are those gradients themselves."""
    length, segments = grad.shape[how.axis], how.offsets.size - 1 if how.offsets else 1
    slots = length // RUN + segments if how.offsets else ceil_div(length, RUN)
    is_steady = grads.a and grads.a.shape[how.axis] < length
    shapes = [splice(grad.shape, how.axis, n) for n in (slots if is_steady else length, segments)]
    return [
        shape if dst and not (dst.shape == shape and dst.dtype == grad.dtype) else None
        for dst, shape in zip((grads.a, grads.initial), shapes, strict=True)
    ]


def _pull_back(
    call: Call, grad: View, h: View, how: Recurrence, grads: Gradients, lender: View | None = None
) -> None:
    dsts, loan = (grads.a, grads.initial), _Loan(call, lender)
    a_terms, leaving = [
        loan.empty(shape, _wide(grad)) if shape else dst
        for shape, dst in zip(_term_shapes(grad, how, grads), dsts, strict=True)
    ]
    is_steady = grads.a and grads.a.shape[how.axis] < grad.shape[how.axis]
    products, sums = (None, a_terms) if is_steady else (a_terms, None)
    for gapped in (sums, leaving) if how.offsets else ():
        if gapped:
            call.backend.fill(gapped, zero(gapped.dtype))
    _carry_back(call, grad, h, how, Adjoint(grads.b, products, sums, leaving))
    for terms, dst in zip((a_terms, leaving), dsts, strict=True):
        if terms and dst and terms is not dst:
            _deliver(call, terms, dst)


def _rows(array: View | None, axis: int, start: int, stop: int) -> Any:
    """Along the first axis that has more than one."""
    if array is None or array.shape[axis] == 1:
        return array
    row = math.prod(array.shape[axis + 1 :])
    return array.part(start * row, splice(array.shape, axis, stop - start))


def _replay_runs(
    call: Call,
    loan: _Loan,
    arrays: Sequence[View],
    how: Recurrence,
    runs: range,
) -> None:
    """The gradient of ``a`` in runs of one length, each as a recurrence of its own."""
    (grad, h, a, dst, entering), axis = arrays, how.axis
    start, stop, wide = runs.start * RUN, min(runs.stop * RUN, grad.shape[axis]), _wide(grad)

    def by_run(array: View) -> View:
        steps = array.shape[axis]
        lengths = (len(runs), steps // len(runs)) if steps > 1 else (1, 1)
        return array.reshape(splice(array.shape, axis, *lengths))

    def copied(array: View, first: int = start, last: int = stop) -> View:
        own = array.window(axis, first, last) if array.shape[axis] > 1 else array
        call.backend.copy(own, packed := loan.empty(own.shape, own.dtype))
        return by_run(packed)

    previous = loan.empty(splice(grad.shape, axis, len(runs)), wide)
    if later := range(max(1, runs.start), runs.stop):
        ends = h.window(axis, later.start * RUN - 1, later.start * RUN)
        strides = splice(h.strides, axis, RUN * h.strides[axis])
        ends = ends.restride(splice(h.shape, axis, len(later)), strides)
        call.backend.copy(ends, previous.window(axis, len(runs) - len(later), len(runs)))
    if not runs.start:
        start_state = how.initial or call.empty((), wide)
        if not how.initial:
            call.backend.fill(start_state, zero(wide))
        call.backend.copy(start_state, previous.window(axis, 0, 1))
    products = loan.empty(splice(grad.shape, axis, stop - start), wide)
    wanted = Adjoint(products=by_run(products), entering=copied(entering, runs.start, runs.stop))
    own = Recurrence(copied(a), by_run(previous), axis + 1, False, None)
    _carry_back(call, copied(grad), copied(h), own, wanted)
    sums = loan.empty(splice(dst.shape, axis, stop - start), dst.dtype)
    _deliver(call, products, sums)
    call.backend.copy(sums, dst.window(axis, start, stop))


def _pull_back_in_windows(
    call: Call, grad: View, h: View, how: Recurrence, grads: Gradients, dst: View
) -> None:
    """For factors that have steps of their own. A first sweep saves what enters each run."""
    axis, length, loan = how.axis, int(grad.shape[how.axis]), _Loan(call, grads.b)
    arrays = [each.pinned() for each in (grad, h, how.a, dst)]
    entering = loan.empty(splice(arrays[0].shape, axis, ceil_div(length, RUN)), _wide(grad))
    _carry_back(call, grad, h, how, Adjoint(checkpoints=entering))
    # Beside the wide products, and two states for each run, there are copies of the window.
    run_bytes = int(entering.nbytes // entering.shape[axis]) * (RUN + 2)
    run_bytes += RUN * sum(each.nbytes // length for each in arrays)
    count = max(1, int(max(loan.room, spare_bytes(grad))) // (run_bytes + 8 * _ALIGNMENT))
    whole, kept = length // RUN, loan.taken
    windows = [range(first, min(first + count, whole)) for first in range(0, whole, count)]
    windows += [range(whole, whole + 1)] if length % RUN else []
    arrays = [each.flip(axis) if how.reverse else each for each in arrays]
    for runs in call.plan.sharing_scratch(windows):
        loan.taken = kept
        _replay_runs(call, loan, [*arrays, entering], how, runs)
    if grads.b or grads.initial:
        _pull_back(call, grad, h, how, grads._replace(a=None))


def _pull_back_by_rows(
    call: Call,
    grad: View,
    h: View,
    how: Recurrence,
    grads: Gradients,
    axis: int,
    fewest: int,
    row_terms: int,
) -> None:
    """For rows that share no sum. Later rows of ``b``'s gradient lend room for more at a time."""
    arrays = [each and each.pinned() for each in (grad, h, how.a, how.initial, *grads)]
    rows, lender = int(grad.shape[axis]), arrays[5]
    row_bytes, bounds = lender.nbytes // rows if lender else 0, [0]
    while (left := rows - bounds[-1]) > 0:
        lent = (left * row_bytes - 2 * _ALIGNMENT) // (row_bytes + row_terms + 1)
        bounds.append(bounds[-1] + min(left, max(fewest, min(lent, 8 * fewest))))
    for start, stop in call.plan.sharing_scratch(pairwise(bounds)):
        grad, h, a, initial, *own = [_rows(each, axis, start, stop) for each in arrays]
        later = _rows(lender, axis, stop, rows) if stop < rows else None
        _pull_back(call, grad, h, how._replace(a=a, initial=initial), Gradients(*own), later)


def pull_back(call: Call, grad: View, h: View, how: Recurrence, grads: Gradients) -> None:
    shapes = _term_shapes(grad, how, grads)
    held = sum(math.prod(shape) for shape in shapes if shape) * _wide(grad).itemsize
    if held <= (room := spare_bytes(grad)):
        _pull_back(call, grad, h, how, grads)
        return
    first = next((k for k, n in enumerate(grad.shape) if n > 1), how.axis)
    rows = int(grad.shape[first])
    count = int(rows * room // held)
    if count and first < how.axis and all(not x or x.shape[first] == rows for x in grads):
        _pull_back_by_rows(call, grad, h, how, grads, first, count, int(held) // rows)
    elif grads.a and shapes[0] == grad.shape and not how.offsets and grad.shape[how.axis] > 2 * RUN:
        _pull_back_in_windows(call, grad, h, how, grads, grads.a)
    else:
        _pull_back(call, grad, h, how, grads)
