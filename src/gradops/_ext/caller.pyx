# cython: binding=False
"""Making the calling thread fit for an operation, and leaving it as it was."""

cdef extern from "system/threads.h":
    enum:
        LEAST_STACK

    bint has_enough_stack()


def enter():
    """Returns what ``leave`` takes. It is 0 if there is nothing to undo."""
    if not has_enough_stack():
        raise MemoryError(
            f"this thread's stack is too small, expected {<int>LEAST_STACK} bytes or more; "
            "see threading.stack_size"
        )
    return default_float_mode()


def leave(difference, /):
    restore_float_mode(difference)
