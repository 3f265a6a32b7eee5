"""The softmax and the log-sum-exp of segments: one result, and values that are not finite."""

from functools import cache, lru_cache

import numpy as np
import pytest
from support.arrays import assert_close, assert_same_bits, cancelling
from support.backends import BACKENDS, thread_counts
from support.graphs import DEGREES, forms
from support.twins.bag import PIECE

import gradops

INF, NAN = np.inf, np.nan


def every_kind(backend, x, g, sums, **form):
    counted = form | ({"num_segments": sums.shape[form.get("axis", 0)]} if "index" in form else {})
    return (
        backend.run("segment_softmax", x, **counted),
        backend.run("segment_softmax_grad", g, x, **counted),
        backend.run("segment_logsumexp_grad", sums, x, **form),
        backend.run("segment_logsumexp", x, **counted),
    )


@cache
def problem(degrees, row):
    """With the results of the portable kernels, which are checked against the twins."""
    (offsets, index, order), rng = forms(DEGREES[degrees]), np.random.default_rng(0)
    x = rng.normal(0, 3, (len(index), *row)).round(1)
    arrays = x, cancelling(x.shape, "float64"), rng.normal(size=(len(offsets) - 1, *row))
    with BACKENDS[0].enter():
        for name in ("segment_softmax", "segment_logsumexp"):
            BACKENDS[0].check(name, x, offsets=offsets)
        BACKENDS[0].check("segment_softmax_grad", arrays[1], x, offsets=offsets)
        BACKENDS[0].check("segment_logsumexp_grad", arrays[2], x, offsets=offsets)
        return offsets, index, order, arrays, every_kind(BACKENDS[0], *arrays, offsets=offsets)


@pytest.mark.parametrize("row", [(), (2,), (3,), (8,), (21,)], ids=str)
@pytest.mark.parametrize("degrees", DEGREES)
def test_one_result_in_every_form(backend, degrees, row):
    offsets, index, order, (x, g, sums), want = problem(degrees, row)
    back = np.argsort(order)
    for _ in thread_counts(backend):
        for got, own in zip(every_kind(backend, x, g, sums, offsets=offsets), want, strict=True):
            assert_same_bits(got, own)
        for got, own in zip(every_kind(backend, x, g, sums, index=index[order]), want, strict=True):
            assert_same_bits(got, own)
        got = every_kind(backend, x[back], g[back], sums, index=index)
        for i, own in enumerate(want):
            assert_same_bits(got[i][order] if i < 3 else got[i], own)


@pytest.mark.cpu_only
def test_a_segment_of_one_lane_has_the_bits_that_it_has_alone(backend):
    offsets, _, _, (x, g, sums), want = problem("around-a-piece", (21,))
    for s in (5, 8):
        own, alone = slice(*offsets[s : s + 2]), [0, offsets[s + 1] - offsets[s]]
        got = every_kind(backend, x[own, 9], g[own, 9], sums[s : s + 1, 9], offsets=alone)
        for i in range(4):
            assert_same_bits(got[i], want[i][own if i < 3 else [s], 9])


@lru_cache(maxsize=3)
def batch_problem(degrees, outer, inner, dtype):
    """With each form's results from the best kernels, a track at a time."""
    (offsets, index, _), rng = forms(DEGREES[degrees]), np.random.default_rng(0)
    lengths = len(index), len(index), len(offsets) - 1
    arrays = [rng.normal(0, 3, (outer, n, inner)).astype(dtype) for n in lengths]
    best = next(each for each in BACKENDS if each.main)

    def by_tracks(form):
        alone = [
            every_kind(best, *[each[o, :, i] for each in arrays], **form)
            for o, i in np.ndindex(outer, inner)
        ]
        tracks = (np.reshape(each, (outer, inner, -1)) for each in zip(*alone, strict=True))
        return [each.swapaxes(1, 2).copy() for each in tracks]

    with best.enter():
        return arrays, [
            (form, by_tracks(form)) for form in ({"offsets": offsets}, {"index": index})
        ]


