"""gradops.dask: the in-memory results for any chunking, lazily, and on a cluster."""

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
    with dask.config.set(scheduler="synchronous"):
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
    np.testing.assert_allclose(sums, gradops.cumsum(x), rtol=1e-14)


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
        (lambda x: ops.cumsum_grad(x, None), ValueError, "x_shape is needed"),
        (lambda x: ops.cumsum_grad(x, 0, x_shape=(3, 2)), ValueError, r"expected \(3, 2\)"),
        (lambda x: ops.cumsum_grad(x, None, x_shape=(2, 3)), ValueError, r"expected \(6,\)"),
    ],
)
def test_errors_come_before_anything_is_computed(call, error, words):
    with pytest.raises(error, match=words):
        call(da.ones((2, 3)))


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


def test_two_worker_processes():
    x = exact((600, 50))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback)
    with cluster, Client(cluster) as client, dask.config.set(scheduler=client):
        for name in NAMES:
            for flags in SCAN_FLAGS:
                assert_same_as_in_memory(name, x, (70, 20), 0, **flags)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
