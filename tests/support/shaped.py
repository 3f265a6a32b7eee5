"""Calls of every operation on data of a chosen shape, to reach the kernels that it gets."""

import numpy as np

from support import twins
from support.arrays import exact, factors, random_index, random_mask, random_offsets
from support.operations import takes
from support.samples import call


def _scans(x, a):
    offsets = random_offsets(x.shape[1], 5)
    for options in ({}, {"exclusive": True, "reverse": True, "offsets": offsets}):
        yield "cumsum", call(x, 1, **options)
        yield "cumsum_grad", call(x, 1, **options)
        for name, terms in (("cumprod", a), ("logcumsumexp", x)):
            yield name, call(terms, 1, **options)
            yield f"{name}_grad", call(x, terms, 1, **options)
    for shared, options in ((a, {"initial": x[:, 0]}), (a[:1, :, :1], {"reverse": True})):
        yield "linear_recurrence", call(shared, x, 1, **options)
        yield "linear_recurrence_grad", call(x, shared, x, 1, **options)


def _moves_and_sums(x):
    axis = int(np.argmin([n if n > 1 else np.inf for n in x.shape]))
    if x.shape[axis] <= 64:
        pieces = twins.unstack(x, axis)
        yield "unstack", call(x, axis)
        yield "stack_grad", call(x, axis)
        yield "stack", call(list(pieces), axis)
        yield "unstack_grad", call([None, *pieces[1:], pieces[0]], axis)
    yield "split", call(x, sizes := (1, 0, x.shape[1] - 1), 1)
    yield "concat", call(list(twins.split(x, sizes, 1)), 1)
    yield "expand", call(x.T, x.T.shape)
    yield "expand_grad", call(x, (x.shape[1], 1))
    yield "mean_all", call(x)
    yield "mean_all_grad", call(x[0, 0, :1], x.shape)
    for name in ("sum", "mean"):
        yield name, call(x, 1)
        yield f"{name}_grad", call(x[:, 0], x.shape, 1)


def _indexing(x):
    length = x.shape[1]
    index, each = random_index(length, length), random_index(x.shape, length)
    yield "index_add", call(x, index, x, axis=1)
    yield "index_add", call(x, index[: length // 9], x[:, : length // 9], axis=1)
    yield "index_add_grad", call(x, index, axis=1)
    yield "index_select", call(x, index, axis=1)
    yield "index_select_grad", call(x, index % min(length, 2), x.shape, axis=1)
    yield "index_select_grad", call(x[:, :1], index[:1], x.shape, axis=1)
    yield "take_along_axis", call(x, each, 1)
    yield "take_along_axis_grad", call(x, each, x.shape, 1)
    for entries, count in ((length, length), (length, min(length, 2)), (-(-length // 9), length)):
        terms, segments, grad = x[:, :entries].copy(), index[:entries] % count, x[:, :count].copy()
        for name in ("segment_sum", "segment_mean", "segment_max", "segment_min"):
            tied = [terms] if name in ("segment_max", "segment_min") else []
            yield name, call(terms, segments, count, axis=1)
            yield f"{name}_grad", call(grad, *tied, segments, axis=1)


def _extremes(x):
    offsets = random_offsets(x.shape[1], 5)
    yield "max", call(x, 1)
    yield "min_grad", call(x[:, 0], x, 1)
    yield "cummax", call(x, 1, reverse=True, offsets=offsets)
    yield "cummin_grad", call(x, x, 1)
    each = random_index(x.shape, x.shape[1])
    yield "put_along_axis", call(x, each, x, 1)
    yield "put_along_axis_grad", call(x, x, each[:1, :1], x[:, :1], 1)


def _groups(x):
    """One segment has nearly all the entries, in several pieces if the axis is long."""
    length = x.shape[1]
    offsets, index = np.array([0, 0, 1, length]), random_index(length, 3, dtype="uint8") // 2
    yield "segment_mean", call(x, offsets=offsets, axis=1)
    yield "segment_max_grad", call(x[:, [0, 0, 0]], x, offsets=offsets, axis=1)
    yield "segment_softmax", call(x, index, 3, axis=1)
    yield "segment_softmax_grad", call(x, x, offsets=offsets, axis=1)
    yield "segment_logsumexp", call(x, offsets=offsets, axis=1)
    yield "segment_logsumexp_grad", call(x[:, [0, 0]], x, index, axis=1)
    table, weights = np.resize(x, (3, x.shape[2])), x[0, :, 0].copy()
    bags = (
        {"offsets": offsets, "mode": "mean"},
        {"segments": index, "num_segments": 3, "mode": "max"},
    )
    for options in bags:
        yield "embedding_bag", call(table, index * 2, weights=weights, padding_idx=2, **options)
        yield "embedding_bag_grad", call(table, table, index, weights=weights, **options)


def _masks(x):
    whole, rows = random_mask(x.shape), random_mask((x.shape[1], 1))
    for mask in (whole, rows):
        yield "masked_select", call(x, mask)
        yield "masked_select_grad", call(twins.masked_select(x, mask), mask, x.shape)
    yield "masked_scatter", call(x, rows, twins.masked_select(x, rows)[::-1].copy())
    yield "masked_select", call(x, whole, size=x.size // 3)
    yield "masked_select_grad", call(x[whole], whole, x.shape[2:])


def calls(shape, dtype="float32", data=exact):
    """A list of (name, args, options) that work along the middle axis of a 3-D `shape`."""
    x, a = data(shape, dtype), factors(shape, dtype)
    every = [
        *_scans(x, a),
        *_moves_and_sums(x),
        *_indexing(x),
        *_extremes(x),
        *_groups(x),
        *_masks(x),
    ]
    return [(name, *each) for name, each in every if takes(name, dtype)]
