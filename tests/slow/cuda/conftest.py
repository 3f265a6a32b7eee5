import pytest
from support.backends import cuda_backend
from support.cuda import LIBRARIES


@pytest.fixture(params=LIBRARIES, ids=lambda library: library.name)
def cuda(request):
    """A back end, on the default stream."""
    return cuda_backend(request.param)
