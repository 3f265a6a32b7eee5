"""Calls that touch a small part of large arrays, and so take ways of their own."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support import twins
from support.arrays import (
    INEXACT,
    LAYOUTS,
    ONE_PER_ITEM_SIZE,
    OUT_LAYOUTS,
    any_bits,
    assert_same_bits,
    blank,
    cancelling,
    exact,
    lay_out,
    poisoned,
    random_index,
    random_mask,
)

import gradops
from gradops._core import backend as core_backend
from gradops._core import pages
from gradops._ops import sparse_mask


@pytest.mark.front_end
@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gathers_from_views(backend, dtype, layout):
    for shape in [(300, 5, 20), (4, 600, 3), (2, 3, 700)]:
        x = lay_out(any_bits(shape, dtype), layout)
        for axis, length in enumerate(shape):
            count = max(1, length // 2)
            backend.check("index_select", x, random_index(count, length), axis=axis)
            for lanes in (shape, (1, *shape[1:]), (*shape[:2], 1)):
                index = random_index((*lanes[:axis], count, *lanes[axis + 1 :]), length)
                backend.check("take_along_axis", x, index, axis)
        backend.check("take_along_axis", x, random_index(50, x.size), None)


def test_a_view_that_no_memory_could_hold(backend):
    if backend.resident:
        pytest.skip("this is about arrays on the host")
    x = sliding_window_view(exact(2**21), 2**20)  # 4 TiB
    index, mask = np.array([5, -1, 5]), np.zeros((len(x), 1), bool)
    mask[[5, 77]] = True
    assert_same_bits(gradops.index_select(x, index), x[index])
    assert_same_bits(gradops.index_select(x, index, axis=1), x[:, index].copy())
    assert_same_bits(gradops.take_along_axis(x, index[None], 1), x[:, index].copy())
    assert_same_bits(gradops.masked_select(x, mask), x[[5, 77]].ravel())
    mask[::3] = True
    assert_same_bits(gradops.masked_select(x, mask, size=10), x[0, :10])
    assert gradops.masked_select(x, False).size == 0
    rows = np.array([7, 2, 7])
    assert_same_bits(gradops.segment_mean_grad(x, rows), x[rows] / np.float32([[2], [1], [2]]))
    assert_same_bits(gradops.segment_max_grad(x, x[:2], rows[:2]), x[rows[:2]])
    assert_same_bits(gradops.segment_logsumexp_grad(x, x[:2], rows[:2]), x[rows[:2]])
    assert_same_bits(gradops.embedding_bag(x, [[7, 2]]), x[[7]] + x[[2]])
    spread, _ = gradops.embedding_bag_grad(x, x[:2], [1, 0], segments=[7, 2], num_segments=len(x))
    assert_same_bits(spread, x[[2, 7]])


@pytest.mark.front_end
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_few_entries_among_the_rows_of_a_view(backend, layout, mode):
    index, segments = np.array([3, -1, 3, 0, 89, 5, 3]), np.array([4, 4, 70, 0, 4, 9, 70])
    table, grad, weights = cancelling((90, 5)), cancelling((80, 5)), cancelling(7)
    table[5] = np.nan
    views = lay_out(table, layout), lay_out(grad, layout)

    def results(run, table, grad):
        yield run("segment_logsumexp_grad", grad, cancelling((7, 5)), segments)
        for padding in (None, 0, 5, -1):
            how = {"segments": segments, "num_segments": 80, "weights": weights, "mode": mode}
            how["padding_idx"] = padding
            yield run("embedding_bag", table, index, **how)
            yield from run("embedding_bag_grad", grad, table, index, **how)
            yield run("embedding_bag_grad", grad, table, index, needs=(False, True), **how)[1]

    for got, want in zip(
        results(backend.run, *views), results(backend.run, table, grad), strict=True
    ):
        assert_same_bits(got, want)


def test_a_bag_reads_a_device_view_where_it_lies(backend):
    table = np.broadcast_to(exact(64), (2**30, 64))  # 256 GiB
    index, weights = np.array([[7, 2**30 - 1, 3]]), np.ones((1, 3), table.dtype)
    got = backend.run("embedding_bag", table, index, padding_idx=3)
    assert_same_bits(got, 2 * table[:1])
    options = {"weights": weights, "needs": (False, True)}
    _, got = backend.run("embedding_bag_grad", np.ones_like(got), table, index, **options)
    assert_same_bits(got, weights * table[0].sum())


def terms(shape, dtype, axis=0):
    """Whose sums show their order, where it could matter."""
    return cancelling(shape, dtype, axis=axis) if dtype in INEXACT else exact(shape, dtype, seed=1)


def crowded_index(count, length):
    """Few destinations, most of them hit several times, the first and the last among them."""
    chosen = np.r_[0, length - 1, random_index(count // 3, length) % length]
    return np.random.default_rng(0).choice(chosen, count)


@pytest.mark.cpu_only
@pytest.mark.parametrize(("outer", "inner"), [(1, 1), (3, 1), (2, 3), (1, 16)])
def test_few_terms_among_many_slots(backend, dtype, outer, inner):
    index = crowded_index(700, 6000)
    x, values = exact((outer, 6000, inner), dtype), terms((outer, 700, inner), dtype, axis=1)
    backend.check("index_add", x, index, values, axis=1)
    backend.check("segment_sum", values, index, 6000, axis=1, dtype=dtype)
    want = twins.index_add(x, index, values, axis=1)
    assert_same_bits(gradops.index_add(x, index, values, axis=1, out=x), want)
    lanes = np.broadcast_to(index[:, None], values.shape).copy()
    backend.check("take_along_axis_grad", values, lanes, x.shape, 1)
    if dtype.kind in "fV":
        backend.check("segment_mean", values, index, 6000, axis=1)
        for name in ("segment_max", "segment_min"):
            backend.check(name, values, index, 6000, axis=1, fill_value=-3)


@pytest.mark.cpu_only
@pytest.mark.dtypes(["float16", "float32"])
@pytest.mark.parametrize("count", [2**16, 2**16 + 1])
def test_values_whose_bits_are_the_numbers_of_entries(backend, dtype, count):
    length = 3 * 2**20
    x = (np.arange(length) % 30_000).astype(f"u{dtype.itemsize}").view(dtype)
    backend.check("index_add", x, crowded_index(count, length), exact(count, dtype))


@pytest.mark.front_end
@pytest.mark.dtypes(["int8", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("layout", OUT_LAYOUTS)
def test_adding_into_a_view_in_place(backend, dtype, layout):
    for axis, index in [(0, [69, 0, 69, -1]), (1, [[3], [3]]), (2, 5), (1, np.zeros(0, int))]:
        x = lay_out(exact((70, 33, 17), dtype), layout)
        values = terms(twins.index_select(x, index, axis=axis).shape, dtype)
        want, held = twins.index_add(x, index, values, axis=axis), backend.put(x)
        assert gradops.index_add(held, index, values, axis=axis, out=held) is held
        backend.compare("index_add", backend.get(held), want, (x, index, values), {"axis": axis})


@pytest.mark.front_end
def test_adding_rows_of_an_array_to_itself(backend):
    memory = exact(80 * 5)
    want = twins.index_add(memory.reshape(80, 5), [1, 0], memory[:10].reshape(2, 5))
    _, x, values = backend.share(memory, memory.reshape(80, 5), memory[:10].reshape(2, 5))
    assert_same_bits(backend.get(gradops.index_add(x, [1, 0], values, out=x)), want)


@pytest.mark.front_end
def test_adding_into_a_view_leaves_its_gaps_and_reads_values_first(backend):
    memory = exact(80 * 40)
    want = memory.copy()
    x, view = (each.reshape(80, 40)[::-1, 1::2] for each in (memory, want))
    held, x, values = backend.share(memory, x, x[:2])
    with pytest.raises(IndexError):
        gradops.index_add(x, [1, 80], exact((2, 20)), out=x)
    gradops.index_add(x, [1, 0], values, out=x)
    gradops.index_add(x, [79, 0], exact((2, 20)), out=x)
    view[[1, 0]] += view[:2].copy()
    view[[79, 0]] += exact((2, 20))
    assert_same_bits(backend.get(held), want)


@pytest.mark.cpu_only
@pytest.mark.dtypes(["bool", "bfloat16", "float32", "complex128"])
def test_results_that_start_as_untouched_pages(backend, dtype, monkeypatch):
    monkeypatch.setattr(pages, "_FEWEST_BYTES", 0)
    index, mask = np.array([7, 99_999, 7]), np.zeros((100_000, 1), bool)
    mask[[7, 99_999]] = True
    for inner in (3, 40):
        shape, grad = (2, 100_000, inner), exact((2, 3, inner), dtype)
        backend.check("index_select_grad", grad, index, shape, axis=1)
        backend.check("segment_sum", grad, index, 100_000, axis=1)
        backend.check("take_along_axis_grad", grad, random_index(grad.shape, 100_000), shape, 1)
        backend.check("masked_select_grad", any_bits(4 * inner, dtype), mask, shape)
        if dtype.kind in "fV":
            backend.check("segment_mean", grad, index, 100_000, axis=1)
            for fill in (0, -0.0, 2):
                backend.check("segment_min", grad, index, 100_000, axis=1, fill_value=fill)
        with pytest.raises(ValueError, match="mask selects"):
            gradops.masked_select_grad(grad.ravel(), mask, shape)


@pytest.mark.front_end
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("density", [0, 0.01, 0.2, 1])
def test_masks_on_views(backend, layout, density, monkeypatch):
    monkeypatch.setattr(sparse_mask, "_WINDOW_BYTES", 1 << 16)
    x = lay_out(any_bits((300, 10, 16)), layout)
    long_rows = lay_out(any_bits((2, 3, 20_000)), layout)
    for out in (None, blank((9,), "float32", "strided")):
        mask = random_mask(long_rows.shape, density)
        backend.check("masked_select", long_rows, mask, size=9, out=out)
        backend.check("masked_select", long_rows, mask)
    for shape in [x.shape, (300, 1, 1), (10, 16), (300, 1, 16), (16,), ()]:
        mask = lay_out(random_mask(shape, density), layout)
        backend.check("masked_select", x, mask)
        for size in (0, 7, 50_000):
            backend.check("masked_select", x, mask, size=size, fill_value=3)


@pytest.mark.front_end
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -2), [4, 0, 3, 1]], ids=str)
def test_unstack_into_the_columns_of_one_array(backend, order):
    memory, places = poisoned(6 * 8, "float32"), np.arange(8)[order]
    x, want = exact((len(places), 6)), memory.reshape(6, 8).copy()
    held, *columns = backend.share(memory, *[memory.reshape(6, 8)[:, k] for k in places])
    got = gradops.unstack(backend.put(x), out=columns)
    want[:, places] = x.T
    assert list(map(id, got)) == list(map(id, columns))
    assert_same_bits(backend.get(held), want.ravel())


@pytest.mark.cpu_only
def test_evenly_spaced_outs_that_overlap(backend):
    memory = np.zeros(64, np.float32)
    for outs in (as_strided(memory, (3, 4), (4, 8)), as_strided(memory, (3, 4), (0, 8))):
        with pytest.raises(ValueError, match=r"out\[\d\] and out\[\d\] overlap"):
            gradops.unstack(np.ones((3, 4), np.float32), out=list(outs))
    assert not memory.any()
    x = exact((5, 5))
    want = x.T.copy()
    gradops.unstack(x, out=list(x.T))
    assert_same_bits(x, want)


@pytest.mark.cpu_only
def test_many_columns_are_not_compared_in_pairs(backend, monkeypatch):
    compared, shares_memory = [], np.shares_memory
    monkeypatch.setattr(np, "shares_memory", lambda *x: compared.append(x) or shares_memory(*x))
    x, order = exact((300, 4)), np.random.default_rng(0).permutation(400)[:300]
    whole = blank((4, 400), x.dtype)
    columns = [whole[:: -1 if k % 2 else 1, k] for k in order]
    gradops.unstack(x, out=columns)
    assert_same_bits(np.array(columns), x)
    assert len(compared) < 2 * len(x)
    columns[200] = whole[1, order[7] :][:4]
    with pytest.raises(ValueError, match=r"out\[200\].*overlap"):
        gradops.unstack(x, out=columns)


@pytest.mark.front_end
@pytest.mark.parametrize("dtype_of_x", ["bool", "uint8", "int8", "uint32"])
@pytest.mark.parametrize("spare", [core_backend.SPARE_BYTES, 64], ids=["at-once", "in-windows"])
def test_segment_sum_widens(backend, dtype_of_x, spare, monkeypatch):
    monkeypatch.setattr(core_backend, "SPARE_BYTES", spare)
    x, index = np.ones((2, 300, 3), dtype_of_x), np.zeros(300, int)
    got = backend.run("segment_sum", x, index, 2, axis=1)
    assert got.dtype == np.sum(x).dtype
    assert got.tolist() == [[[300] * 3, [0] * 3]] * 2
    x, index = exact(x.shape, dtype_of_x), random_index(300, 7) % 7
    backend.check("segment_sum", x, index, 7, axis=1, out=blank((2, 7, 3), got.dtype))
    for dtype in (dtype_of_x, "float32", "float64"):
        backend.check("segment_sum", x, index, 7, axis=1, dtype=dtype)


def test_segment_sum_refuses_a_dtype_of_a_lower_kind():
    with pytest.raises(TypeError, match="segment_sum: cannot cast x from float64 to int64"):
        gradops.segment_sum([0.5], [0], 1, dtype=int)
