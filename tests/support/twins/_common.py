"""Conversions that the twins share."""

import numpy as np

from support.arrays import HALVES, INEXACT


def native(x):
    x = np.asarray(x)
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder())


def cast(x, dtype):
    """A C-order copy of `x` as `dtype`. Half types are reached by way of float32."""
    x, dtype = native(x), np.dtype(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        if x.dtype != dtype and (dtype in HALVES or x.dtype in HALVES):
            x = x.astype(np.float32)
        return x.astype(dtype, order="C")


def widen(x):
    """A copy of `x` in the type that its sums are carried in."""
    if x.dtype not in INEXACT:
        return x.copy()
    return cast(x, np.complex128 if x.dtype.kind == "c" else np.float64)


def copied(x):
    return native(x).copy()


def summand(x, dtype):
    """`x` cast to the type of its sum."""
    x = native(x)
    if dtype is None:
        dtype = {"b": np.int64, "i": np.int64, "u": np.uint64}.get(x.dtype.kind, x.dtype)
    return cast(x, dtype)


def as_shape(shape):
    return tuple(int(n) for n in np.atleast_1d(shape))


def as_positions(index):
    return np.asarray(index).astype(np.int64)


def magnitude(x):
    return None if x is None else abs(cast(x, np.complex128))
