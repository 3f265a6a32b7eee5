"""A recurrence's gradient a window at a time, so that the wide sums of a broadcast stay small."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gradops._core.backend import Gradients, Recurrence
from gradops._core.layout import splice
from gradops._core.view import Shape, View

# What a window may hold in wide values: this much, and a part of the array's size.
SPARE_BYTES = 8 << 20
SPARE_PART = 32
_TRACK_BYTES = 32  # the state that enters a window, the one that leaves, and their sums


class Window(NamedTuple):
    """As ``Backend.recur_grad`` takes them, but the initial state's gradient may be wide."""

    grad: View
    h: View
    how: Recurrence
    grads: Gradients
    entering: View | None = None  # that gradient from the window before


def spare_bytes(grad: View) -> int:
    return SPARE_BYTES + grad.nbytes // SPARE_PART


def _cut(arrays: Sequence[Any], axis: int, start: int, stop: int) -> list[Any]:
    return [
        each if each is None or each.shape[axis] == 1 else each.window(axis, start, stop)
        for each in arrays
    ]


def cut_into_windows(
    whole: Window, new_state: Callable[[Shape], View], step_bytes: Callable[[Any, Any], int]
) -> Iterator[Window] | None:
    """``step_bytes(grad, a_grad)`` is what the back end holds for each step, if ``a`` has steps of
    its own but is broadcast. No window is larger than the first. ``None`` if one will do."""
    grad, h, (a, initial, axis, reverse), grads, _ = whole
    rows, length, room = grad.shape[0], grad.shape[axis], spare_bytes(grad)
    tracks = grad.size // length
    sums_a = grads.a is not None and grads.a.size < grad.size
    if not sums_a and (grads.initial is None or grads.initial.size == tracks):
        return None

    # On a short axis even the states are large, so rows that share no sum are taken in groups.
    apart = all(each is None or each.shape[0] == rows for each in grads)
    count = rows
    if apart and room < _TRACK_BYTES * tracks:
        count = max(1, room * rows // (_TRACK_BYTES * tracks))
    size, (first_grad, first_a_grad) = length, _cut((grad, grads.a), 0, 0, count)
    if sums_a and first_a_grad.shape[axis] > 1:
        steps = room // step_bytes(first_grad, first_a_grad)
        size = length if steps >= 2 * length else 1 << max(0, int(steps).bit_length() - 1)
    if size >= length and count == rows:
        return None
    given: list[Any] = [
        each and each.pinned() for each in (grad, h, a, *grads[:2], initial, grads[2])
    ]
    rows, length, count, size = map(int, (rows, length, count, size))
    bounds = [(done, min(done + size, length)) for done in range(0, length, size)]
    if not reverse:
        bounds = [(length - stop, length - start) for start, stop in bounds]
    states = [new_state(splice(first_grad.shape, axis, 1)).pinned() for _ in bounds[1:3]]

    def windows() -> Iterator[Window]:
        for first in range(0, rows, count):
            n, entering = min(count, rows - first), None
            passed = _cut(states, 0, 0, n)
            *arrays, start_state, last = _cut(given, 0, first, first + n)
            for turn, (start, stop) in enumerate(bounds):
                before, is_last = stop if reverse else start - 1, turn == len(bounds) - 1
                previous = start_state if is_last else arrays[1].window(axis, before, before + 1)
                leaving = last if is_last else passed[turn % 2]
                terms, own_h, own_a, a_grad, b_grad = _cut(arrays, axis, start, stop)
                how = Recurrence(own_a, previous, axis, reverse)
                yield Window(terms, own_h, how, Gradients(a_grad, b_grad, leaving), entering)
                entering = leaving

    return windows()
