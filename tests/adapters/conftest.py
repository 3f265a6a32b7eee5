import sys

import pytest


@pytest.fixture(autouse=True)
def _start_afresh():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
        torch.compiler.reset()
