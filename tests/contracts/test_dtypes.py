"""Result dtypes and casts."""

import numpy as np
import pytest
from support.arrays import DTYPES, INEXACT, INTEGERS, assert_same_bits, bfloat16, exact

import gradops

pytestmark = pytest.mark.front_end

INDEX = np.array([2, 0, 2, 2])
# Each cast may be a compilation on OpenCL, so it gets one of each kind.
SOME_CASTS = [
    ("bool", "float32"),
    ("int64", "int8"),
    ("uint8", "int64"),
    ("int64", "float16"),
    ("float64", "bfloat16"),
    ("float16", "float32"),
    ("float32", "complex64"),
    ("complex128", "complex64"),
]


def casts(backend):
    if not backend.on_cpu:
        return [(np.dtype(a), np.dtype(b)) for a, b in SOME_CASTS]
    pairs = [(a, b) for a in DTYPES for b in DTYPES if np.can_cast(a, b, "same_kind")]
    # Before 0.7, ml_dtypes counts complex to bfloat16 as a cast of the same kind.
    return [(a, b) for a, b in pairs if a.kind != "c" or b.kind == "c"]


def summable(shape, source, target):
    """Data whose sum stays exact once it is cast."""
    x = exact(shape, source)
    return x % 100 if source in INTEGERS and target in INEXACT else x


@pytest.mark.parametrize("name", ["cumsum", "sum", "mean"])
@pytest.mark.cpu_only
def test_default_result_dtype_is_numpys(backend, dtype, name):
    x = np.ones(3, dtype)
    assert backend.run(name, x).dtype == getattr(np, name)(x).dtype


@pytest.mark.parametrize("name", ["cumsum", "sum", "mean"])
def test_dtype_casts_the_input_first(backend, name):
    for source, target in casts(backend):
        if name != "mean" or target in INEXACT:
            backend.check(name, summable((20, 3), source, target), 0, dtype=target)


def test_value_is_cast_to_the_dtype_of_x(backend):
    for source, target in casts(backend):
        backend.check("index_add", exact(3, target), INDEX, summable(4, source, target))


def test_terms_are_rounded_before_they_are_added(backend):
    terms = np.full(4, 1 + 0.4 * 2**-10, np.float32)
    x = np.float16([0, 0, -3])
    assert backend.run("index_add", x, INDEX, terms).tolist() == [1, 0, 0]
    assert backend.run("sum", np.append(terms, np.float32(-4)), dtype=np.float16) == 0


def test_stack_promotes_as_numpy_does(backend):
    for pair in casts(backend):
        if bfloat16 not in pair or pair[0] == pair[1]:
            backend.check("stack", [exact(9, dtype) for dtype in pair], 1)
    backend.check("stack", [exact(9, bfloat16), exact(9, "float32")])


@pytest.mark.parametrize("spelling", ["float32", "f4", np.float32, np.dtype("float32")], ids=repr)
def test_dtype_in_any_spelling(backend, spelling):
    backend.check("cumsum", np.arange(4), dtype=spelling)


@pytest.mark.parametrize("alias", [np.longlong, np.ulonglong, np.intc, np.long])
def test_c_names_of_integers(backend, alias):
    backend.check("index_add", np.arange(3, dtype=alias), INDEX.astype(alias), INDEX.astype(alias))


@pytest.mark.dtypes(INTEGERS)
def test_python_integers_cast_by_value(backend, dtype):
    limits = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    zeros = np.zeros(2, dtype)
    assert backend.run("index_add", zeros, [0, 1], limits).tolist() == limits
    for limit in limits:
        got = backend.run("masked_select", zeros, [True, False], size=2, fill_value=limit)
        assert got.tolist() == [0, limit]


def test_integers_wrap_and_bools_add_as_or(backend):
    assert backend.run("cumsum", np.int8([100, 100]), dtype=np.int8).tolist() == [100, -56]
    assert backend.run("sum", np.int64([2**63 - 1, 1])) == -(2**63)
    assert backend.run("sum", np.uint64([2**63, 2**62 + 1])) == 2**63 + 2**62 + 1
    truths = np.ones(256, bool)
    assert_same_bits(backend.run("cumsum_grad", truths, 0), truths)
    assert_same_bits(backend.run("expand_grad", truths, (1,)), truths[:1])
    assert_same_bits(backend.run("index_select_grad", truths, [0] * 256, (1,)), truths[:1])


def test_a_bool_counts_as_one_whatever_its_byte(backend):
    odd = np.uint8([255, 0, 2] * 40).view(bool)
    assert backend.run("sum", odd) == backend.run("cumsum", odd)[-1] == 80
    assert backend.run("mean", odd, dtype=np.float32) == pytest.approx(2 / 3)
    assert backend.run("sum", np.uint8([128, 128]).view(bool), dtype=bool)


def test_default_fill_value_suits_every_dtype(backend, dtype):
    got = gradops.masked_select(backend.put(np.ones(1, dtype)), [True], size=2)
    assert_same_bits(backend.get(got), np.array([1, 0]).astype(dtype))
