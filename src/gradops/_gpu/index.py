"""Checking an index, and turning it into positions."""

from gradops._core import dtypes
from gradops._core.layout import Axis, ceil_div, merge_axes, size_of
from gradops._core.plan import Refusal
from gradops._core.view import DType, View, span_of
from gradops._gpu import walks
from gradops._gpu.defines import BITS, UINT32
from gradops._gpu.launch import (
    Int32,
    Launch,
    Limits,
    Program,
    divisor_of,
    ints,
    planner,
    program_of,
    round_up,
)
from gradops._gpu.stream import Stream

RESOLVE_BATCH = 4


def position_dtype(count: int, length: int, limits: Limits) -> DType:
    return UINT32 if max(count, length) <= limits.narrow else dtypes.UINT64


def _program(position: DType, axes: int = 1) -> Program:
    position_t = BITS[position.itemsize]
    return program_of("index/resolve", position_t=position_t, BATCH=RESOLVE_BATCH, AXES=axes)


@planner
def _plan_resolve(
    count: int, lowest: int, length: int, dtype: DType, limits: Limits
) -> tuple[Launch, DType]:
    position = position_dtype(count, length, limits)
    share = round_up(ceil_div(count, limits.resident_groups), limits.group * RESOLVE_BATCH)
    scalars = (count, share, lowest, length, *ints(dtype.itemsize, dtype.kind == "i"))
    return Launch(_program(position), "resolve", ceil_div(count, share), scalars), position


def resolve(stream: Stream, index: View, lowest: int, length: int, refusal: Refusal | None) -> View:
    """A bad value counts as position 0."""
    launch, dtype = _plan_resolve(index.size, lowest, length, index.dtype, stream.limits)
    positions = stream.scratch(index.shape, dtype)
    fault, ticket = stream.watch(refusal) if refusal else (None, Int32(0))
    stream.launch(launch.and_then(ticket), index, positions, fault)
    if fault and refusal:
        stream.expect_no_fault(fault, refusal, index)
    return positions


def resolve_index(
    stream: Stream, index: View, length: int, wrap: bool, refusal: Refusal | None
) -> View:
    return resolve(stream, index, -length if wrap else 0, length, refusal)


def place_slices(stream: Stream, x: View, axis: int, positions: View) -> View:
    steps, (origin, length) = [step // x.dtype.itemsize for step in x.strides], span_of(x)
    axes = [Axis(n, step) for n, step in zip(x.shape, steps, strict=True)]
    axes[axis] = Axis(positions.size, 0, 1)
    axes, total = merge_axes(axes), size_of(axes)
    places = stream.scratch((total,), position_dtype(total, length, stream.limits))
    capacity = walks.walk_capacity(len(axes), False)
    scalars = (
        walks.walk(axes, capacity),
        total,
        origin,
        steps[axis],
        Int32(positions.dtype.itemsize),
    )
    program, groups = _program(places.dtype, capacity), ceil_div(total, stream.limits.group)
    stream.launch(Launch(program, "place_slices", groups, scalars), positions, places)
    return places


def flatten(stream: Stream, positions: View, length: int) -> View:
    """3-D positions along an axis of ``length``, as positions in the flattened array."""
    (outer, count, inner), total = positions.shape, positions.size
    dtype = position_dtype(total, outer * length * inner, stream.limits)
    flat = stream.scratch((total,), dtype)
    sizes = (total, divisor_of(count), divisor_of(inner), length)
    groups = ceil_div(total, stream.limits.group * RESOLVE_BATCH)
    scalars = (*sizes, Int32(positions.dtype.itemsize))
    stream.launch(Launch(_program(dtype), "flatten", groups, scalars), positions, flat)
    return flat
