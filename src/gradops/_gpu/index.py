"""Checking an index, and turning it into positions."""

from gradops._core import dtypes
from gradops._core.layout import ceil_div
from gradops._core.plan import Refusal
from gradops._core.view import DType, View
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


def _position_dtype(count: int, length: int, limits: Limits) -> DType:
    return UINT32 if max(count, length) <= limits.narrow else dtypes.UINT64


def _program(position: DType) -> Program:
    return program_of("index/resolve", position_t=BITS[position.itemsize], BATCH=RESOLVE_BATCH)


@planner
def _plan_resolve(
    count: int, length: int, wrap: bool, dtype: DType, limits: Limits
) -> tuple[Launch, DType]:
    position = _position_dtype(count, length, limits)
    share = round_up(ceil_div(count, limits.resident_groups), limits.group * RESOLVE_BATCH)
    bounds = (-length if wrap else 0, length)
    scalars = (count, share, *bounds, *ints(dtype.itemsize, dtype.kind == "i"))
    return Launch(_program(position), "resolve", ceil_div(count, share), scalars), position


def resolve_index(
    stream: Stream, index: View, length: int, wrap: bool, refusal: Refusal | None
) -> View:
    launch, dtype = _plan_resolve(index.size, length, wrap, index.dtype, stream.limits)
    positions, errors = stream.scratch(index.shape, dtype), stream.scratch((launch.groups,), UINT32)
    stream.launch(launch, index, positions, errors)
    if refusal:  # a bad value counts as position 0
        stream.expect(errors, bytes(errors.nbytes), refusal, index)
    return positions


def flatten(stream: Stream, positions: View, length: int) -> View:
    """3-D positions along an axis of ``length``, as positions in the flattened array."""
    (outer, count, inner), total = positions.shape, positions.size
    dtype = _position_dtype(total, outer * length * inner, stream.limits)
    flat = stream.scratch((total,), dtype)
    sizes = (total, divisor_of(count), divisor_of(inner), length)
    groups = ceil_div(total, stream.limits.group * RESOLVE_BATCH)
    scalars = (*sizes, Int32(positions.dtype.itemsize))
    stream.launch(Launch(_program(dtype), "flatten", groups, scalars), positions, flat)
    return flat
