"""gradops.dask: the in-memory results for any chunking, lazily, and on a cluster."""

import os
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
import xarray
from dask.core import get_deps
from dask.order import order
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from support import fresh_python
from support.arrays import DTYPES, assert_same_bits, exact
from support.samples import SCAN_FLAGS

import gradops
import gradops.dask as ops

NAMES = ["cumsum", "cumsum_grad"]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set({"scheduler": "synchronous", "array.chunk-size": "1MiB"}):
        yield


def assert_same_as_in_memory(name, x, chunks, *args, **options):
    """By bits, so `x` must sum exactly."""
    lazy = getattr(ops, name)(da.from_array(x, chunks), *args, **options)
    want = getattr(gradops, name)(x, *args, **options)
    assert (lazy.shape, lazy.dtype) == (want.shape, want.dtype)
    assert_same_bits(np.asarray(lazy.compute()), want)
    return lazy


def chunks_of(length, most=12):
    """Any cut of an axis, empty chunks included."""
    cuts = st.lists(st.integers(0, length), max_size=most - 1)
    return cuts.map(lambda cuts: tuple(np.diff([0, *sorted(cuts), length]).tolist()))


@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=str)
@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_any_chunking(name, flags, data):
    shape = data.draw(array_shapes(max_dims=3, min_side=0, max_side=9))
    x = exact(shape, data.draw(st.sampled_from(DTYPES)))
    chunks = tuple(data.draw(chunks_of(length)) for length in shape)
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    assert assert_same_as_in_memory(name, x, chunks, axis, **flags).chunks == chunks


@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=str)
@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_segments_across_any_chunking(name, flags, data):
    length = data.draw(st.integers(0, 14))
    x = exact((3, length))
    offsets = np.cumsum([0, *data.draw(chunks_of(length, most=4))])
    assert_same_as_in_memory(
        name, x, (2, data.draw(chunks_of(length))), 1, offsets=offsets, **flags
    )


@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=str)
@given(data=st.data())
def test_flattening_and_its_gradient(flags, data):
    shape = data.draw(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=6))
    x = exact(shape)
    chunks = tuple(data.draw(chunks_of(length)) for length in shape)
    assert_same_as_in_memory("cumsum", x, chunks, **flags)
    chunks = (data.draw(chunks_of(x.size)),)
    assert_same_as_in_memory("cumsum_grad", x.ravel(), chunks, None, x_shape=shape, **flags)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", ">f8", "complex64"])
