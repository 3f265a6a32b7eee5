"""Leaving the driver before the process ends: it crashes if it is unloaded while at work."""

import atexit

from gradops._ext.dispatch.gate import Gate
from gradops._opencl import fork, synchronize_all

in_driver = Gate()


# On the import of gradops, so that it comes after the exit handlers of the program that uses it.
@atexit.register
def _leave_driver() -> None:
    if not fork.inherited:
        in_driver.close()
        synchronize_all()
