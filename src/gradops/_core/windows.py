"""A recurrence's gradient a window at a time, so that the wide sums of a broadcast stay small."""

from collections.abc import Callable
from typing import Any

from gradops._core.backend import Array, Gradients, Recurrence, Shape
from gradops._core.layout import window

# What a window may hold in wide values: this much, and a part of the array's size.
SPARE_BYTES = 8 << 20
SPARE_PART = 32
_TRACK_BYTES = 32  # the state that enters a window, the one that leaves, and their sums

# As ``Backend.recur_grad``, but the arrays may be windows and the initial state's gradient wide.
# The last argument is that gradient from the window before, or ``None``. If the first is true, it
# only rehearses: it takes and keeps the memory that it will need, and writes nothing.
PullBack = Callable[[bool, Any, Any, Recurrence[Any], Gradients[Any], Any], None]


def spare_bytes(grad: Array) -> int:
    return SPARE_BYTES + grad.size * grad.dtype.itemsize // SPARE_PART


def state_shape(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], 1, *shape[axis + 1 :])


def _cut(arrays: tuple[Any, ...], axis: int, start: int, stop: int) -> list[Any]:
    return [
        each if each is None or each.shape[axis] == 1 else window(each, axis, start, stop)
        for each in arrays
    ]


def pull_back_in_windows(
    pull_back: PullBack,
    new_state: Callable[[Shape], Array],
    step_bytes: Callable[[Any, Any], int],
    grad: Array,
    h: Array,
    how: Recurrence[Any],
    grads: Gradients[Any],
) -> None:
    """``step_bytes(grad, a_grad)`` is what ``pull_back`` holds for each step, if ``a`` has steps
    of its own but is broadcast. No window is larger than the first."""
    (a, initial, axis, reverse), room = how, spare_bytes(grad)
    rows, length = grad.shape[0], grad.shape[axis]
    tracks = grad.size // length
    sums_a = grads.a is not None and grads.a.size < grad.size
    if not sums_a and (grads.initial is None or grads.initial.size == tracks):
        pull_back(False, grad, h, how, grads, None)
        return

    # On a short axis even the states are large, so rows that share no sum are taken in groups.
    apart = all(each is None or each.shape[0] == rows for each in grads)
    count = min(rows, max(1, room * rows // (_TRACK_BYTES * tracks))) if apart else rows
    size, (first_grad, first_a_grad) = length, _cut((grad, grads.a), 0, 0, count)
    if sums_a and first_a_grad.shape[axis] > 1:
        size = 1 << max(0, (room // step_bytes(first_grad, first_a_grad)).bit_length() - 1)
    bounds = [(done, min(done + size, length)) for done in range(0, length, size)]
    if not reverse:
        bounds = [(length - stop, length - start) for start, stop in bounds]
    states = tuple([new_state(state_shape(first_grad.shape, axis)) for _ in bounds[1:3]])

    def along_axis(
        rehearses: bool, passed: list[Any], grad: Any, h: Any, a: Any, initial: Any, *dsts: Any
    ) -> None:
        entering = None
        for turn, (start, stop) in enumerate(bounds):
            before, is_last = stop if reverse else start - 1, turn == len(bounds) - 1
            previous = initial if is_last else window(h, axis, before, before + 1)
            leaving = dsts[2] if is_last else passed[turn % 2]
            terms, own_h, own_a, *own = _cut((grad, h, a, *dsts[:2]), axis, start, stop)
            own_how = Recurrence(own_a, previous, axis, reverse)
            pull_back(
                rehearses, terms, own_h, own_how, Gradients(own[0], own[1], leaving), entering
            )
            entering = leaving

    # No window may fail for want of memory once another has been written.
    is_one_window = len(bounds) == 1 and count == rows
    for rehearses in (False,) if is_one_window else (True, False):
        for first in range(0, rows, count):
            n = min(count, rows - first)
            arrays = _cut((grad, h, a, initial, *grads), 0, first, first + n)
            along_axis(rehearses, _cut(states, 0, 0, n), *arrays)
