"""gradops.dask: the bits of the plain functions, on data that rounds and in any chunks."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fresh_python
from support.arrays import assert_same_bits, random_offsets
from support.backends import arrays_in, map_arrays
from support.operations import random_calls, sample_calls
from support.samples import SCAN_FLAGS
from support.twins import OPINFO

import gradops
import gradops.dask as ops
from adapters.calls import ON_DASK

INEXACT = ["float16", "float32", "float64", "complex128"]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def _with_tiny_chunks():
    with dask.config.set({"array.chunk-size": 4096}):
        yield


def rough(shape, dtype="float64", seed=0):
    """Values whose sums show any change of order."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape) * 10.0 ** rng.integers(-2, 2, shape)
    return (x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def cut(x, rng, most):
    """Into chunks of any lengths, some of them empty."""
    cuts = [np.sort(rng.integers(0, n + 1, rng.integers(most))) for n in x.shape]
    chunks = [np.diff([0, *own, n]).tolist() for own, n in zip(cuts, x.shape, strict=True)]
    return da.from_array(x, tuple(map(tuple, chunks)))


def computed(x):
    """With query planning, Dask cannot join chunks of unknown length."""
    if np.isnan(x.size):
        return np.concatenate(dask.get(x.__dask_graph__(), x.__dask_keys__()))
    return x.compute()


def check(name, *args, seed=0, most=7, **options):
    """With every array lazy, and then with indices and masks in memory."""
    want, rng = getattr(gradops, name)(*args, **options), np.random.default_rng(seed)
    for kinds in ("", "biu") if name.startswith(("index", "mask", "segment")) else ("",):
        lazy = map_arrays(lambda x, k=kinds: x if x.dtype.kind in k else cut(x, rng, most), args)
        result = getattr(ops, name)(*lazy, **options)
        results = result if isinstance(result, tuple) else (result,)
        assert [x is None for x in results] == [
            x is None for x in (want if results is result else [0])
        ]
        results = [each for each in results if each is not None]
        for own, got, expected in zip(
            results, map(computed, results), arrays_in(want), strict=True
        ):
            assert own.dtype == expected.dtype
            assert np.isnan(own.size) or own.shape == expected.shape
            assert_same_bits(np.asarray(got), expected)


@pytest.mark.parametrize("name", ON_DASK)
@pytest.mark.usefixtures("_with_tiny_chunks")
def test_sample_calls(name):
    for seed, (args, options) in enumerate(sample_calls(name)):
        check(name, *args, seed=seed, most=3, **options)


@pytest.mark.parametrize("name", ON_DASK)
@given(data=st.data())
def test_any_call(name, data):
    args, options = data.draw(random_calls(name, OPINFO[name].dtypes))
    check(name, *args, seed=data.draw(st.integers(0, 99)), most=3, **options)


@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=str)
@pytest.mark.parametrize("shape", [(300, 3), (5000, 2), (90_000,), (1_300_000,)], ids=str)
def test_every_level_of_a_scan(shape, flags):
    for seed, dtype in enumerate(["float32", "complex128"] if shape[0] < 10**5 else ["float64"]):
        x = rough(shape, dtype)
        check("cumsum", x, 0, seed=seed, most=4, **flags)
        check("cumsum_grad", x.T, -1, seed=seed, **flags, offsets=random_offsets(shape[0], 3, seed))


@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=str)
@pytest.mark.parametrize("chunk", [1, 7, 8, 1024])
def test_scans_of_even_and_of_unknown_chunks(chunk, flags):
    x = rough(chunk * 41)
    whole = da.from_array(x, chunk)
    for lazy, values in [(whole, x), (whole[whole > -1], x[x > -1])]:
        assert_same_bits(ops.cumsum(lazy, **flags).compute(), gradops.cumsum(values, **flags))


@pytest.mark.parametrize("seed", range(4))
def test_sums_that_overflow_on_the_way(seed):
    x = rough(3000, seed=seed) * 1e-305
    x[: 8 * seed + 800] = 0
    x[8 * seed : 8 * seed + 4] = 1e308, 1e308, -1e308, -1e308
    check("cumsum", x, seed=seed, most=3)
    check("cumsum", x[::-1] * (1 + 1j), seed=seed, reverse=True, exclusive=True)
    check("mean_all", x, seed=seed)
    check("mean_all", np.full((70, 90), 1.5e308), seed=seed)


