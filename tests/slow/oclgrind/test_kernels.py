"""Every OpenCL kernel under Oclgrind, which reports bad accesses, races and divergent barriers."""

import re

import pytest
from support import every_kernel, stalled, variants
from support.arrays import exact, random_index
from support.backends import BACKENDS
from support.every_kernel import HUGE, SMALL

import gradops
from gradops._gpu import sort
from gradops._opencl import programs
from gradops._opencl.memory import pool_for

RESIDENT = next(backend for backend in BACKENDS if backend.resident)


@pytest.fixture(scope="module")
def launched():
    return set()


@pytest.fixture(autouse=True)
def under_oclgrind(launched, monkeypatch):
    device = variants.best_device()
    assert "Oclgrind" in device.name, "run `make test-oclgrind`"
    # The pool rounds sizes up, which would hide a small overrun.
    monkeypatch.setattr(pool_for(device.queue.device), "cap", 0)
    monkeypatch.setattr(sort, "PAIRS_OF_A_UNIT", 100**2)  # comparing all pairs is slow here
    source_of = programs.source_of

    def without_the_intended_race(*arguments):
        """`raise_keys` peeks at a maximum that others are raising. A stale value is harmless, and
        the peek makes few segments 30 times as fast. Here alone, it is an atomic read."""
        return re.sub(
            r"seen\[b\] = (keys.*);", r"seen[b] = atomic_or(&\1, 0);", source_of(*arguments)
        )

    every_kernel.note_launches(launched, monkeypatch)
    monkeypatch.setattr(programs, "source_of", without_the_intended_race)


def take_report(capfd):
    gradops.synchronize()
    return re.sub(r"\d+ warnings? generated.\n", "", capfd.readouterr().err)


def assert_clean(calls, capfd):
    reports = []
    for name, args, options in calls:
        RESIDENT.check(name, *args, **options)
        if report := take_report(capfd):
            reports.append(f"{name}, {options}:{report[:800]}")
    if reports:
        pytest.fail("\n".join(reports))


@pytest.mark.parametrize("case", every_kernel.CASES)
def test_every_operation(case, capfd):
    limits, calls = every_kernel.limits_and_calls(case)
    with variants.limited(**limits):
        assert_clean(calls, capfd)


@pytest.mark.parametrize("limits", [SMALL, HUGE], ids=["small", "huge"])
@pytest.mark.parametrize("name", ["index_select", "take_along_axis", "index_select_grad"])
def test_kernels_that_run_before_a_bad_index_is_known(limits, name, capfd):
    """A repeated call does not wait for the verdict."""
    index, shape = random_index(40, 40), [(40,)] * name.endswith("grad")
    with variants.limited(**limits):
        x = gradops.to_device(exact(40))
        getattr(gradops, name)(x, gradops.to_device(index), *shape)
        index[[3, 9, 11]] = 40, -(2**63), 2**31
        with pytest.raises(IndexError):
            getattr(gradops, name)(x, gradops.to_device(index), *shape)
        assert not take_report(capfd)


def test_a_scan_whose_work_groups_wait_in_vain(monkeypatch, capfd):
    planned = stalled.stall(monkeypatch, "mute")
    with variants.limited(**stalled.LIMITS):
        stalled.check_sums(RESIDENT, (1, stalled.LONG, 1))
    assert planned
    assert not take_report(capfd)


def test_no_kernel_was_left_out(launched):
    assert launched == every_kernel.kernel_names()
