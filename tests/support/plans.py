"""Plans outlive a call, so a test that changes what planners read must forget them."""

import sys

from gradops._ext.cuda.call import OPENED
from gradops._ext.dispatch.dispatcher import HOST_PLANS

from gradops._core.call import Call


def forget():
    HOST_PLANS.clear()
    for gpu in OPENED.values():
        for cache in gpu.plans:
            cache.clear()
    if queues := sys.modules.get("gradops._opencl.queues"):
        for state in list(queues._live.values()):
            state.plans.clear()


def note_planning(monkeypatch):
    """A list that gets the name of each call that is planned from now on."""
    names, begin = [], Call.__init__
    monkeypatch.setattr(Call, "__init__", lambda *args: names.append(args[1]) or begin(*args))
    return names
