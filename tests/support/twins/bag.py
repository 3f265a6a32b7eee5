"""embedding_bag, with its sums in their real orders."""

import numpy as np

from support.arrays import FLOATS, INTEGERS, exact, lay_out, random_index, random_offsets
from support.opinfo import opinfo
from support.samples import ROWS, X, call
from support.twins._common import as_positions, cast, native, widen
from support.twins.segment import as_index, segment_max, segment_sum

PIECE, CHAINS = 128, 32
MODES = "sum", "mean", "max"


def _or_in_order(sums, in_order, dtype):
    return np.where(np.isfinite(sums) | (dtype != np.float64), sums, in_order)


def sum_in_pieces(terms, groups, count, dtype):
    order = np.argsort(groups, kind="stable")
    keys = groups[order]
    begins = (np.arange(len(keys)) - np.searchsorted(keys, keys)) % PIECE == 0
    pieces = segment_sum(terms[order], np.cumsum(begins) - 1, begins.sum())
    sums = segment_sum(pieces, keys[begins], count)
    return _or_in_order(sums, segment_sum(terms, groups, count), dtype)


def sum_in_chains(terms, dtype):
    chains = segment_sum(terms, np.arange(terms.shape[1]) % CHAINS, CHAINS, axis=1)
    while chains.shape[1] > 1:
        chains = chains[:, ::2] + chains[:, 1::2]
    in_order = segment_sum(terms, np.zeros(terms.shape[1], int), 1, axis=1)
    return _or_in_order(chains, in_order, dtype)[:, 0]


class _Entries:
    def __init__(self, table, index, offsets, segments, num_segments, weights, padding_idx):
        shape, self.length = np.shape(index), len(table)
        self.rows = np.arange(self.length)[as_positions(index).ravel()]
        if len(shape) == 2:
            offsets = np.arange(shape[0] + 1) * shape[1]
        self.bags, self.count = as_index(segments, num_segments, offsets)
        self.taken = widen(native(table))[self.rows]
        self.weights = 1.0 if weights is None else cast(weights, float).reshape(-1, 1)
        padding = -1 if padding_idx is None else padding_idx % self.length
        self.counts = (self.rows != padding)[:, None]
        self.sizes = np.maximum(segment_sum(self.counts, self.bags, self.count), 1)
        self.values = self.taken * self.weights

    def maxima(self):
        kept = self.counts[:, 0]
        return segment_max(self.values[kept], self.bags[kept], self.count)


def _sample_bags(data):
    table, index = data((7, 5)), random_index(19, 7)
    weights, segments = data((19,), seed=1), random_index(19, 4, dtype="uint8")
    for mode in MODES:
        yield call(table, index, offsets=random_offsets(19, 4), mode=mode, padding_idx=-2)
        yield call(table, index, segments=segments, num_segments=5, weights=weights, mode=mode)
    yield call(table, index[:18].reshape(6, 3))
    yield call(table, index[:18].reshape(6, 3), weights=weights[:18].reshape(6, 3), padding_idx=0)


def _draw_bags(d):
    length, width = d.one_of([5, 1, 100]), d.shape(1, 1)[0]
    shape = d.one_of([(20,), (300,), (1,), (0,), (4, 3), (2, 130), (3, 0), (0, 2)])
    options = {"mode": d.one_of(MODES), "padding_idx": d.one_of([None, None, 0, -1])}
    options["weights"] = d.data(shape) if d.flag() else None
    count = d.one_of([3, 1, 40])
    if len(shape) == 1 and d.flag():
        options["offsets"] = lay_out(random_offsets(shape[0], count, d.seed()), d.layout())
    elif len(shape) == 1:
        segments = d.laid_out(random_index(shape, count, d.seed(), "uint16"))
        options |= {"segments": segments, "num_segments": count}
    index = d.laid_out(random_index(shape, length, d.seed(), d.one_of(INTEGERS)))
    return call(d.data((length, width)), index, **options)


_VALID = {"table": X, "index": np.array([[2, 0], [1, 1]]), "weights": exact((2, 2))}


@opinfo(samples=_sample_bags, draw=_draw_bags, valid=_VALID, dtypes=FLOATS, kinks_at_ties=True)
@np.errstate(all="ignore")
def embedding_bag(
    table,
    index,
    *,
    offsets=None,
    segments=None,
    num_segments=None,
    weights=None,
    mode="sum",
    padding_idx=None,
):
    own = _Entries(table, index, offsets, segments, num_segments, weights, padding_idx)
    if mode == "max":
        return cast(own.maxima(), native(table).dtype)
    sums = sum_in_pieces(
        np.where(own.counts, own.values, 0), own.bags, own.count, native(table).dtype
    )
    return cast(sums / own.sizes if mode == "mean" else sums, native(table).dtype)


def _sample_bags_grad(data):
    for (table, index), options in _sample_bags(data):
        yield call(
            data(embedding_bag(table, index, **options).shape, seed=2), table, index, **options
        )
    for needs in ((True, False), (False, True)):
        yield call(data((6, 5)), table, index, **options, needs=needs)


def _draw_bags_grad(d):
    args, options = _draw_bags(d)
    out_grad = d.data(embedding_bag(*args, **options).shape)
    return call(out_grad, *args, **options, needs=(not d.flag(), not d.flag()))


@opinfo(
    samples=_sample_bags_grad,
    draw=_draw_bags_grad,
    valid={"out_grad": ROWS, **_VALID},
    dtypes=FLOATS,
    returns_tuple=True,
)
@np.errstate(all="ignore")
def embedding_bag_grad(
    out_grad,
    table,
    index,
    *,
    offsets=None,
    segments=None,
    num_segments=None,
    weights=None,
    mode="sum",
    padding_idx=None,
    needs=(True, True),
):
    own = _Entries(table, index, offsets, segments, num_segments, weights, padding_idx)
    dtype, g, takes_part = native(out_grad).dtype, widen(native(out_grad)), own.counts
    if mode == "max":
        takes_part = own.counts & ((own.values == own.maxima()[own.bags]) | np.isnan(own.values))
        g = g / segment_sum(takes_part, own.bags, own.count)
    g, sizes = g[own.bags], own.sizes[own.bags] if mode == "mean" else np.ones((1, 1))
    rows = sum_in_pieces(
        np.where(takes_part, own.weights / sizes * g, 0), own.rows, own.length, dtype
    )
    dots = sum_in_chains(np.where(takes_part, own.taken * g, 0), dtype) / sizes[:, 0]
    return (
        cast(rows, dtype) if needs[0] else None,
        cast(dots.reshape(np.shape(index)), dtype) if needs[1] and weights is not None else None,
    )
