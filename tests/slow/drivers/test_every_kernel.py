"""What each driver's compiler makes of every kernel. `.ci/with-driver` chooses the driver."""

import pytest
from support import every_kernel, variants
from support.backends import BACKENDS

check = next(backend for backend in BACKENDS if backend.resident).check


@pytest.fixture(scope="module")
def launched():
    return set()


def share_of(case, calls):
    """Some drivers take 20 s to build a generic scan, so the cases take turns at those calls."""
    generic = [each for each in calls if each[0].startswith(("cumprod", "logcum", "linear"))]
    if case not in every_kernel.SHAPES:
        return calls
    own = generic[list(every_kernel.SHAPES).index(case) :: len(every_kernel.SHAPES)]
    return [each for each in calls if not any(each is x for x in generic)] + own


@pytest.mark.parametrize("case", every_kernel.CASES)
def test_every_operation(case, launched, monkeypatch, pytestconfig):
    limits, calls = every_kernel.limits_and_calls(case)
    calls = calls if pytestconfig.getoption("--exhaustive") else share_of(case, calls)
    with variants.limited(**limits):
        every_kernel.note_launches(launched, monkeypatch)
        for name, args, options in calls:
            check(name, *args, **options)


def test_no_kernel_was_left_out(launched):
    assert launched == every_kernel.kernel_names()
