"""Reductions of groups in the order of pieces: bags of rows, and softmaxes."""

from typing import get_args

from gradops._core import dtypes
from gradops._core.backend import Pooling, Softmax
from gradops._core.groups import PIECE, Groups
from gradops._core.layout import ceil_div
from gradops._core.view import View
from gradops._gpu.defines import BITS, Defines, initialiser, kind_and_size, real_defines
from gradops._gpu.launch import (
    IDLE_BATCH,
    LOADS_IN_FLIGHT,
    VECTOR_BYTES,
    Int32,
    Launch,
    Limits,
    ceil_power_of_two,
    divisor_of,
    longs,
    program_of,
)
from gradops._gpu.sort import bound, bound_occupied
from gradops._gpu.stream import Stream

LANES = 128  # a work-group holds its unit until its longest piece is done
PACK, CHAINS = 4, 32  # as in reals.cl and dot_rows.cl
POOL_BATCH, SOFTMAX_BATCH, MERGED_TALLIES = 4, 4, 8
HUB, HUB_WIDTH = 4096, 4  # the first as in softmax.cl
_MODES = {"sum": 0, "mean": 0, "max": 1, "lead": 2, "tied": 3}  # as in pooling.cl
_FIRST, _LATER, _AGAIN = range(3)
_TALLY_LATER, _FINISH_FIRST, _FINISH_LATER = range(3)


def _position_type(positions: View | None) -> str:
    return BITS[positions.dtype.itemsize] if positions else "uint"


def _options(
    flags: tuple[bool, ...], arrays: tuple[View | None, ...], work: int, limits: Limits
) -> tuple[Defines, bytes]:
    """An ``options_t``, for the program and for the launch. Small calls share one program."""
    types = [kind_and_size(each.dtype) if each else (0, 0) for each in arrays]
    spelled = f"{initialiser(flags)[:-1]}, {', '.join(map(initialiser, types))}}}"
    defines: Defines = {"OPTIONS": spelled if work >= limits.small else "given"}
    return defines | real_defines(limits), longs(*flags, *[n for each in types for n in each])


def _pack_for(inner: int, work: int, limits: Limits, *arrays: View | None) -> int:
    is_aligned = not any(each.address % VECTOR_BYTES for each in arrays if each)
    is_narrow = arrays[0] and arrays[0].dtype.itemsize < 8
    return PACK if work >= limits.small and is_aligned and is_narrow and not inner % PACK else 1


