"""Bags of rows of a table, reduced as they are gathered."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from gradops._core import dtypes
from gradops._core.backend import Pooling, PoolMode, Scan
from gradops._core.call import Call, Result, holds_python_integers, zero
from gradops._core.checks import check_choice, check_rank, check_same_shape, check_sequence
from gradops._core.groups import Groups
from gradops._core.operation import operation
from gradops._core.view import DType, Shape, View
from gradops._ops.indexing import Indexing, gather_on_host, pack_taken
from gradops._ops.segmenting import count_segments, read_segments
from gradops._rules import bags, batched_segments


def _pooled(a: Any) -> Result:
    check_rank(a.op, "table", a.table.shape, 2)
    if a.index is None:
        raise TypeError(f"{a.op}: index is None, expected an array")
    shape = a.index.shape
    if a.offsets is not None and a.segments is not None:
        raise TypeError(f"{a.op}: both offsets and segments are given, expected one of them")
    if a.offsets is not None or a.segments is not None:
        check_rank(a.op, "index (beside offsets or segments)", shape, 1)
        count = count_segments(a.op, "segments", a.segments, a.num_segments, a.offsets)
        return Result((count, a.table.shape[1]), a.table.dtype)
    if len(shape) != 2 or a.num_segments is not None:
        raise TypeError(
            f"{a.op}: neither offsets nor segments is given, expected one of them, or else a 2-D "
            "index and no num_segments"
        )
    return Result((shape[0], a.table.shape[1]), a.table.dtype)


def _gradients(a: Any) -> list[Result | None]:
    needs = check_sequence(a.op, "needs", a.needs, 2)
    check_same_shape(a.op, "out_grad", a.out_grad.shape, _pooled(a).shape)
    both = zip((a.table, a.weights), needs, strict=True)
    return [Result(x.shape, a.out_grad.dtype) if x and needed else None for x, needed in both]


class _Bags(NamedTuple):
    """Of the entries: the rows that they take, and the bags that they go into."""

    rows: Groups
    bags: Groups
    weights: View | None
    padding: int

    def pooling(self, mode: PoolMode) -> Pooling:
        return Pooling(
            mode, cast(View, self.rows.positions), self.weights, skipped_row=self.padding
        )

    def sizes(self, call: Call) -> View:
        """The entries of each bag, but for padding."""
        one = call.empty((1, 1), dtypes.FLOAT64)
        call.backend.fill(one, np.ones((), one.dtype))
        counts = call.empty((self.bags.length, 1), one.dtype)
        how = self.pooling("sum")._replace(weights=None)
        call.backend.pool(one.restride((1, 1), (0, 0)), self.bags, counts, how)
        return counts


def _full(call: Call, shape: Shape, size: int, dtype: DType) -> View:
    dst = call.empty(shape, dtype)
    if call.backend.is_remote:
        call.backend.fill(dst, np.array(size, dtype))
    else:  # where a size is symbolic
        call.backend.fill(dst, call.computed((), dtype, np.array, size, dtype))
    return dst


def _multiples(call: Call, count: int, step: int) -> View:
    multiples = _full(call, (1, count, 1), step, dtypes.INT64)
    call.backend.scan(multiples, multiples, Scan("sum", True, False, None))
    return multiples.reshape((count,))


def _even_bags(call: Call, count: int, length: int) -> Groups:
    return Groups(count * length, count, None, bounds=_multiples(call, count + 1, length))


def _pack_table(call: Call, table: View, how: Pooling) -> tuple[View, Pooling]:
    """Of a view with more rows than there are entries, only the row of each entry is packed."""
    backend, entries, width = call.backend, how.rows.size, table.shape[1]
    if table.is_packed or entries >= table.shape[0]:
        return call.packed(table), how
    rows = call.empty((entries + 1, width), dtypes.NATIVE[table.dtype])
    taken = rows.window(0, 0, entries).reshape((1, entries, width))
    if table.on_host:
        gather_on_host(call, table, how.rows, taken)
    else:
        backend.gather(table, how.rows, taken, None)
    numbers, padding = _multiples(call, entries, 1), how.skipped_row
    if padding >= 0:  # its entries take the further row, which `dot_rows` reads
        backend.fill(rows.window(0, entries, entries + 1), zero(rows.dtype))
        given, padded = call.packed(how.rows, dtypes.FLOAT64), call.empty((entries,), numbers.dtype)
        sought = _full(call, (1,), padding, given.dtype)
        backend.choose(
            given, sought, _full(call, (entries,), entries, padded.dtype), numbers, padded
        )
        numbers, padding = padded, entries
    positions = backend.resolve_index(numbers, entries + 1, False, None)
    return rows, how._replace(rows=positions, skipped_row=padding)


def _read_bags(
    call: Call, table: View, count: int, index: Any, form: Any, weights: Any, padding: int | None
) -> _Bags | None:
    """``None`` if there are no entries."""
    (offsets, segments), length = form, table.shape[0]
    taking = Indexing(call, index, table.shape, 0)
    if weights is not None:
        as_floats = dtypes.FLOAT64 if holds_python_integers(weights) else None
        weights = call.reals("weights", weights, as_floats)
        check_same_shape(call.op, "weights", weights.shape, index.shape)
    if padding is not None and not -length <= padding < length:
        raise IndexError(
            f"{call.op}: padding_idx is {padding}, expected a row in [{-length}, {length})"
        )
    if index.ndim == 1:
        grouping = read_segments(call, segments, offsets, (count,), 0, index.size, "segments")
        rows, groups = taking.groups(), grouping.groups()
    else:
        groups = (rows := taking.groups()) and _even_bags(call, *index.shape)
    if not (rows and groups):
        return None
    skipped = -1 if padding is None else padding % length
    return _Bags(rows, groups, weights and call.packed(weights), skipped)


@operation(_pooled, bags.BAG, batched_segments.bags)
def embedding_bag(
    call: Call,
    table: ArrayLike,
    index: ArrayLike,
    *,
    offsets: ArrayLike | None = None,
    segments: ArrayLike | None = None,
    num_segments: int | None = None,
    weights: ArrayLike | None = None,
    mode: str = "sum",
    padding_idx: int | None = None,
    out: Any = None,
) -> Any:
    """Return the sum, mean or maximum of each bag of the rows ``table[index] * weights``.

    The rows are never built. With ``segments``, this passes messages along the edges of a graph:
    from the nodes ``index`` to the nodes ``segments``.

    Parameters
    ----------
    table : 2-D array_like
        The rows, in a real floating dtype.
    index : array_like of int, or Index
        The row that each entry takes. A negative one counts from the end. It is 1-D, unless its own
        rows are the bags.
    offsets : 1-D array_like of int, optional
        Bag ``i`` has the entries from ``offsets[i]`` to ``offsets[i + 1]``. The last offset is the
        length of ``index``.
    segments : 1-D array_like of int, or Index, optional
        Instead of ``offsets``: the bag of each entry, in any order.
    num_segments : int, optional
        The number of bags, beside ``segments``.
    weights : array_like, optional
        A real factor for each entry.
    mode : {"sum", "mean", "max"}, default "sum"
        A mean divides by the number of entries, not by their weights.
    padding_idx : int, optional
        The entries that take this row take no part, and are not counted.
    out : array, optional
        Receives the result, and is returned. It has exactly the result's shape and dtype.

    Returns
    -------
    pooled : array
        A row for each bag, in the dtype of ``table``. An empty bag gives 0.

    Raises
    ------
    IndexError
        If an entry of ``index`` or ``segments`` is out of bounds. Nothing has been written.

    See Also
    --------
    embedding_bag_grad : Its gradient.
    Index : Checks and sorts a fixed graph once.

    Examples
    --------
    >>> import gradops
    >>> table = [[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]]
    >>> gradops.embedding_bag(table, [0, 1, 2], offsets=[0, 2, 3])
    array([[ 11.,  22.],
           [100., 200.]])
    >>> gradops.embedding_bag(table, [[0, 1], [0, 2]], mode="mean", padding_idx=2)
    array([[ 5.5, 11. ],
           [ 1. ,  2. ]])
    """
    array = call.reals("table", table)
    check_choice(call.op, "mode", mode, bags.MODES)
    count = call.declared().shape[0]
    own = _read_bags(call, array, count, index, (offsets, segments), weights, padding_idx)
    dst = call.result(out)
    if own and dst.size:
        own = own._replace(bags=call.backend.bound(own.bags))
        counts = own.sizes(call) if mode == "mean" and padding_idx is not None else None
        how = own.pooling(cast(PoolMode, mode))._replace(divisors=counts)
        rows, how = _pack_table(call, array, how)
        call.backend.pool(rows, own.bags, dst, how)
    elif dst.size:
        call.backend.fill(dst, zero(dst.dtype))
    return call.finish(dst)


def _pull_back(call: Call, grad: View, table: View, own: _Bags, mode: str, dsts: Any) -> None:
    backend, (table_grad, weights_grad) = call.backend, dsts
    grad, groups = pack_taken(call, grad, own.bags, 0)
    grad, own = grad.reshape(grad.shape[1:]), own._replace(bags=groups)
    how = own.pooling("sum")._replace(divisors=own.sizes(call) if mode == "mean" else None)
    if mode == "max" and table_grad:  # every row of that is compared with the table's
        table = call.packed(table)
    elif weights_grad:
        table, how = _pack_table(call, table, how)
    if mode == "max":
        leads = call.empty((own.bags.length, 2, table.shape[1]), dtypes.FLOAT64)
        backend.pool(table, own.bags, leads, how._replace(mode="lead", operand=grad))
        grad, how = leads, how._replace(mode="tied", operand=table)
    labels = cast(View, backend.label(own.bags).positions)
    if table_grad:
        by_row = how._replace(rows=labels, skipped_row=-1, skipped_group=own.padding)
        backend.pool(grad, own.rows, table_grad, by_row)
    if weights_grad:
        backend.dot_rows(table, grad, labels, weights_grad.reshape((weights_grad.size,)), how)


@operation(_gradients, bags.BAG_GRAD, batched_segments.bags)
def embedding_bag_grad(
    call: Call,
    out_grad: ArrayLike,
    table: ArrayLike,
    index: ArrayLike,
    *,
    offsets: ArrayLike | None = None,
    segments: ArrayLike | None = None,
    num_segments: int | None = None,
    weights: ArrayLike | None = None,
    mode: str = "sum",
    padding_idx: int | None = None,
    needs: Sequence[bool] = (True, True),
    out: Sequence[Any] | None = None,
) -> tuple[Any, Any]:
    """Return the gradients of :func:`embedding_bag`, without building the gathered rows.

    Parameters
    ----------
    out_grad : array_like
        The gradient with respect to the forward's result.
    table, index, offsets, segments, num_segments, weights, mode, padding_idx
        The forward's. Values that tie for a maximum share its gradient equally.
    needs : pair of bool, default (True, True)
        Which gradients to compute. The others are ``None``.
    out : sequence of arrays, optional
        Receives the results. An entry that is ``None`` is allocated.

    Returns
    -------
    table_grad : array or None
        Shaped like ``table``, in the dtype of ``out_grad``.
    weights_grad : array or None
        Shaped like ``weights``, in that dtype. It is ``None`` without them.

    See Also
    --------
    embedding_bag : The forward operation.

    Examples
    --------
    >>> import gradops
    >>> gradops.embedding_bag_grad([[1.0]], [[5.0], [7.0]], [[1, 1]], weights=[[2.0, 3.0]])
    (array([[0.],
           [5.]]), array([[7., 7.]]))
    """
    grad, array = call.reals("out_grad", out_grad), call.reals("table", table)
    check_choice(call.op, "mode", mode, bags.MODES)
    declared = call.declared()
    own = _read_bags(call, array, grad.shape[0], index, (offsets, segments), weights, padding_idx)
    table_grad, weights_grad = dsts = call.results(out, declared)
    if not (own and grad.size):
        for dst in dsts:
            if dst and dst.size:
                call.backend.fill(dst, zero(dst.dtype))
    elif any(dsts):
        _pull_back(call, grad, array, own, mode, dsts)
    return table_grad and call.finish(table_grad), weights_grad and call.finish(weights_grad)
