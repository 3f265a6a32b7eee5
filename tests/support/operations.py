"""The operations that the generic tests run over, and calls of each."""

from functools import partial

import numpy as np
from hypothesis import strategies as st

from gradops._core import operation
from support.arrays import exact
from support.strategies import Drawer
from support.twins import OPINFO

OPERATIONS = sorted(operation.OPERATIONS)


def takes(name, dtype):
    return np.dtype(dtype) in OPINFO[name].dtypes


def sample_calls(name, dtype="float32"):
    """A list of (args, options); empty if the operation does not take `dtype`."""
    return list(OPINFO[name].samples(partial(exact, dtype=dtype))) if takes(name, dtype) else []


@st.composite
def random_calls(draw, name, dtypes):
    """(args, options) for the operation `name`, on data of one of `dtypes`."""
    return OPINFO[name].draw(Drawer(draw, draw(st.sampled_from(dtypes))))
