"""Whether this process inherited OpenCL from its parent, in which case using it would hang."""

import os

from gradops._core.errors import DeviceError

inherited = False


def _note_fork() -> None:
    global inherited
    inherited = True


def refuse_inherited(op: str) -> None:
    if inherited:
        raise DeviceError(
            f"{op}: OpenCL cannot be used in a process forked after its parent used it; "
            "start workers with the 'spawn' or 'forkserver' method, or use the device 'cpu'"
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
