"""Running products and log-sum-exps, and their gradients."""

from typing import cast

from gradops._core.backend import Scan
from gradops._core.view import View
from gradops._gpu.generic_scan import (
    ABSORBING,
    STYLE,
    Options,
    Sweep,
    Task,
    find_carries,
    new_maps,
    plan_sweep,
    run_sweep,
)
from gradops._gpu.offsets import Offsets, mark_offsets
from gradops._gpu.stream import Stream

_OPERATORS = {"product": 1, "logsumexp": 4}
# A gradient saves a map for every tile of a track, so there tiles must be deep.
_REPLAYED = STYLE._replace(lanes=256, line_lanes=32, width=16)
_REPLAYED_HALVES = STYLE._replace(lanes=256, width=8)
_PRODUCT = STYLE._replace(lanes=256)  # it needs few registers, and more loads in flight
_LOGSUMEXP = STYLE._replace(line_lanes=32)  # it scans each tile twice


def _plan_scan(
    stream: Stream, src: View, how: Scan, replayed: bool, grad: View | None = None
) -> Sweep:
    operator, gradient = _OPERATORS[how.operator], grad is not None
    style = _PRODUCT if how.operator == "product" else _LOGSUMEXP
    if replayed:
        style = _REPLAYED_HALVES if src.dtype.itemsize == 2 else _REPLAYED
    rule, commutes = ABSORBING if gradient else operator, how.offsets is None and not replayed
    task = Task("nonlinear_scan", gradient, rule, style, operator, commutes)
    # The end of the axis is a bound too, for the element that no exclusive result depends on.
    segmented = how.offsets is not None or (gradient and how.exclusive)
    options = Options(
        how.reverse != gradient,
        src.dtype,
        (grad or src).dtype,
        exclusive=how.exclusive,
        segmented=segmented,
    )
    return plan_sweep(task, src.shape, src.size // src.shape[0], options, stream.limits)


def _marks(stream: Stream, how: Scan) -> View | None:
    return how.offsets and mark_offsets(stream, cast(Offsets, how.offsets))


def scan(stream: Stream, src: View, dst: View, how: Scan) -> None:
    sweep = _plan_scan(stream, src, how, False)
    run_sweep(stream, sweep, dst, [src, None, _marks(stream, how), None, None])


def scan_grad(stream: Stream, grad: View, src: View, dst: View, how: Scan) -> None:
    forward, marks = _plan_scan(stream, src, how, True), _marks(stream, how)
    saved = earlier = None
    if forward.tiles > 1:
        saved = new_maps(stream, forward.tracks * forward.tiles)
        earlier = find_carries(stream, forward, [src, None, marks, saved, None])
    backward = _plan_scan(stream, src, how, True, grad)
    run_sweep(stream, backward, dst, [src, grad, marks, saved, earlier])