@pytest.mark.cpu_only
@pytest.mark.dtypes(["float16", "float32", "float64"])
@pytest.mark.parametrize(("outer", "inner"), [(19, 1), (5, 3), (131, 2), (2, 5), (1, 270)])
@pytest.mark.parametrize("degrees", ["around-a-piece", "many-short", "sparse"])
def test_a_batch_has_the_bits_of_each_track(backend, degrees, outer, inner, dtype):
    arrays, cases = batch_problem(degrees, outer, inner, dtype)
    for form, want in cases:
        for _ in thread_counts(backend):
            for got, own in zip(every_kind(backend, *arrays, axis=1, **form), want, strict=True):
                assert_same_bits(got, own)


# A segment, its softmax and its log-sum-exp.
SPECIAL = [
    ([-INF, -INF], [0, 0], -INF),
    ([-INF, 7], [0, 1], 7),
    ([INF, 3, INF, -INF], [0.5, 0, 0.5, 0], INF),
    ([1, NAN, -INF], [NAN, NAN, 0], NAN),
    ([NAN], [NAN], NAN),
    ([3e38, -3e38], [1, 0], 3e38),
    ([-3e38, -3e38], [0.5, 0.5], -3e38),
    ([], [], -INF),
]


@pytest.mark.parametrize("padding", [0, 2 * PIECE])
@pytest.mark.parametrize("form", ["offsets", "index"])
def test_values_that_are_not_finite(backend, form, padding):
    def padded(values, filler):
        return [*values[:1], *[filler] * padding, *values[1:]]

    x = np.float32([v for values, _, _ in SPECIAL for v in padded(values, -INF)])
    y = np.float32([v for _, values, _ in SPECIAL for v in padded(values, 0)])
    lengths, ones = (
        [len(padded(values, 0)) for values, _, _ in SPECIAL],
        np.ones(len(SPECIAL), "f4"),
    )
    index = np.repeat(np.arange(len(SPECIAL)), lengths)
    given = {form: index if form == "index" else np.cumsum([0, *lengths])}
    softmax, _, shares, sums = every_kind(backend, x, x, ones, **given)
    assert_same_bits(softmax, y)
    assert_same_bits(shares, y)
    assert_same_bits(sums, np.float32([total for _, _, total in SPECIAL]))


def test_a_masked_entry_takes_no_part_in_the_gradient(backend):
    g, y = np.float32([1, NAN, 3, INF]), np.float32([0.5, 0, 0.5, 0])
    got = backend.run("segment_softmax_grad", g, y, offsets=[0, 4])
    assert_same_bits(got, np.float32([-0.5, 0, 0.5, 0]))


@pytest.mark.front_end
def test_accuracy(backend):
    x = np.float64([0, -40, *[-50] * 300])
    want = np.log1p(np.exp(x[1:].astype(np.longdouble)).sum()).astype(float)
    assert_close(backend.run("segment_logsumexp", x, offsets=[0, len(x)]), want[None], ulps=64)
    scores = np.random.default_rng(0).normal(0, 5, 100_000).astype("f4")
    terms = np.exp(scores.astype(np.longdouble))
    got = backend.run("segment_softmax", scores, offsets=[0, len(scores)])
    assert_close(got, (terms / terms.sum()).astype("f4"))


@pytest.mark.cpu_only
def test_long_rows_of_a_batch_share_an_index(backend):
    index, x = np.arange(20_000) % 7, np.random.default_rng(0).normal(size=(3, 20_000, 2))
    want = [gradops.segment_logsumexp_grad(each[:7], each, index) for each in x]
    assert_same_bits(gradops.segment_logsumexp_grad(x[:, :7], x, index, axis=1), np.stack(want))


@pytest.mark.parametrize("count", [10**4, 2**40, 2**63 - 1])
def test_segments_without_entries_cost_nothing(backend, count):
    index, x = np.arange(400) % 7 // 3, cancelling((400, 2)) % 5
    y, ids = backend.run("segment_softmax", x, index, 3), np.array([count - 1, 5, 0])[index]
    for own in (ids, gradops.Index(backend.put(ids), count)):
        assert_same_bits(backend.run("segment_softmax", x, own, count), y)
        got = backend.run("segment_softmax_grad", x, y, own, count)
        assert_same_bits(got, backend.run("segment_softmax_grad", x, y, index, 3))
