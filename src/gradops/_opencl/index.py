"""Checking an index, and turning it into positions."""

from gradops._core import dtypes
from gradops._core.backend import DType
from gradops._opencl import plan
from gradops._opencl.array import View
from gradops._opencl.defines import BITS, UINT32
from gradops._opencl.plan import Launch, Limits, Program, ceil_div
from gradops._opencl.stream import Stream

RESOLVE_BATCH = 4


def _position_dtype(count: int, length: int, limits: Limits) -> DType:
    return UINT32 if max(count, length) <= limits.narrow else dtypes.UINT64


def _program(position: DType) -> Program:
    return plan.program("index positions", position_t=BITS[position.itemsize], BATCH=RESOLVE_BATCH)


@plan.planner
def _plan_resolve(
    count: int, length: int, wrap: bool, dtype: DType, limits: Limits
) -> tuple[Launch, DType]:
    position = _position_dtype(count, length, limits)
    share = plan.round_up(ceil_div(count, limits.resident_groups), limits.group * RESOLVE_BATCH)
    bounds = (-length if wrap else 0, length)
    scalars = (count, share, *bounds, *plan.ints(dtype.itemsize, dtype.kind == "i"))
    return Launch(_program(position), "resolve", ceil_div(count, share), scalars), position


def resolve_index(stream: Stream, index: View, length: int, wrap: bool) -> tuple[View, int | None]:
    launch, dtype = _plan_resolve(index.size, length, wrap, index.dtype, stream.limits)
    positions = stream.scratch(index.shape, dtype)
    verdicts = stream.scratch((launch.groups,), dtypes.INT64)
    stream.launch(launch, index, positions, verdicts)
    found = stream.answer(verdicts)
    first_bad = found.item(found.argmin())
    if first_bad == index.size:
        return positions, None
    return positions, stream.download(index.part(first_bad, ())).item()


def flatten(stream: Stream, positions: View, length: int) -> View:
    """3-D positions along an axis of ``length``, as positions in the flattened array."""
    (outer, count, inner), total = positions.shape, positions.size
    dtype = _position_dtype(total, outer * length * inner, stream.limits)
    flat = stream.scratch((total,), dtype)
    sizes = (total, plan.divisor(count), plan.divisor(inner), length)
    groups = ceil_div(total, stream.limits.group * RESOLVE_BATCH)
    scalars = (*sizes, plan.Int32(positions.dtype.itemsize))
    stream.launch(Launch(_program(dtype), "flatten", groups, scalars), positions, flat)
    return flat
