"""embedding_bag: its orders, its ties, and the rows that it must not build."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from support import twins
from support.arrays import assert_same_bits, bfloat16, cancelling, exact, random_index
from support.backends import thread_counts
from support.graphs import DEGREES, forms
from support.twins.bag import MODES

import gradops

INF, NAN = np.inf, np.nan


@cache
def problem(degrees, width, mode):
    """The rows of the table have the degrees that the bags have."""
    _, segments, order = forms(DEGREES[degrees])
    count, dtype = len(DEGREES[degrees]), "float32" if width % 4 == 0 else "float64"
    table, g = (cancelling((count, width), dtype, seed, axis=1) for seed in (0, 1))
    weights = (exact if mode == "max" else cancelling)(segments.shape, dtype)
    options = {
        "weights": weights,
        "mode": mode,
        "padding_idx": int(segments[0]) if width > 9 else None,
    }
    args, options = (table, segments[::-1]), options | {"segments": segments, "num_segments": count}
    results = twins.embedding_bag(*args, **options), twins.embedding_bag_grad(g, *args, **options)
    return g, args, options, order, results


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("width", [1, 8, 61, 136])
@pytest.mark.parametrize("degrees", ["around-a-piece", "one-huge", "power-law", "many-short"])
def test_the_documented_orders(backend, degrees, width, mode):
    g, (table, index), options, order, (bags, grads) = problem(degrees, width, mode)
    sorted_form = {
        "offsets": np.cumsum([0, *DEGREES[degrees]]),
        "weights": options["weights"][order],
    }
    sorted_form |= {"segments": None, "num_segments": None}
    for _ in thread_counts(backend):
        assert_same_bits(backend.run("embedding_bag", table, index, **options), bags)
        got = backend.run("embedding_bag", table, index[order], **options | sorted_form)
        assert_same_bits(got, bags)
        got = backend.run("embedding_bag_grad", g, table, index, **options)
        for pair in zip(got, grads, strict=True):
            assert_same_bits(*pair)


@pytest.mark.parametrize("mode", MODES)
def test_padding_and_losers_take_no_part_whatever_they_hold(backend, mode):
    table = np.float32([[NAN, INF], [1, -0.0], [1, 0], [-INF, NAN]])
    index, weights = np.array([[0, 1, 2], [0, 0, 0], [3, 1, 0]]), np.float32([[NAN, 1, 1]] * 3)
    weights[2, 0] = 1
    options = {"weights": weights, "mode": mode, "padding_idx": -4}
    backend.check("embedding_bag", table, index, **options)
    backend.check(
        "embedding_bag_grad", np.float32([[4, 2], [NAN, 1], [8, 6]]), table, index, **options
    )
    bags = backend.run("embedding_bag", table, index, **options)
    assert bags[:2].tolist() == [[2 if mode == "sum" else 1, 0], [0, 0]]


def test_ties_share_equally(backend):
    table, g = np.float32([[5, 1], [5, 2], [0, 2]]), np.float32([[6, 8]])
    got = backend.run("embedding_bag_grad", g, table, [[0, 1, 1, 2]], mode="max")[0]
    assert got.tolist() == np.float32([[2, 0], [4, 16 / 3], [0, 8 / 3]]).tolist()


@pytest.mark.front_end
def test_each_array_has_a_dtype_of_its_own(backend):
    table, index = exact((5, 40), bfloat16), random_index((4, 3), 5)
    for weights in (cancelling((4, 3), "float64"), [[1, 2, 3]] * 4):
        backend.check("embedding_bag", table, index, weights=weights)
        backend.check("embedding_bag_grad", exact((4, 40)), table, index, weights=weights)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("mode", MODES)
def test_the_gathered_rows_are_never_held(mode):
    table, index = exact((64, 256)), random_index(50_000, 64, dtype="uint8")
    options = {"segments": index[::-1], "num_segments": 64, "weights": exact(50_000), "mode": mode}
    gradops.empty_cache()
    tracemalloc.start()
    try:
        with gradops.device("cpu"):
            gradops.embedding_bag_grad(
                gradops.embedding_bag(table, index, **options), table, index, **options
            )
            held = tracemalloc.get_traced_memory()[1]
            rows = gradops.index_select(table, index)
        assert 0 < held < rows.nbytes / 8 < tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_sum_is_finite_where_the_loop_is(backend, mode):
    terms = np.array([-1e308, *[0.0] * 127, 1e308, 1e308])
    table, index = np.stack([terms, cancelling(130, "float64")], 1), np.arange(130)[None]
    want = {"sum": 1e308, "mean": 1e308 / 130, "max": 1e308}[mode]
    assert backend.run("embedding_bag", table, index, mode=mode)[0, 0] == want
    backend.check("embedding_bag", table, index, mode=mode)
    one, firsts = np.ones((1, 1)), np.zeros((130, 1), int)
    assert backend.run("embedding_bag_grad", table[:, :1], one, firsts, mode=mode)[0] == 1e308
    row = terms[None, -4:] + np.array([-1e308, 0, 0, 0])
    grads = backend.run("embedding_bag_grad", np.ones((1, 4)), row, [[0]], weights=one, mode=mode)
    assert grads[1] == 1e308
