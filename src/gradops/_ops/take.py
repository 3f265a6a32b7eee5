"""Gathering with an index for each lane of an axis."""

import math
from typing import Any

from numpy.typing import ArrayLike

from gradops._core.call import Call, Result, of_x_shape
from gradops._core.checks import (
    ShapeLike,
    check_axis,
    check_rank,
    check_same_shape,
)
from gradops._core.groups import Groups, grouped_by
from gradops._core.layout import permute, shape_along
from gradops._core.operation import operation
from gradops._core.view import Shape, View
from gradops._ops.indexing import Indexing, gather, scatter_into_zeros
from gradops._rules.batched_indexing import along_axis
from gradops._rules.linear import linear


def _taken(a: Any) -> Result:
    if a.axis is None:
        return Result(a.index.shape, a.x.dtype)
    axis = check_axis(a.op, a.axis, len(a.x.shape))
    return Result(shape_along(a.x.shape, a.index.shape, axis), a.x.dtype)


class AlongAxis(Indexing):
    """An index that broadcasts against the array on every other axis.

    Where it is the array that broadcasts, more entries index the same lane. ``order`` moves such
    axes next to the indexed one. They keep their own order, so duplicates still add in C order.
    """

    shares_rows = False

    def __init__(self, call: Call, index: Any, shape: Shape, axis: int | None) -> None:
        if axis is None:
            shape, axis = (math.prod(shape),), 0
        super().__init__(call, index, shape, check_axis(call.op, axis, len(shape)))
        own, axis = self.index.shape, self.axis
        check_rank(call.op, "index", own, len(shape))
        joined = [k for k, n in enumerate(shape) if k == axis or n == 1 != own[k]]
        others = [k for k in range(len(shape)) if k not in joined]
        if any(own[k] not in (shape[k], 1) for k in others):
            raise ValueError(
                f"{call.op}: index of shape {own} does not broadcast against x of shape {shape} "
                f"outside axis {axis}"
            )
        before, after = [k for k in others if k < axis], [k for k in others if k > axis]
        self._sides, self.order = (before, joined, after), (*before, *joined, *after)
        self.taken_shape = shape_along(shape, own, axis)
        self.taken_folded = (self.folded[0], math.prod(permute(own, joined)), self.folded[2])
        self.index = self.index.unbroadcast()

    def groups(self) -> Groups | None:
        return grouped_by(positions, self.folded[1]) if (positions := self.positions()) else None

    def positions(self, checked: bool = True) -> View | None:
        flat = super().positions(checked)
        if flat is None or 0 in self.taken_shape:
            return flat
        own, sides = self.index.shape, []
        for axes in self._sides:
            shared = self.axis not in axes and math.prod(permute(own, axes)) == 1
            sides.append(permute(own if shared else self.taken_shape, axes))
        ordered = flat.reshape(own).transpose(self.order)
        positions = self.call.expanded(ordered, sides[0] + sides[1] + sides[2])
        outer, count, inner = map(math.prod, sides)
        return positions.reshape((count,) if outer == inner == 1 else (outer, count, inner))


@operation(_taken, linear("x", "take_along_axis_grad"), along_axis)
def take_along_axis(
    call: Call, x: ArrayLike, index: ArrayLike, axis: int | None = -1, *, out: Any = None
) -> Any:
    """Return the elements of each lane of ``x`` that the same lane of ``index`` names.

    Parameters
    ----------
    x : array_like
        The source.
    index : array_like of int
        Positions along the axis, within ``[-n, n)``; negative ones wrap. It has the rank of ``x``,
        and the two broadcast against each other on every other axis.
    axis : int or None, default -1
        The indexed axis. With ``None``, ``x`` is flattened and ``index`` is 1-D.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    taken : array
        As from ``numpy.take_along_axis``.

    Raises
    ------
    IndexError
        If an index is out of range. Nothing has been written.

    See Also
    --------
    take_along_axis_grad : Its gradient.
    index_select : One index for all lanes.

    Notes
    -----
    An index that is broadcast along all the axes before ``axis``, or all those after it, is read
    as it is. One that is broadcast along only some of them is first expanded along these.

    Examples
    --------
    >>> import gradops
    >>> gradops.take_along_axis([[1, 2, 3], [4, 5, 6]], [[2, 0], [1, 1]])
    array([[3, 1],
           [5, 5]])
    """
    array = call.array("x", x)
    indexing = AlongAxis(call, index, array.shape, axis)
    dst = call.result(out)
    ordered = dst.transpose(indexing.order)
    target = ordered if ordered.is_packed else call.empty(ordered.shape, dst.dtype)
    gather(call, array, indexing, target, None)
    if target is not ordered:
        call.backend.copy(target, ordered)
    return call.finish(dst)


@operation(of_x_shape, linear("out_grad", "take_along_axis"), along_axis)
def take_along_axis_grad(
    call: Call,
    out_grad: ArrayLike,
    index: ArrayLike,
    x_shape: ShapeLike,
    axis: int | None = -1,
    *,
    out: Any = None,
) -> Any:
    """Return the gradient of :func:`take_along_axis`: a scatter-add into zeros.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    index : array_like of int
        The forward's index. Duplicates accumulate, in C order.
    x_shape : tuple of int
        The shape of the forward's ``x``.
    axis : int or None, default -1
        The forward's axis.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    x_grad : array
        Of shape ``x_shape``, in the dtype of ``out_grad``.

    Raises
    ------
    IndexError
        If an index is out of range. Nothing has been written.

    See Also
    --------
    take_along_axis : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.take_along_axis_grad([[1.0, 2.0], [3.0, 4.0]], [[2, 0], [1, 1]], (2, 3))
    array([[2., 0., 1.],
           [0., 7., 0.]])
    """
    grad = call.array("out_grad", out_grad)
    indexing = AlongAxis(call, index, call.declared().shape, axis)
    check_same_shape(call.op, "out_grad", grad.shape, indexing.taken_shape)
    return scatter_into_zeros(call, indexing, grad.transpose(indexing.order), out)