def test_dtype_casts_first(dtype):
    x = exact(50, ">f8") + 2.0**-30 * (np.dtype(dtype).itemsize < 8)
    assert_same_as_in_memory("cumsum", x, 7, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_carries_stay_wide(dtype):
    """Each chunk's total is lost if it meets the first value in `dtype`."""
    x = np.ones(301, dtype)
    x[0] = 2.0 ** (np.finfo(dtype).nmant + 3)
    assert_same_as_in_memory("cumsum", x, 2)


def test_infinities_and_overflow_warn_of_nothing():
    with np.errstate(all="raise"):
        assert_same_as_in_memory("cumsum", np.array([1, np.inf, 2, 3]), 1, exclusive=True)
        assert_same_as_in_memory("cumsum", np.array([3e38, 3e38, -3e38], np.float32), 1)


def test_the_result_never_decreases():
    rng = np.random.default_rng(0)
    x = rng.random(20_000) * (rng.random(20_000) < 0.5)
    sums = ops.cumsum(da.from_array(x, 301)).compute()
    assert np.array_equal(np.sign(np.diff(sums)), np.sign(x[1:]))
    assert_same_bits(sums, gradops.cumsum(x))


def test_chunks_of_unknown_length():
    x = da.arange(20, chunks=4)
    kept = x[(x < 3) | (x > 13)]
    assert_same_bits(ops.cumsum_grad(kept, 0).compute(), gradops.cumsum_grad(kept.compute(), 0))


def test_a_slice_reads_only_the_chunks_up_to_it():
    read = []

    def load(block_id):
        read.append(block_id[0])
        return np.ones(4)

    x = da.map_blocks(load, chunks=((4,) * 20,), meta=np.empty(0))
    tail = ops.cumsum_grad(x, 0)[-6:]
    assert not read
    assert tail.compute().tolist() == [6, 5, 4, 3, 2, 1]
    assert len(read) == len(set(read))
    assert min(read) >= 15


@pytest.mark.parametrize("name", NAMES)
def test_chunks_stream_into_a_reduction(name):
    """In the order that Dask gives its schedulers, a chunk is let go soon after it is read."""
    x = da.random.default_rng(0).random(400, chunks=2)
    graph = dict(getattr(ops, name)(x, 0).max().dask)
    rank, (_, readers) = order(graph), get_deps(graph)
    lives = [range(rank[key], max(map(rank.get, readers[key]))) for key in x.__dask_keys__()]
    assert max(sum(life.start in other for other in lives) for life in lives) < 10


def test_different_scans_of_one_array_do_not_share_tasks():
    x = da.arange(6, chunks=2)
    results = dask.compute(*[ops.cumsum(x, **flags) for flags in SCAN_FLAGS])
    for got, flags in zip(results, SCAN_FLAGS, strict=True):
        assert_same_bits(got, gradops.cumsum(np.arange(6), **flags))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ops.cumsum(x, 2), np.exceptions.AxisError, "cumsum"),
        (lambda x: ops.cumsum(x, dtype=int), TypeError, "same_kind"),
        (lambda x: ops.cumsum(x.astype(object)), TypeError, "dtype object"),
        (lambda x: ops.cumsum(da.ma.masked_less(x, 0)), TypeError, "MaskedArray"),
        (lambda x: ops.cumsum([np.ma.ones(2)] * 2), TypeError, "MaskedArray"),
        (lambda x: ops.cumsum([x[0], np.ma.ones(3)]), TypeError, "MaskedArray"),
        (lambda x: ops.cumsum(x, 1, offsets=[0, 2]), ValueError, "cumsum: offsets"),
        (lambda x: ops.cumsum(x[0][x[0] > 0], offsets=[0, 3]), ValueError, "unknown lengths"),
        (lambda x: ops.cumsum(x, 1, offsets=da.arange(4)), TypeError, r"offsets .*\.compute"),
        (lambda x: ops.mean_all(da.ma.masked_less(x, 0)), TypeError, "MaskedArray"),
        (lambda x: ops.masked_select(x, np.ma.ones(3, bool)), TypeError, "MaskedArray"),
        (lambda x: ops.mean_all(x[x > 0]), ValueError, "mean_all: .* of x have unknown lengths"),
        (lambda x: ops.unstack(x[x > 0]), ValueError, "unstack: .* unknown lengths"),
        (lambda x: ops.segment_sum(x[x > 0], [0], 1), ValueError, "unknown lengths"),
        (lambda x: ops.index_add_grad(x, x[x > 0].astype(int)), ValueError, "index have unknown"),
        (lambda x: ops.masked_select_grad(x[x > 0], [True], 1), ValueError, "unknown lengths"),
        (lambda x: ops.unstack(x, num=3), ValueError, "unstack: num is 3, expected 2"),
        (lambda x: ops.stack([x, x[0]]), ValueError, r"stack: xs\[1\] has shape"),
        (lambda x: ops.stack([]), ValueError, "stack: xs is empty"),
        (lambda x: ops.unstack_grad([None]), ValueError, "x_shape and dtype are needed"),
        (lambda x: ops.mean_all_grad(x, 3), ValueError, "expected one element"),
        (lambda x: ops.mean_all_grad(1, 3), TypeError, "expected a floating"),
        (lambda x: ops.index_add(x, [2], x[:1]), IndexError, "index_add: index 2"),
        (lambda x: ops.index_add(x, [0], x), ValueError, "index_add: value has shape"),
        (lambda x: ops.index_add(x, [0, 1], 1j * x), TypeError, "cannot cast value"),
        (lambda x: ops.index_add_grad(x, [2**70]), IndexError, "index_add_grad: index 1180"),
        (lambda x: ops.index_add_grad(x, x), TypeError, "expected an integer dtype"),
        (lambda x: ops.segment_sum(x, [0, -1], 2), IndexError, "segment_sum: index -1"),
        (lambda x: ops.segment_sum(x, [0], 2), ValueError, "segment_sum: index has shape"),
        (lambda x: ops.masked_select(x, x), TypeError, "mask has dtype float64"),
        (lambda x: ops.masked_select(x, [True] * 2), ValueError, "does not broadcast"),
        (lambda x: ops.masked_select_grad(x[0], [True], 1), ValueError, "but mask selects 1"),
        (lambda x: ops.masked_select_grad(x[0], x[:0] > 0, 1), ValueError, "mask selects 0"),
        (lambda x: ops.cumsum_grad(x, None), ValueError, "x_shape is needed"),
        (lambda x: ops.cumsum_grad(x, 0, x_shape=(3, 2)), ValueError, r"expected \(3, 2\)"),
        (lambda x: ops.cumsum_grad(x, None, x_shape=(2, 3)), ValueError, r"expected \(6,\)"),
    ],
)
def test_errors_come_before_anything_is_computed(call, error, words):
    with pytest.raises(error, match=words):
        call(da.ones((2, 3)))


