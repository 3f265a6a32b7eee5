"""Cumulative sums whose work-groups pass their totals on within one launch."""

import numpy as np
import pytest
from support import every_kernel, stalled, variants
from support.arrays import exact
from support.backends import BACKENDS
from support.stalled import LONG, check_sums

RESIDENT = next(backend for backend in BACKENDS if backend.resident)
BOTH = {"exclusive": True, "reverse": True}


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    with variants.limited(**stalled.LIMITS):
        every_kernel.note_launches(names := set(), monkeypatch)
        yield names


@pytest.mark.parametrize(
    ("shape", "dtype", "flags"),
    [
        ((1, 35 * 65536 + 3, 1), "float32", {}),
        ((3, 73_728, 1), "bfloat16", BOTH),
        ((2, 70_001, 1), "float64", BOTH),
        ((2, 67_001, 3), "float32", BOTH),
        ((1, 69_000, 1), "complex64", {}),
        ((1, LONG, 17), "float32", {"reverse": True}),
    ],
    ids=str,
)
def test_the_fixed_order(shape, dtype, flags, launched):
    check_sums(RESIDENT, shape, dtype, **flags)
    assert launched == {"scan_in_one_pass"}


@pytest.mark.parametrize(("name", "dtype"), [("cumsum", "int8"), ("cummax", "int16")])
def test_other_arithmetic(name, dtype, launched):
    RESIDENT.check(name, exact((LONG, 2), dtype), 0)
    assert launched == {"scan_in_one_pass"}


@pytest.mark.parametrize(("group", "inner"), [(32, 1), (128, 3)])
def test_small_work_groups(group, inner, launched):
    with variants.limited(**stalled.LIMITS, group=group):
        check_sums(RESIDENT, (1, LONG, inner), **BOTH)
    assert launched == {"scan_in_one_pass"}


def test_a_sum_that_overflows_on_the_way(launched):
    x = np.zeros(LONG)
    x[[5, 9000, 70_000, 200_000]] = 1e308, 1e308, -1e308, -1e308
    assert RESIDENT.run("cumsum", x)[[8999, 70_000, -1]].tolist() == [1e308, 1e308, 0]
    assert launched == {"scan_in_one_pass"}


def test_in_place_takes_two_passes(launched):
    x = exact(LONG)
    RESIDENT.check("cumsum", x, out=x)
    assert "scan_in_one_pass" not in launched


@pytest.mark.parametrize("how", stalled.STALLS)
def test_the_fallback(how, monkeypatch):
    planned = stalled.stall(monkeypatch, how)
    check_sums(RESIDENT, (2, LONG, 3), "float64", **BOTH)
    assert planned