@pytest.mark.parametrize(
    "shape",
    [(7,), (200,), (1100,), (70_000,), (50, 60), (40, 3000), (90, 1, 33, 70), (9,) * 5],
    ids=str,
)
@pytest.mark.parametrize("dtype", [*INEXACT, "int64"])
def test_every_stage_of_a_mean(shape, dtype):
    x = rough(shape, dtype) * (2**55 + 1 if dtype == "int64" else 1)
    check("mean_all", x, most=40 if len(shape) == 1 else 3)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(("count", "most"), [(3, 30), (900, 3), (900, 30), (20, 60)])
@pytest.mark.usefixtures("_with_tiny_chunks")
def test_scatters_and_gathers_between_many_chunks(count, most, dtype):
    index = np.random.default_rng(0).zipf(1.3, 2000) % count
    x, values = rough(count, dtype), rough(2000, dtype, 1)
    check("index_add", x, index - count * (index % 2), values, most=most)
    check("segment_sum", values, index, count, most=most)
    check("index_add_grad", x, index.reshape(50, 40), most=most)
    check("segment_sum_grad", x, np.sort(index), most=most)
    check("segment_sum", values, gradops.Index(index, count), most=most)
    check("index_add", x, gradops.Index(index, count), values, most=most)
    offsets = random_offsets(2000, count)
    check("segment_sum", values, offsets=offsets, most=most)
    check("segment_sum_grad", rough(len(offsets) - 1, dtype), offsets=offsets, most=most)


@pytest.mark.parametrize("size", [None, 100, 3000])
@pytest.mark.usefixtures("_with_tiny_chunks")
def test_masks_in_many_chunks(size):
    x = rough((40, 60))
    check("masked_select", x, x > 0, size=size, fill_value=-0.0)
    grad = gradops.masked_select(x, x > 0, size=size)
    check("masked_select_grad", grad, x > 0, x.shape, size=size, most=9)


@pytest.mark.parametrize("x_shape", [(), (3,), (1, 70, 1), (2100, 1, 3)], ids=str)
def test_the_gradient_of_a_broadcast_selection(x_shape):
    mask = rough((2100, 70, 3)) > 0
    check("masked_select_grad", rough(mask.sum(), "float32"), mask, x_shape, most=3)


@pytest.mark.usefixtures("_with_tiny_chunks")
def test_a_selection_of_unknown_chunks_goes_back():
    x = da.from_array(rough((30, 40)), (7, 9))
    got = ops.masked_select_grad(2 * ops.masked_select(x, x > 0), x > 0, x.shape)
    assert_same_bits(got.compute(), np.where(x > 0, 2 * x, 0).compute())


@pytest.mark.usefixtures("_with_tiny_chunks")
def test_results_with_other_chunks_do_not_share_tasks():
    x, index = da.arange(6.0, chunks=2), np.arange(6)[::-1]
    means = [ops.mean_all(ops.segment_sum_grad(x, each)) for each in (index, da.from_array(index))]
    assert dask.compute(*means) == (2.5, 2.5)
    shares = ops.mean_all_grad(1.0, 2048)
    with dask.config.set({"array.chunk-size": 8192}):
        assert da.concatenate([shares, ops.mean_all_grad(1.0, 2048)]).sum().compute() == 2


def test_one_element_among_empty_chunks():
    assert ops.mean_all(da.from_array(np.array([5.0]), ((0, 1, 0),))).compute() == 5


def test_a_tiny_operand_does_not_make_tiny_chunks():
    x, many = da.ones(4, chunks=1), np.arange(10_000) % 4
    results = [
        ops.segment_sum_grad(x, many),
        ops.segment_sum(x, many[:4], 10_000),
        ops.masked_select(x[:1], many > 0),
        ops.masked_select(x, many[:4] > 0, size=10_000),
    ]
    assert [each.numblocks for each in results] == [(1,)] * 4


def test_arguments_that_are_not_arrays():
    x = da.ones(2, chunks=1)
    assert ops.cumsum([[x, x], [x, x]]).compute().tolist() == list(range(1, 9))
    assert ops.cumsum(pd.DataFrame([[1.0, 2], [3, 4]]), 0).compute().tolist() == [[1, 2], [4, 6]]
    assert_same_bits(ops.unstack_grad([1, 2], dtype="u1").compute(), np.array([1, 2], "u1"))
    with pytest.raises(ValueError, match="300, which does not fit"):
        ops.cumsum([1, 300], dtype="i1")


def calls_with_query_planning():
    assert da.array_expr_enabled()
    with dask.config.set(scheduler="synchronous"):
        for name in ON_DASK:
            test_sample_calls(name)
        test_scatters_and_gathers_between_many_chunks(900, 30, "float32")
        test_every_stage_of_a_mean((40, 3000), "float32")


def test_query_planning():
    fresh_python.run(calls_with_query_planning, DASK_ARRAY__QUERY_PLANNING="True")