def masked_chunks(x):
    """Its meta does not show them."""
    return x.map_blocks(np.ma.masked_less, 0, meta=np.empty((0, 0)))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ops.cumsum(masked_chunks(x), 0), TypeError, "cumsum: x is a .*MaskedArray"),
        (lambda x: ops.unstack(masked_chunks(x))[0], TypeError, "MaskedArray"),
        (lambda x: ops.segment_sum(x, da.arange(2), 1), IndexError, "segment_sum: index 1"),
        (lambda x: ops.index_add_grad(x, da.arange(-3, 0))[1], IndexError, "index -3"),
        (lambda x: ops.masked_select_grad(x[0], x > 0, (2, 3)), ValueError, "mask selects 6"),
    ],
)
def test_errors_that_only_the_values_show(call, error, words):
    lazy = call(da.ones((2, 3), chunks=1))
    with pytest.raises(error, match=words):
        lazy.compute()


def every_kernel(chunks, length=2048):
    """Results of them all, on lazy data, indices and masks of so many chunks."""
    size, rng = chunks * length, da.random.default_rng(0)
    x, index = rng.normal(size=size, chunks=length), rng.integers(size, size=size, chunks=length)
    return {
        "cumsum": ops.cumsum_grad(x, 0),
        "mean_all": ops.mean_all(x),
        "unstack": ops.unstack(ops.stack([x, x], 1), 1)[1],
        "index_add": ops.index_add(x, index, x),
        "index_add_grad": ops.index_add_grad(x, index)[1],
        "few segments": ops.segment_sum(x, index % 9, 9),
        "many segments": ops.segment_sum(x, index, size),
        "masked_select": ops.masked_select(x, x > 0),
        "masked_select_grad": ops.masked_select_grad(x, x > 0, size, size=size),
    }


def test_the_graph_grows_with_the_chunks():
    """A shuffle takes one more round for every four times as many."""
    small, large = every_kernel(40), every_kernel(400)
    for name in small:
        shuffles = name.startswith(("index", "many")) or name == "masked_select_grad"
        tasks = [len(each[name].dask) for each in (small, large)]
        assert tasks[1] <= (15 if shuffles else 10.5) * tasks[0], name
        inputs = map(len, get_deps(dict(large[name].dask))[0].values())
        assert sum(inputs) <= 4 * tasks[1], name


def scan_with_query_planning():
    assert da.array_expr_enabled()
    with dask.config.set(scheduler="synchronous"):
        for flags in SCAN_FLAGS:
            test_any_chunking("cumsum", flags)
            test_flattening_and_its_gradient(flags)
        test_different_scans_of_one_array_do_not_share_tasks()
        twice = ops.cumsum(ops.cumsum(da.ones(9, chunks=2)[1:] + 1))
        assert_same_bits(twice.compute(), np.cumsum(np.cumsum(np.full(8, 2.0))))


def test_query_planning():
    # conftest.py is not read there. With CI set, Hypothesis is seeded and has no deadline too.
    fresh_python.run(scan_with_query_planning, DASK_ARRAY__QUERY_PLANNING="True", CI="1")


def test_the_plain_functions_refuse_a_dask_array_even_within_xarray():
    x = da.ones(4, chunks=2)
    for lazy in (x, [x, x], xarray.DataArray(x)):
        with pytest.raises(TypeError, match=r"dask\.array.*\.compute\(\)"):
            gradops.sum(lazy)
    assert gradops.sum(xarray.DataArray(x).compute()) == 4


def die_once(marker, chunk, block_id):
    if block_id == (5,) and not marker.exists():
        marker.touch()
        os._exit(1)
    return chunk


def test_two_worker_processes_of_which_one_is_killed(tmp_path):
    x, lazy = exact((600, 50)), every_kernel(9)
    want = dask.compute(lazy)[0]
    marker = tmp_path / "killed"
    dying = lazy["index_add"].map_blocks(partial(die_once, marker), meta=np.empty(0))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback)
    with cluster, Client(cluster) as client, dask.config.set(scheduler=client):
        for name in NAMES:
            for flags in SCAN_FLAGS:
                assert_same_as_in_memory(name, x, (70, 20), 0, **flags)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        got = dask.compute(lazy | {"index_add": dying})[0]
    assert marker.exists()
    for name in want:
        assert_same_bits(np.asarray(got[name]), np.asarray(want[name]), name)
