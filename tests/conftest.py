"""Runs each test that takes `backend` on every back end, and with `dtype` on each of its dtypes."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import plans, variants
from support.arrays import DTYPES
from support.backends import BACKENDS

import gradops

settings.register_profile(
    "gradops",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("gradops")


def pytest_addoption(parser):
    parser.addoption(
        "--require-opencl",
        action="store_true",
        help="run every OpenCL case, not a sample, and fail rather than skip without a device",
    )
    parser.addoption(
        "--opencl-stride",
        type=int,
        default=8,
        help="the sample is one in this many of each test's OpenCL cases (default: %(default)s)",
    )
    parser.addoption(
        "--exhaustive",
        action="store_true",
        help="run every case on every OpenCL variant: quick on a GPU, very slow on PoCL",
    )


def pytest_configure(config):
    variants.REQUIRED = config.getoption("--require-opencl")
    for marker in (
        "cpu_only: run `backend` at each SIMD level, and not on OpenCL",
        "front_end: run `backend` once for each kind of device and argument",
        "uninstrumented: measures or caps memory, so it cannot run under a sanitizer",
        "opencl: is in gpu/, so that `-k opencl` selects it whatever its name",
        "dtypes(list): limit `dtype` to these",
    ):
        config.addinivalue_line("markers", marker)


# Last, so that the back end varies fastest and neighbouring tests can share a reference result.
@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc):
    if "backend" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker
    backends = [
        backend
        for backend in BACKENDS
        if (backend.on_cpu or not marker("cpu_only")) and (backend.main or not marker("front_end"))
    ]
    if "dtype" not in metafunc.fixturenames:
        metafunc.parametrize("backend", backends, ids=lambda b: b.name, indirect=True)
        return
    dtypes = marker("dtypes").args[0] if marker("dtypes") else DTYPES
    pairs = [
        pytest.param(backend, dtype, id=f"{backend.name}-{dtype}")
        for backend in backends
        for dtype in map(np.dtype, dtypes)
        if dtype in backend.dtypes
    ]
    metafunc.parametrize(("backend", "dtype"), pairs, indirect=["backend"])


def _deal(cases):
    """One of each case's items, such that the back ends take turns and none is left out."""
    turns, chosen = Counter(), []
    for items in cases:
        chosen.append(min(items, key=lambda item: turns[item.callspec.params["backend"]]))
        turns[chosen[-1].callspec.params["backend"]] += 1
    unused = {item.callspec.params["backend"]: item for items in cases[::-1] for item in items}
    return chosen + [item for backend, item in unused.items() if not turns[backend]]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """PoCL takes long to build a kernel, so the OpenCL variants share out each test's cases.

    With --require-opencl each case runs twice: on the device as it is, and on one of the variants
    that limit it. Otherwise a sample runs, on the device as it is.
    """
    if config.getoption("--exhaustive"):
        return
    tests = defaultdict(lambda: defaultdict(list))
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if backend and not backend.on_cpu and not backend.library:
            tests[item.function, backend.main][item.name.replace(backend.name, "", 1)].append(item)
    dropped, is_whole = set(), config.getoption("--require-opencl")
    stride = 1 if is_whole else config.getoption("--opencl-stride")
    for (_, is_main), cases in tests.items():
        dropped.update(*cases.values())
        if is_whole or is_main:
            dropped.difference_update(_deal(list(cases.values())[::stride]))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except gradops.DeviceError as error:
        if "llvmpipe ends loops" in str(error):  # slow/drivers/test_faults.py tests this
            pytest.skip("the call is too long for llvmpipe")
        raise


@pytest.fixture
def monkeypatch(monkeypatch):
    patch = monkeypatch.setattr
    monkeypatch.setattr = lambda *args, **options: plans.forget() or patch(*args, **options)
    yield monkeypatch
    plans.forget()


@pytest.fixture
def backend(request):
    with request.param.enter():
        yield request.param
    gradops.set_num_threads(None)
