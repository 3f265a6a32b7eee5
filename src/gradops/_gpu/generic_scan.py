"""Planning and running the passes of generic_scan.cl, for any operator but a sum."""

import math
from typing import NamedTuple

from gradops._core import dtypes
from gradops._core.backend import RUN
from gradops._core.layout import ceil_div
from gradops._core.view import DType, Shape, View
from gradops._gpu.defines import Defines, initialiser, kind_and_size, real_defines
from gradops._gpu.launch import (
    WARP,
    Launch,
    Limits,
    Walk,
    ceil_power_of_two,
    floor_power_of_two,
    ints,
    longs,
    planner,
    program_of,
    round_up,
)
from gradops._gpu.offsets import count_slots, list_slots
from gradops._gpu.stream import Stream
from gradops._gpu.tiling import Tile, Tiling, choose_width

# As in cl/recurrence/.
AFFINE, PRODUCT, MAXIMUM = range(3)
FIRST_SCAN, RESTS, BACKWARD = range(3)
TOTALS, CARRIES, SAVES = range(3)
_BLOCK_RUNS, _SEGMENTED_TRACKS, _PACK = 64, 16, 4
_LEVEL_SIZES = [RUN * _BLOCK_RUNS << 5 * level for level in range(3)]
_NODE_WORDS, _STATE_WORDS = 10, 3
_BOARD_BYTES, _LANE_BYTES = 2048, 80  # a bound on a ``board_t``

_LINE_LANES, _COLUMN_LANES, _CHAINING_LANES = 64, 128, 128
_DEEPEST_IN_MEMORY = 16  # runs of a tile, beyond which its rows are too short outside the cache
_FEW_STEPS, _FEW_ROWS = 8, 32
_NARROWEST = 8  # columns that lanes read side by side

_LINE_DEPTH = 8  # so that memory is read a kilobyte at a time
_ENOUGH_LANES = 448  # for each compute unit
# With fewer, it is faster to read everything twice: in columns, and in lines, whose leaders take
# longer. Exponentials need more lanes to hide their latency, but cost more to repeat.
_LANES_FOR_ONE_PASS = {AFFINE: (160, 448), PRODUCT: (160, 448), MAXIMUM: (192, 256)}
_STEPS_OF_LAUNCHES = 4  # so many cost less than the launches of several passes
_SEGMENTED_STEPS = 16


class Task(NamedTuple):
    """What is computed. From ``exclusive`` on, it is an ``options_t``."""

    operator: int
    is_gradient: bool
    exclusive: bool
    reverse: bool
    conjugates: bool
    broadcasts: bool
    steady: bool
    sums: bool
    factor: DType
    term: DType
    state: DType | None = None
    product: DType | None = None

    @property
    def scans(self) -> list[int]:
        forward = {AFFINE: [], PRODUCT: [FIRST_SCAN], MAXIMUM: [FIRST_SCAN, RESTS]}[self.operator]
        return [*forward, BACKWARD] if self.is_gradient else forward or [FIRST_SCAN]

    @property
    def parts(self) -> int:
        return dtypes.real_parts(self.term)[1]

    @property
    def replays(self) -> bool:
        return self.is_gradient and self.operator != AFFINE

    def before_final(self) -> "Task":
        """What an earlier pass has no use for does not make another program."""
        return self._replace(sums=False, state=None, product=None)

    def fields(self) -> list[int]:
        fields = list(map(int, self[2:8]))
        for dtype in self[8:]:
            fields += (0, 0) if dtype is None else kind_and_size(dtype)
        return fields

    def stages(self, last_scan: int, is_narrow: bool, is_large: bool) -> int:
        has_terms = self.operator == AFFINE or last_scan == BACKWARD
        return (not (self.steady and is_large)) + has_terms + (is_narrow and self.state is not None)


class Arrays(NamedTuple):
    factors: View
    terms: View | None
    initial: View | None
    dst: View | None
    states: View | None = None
    products: View | None = None
    leaving: View | None = None
    checkpoints: View | None = None
    entering: View | None = None


