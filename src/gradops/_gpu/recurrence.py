"""Products, log-sum-exps and linear recurrences, as tasks for generic_scan.py."""

from typing import Any, cast

from gradops._core import dtypes
from gradops._core.backend import Adjoint, Recurrence, Scan
from gradops._core.layout import Axis, fold, merge_axes, spread_strides
from gradops._core.view import Shape, View
from gradops._gpu import walks
from gradops._gpu.branch import Branch
from gradops._gpu.defines import describe
from gradops._gpu.generic_scan import AFFINE, MAXIMUM, PRODUCT, Arrays, Task, is_long, run_passes
from gradops._gpu.launch import Walk, longs
from gradops._gpu.offsets import Offsets
from gradops._gpu.stream import Stream

_OPERATORS = {"product": PRODUCT, "logsumexp": MAXIMUM}


def _layouts(tracks: list[Axis], along: Axis, capacity: int, arrays: Arrays) -> tuple[Walk, int]:
    types = [describe(x.dtype if x else dtypes.FLOAT32) for x in (arrays.initial, arrays.leaving)]
    return Walk(b"".join([walks.walk(tracks, capacity), longs(*along[1:]), *types])), capacity


def _run(
    stream: Stream,
    task: Task,
    shape: Shape,
    layouts: tuple[Walk, int],
    offsets: View | None,
    arrays: Arrays,
) -> None:
    if offsets is None or not is_long(shape[1]):
        run_passes(stream, task, shape, layouts, is_long(shape[1]), offsets, arrays)
        return
    names = [name for name, each in arrays._asdict().items() if each]
    missing: dict[str, Any] = dict.fromkeys(set(Arrays._fields) - set(names))

    def rest(stream: Stream, levels: int, offsets: View, *given: View) -> None:
        own = Arrays(**dict(zip(names, given, strict=True)), **missing)
        run_passes(stream, task, shape, layouts, levels > 0, offsets, own)

    given = [offsets, *filter(None, arrays)]
    levels = cast(Offsets, offsets).levels
    stream.run(Branch(stream, rest, *given).take, levels, *[x.buffer.memory for x in given])


def scan_grad(stream: Stream, grad: View | None, src: View, dst: View, how: Scan) -> None:
    """Without ``grad``, the scan itself."""
    flags = how.exclusive, how.reverse, bool(grad) and src.dtype.kind == "c", False, False, False
    task = Task(_OPERATORS[how.operator], bool(grad), *flags, src.dtype, dst.dtype)
    arrays = Arrays(src, grad, None, dst)
    _run(stream, task, src.shape, _layouts([], Axis(1, 0), 1, arrays), how.offsets, arrays)


def _steps(array: View | None, rank: int) -> Shape:
    """The strides in elements, as broadcast."""
    if array is None:
        return (0,) * rank
    strides = spread_strides(array.shape, array.strides, rank)
    return tuple([step // array.dtype.itemsize for step in strides])


def _recur(
    stream: Stream, terms: View, how: Recurrence, arrays: Arrays, is_gradient: bool, sums: bool
) -> None:
    a, initial, axis, reverse, offsets = how
    axes = list(map(Axis, terms.shape, _steps(a, terms.ndim), _steps(initial, terms.ndim)))
    along, broadcasts = axes.pop(axis), a.size < terms.size
    axes = merge_axes(axes)
    capacity = walks.walk_capacity(len(axes), terms.size >= stream.limits.huge)
    conjugates, steady = is_gradient and a.dtype.kind == "c", broadcasts and not along.src
    flags = False, reverse, conjugates, broadcasts, steady, sums
    types = [each.dtype if each else None for each in (arrays.states, arrays.products)]
    task = Task(AFFINE, is_gradient, *flags, a.dtype, terms.dtype, *types)
    layouts = _layouts(axes, along, capacity, arrays)
    _run(stream, task, fold(terms.shape, axis), layouts, offsets, arrays)


def recur(stream: Stream, b: View, dst: View, how: Recurrence) -> None:
    _recur(stream, b, how, Arrays(how.a, b, how.initial, dst), False, False)


def recur_grad(stream: Stream, grad: View, h: View, how: Recurrence, wanted: Adjoint) -> None:
    products = wanted.sums or wanted.products
    arrays = Arrays(how.a, grad, how.initial, wanted.b, products and h, products, *wanted[3:])
    _recur(stream, grad, how, arrays, True, bool(wanted.sums))
