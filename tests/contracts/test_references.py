"""The references themselves: they say what they should, and can tell a wrong result."""

import inspect
from functools import partial

import numpy as np
import pytest
from support import scan_order, twins
from support.arrays import assert_close, assert_same_bits, cancelling, random_index
from support.operations import OPERATIONS
from support.twins.scan import scan_with

import gradops


def sklansky(values):
    if len(values) == 1:
        return values
    left, right = sklansky(values[: len(values) // 2]), sklansky(values[len(values) // 2 :])
    return left + [left[-1] + value for value in right]


def chained(values, sizes):
    """The documented order, one Python float at a time."""
    if not sizes:
        return sklansky(values)
    sums, carry = [], -0.0
    for start in range(0, len(values), sizes[0]):
        sums += [carry + value for value in chained(values[start : start + sizes[0]], sizes[1:])]
        carry = sums[-1]
    return sums


def test_scan_model_is_the_documented_order():
    x = cancelling((3 * 65536 + 2048 + 128 + 16,), "float64")
    want = np.array(chained(x.tolist(), (65536, 2048, 128, 8)))
    for length in (1, 5, 129, 2049, 65537, len(x)):
        assert_same_bits(scan_order.cumsum(x[:length]), want[:length])


@pytest.mark.parametrize("chains", [(8, 32, 32), (16, 8, 64), (16, 16, 16), (16, 16, 64)])
def test_cancelling_float32_tells_other_orders_apart(chains):
    x = cancelling((200_000,))
    other = scan_with(partial(scan_order.prefix_sums, chains=chains), x)
    assert (other != scan_order.cumsum(x)).mean() > 0.01


def test_index_add_twin_adds_in_index_order():
    x, value = cancelling((3, 2), "float64"), cancelling((500, 2), "float64")
    index = random_index(500, 3)
    want = x.copy()
    for i, row in zip(index, value, strict=True):
        want[i] += row
    assert_same_bits(twins.index_add(x, index, value), want)


@pytest.mark.parametrize("name", OPERATIONS)
def test_twin_has_the_signature_without_out(name):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in found if p.name != "out"]

    assert parameters(getattr(twins, name)) == parameters(getattr(gradops, name))


@pytest.mark.parametrize(
    ("compare", "got", "want"),
    [
        (assert_same_bits, np.float32([0.0]), np.float32([-0.0])),
        (assert_same_bits, np.float32([np.nan]), np.float32([1])),
        (assert_same_bits, np.int32([0]), np.float32([0])),
        (assert_same_bits, np.complex64([1j]), np.complex64([2j])),
        (partial(assert_same_bits, nan_payloads=True), -np.float32([np.nan]), np.float32([np.nan])),
        (assert_close, np.float32([1 + 2**-22]), np.float32([1])),
        (assert_close, np.float32([np.nan]), np.float32([1])),
        (assert_close, np.float32([1]), np.float32([np.inf])),
    ],
)
def test_comparisons_see_a_difference(compare, got, want):
    with pytest.raises(AssertionError):
        compare(got, want)
