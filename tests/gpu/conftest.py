"""Fixtures for what only OpenCL has. PyOpenCL comes as one, since it may not be installed."""

import pytest
from support import variants


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.opencl)


@pytest.fixture
def queue():
    """That of the best device, which is current."""
    with variants.limited() as device:
        yield device.queue


@pytest.fixture
def cl(queue):
    import pyopencl.array
    import pyopencl.tools

    return pyopencl
