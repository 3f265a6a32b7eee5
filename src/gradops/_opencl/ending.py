"""Leaving the driver before the process ends: it crashes if it is unloaded while at work."""

import atexit
import threading
import time

from gradops._opencl import fork, synchronize_all

_POLL_SECONDS = 0.001


class _Gate:
    """Surrounds whatever enters the driver without the GIL."""

    def __init__(self) -> None:
        self._inside: list[int] = []  # threads; a list needs no lock
        self._closed_by: int | None = None

    def __enter__(self) -> None:
        self._inside.append(thread := threading.get_ident())
        if self._closed_by is not None and self._closed_by != thread:
            self._inside.remove(thread)
            raise SystemExit  # only daemon threads are left by now, and this ends one quietly

    def __exit__(self, *_: object) -> None:
        self._inside.remove(threading.get_ident())

    def close(self) -> None:
        self._closed_by = threading.get_ident()
        # A KeyboardInterrupt can have left this thread on the list.
        while set(self._inside) - {self._closed_by}:
            time.sleep(_POLL_SECONDS)


in_driver = _Gate()


# On the import of gradops, so that it comes after the exit handlers of the program that uses it.
@atexit.register
def _leave_driver() -> None:
    if not fork.inherited:
        in_driver.close()
        synchronize_all()