def pool(stream: Stream, src: View, groups: Groups, dst: View, how: Pooling) -> None:
    groups, limits, inner = bound(stream, groups), stream.limits, dst.shape[-1]
    work, slots = groups.entries * inner, ceil_div(groups.entries, PIECE)
    is_idle = limits.leaves_idle(max(groups.length, slots) * inner, work)
    pack = 1 if is_idle else _pack_for(inner, work, limits, src, dst, how.operand)
    flags = how.mode == "mean", bool(how.divisors), not groups.order
    defines, given = _options(flags, (src, dst, how.weights, how.operand), work, limits)
    partials = stream.scratch((slots, inner, 1 + (how.mode == "lead")), dtypes.UINT64)
    program = program_of(
        "segment/pool",
        bits_t="ulong",
        position_t=_position_type(groups.order),
        row_t=_position_type(how.rows),
        index_t=limits.index_type(src.size, dst.size, partials.size, groups.entries),
        MODE=_MODES[how.mode],
        PACK=pack,
        BATCH=IDLE_BATCH if is_idle else POOL_BATCH if pack > 1 else LOADS_IN_FLIGHT,
        **defines,
    )
    pitch, lanes = inner if src.strides[0] else 0, min(LANES, limits.group)
    scalars = groups.length, pitch, *how[-2:], divisor_of(inner // pack), given
    arrays = src, dst, groups.bounds, groups.order, how.rows, how.weights, how.divisors, how.operand
    may_overflow = dst.dtype == dtypes.FLOAT64 and how.mode not in ("max", "lead")
    for phase in [_LATER, _FIRST, _AGAIN][: 2 + may_overflow] if slots > 1 else [_FIRST]:
        count = slots if phase == _LATER else groups.length
        own = (*scalars, count, Int32(phase))
        launch = Launch(program, "pool", ceil_div(count * inner // pack, lanes), own, lanes)
        stream.launch(launch, *arrays, partials)


def dot_rows(
    stream: Stream, table: View, grad: View, labels: View, dst: View, how: Pooling
) -> None:
    limits, inner = stream.limits, table.shape[1]
    work, chains, lanes = dst.size * inner, CHAINS, 1
    if work >= limits.small:
        chains = min(CHAINS, ceil_power_of_two(inner))
        lanes = min(limits.group, ceil_div(chains, PACK))
    if is_idle := limits.leaves_idle(dst.size * CHAINS, work) and limits.group >= CHAINS:
        lanes = CHAINS
    flags = False, bool(how.divisors), False
    defines, given = _options(flags, (table, dst, how.weights, grad), work, limits)
    program = program_of(
        "segment/dot_rows",
        bits_t="ulong",
        position_t=_position_type(labels),
        row_t=_position_type(how.rows),
        index_t=limits.index_type(table.size, grad.size, dst.size),
        MODE=_MODES[how.mode],
        PACK=1 if is_idle else _pack_for(inner, work, limits, table, grad),
        BATCH=IDLE_BATCH if is_idle and how.mode != "tied" else 1,
        LANES=lanes,
        CHAINS=chains // lanes,
        **defines,
    )
    scalars = dst.size, inner, how.skipped_row, given
    launch = Launch(program, "dot_rows", ceil_div(dst.size * lanes, limits.group), scalars)
    stream.launch(launch, table, grad, dst, how.rows, labels, how.weights, how.divisors)


def softmax(
    stream: Stream, x: View, grad: View | None, groups: Groups, dst: View, kind: Softmax
) -> None:
    is_sparse = groups.is_sparse and kind.startswith("softmax")
    groups = bound_occupied(stream, groups) if is_sparse else bound(stream, groups)
    limits, (outer, count, inner) = stream.limits, x.shape
    slots, lanes = ceil_div(count, PIECE), min(LANES, limits.group)
    is_idle = limits.leaves_idle(outer * max(groups.length, slots) * inner, x.size)
    defines, given = _options((not groups.order,), (x, dst), x.size, limits)
    program = program_of(
        "segment/softmax",
        position_t=_position_type(groups.order),
        index_t=limits.index_type(x.size, outer * groups.length * inner),
        KIND=get_args(Softmax).index(kind),
        PACK=1,
        BATCH=IDLE_BATCH if is_idle else SOFTMAX_BATCH,
        MERGED=MERGED_TALLIES * (2 if kind == "softmax_grad" else 1),
        **defines,
    )
    tallies = stream.scratch((outer, slots, inner), dtypes.COMPLEX128)
    arrays = x, grad, dst, groups.bounds, groups.order, tallies
    phases = [_TALLY_LATER, _FINISH_FIRST, _FINISH_LATER][: 3 - (kind == "logsumexp")]
    for phase in phases if slots > 1 else [_FINISH_FIRST]:
        own = groups.length if phase == _FINISH_FIRST else slots
        sizes = outer, count, groups.length, divisor_of(inner), divisor_of(own)
        scalars = (*sizes, given, Int32(phase))
        launch = Launch(program, "softmax", ceil_div(outer * own * inner, lanes), scalars, lanes)
        stream.launch(launch, *arrays)
        if phase == _TALLY_LATER and (samples := (count - 1) // HUB):
            width = min(HUB_WIDTH, lanes, ceil_power_of_two(outer * inner))
            tiles = ceil_div(outer * inner, width)
            scalars = (*sizes[:-1], divisor_of(tiles), given, Int32(width))
            stream.launch(Launch(program, "merge_hubs", samples * tiles, scalars, lanes), *arrays)
