import sys

import pytest
from support.cuda import LIBRARIES

if "torch" in [library.name for library in LIBRARIES]:
    # Its successor, set_default_device, is a mode, under which no call takes the eager path.
    sys.modules["torch"].set_default_tensor_type("torch.cuda.FloatTensor")


@pytest.fixture(autouse=True)
def _start_afresh():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
        torch.compiler.reset()
