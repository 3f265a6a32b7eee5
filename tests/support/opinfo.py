"""The entry that tells the generic tests about an operation. The entries are in `twins/`."""

import dataclasses
import enum
from collections.abc import Callable, Sequence

from support.arrays import DTYPES


class Compare(enum.Enum):
    """The arithmetic behind a floating result, by which `Backend.compare` judges it."""

    MOVE = enum.auto()  # None, so every bit is kept on every device, even of a NaN.
    SUM = enum.auto()  # The twin's bits.
    MEAN = enum.auto()  # The same, but for a sum of integers that rounds.
    CHAIN = enum.auto()  # Every step rounds, on any data, and the twin is the plain loop.


@dataclasses.dataclass(frozen=True)
class OpInfo:
    twin: Callable
    # Given `data(shape, seed=0)`, small valid calls that between them use each option.
    samples: Callable
    # Given a `strategies.Drawer`, one valid call of any rank, axis, option and layout.
    draw: Callable
    # One float32 call by keyword, its data first, which the tests of errors spoil.
    valid: dict
    dtypes: Sequence = tuple(DTYPES)
    returns_tuple: bool = False

    compare: Compare = Compare.SUM
    # The positions and keywords of the arguments whose signs cancel. Errors are on the scale of
    # the twin's result for their absolute values, or of `error_scale(*args, **options)`.
    signed: tuple = (0,)
    error_scale: Callable | None = None

    # For the adapters, of a forward operation.
    kinks_at_ties: bool = False


OPINFO: dict[str, OpInfo] = {}


def opinfo(**fields):
    """Enter the decorated twin under its name, with these fields of `OpInfo`."""

    def enter(twin):
        assert twin.__name__ not in OPINFO, f"{twin.__name__} has two entries"
        OPINFO[twin.__name__] = OpInfo(twin, **fields)
        return twin

    return enter
