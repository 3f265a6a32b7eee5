"""Calls that meet a fault of one driver or another, at the device's own limits."""

import numpy as np
import pytest
from support import stalled, variants
from support.arrays import assert_same_bits, exact, poisoned
from support.backends import BACKENDS

import gradops

RESIDENT = next(backend for backend in BACKENDS if backend.resident)


@pytest.fixture(autouse=True)
def device():
    with variants.limited() as entered:
        yield entered


@pytest.mark.parametrize("terms", [512, 513, 5000])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_destination_of_many_terms(terms, columns):
    x, index = exact((terms, columns)), np.zeros(terms, int)
    RESIDENT.check("index_add", exact((2, columns)), index, x)
    for name in ("segment_sum", "segment_mean", "segment_max"):
        RESIDENT.check(name, x, index, 2)


@pytest.mark.parametrize("length", [2, 8, 100, 100_000])
def test_a_sum_of_ones(length):
    assert RESIDENT.run("sum", np.ones(length, np.float32)) == length


def test_a_serial_sum_of_a_million_terms_is_right_or_refused(device):
    ones, index = np.ones(10**6, np.float32), np.zeros(10**6, int)
    out = RESIDENT.put(before := poisoned((1,), np.float32))
    if device.name.startswith("llvmpipe"):
        with pytest.raises(gradops.DeviceError, match=r"segment_sum: llvmpipe .* 'cpu'"):
            gradops.segment_sum(ones, index, 1, out=out)
        assert_same_bits(out.get(), before)
    else:
        assert gradops.segment_sum(ones, index, 1, out=out).get() == 10**6


@pytest.mark.parametrize("how", stalled.STALLS)
def test_a_scan_whose_work_groups_wait_in_vain(how, monkeypatch, device):
    planned = stalled.stall(monkeypatch, how)
    # One lane may have to add up a whole block of level 3, which llvmpipe would cut short.
    is_cut = device.name.startswith("llvmpipe")
    with variants.limited(**stalled.LIMITS, few_lanes=0):
        stalled.check_sums(RESIDENT, (1, 60_000 if is_cut else stalled.LONG, 1))
    assert planned
