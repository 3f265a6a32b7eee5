# cython: binding=False
"""What lets the process end only once no other thread is in a driver."""

import time

from cpython.pythread cimport PyThread_get_thread_ident

cdef double POLL_SECONDS = 0.001


cdef class Gate:
    """Surrounds whatever enters the driver without the GIL."""

    cdef list inside  # threads
    cdef object closed_by

    def __init__(self):
        self.inside = []

    def __enter__(self):
        thread = PyThread_get_thread_ident()
        if self.closed_by is not None and self.closed_by != thread:
            raise SystemExit  # only daemon threads are left by now, and this ends one quietly
        self.inside.append(thread)

    def __exit__(self, *_):
        self.inside.remove(PyThread_get_thread_ident())

    def close(self):
        self.closed_by = PyThread_get_thread_ident()
        # A KeyboardInterrupt can have left this thread on the list.
        while set(self.inside) - {self.closed_by}:
            time.sleep(POLL_SECONDS)
