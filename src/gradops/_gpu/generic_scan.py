"""Scans whose order is free: planning and running generic_scan.cl."""

from typing import NamedTuple

from gradops._core import dtypes
from gradops._core.layout import (
    ceil_div,
)
from gradops._core.view import DType, Shape, View
from gradops._gpu.defines import initialiser, kind_and_size, real_defines, sum_defines
from gradops._gpu.launch import (
    Int32,
    Launch,
    Limits,
    longs,
    planner,
    program_of,
)
from gradops._gpu.stream import Stream
from gradops._gpu.tiling import RUN, Style, choose_tiling

# The rules of scan_op.cl.
AFFINE, ABSORBING, SEGMENTED = 0, 16, 32
MAPS_OF_A_LANE = 4  # as in generic_carries.cl

# The lanes of a small work-group wait less for each other.
STYLE = Style(steps=16, lanes=128, line_lanes=64)
_LONGEST_FLOAT32_PASS = 1 << 14  # the state is rounded once more with every tile
SKEWED_LENGTH = 64  # shorter rows lose more by a further run than they gain by aligned ones


class Options(NamedTuple):
    """An ``options_t``, but for ``totals`` and ``lines``."""

    backward: bool
    factor: DType
    term: DType
    state: DType | None = None
    product: DType | None = None
    exclusive: bool = False
    segmented: bool = False
    steady: bool = False
    sums: bool = False

    def fields(self, totals: bool, lines: bool) -> list[int]:
        # What a first pass has no use for does not make another program.
        flags = [self.backward, self.exclusive, self.segmented, lines, self.steady]
        fields: list[int] = [totals, *flags, self.sums and not totals]
        for dtype in (self.factor, self.term, *([None] * 2 if totals else self[3:5])):
            fields += (0, 0) if dtype is None else kind_and_size(dtype)
        return list(map(int, fields))


class Task(NamedTuple):
    """What a sweep computes."""

    file: str
    gradient: bool
    rule: int  # by which its spans are combined
    style: Style
    operator: int = AFFINE
    commutes: bool = False  # a first pass may combine its maps in any order
    axes: int = 1  # of a walk among its scalars


class Sweep(NamedTuple):
    totals: Launch
    carries: tuple[Launch, ...]  # for the spans if there are several, then their parts, and so on
    final: Launch
    tracks: int
    spans: int
    tiles: int  # along the axis


@planner
def plan_sweep(task: Task, shape: Shape, pitch: int, options: Options, limits: Limits) -> Sweep:
    """``pitch`` is the number of elements from one row to the next."""
    outer, length, inner = shape
    lines = inner == 1
    skewed = lines and outer > 1 and pitch % RUN != 0 and length >= SKEWED_LENGTH
    covered = length + skewed * (RUN - 1)
    constant = outer * length * inner >= limits.huge
    style = task.style
    if not limits.float64:
        style = style._replace(longest_pass=_LONGEST_FLOAT32_PASS)
    tiling = choose_tiling((outer, covered, inner), limits, style, constant)
    tiles = ceil_div(covered, RUN * tiling.tile.depth)
    extent = longs(*shape, pitch, tiles, skewed)

    def sweep_pass(totals: bool) -> Launch:
        fields = options.fields(totals, lines)
        program = program_of(
            f"recurrence/{task.file}",
            index_t=limits.index_type(2 * outer * pitch),  # it looks a tile ahead
            RUN=RUN,
            GRADIENT=task.gradient,
            OPERATOR=task.operator,
            AXES=task.axes,
            CONSTANT=constant,
            UNORDERED=constant and totals and task.commutes,
            OPTIONS=initialiser(fields) if constant else "given",
            **sum_defines(limits.wide, limits.wide, limits) | real_defines(limits),
        )
        scalars = (longs(*fields), extent, tiling.argument)
        return Launch(program, "generic_scan", tiling.groups, scalars, tiling.lanes)

    program = program_of("recurrence/generic_carries", **real_defines(limits))
    carries, spans = [], tiling.spans
    while spans > 1:
        parts = ceil_div(spans, limits.group * MAPS_OF_A_LANE)
        scalars = (spans, inner, parts, Int32(task.rule | SEGMENTED))
        carries.append(Launch(program, "chain_maps", outer * parts * inner, scalars))
        spans = parts
    totals, final = sweep_pass(True), sweep_pass(False)
    return Sweep(totals, tuple(carries), final, outer * inner, tiling.spans, tiles)


def new_maps(stream: Stream, count: int) -> View:
    return stream.scratch((count, 3 if stream.limits.float64 else 2), dtypes.UINT64)


def _chain(stream: Stream, maps: View, launch: Launch, *above: Launch) -> None:
    parts = None
    if above:
        parts = new_maps(stream, launch.groups)
        stream.launch(launch.and_then(Int32(True)), maps, parts)
        _chain(stream, parts, *above)
    stream.launch(launch.and_then(Int32(False)), maps, parts)


def find_carries(
    stream: Stream, sweep: Sweep, operands: list[View | None], scalars: tuple[bytes, ...] = ()
) -> View | None:
    """Runs the first pass."""
    maps = new_maps(stream, sweep.tracks * sweep.spans) if sweep.carries else None
    stream.launch(sweep.totals.and_then(*scalars), None, maps, *operands)
    if maps:
        _chain(stream, maps, *sweep.carries)
    return maps


def run_sweep(
    stream: Stream, sweep: Sweep, dst: View | None, operands: list[View | None], *scalars: bytes
) -> None:
    """``operands`` are the factors, the terms and the task's further arrays."""
    maps = find_carries(stream, sweep, operands, scalars) if sweep.carries else None
    stream.launch(sweep.final.and_then(*scalars), dst, maps, *operands)
