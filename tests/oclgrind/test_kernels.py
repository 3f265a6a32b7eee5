"""Every OpenCL kernel under Oclgrind, which reports bad accesses, races and divergent barriers.

It interprets each work-item, so the arrays are small and the planners are told that they are not.
"""

import re
from importlib.resources import files

import numpy as np
import pytest
import shaped
from arrays import exact, random_index, random_mask
from backends import BACKENDS
from opencl import variants
from samples import call

import gradops
from gradops._opencl import programs, sort
from gradops._opencl.commands import Commands
from gradops._opencl.memory import pool_for

check = next(backend for backend in BACKENDS if backend.resident).check

SMALL = {"few_lanes": 0, "units": 1, "local_bytes": 32768}
LARGE = SMALL | {"small": 100, "huge": 1600}
HUGE = SMALL | {"small": 0, "huge": 0}
MODEST = LARGE | {"float64": False, "narrow": 0, "group": 32}
CASES = {
    "small": (SMALL, (3, 19, 5), "float32"),
    "large-lines": (LARGE, (2, 520, 1), "float32"),
    "large-short": (LARGE, (9, 4, 3), "float64"),
    "huge-rows": (HUGE, (1, 41, 16), "float16"),
    "huge-lines": (HUGE, (2, 301, 1), "float32"),
    "modest-device": (MODEST, (1, 131, 3), "float32"),
}


def calls_of_long_axes():
    """These take several passes, or several work-groups."""
    long, mask = exact(66_000, "int8"), random_mask(8300)
    yield "cumsum_grad", call(long, 0)
    yield "cumsum_grad", call(long[:4500], 0, offsets=np.array([0, 3, 4500]))
    x = exact((2100, 1))
    yield "linear_recurrence", call(0.5, exact(33_000), 0)
    yield "masked_select", call(long[:8300], mask)
    yield "masked_select_grad", call(long[:8300][mask], mask, mask.shape)
    yield "cumsum", call(exact((8300, 8)), 0)
    yield "logcumsumexp", call(exact(9000), 0)
    yield "masked_select", call(exact((150, 64)), random_mask((150, 1)))
    yield "stack", call([long[:2100], x[:, 0]])
    yield "index_add", call(exact(300), random_index(2100, 300), x[:, 0])
    yield "index_add", call(exact(2), random_index(2100, 2), x[:, 0])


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
    launch, source_of = Commands.launch, programs.source_of

    def without_the_intended_race(*arguments):
        """`raise_keys` peeks at a maximum that others are raising. A stale value is harmless, and
        the peek makes few segments 30 times as fast. Here alone, it is an atomic read."""
        return re.sub(
            r"seen\[b\] = (keys.*);", r"seen[b] = atomic_or(&\1, 0);", source_of(*arguments)
        )

    def noting(commands, kernel, *rest):
        launched.add(kernel.function_name)
        return launch(commands, kernel, *rest)

    monkeypatch.setattr(Commands, "launch", noting)
    monkeypatch.setattr(programs, "source_of", without_the_intended_race)


def take_report(capfd):
    gradops.synchronize()
    return re.sub(r"\d+ warnings? generated.\n", "", capfd.readouterr().err)


def assert_clean(calls, capfd):
    reports = []
    for name, args, options in calls:
        check(name, *args, **options)
        if report := take_report(capfd):
            reports.append(f"{name}, {options}:{report[:800]}")
    if reports:
        pytest.fail("\n".join(reports))


@pytest.mark.parametrize("case", CASES)
def test_every_operation(case, capfd):
    limits, shape, dtype = CASES[case]
    with variants.limited(**limits):
        assert_clean(shaped.calls(shape, dtype), capfd)


def test_long_axes(capfd):
    with variants.limited(**LARGE):
        assert_clean([(name, *each) for name, each in calls_of_long_axes()], capfd)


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


def test_no_kernel_was_left_out(launched):
    sources = [path.read_text() for path in files("gradops.cl").iterdir() if path.suffix == ".cl"]
    assert launched == set(re.findall(r"^KERNEL (\w+)", "\n".join(sources), re.MULTILINE))
