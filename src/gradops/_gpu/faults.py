"""What the host makes of a ``fault_t`` (fault.cl), in which a kernel reports a bad value."""

import itertools
import struct
from weakref import WeakValueDictionary

import numpy as np

from gradops._core.plan import Refusal
from gradops._gpu.launch import Int32

FAULT = struct.Struct("4I3q")
NO_TICKET = bytes(4)

_tickets = itertools.count()
_checks: WeakValueDictionary[int, "Check"] = WeakValueDictionary()


class Check:
    """A check in some plan, which keeps this alive."""

    __slots__ = ("__weakref__", "refusal", "ticket")

    def __init__(self, refusal: Refusal) -> None:
        self.refusal, self.ticket = refusal, Int32(1 + next(_tickets) % (2**31 - 1))
        _checks[self.ticket] = self


def raise_reported(fault: bytes) -> None:
    """The error of a check that was not waited for. Its array may be gone, so it gets another that
    has the same bad value."""
    ticket, *_, position, before, value = FAULT.unpack(fault)
    if check := _checks.get(ticket):
        stand_in = np.zeros(position + 1, np.int64)
        stand_in[position - 1], stand_in[position] = before, value
        check.refusal[0](*check.refusal[1:], stand_in)
    raise IndexError(f"an earlier call found {value} in an index or in offsets, out of bounds")