class Passes(NamedTuple):
    # Each is of a scan, and is followed by the launches that turn its maps into states.
    totals: tuple[tuple[int, Launch, tuple[Launch, ...]], ...]
    saving: Launch | None  # it follows those of the forward scans
    final: Launch
    nodes: int
    saved: int


class Job(NamedTuple):
    """All that the passes of a task depend on."""

    task: Task
    shape: Shape
    segments: int  # 0 without offsets
    is_long: bool  # some segment exceeds a block
    is_aligned: bool  # to packs
    is_entered: bool
    layouts: Walk
    axes: int  # of that walk

    @property
    def slots(self) -> int:
        length = self.shape[1]
        return count_slots(length, self.segments, RUN) if self.segments else ceil_div(length, RUN)

    def scalars(self, task: Task) -> tuple[bytes, ...]:
        extent = longs(*self.shape, max(1, self.segments), self.slots)
        return longs(*task.fields()), extent, self.layouts

    def defines(self, limits: Limits) -> Defines:
        """For scans.cl."""
        reach = math.prod(self.shape) + _LEVEL_SIZES[0] * self.shape[2]
        return {
            "index_t": limits.index_type(reach, RUN * self.slots),
            "RUN": RUN,
            "OPERATOR": self.task.operator,
            "PARTS": self.task.parts,
            "AXES": self.axes,
            **real_defines(limits),
        }


class Staging(NamedTuple):
    steps: int
    is_wide: bool
    is_narrow: bool
    lanes: int


