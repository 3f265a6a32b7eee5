"""What all operations on segments share: their two forms, by an index or by offsets."""

from typing import Any

from gradops._core.call import Call, Result
from gradops._core.checks import check_axis, check_rank, check_same_shape
from gradops._core.groups import CheckedIndex, Groups
from gradops._core.layout import fold, splice
from gradops._core.view import Shape, View
from gradops._ops.indexing import Indexing
from gradops._ops.scanning import resolve_offsets


def check_form(op: str, index: Any, offsets: Any) -> None:
    if (index is None) == (offsets is None):
        found = "neither index nor offsets is" if index is None else "both index and offsets are"
        raise TypeError(f"{op}: {found} given, expected one of them")


def count_segments(op: str, name: str, index: Any, num_segments: Any, offsets: Any) -> Any:
    """From the one form that is given, in which the index has this ``name``."""
    if offsets is not None:
        if num_segments is not None:
            raise TypeError(f"{op}: num_segments goes with {name}, expected None beside offsets")
        check_rank(op, "offsets", offsets.shape, 1)
        return offsets.shape[0] - 1 if offsets.shape[0] != 0 else 0
    if num_segments is None and isinstance(index, CheckedIndex):
        return index.groups.length
    if num_segments is None:
        raise TypeError(f"{op}: {name} is given, so num_segments is needed")
    return num_segments


def segments_of(a: Any) -> Result:
    """The rule for a result with a slice for each segment of ``x``."""
    check_form(a.op, a.index, a.offsets)
    count = count_segments(a.op, "index", a.index, a.num_segments, a.offsets)
    return Result(splice(a.x.shape, check_axis(a.op, a.axis, len(a.x.shape)), count), a.x.dtype)


class _Bounded(Indexing):
    """Offsets, in the place of the index that they stand for."""

    needs_check = False

    def __init__(self, call: Call, offsets: Any, shape: Shape, axis: int, entries: int) -> None:
        self.call, self.index, self.axis = call, offsets, axis
        self.folded = outer, length, inner = fold(shape, axis)
        self.taken_shape, self.taken_folded = splice(shape, axis, entries), (outer, entries, inner)
        check_rank(call.op, "offsets", offsets.shape, 1)
        if offsets.size and offsets.size != length + 1:
            raise ValueError(
                f"{call.op}: offsets has {offsets.size} entries, expected {length + 1} for the "
                f"{length} segments of out_grad"
            )

    def groups(self) -> Groups | None:
        entries, length = self.taken_folded[1], self.folded[1]
        bounds = resolve_offsets(self.call, self.index, entries, as_bounds=True)
        return Groups(entries, length, None, bounds=bounds) if entries else None

    def positions(self, checked: bool = True) -> View | None:
        return (groups := self.groups()) and self.call.backend.label(groups).positions


def read_segments(
    call: Call, index: Any, offsets: Any, shape: Shape, axis: int, entries: Any, name: str = "index"
) -> Indexing:
    """``shape`` has a slice for each segment. An index may leave the ``entries`` to be ``None``."""
    axis = check_axis(call.op, axis, len(shape))
    if offsets is not None:
        return _Bounded(call, offsets, shape, axis, entries)
    indexing = Indexing(call, index, shape, axis, False, name)
    if entries is None:
        check_rank(call.op, name, indexing.index.shape, 1)
    else:
        check_same_shape(call.op, name, indexing.index.shape, (entries,))
    return indexing


def read_beside(
    call: Call, grad: View, x_shape: Any, index: Any, offsets: Any, axis: int
) -> Indexing:
    """For a gradient. With offsets, the shape of the forward's ``x`` must be known."""
    check_form(call.op, index, offsets)
    axis, entries = check_axis(call.op, axis, grad.ndim), None
    if offsets is not None:
        check_rank(call.op, "x", x_shape, grad.ndim)
        entries = x_shape[axis]
    indexing = read_segments(call, index, offsets, grad.shape, axis, entries)
    if x_shape is not None and x_shape != indexing.taken_shape:
        form = f"index of shape {indexing.index.shape}" if offsets is None else "offsets"
        name = f"x (for out_grad of shape {grad.shape} and {form})"
        check_same_shape(call.op, name, x_shape, indexing.taken_shape)
    return indexing
