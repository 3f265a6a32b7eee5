"""The programs and plans that only huge arrays get, here for small ones."""

import numpy as np
import pytest
from support import scan_order, twins, variants
from support.arrays import cancelling, exact, factors, random_index, random_mask, random_offsets
from support.backends import BACKENDS

check = next(backend for backend in BACKENDS if backend.resident).check


@pytest.fixture(autouse=True)
def _every_array_is_huge():
    with variants.limited(small=0, huge=0, units=1, local_bytes=32768):
        yield


@pytest.mark.parametrize(("inner", "reverse"), [(1, False), (1, True), (3, True)])
def test_segmented_sums(inner, reverse):
    for outer, offsets in [(2, random_offsets(5001, 200)), (70, np.array([0, 3, 3, 21]))]:
        x = cancelling((outer, offsets[-1], inner), axis=1)
        flags = {"reverse": reverse, "exclusive": reverse}
        check("cumsum", x, 1, **flags, offsets=offsets, reference=scan_order)


@pytest.mark.parametrize(("name", "inner"), [("cumprod_grad", 1), ("logcumsumexp_grad", 19)])
def test_gradients_of_scans(name, inner):
    shape = (2, 9001 if inner == 1 else 301, inner)
    check(name, exact(shape, seed=1), factors(shape, zeros=0), 1)


@pytest.mark.parametrize(("length", "inner"), [(12, 1), (17, 9), (21, 3), (28, 1)])
def test_short_axes_that_are_padded_to_no_power_of_two(length, inner):
    a, b = factors((70, length, inner)), exact((70, length, inner))
    check("logcumsumexp", b, 1, reverse=True)
    check("cumprod_grad", b, a, 1)
    check("linear_recurrence_grad", b, a[:1], -b, 1)


def test_a_discount_and_its_gradient():
    b = exact((3, 701))
    check("linear_recurrence", np.float32(0.9), b, 1, reverse=True)
    check("linear_recurrence_grad", b, np.float32(0.9), -b, 1, reverse=True)


@pytest.mark.parametrize(("name", "dtype"), [("segment_max", "f4"), ("segment_min", "f2")])
def test_extremes_of_sorted_segments(name, dtype):
    index = np.append(random_index(300, 40) % 40, [7] * 1100)  # short ones, and a long one
    x = np.round(exact((index.size, 16), dtype) / 8)
    x[::97, 1], x[::3, 2], x[:, 3] = np.nan, -np.inf, np.copysign(0, x[:, 3])
    check(name, x, index, 50, fill_value=-3)
    check(f"{name}_grad", exact((50, 16), dtype), x, index)


@pytest.mark.parametrize("segments", [9, 5000], ids=["dense", "sparse"])
def test_shares_of_sorted_segments(segments):
    """They are shorter than a piece, exactly one, and several with entries before and after."""
    sizes = [0, 256, 3, 0, 900, 1, 255]
    index = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    grad, x = exact((2, segments, 9)), np.round(exact((2, index.size, 9)) / 8)
    check("segment_mean_grad", grad, index, axis=1)
    check("segment_max_grad", grad, x, index, axis=1)
    check("segment_min_grad", grad.astype("f2"), x.astype("f8"), index, axis=1)


@pytest.mark.parametrize(("name", "inner"), [("cumprod", 1), ("logcumsumexp", 3)])
@pytest.mark.parametrize("special", [1, 0, -np.inf, np.nan])
def test_a_first_pass_that_joins_in_any_order(name, inner, special):
    x = factors((1, 20_001, inner), zeros=0)
    x[0, 3000], x[0, 9000] = special, np.inf if special == 0 else 1
    check(name, x, 1)


def test_spans_that_are_joined_in_parts():
    with variants.limited(group=1):
        check("cumprod", factors((2, 40_001, 2), zeros=0), 1, reverse=True)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_first_pass_by_columns(reverse):
    x = cancelling((2, 3 * 2048 + 5, 9), axis=1)
    with variants.limited(small=0, units=3, local_bytes=32768):
        check("cumsum", x, 1, reverse=reverse, reference=scan_order)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_line_whose_last_run_is_short(dtype):
    for length in (9, 1031, 2047):
        check("cumsum", cancelling(length, dtype), 0, exclusive=True, reference=scan_order)


def test_a_cast_between_known_dtypes():
    check("mean_grad", exact(301, "float16"), (301, 3), 1)
    check("stack", [exact(301, "int8"), exact(301)])


@pytest.mark.parametrize("count", [17, 64, 70])
def test_many_pieces_in_one_launch(count):
    pieces = [exact((5, 1 + k % 3), seed=k) for k in range(count)]
    with variants.limited(units=1, argument_bytes=4096):
        check("concat", pieces, 1)
        check("stack", [each[:, 0].copy() for each in pieces], 1)
        check("unstack", exact((5, count)), 1, out=[exact(5) for _ in pieces])


@pytest.mark.parametrize("mode", ["sum", "max"])
def test_few_bags_of_wide_rows(mode):
    table, index, weights = exact((3, 1061)), random_index((2, 3), 3) % 3, exact((2, 3), seed=1)
    check("embedding_bag_grad", exact((2, 1061)), table, index, weights=weights, mode=mode)
    check("embedding_bag", table[:, :8], random_index((2, 300), 3) % 3, mode=mode)


def test_segments_of_every_length_up_to_a_long_one():
    sizes = [*range(60, 70), *range(125, 132), 0, 1, 300]
    index = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    x = cancelling((index.size, 4))
    check("segment_sum", x, index, len(sizes))
    check("segment_softmax", exact(x.shape) / 64, index, len(sizes))


def test_a_sort_with_wide_digits():
    index = random_index(5000, 900)
    with variants.limited(small=0, units=1, local_bytes=65536):
        check("index_add", exact(900), index, cancelling(5000))


@pytest.mark.parametrize("row", [64, 1001, 20_000])
def test_a_mask_that_is_counted_by_rows(row):
    x = exact((2, 40_000 // row, row))
    mask = random_mask((x.shape[1], 1))
    check("masked_select", x, mask)
    check("masked_select_grad", twins.masked_select(x, mask), mask, x.shape)


def test_a_mask_of_many_tiles():
    mask = random_mask(3 * 8192 * 8 + 5, 0.99)
    with variants.limited(group=1):  # so that several work-groups add up the tiles' counts
        check("masked_select_grad", exact(mask.sum()), mask, mask.shape)