def _choose_staging(job: Job, limits: Limits) -> Staging:
    """Small arrays all get the same, so that they share programs."""
    task, (_, length, inner), size = job.task, job.shape, math.prod(job.shape)
    is_large = size >= limits.small
    steps = _FEW_STEPS if is_large and length <= _FEW_STEPS else RUN
    if size >= limits.huge:
        steps = min(RUN, ceil_power_of_two(length), round_up(length, 8 if task.replays else 4))
    staged = [task.term, task.state]
    staged += [None if task.steady else task.factor, None if task.sums else task.product]
    sizes = [each.itemsize for each in staged if each is not None]
    is_wide, is_narrow = not is_large or 8 * task.parts in sizes, is_large and inner < _NARROWEST
    stages = task.stages(task.scans[-1], is_narrow, is_large) * task.parts
    lane_bytes = (steps + 1) * (stages * (8 if is_wide else 4) + 8 * (task.operator == MAXIMUM))
    room = max(1, (limits.local_bytes - _BOARD_BYTES) // (lane_bytes + _LANE_BYTES))
    lanes = (_COLUMN_LANES if is_large and inner > 1 else _LINE_LANES) * RUN // max(steps, 8)
    return Staging(steps, is_wide, is_narrow, floor_power_of_two(min(lanes, limits.group, room)))


def _narrow_while_idle(job: Job, width: int, lanes: int, limits: Limits) -> int:
    """Narrower tiles are deeper, so more lanes work and they take fewer steps."""
    outer, _, inner = job.shape
    deepest = _DEEPEST_IN_MEMORY if math.prod(job.shape) >= limits.huge else _BLOCK_RUNS
    while width > 1 and lanes // width < min(job.slots, deepest):
        # Sharing out the blocks takes more passes. That is worse than half a warp's width, and
        # with exponentials worse than any.
        prefers_depth = width > WARP // 2 or job.task.operator == MAXIMUM
        blocks = 1 if prefers_depth else ceil_div(job.slots, _BLOCK_RUNS)
        if lanes // width * outer * inner * blocks >= limits.units * _ENOUGH_LANES:
            break
        width = choose_width(inner, floor_power_of_two(width - 1))
    return width


def _choose_tiling(job: Job, replays: bool, lanes: int, limits: Limits) -> Tiling:
    task, (outer, _, inner), slots = job.task, job.shape, job.slots
    # A gradient saves a state for every tile of a track, so there tiles must be deep.
    shallowest = min(slots, ceil_div(16, task.factor.itemsize)) if replays else 1
    widest = max(1, min(_SEGMENTED_TRACKS if job.segments else WARP, lanes // shallowest))
    tracks, enough = outer * inner, limits.units * _ENOUGH_LANES
    width = choose_width(inner, widest)
    if not job.segments:
        width = _narrow_while_idle(job, width, lanes, limits)
    deepest, column_tiles = min(_BLOCK_RUNS, lanes // width), ceil_div(inner, width)
    if job.segments and slots <= deepest:
        rows = min(lanes // slots, _SEGMENTED_TRACKS) // width
        groups = ceil_div(outer, rows) * column_tiles
        return Tiling(Tile(rows, slots, width), 1, column_tiles, 1, groups, lanes)
    if job.segments:
        tiles = ceil_div(slots, deepest)
        steps = min(_SEGMENTED_STEPS, max(1, tiles * outer * column_tiles * lanes // (8 * enough)))
        spans = ceil_div(tiles, steps)
        groups = outer * spans * column_tiles
        return Tiling(Tile(1, deepest, width), steps, column_tiles, spans, groups, lanes)

    deepest = floor_power_of_two(deepest)
    least = limits.units * _LANES_FOR_ONE_PASS[task.operator][inner < _NARROWEST]
    is_filled = tracks * deepest >= (least if slots > 2 * _BLOCK_RUNS else least // 2)
    # On an idle device, each pass takes as long as a step of one, and needs its launches too.
    is_small = math.prod(job.shape) < limits.small
    is_brief = slots <= deepest * (_STEPS_OF_LAUNCHES if is_small else len(task.scans) + 1)
    one_pass = not job.is_long or is_brief or (is_filled and slots <= deepest * limits.most_tiles)
    spans, runs = (1, slots) if one_pass else (ceil_div(slots, _BLOCK_RUNS), _BLOCK_RUNS)
    wanted = max(
        shallowest, ceil_div(2 * enough, tracks * spans), ceil_div(runs, limits.most_tiles)
    )
    if inner < _NARROWEST:
        wanted = max(wanted, _LINE_DEPTH // inner)
    if replays and runs <= deepest and (one_pass or task.operator == PRODUCT):
        wanted = runs  # which spares the pass that saves states
    depth = min(deepest, ceil_power_of_two(wanted), runs)
    if outer * spans < _FEW_ROWS and inner > width:  # so columns take the lanes that rows leave
        width = choose_width(inner, lanes // depth)
        column_tiles = ceil_div(inner, width)
    rows = lanes // (depth * width)
    groups = ceil_div(outer * spans, rows) * column_tiles
    return Tiling(
        Tile(rows, depth, width), ceil_div(runs, depth), column_tiles, spans, groups, lanes
    )


def _plan_carries(job: Job, scan: int, limits: Limits) -> tuple[Launch, ...]:
    (outer, length, inner), scalars = job.shape, job.scalars(job.task)
    options = initialiser(job.task.before_final().fields()) if limits.specialises else "given"
    defines: Defines = {"LAST_SCAN": scan, "OPTIONS": options, **job.defines(limits)}
    program, group = (
        program_of("recurrence/generic_carries", **defines),
        min(_CHAINING_LANES, limits.group),
    )
    counts = [count for size in _LEVEL_SIZES if (count := (length - 1) // size)]

    def launch(level: int, combines: bool) -> Launch:
        groups = ceil_div(outer * counts[level] * inner, group)
        return Launch(program, "chain_nodes", groups, (*scalars, *ints(level, combines)), group)

    upwards = [launch(level, True) for level in range(len(counts) - 1)]
    return (*upwards, *[launch(level, False) for level in reversed(range(len(counts)))])


@planner
def _plan(job: Job, limits: Limits) -> Passes:
    task, (outer, length, inner), size = job.task, job.shape, math.prod(job.shape)
    is_large, is_huge = size >= limits.small, size >= limits.huge
    steps, is_wide, is_narrow, lanes = _choose_staging(job, limits)
    tiling = _choose_tiling(job, task.replays, lanes, limits)
    is_narrow &= tiling.tile.width == inner
    moves_packs = is_narrow and job.is_aligned and inner == task.parts == 1
    moves_packs &= not (length % _PACK or job.segments or task.exclusive)
    has_nodes = job.is_long and (job.segments > 0 or tiling.spans > 1)
    # A product's passes for the totals replay nothing, so they need not go by the same tiles.
    shallow = _choose_tiling(job, False, lanes, limits)
    is_alike = shallow.spans == tiling.spans and shallow.tile.width == tiling.tile.width

    def sweep(last_scan: int, mode: int) -> Launch:
        own = task if mode == CARRIES else task.before_final()
        tiles = shallow if mode == TOTALS and task.operator == PRODUCT and is_alike else tiling
        program = program_of(
            "recurrence/generic_scan",
            LAST_SCAN=last_scan,
            MODE=mode,
            STAGES=own.stages(last_scan, is_narrow, is_large),
            STEPS=steps,
            AT_ONCE=min(8, ceil_power_of_two(tiles.tile.depth)) if is_huge else 4,
            WIDE=is_wide,
            NARROW=inner * is_narrow,
            PACK=_PACK if moves_packs else 1,
            CONSTANT=is_huge,
            SEGMENTED=job.segments > 0,
            SHORT=length <= RUN and (is_large or job.is_entered),
            LONG=job.is_long and not has_nodes,
            OPTIONS=initialiser(own.fields()) if is_huge or limits.specialises else "given",
            **job.defines(limits),
        )
        scalars = *job.scalars(own), tiles.argument
        return Launch(program, "generic_scan", tiles.groups, scalars, lanes)

    scans = task.scans if has_nodes else []
    totals = [(scan, sweep(scan, TOTALS), _plan_carries(job, scan, limits)) for scan in scans]
    has_tiles = length > RUN and (tiling.steps > 1 or (job.segments and tiling.spans > 1))
    saving = sweep(task.scans[-2], SAVES) if task.replays and has_tiles else None
    nodes = outer * inner * sum((length - 1) // level for level in _LEVEL_SIZES)
    saved = outer * inner * ceil_div(job.slots, tiling.tile.depth)
    return Passes(tuple(totals), saving, sweep(task.scans[-1], CARRIES), nodes, saved)


def is_long(length: int) -> bool:
    return length > _LEVEL_SIZES[0]


def run_passes(
    stream: Stream,
    task: Task,
    shape: Shape,
    layouts: tuple[Walk, int],
    has_long_segments: bool,
    offsets: View | None,
    arrays: Arrays,
) -> None:
    """``layouts`` is a ``layouts_t``, with the axes of its walk."""
    segments = offsets.size - 1 if offsets else 0
    is_aligned = not any(each.address % (_PACK * each.dtype.itemsize) for each in arrays if each)
    job = Job(task, shape, segments, has_long_segments, is_aligned, bool(arrays.entering), *layouts)
    passes = _plan(job, stream.limits)
    directory = offsets and list_slots(stream, offsets, shape[1], task.reverse, RUN)
    inputs = (*arrays[:3], offsets)
    nodes: list[View | None] = [None] * 3
    saved = passes.saving and stream.scratch((passes.saved, _STATE_WORDS), dtypes.UINT64)

    def sweep(launch: Launch) -> None:
        stream.launch(launch, *inputs, directory, *arrays[3:], *nodes, saved or None)

    def find_states(is_backward: bool) -> None:
        for scan, totals, carries in passes.totals:
            if (scan == BACKWARD) == is_backward:
                nodes[scan] = stream.scratch((passes.nodes, _NODE_WORDS), dtypes.UINT64)
                sweep(totals)
                for launch in carries:
                    stream.launch(launch, nodes[scan], *inputs)

    find_states(False)
    if passes.saving:
        sweep(passes.saving)
    find_states(True)
    sweep(passes.final)
