"""What each driver's compiler makes of every kernel. `.ci/with-driver` chooses the driver."""

import pytest
from support import every_kernel, variants
from support.backends import BACKENDS

check = next(backend for backend in BACKENDS if backend.resident).check


@pytest.fixture(scope="module")
def launched():
    return set()


@pytest.mark.parametrize("case", every_kernel.CASES)
def test_every_operation(case, launched, monkeypatch, pytestconfig):
    limits, calls = every_kernel.limits_and_calls(case)
    calls = calls if pytestconfig.getoption("--exhaustive") else every_kernel.share_of(case, calls)
    with variants.limited(**limits):
        every_kernel.note_launches(launched, monkeypatch)
        for name, args, options in calls:
            check(name, *args, **options)


def test_no_kernel_was_left_out(launched):
    with variants.limited() as device:  # where a call can fail late, none writes in place
        unused = {"place_slices"} if device.name.startswith("llvmpipe") else set()
    assert launched == every_kernel.kernel_names() - unused
