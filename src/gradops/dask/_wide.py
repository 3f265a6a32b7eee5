"""What the kernels do around their sums, for the partial sums that pass between chunks."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gradops._core import dtypes
from gradops._core.view import DType, HostArray
from gradops._ext.common import team

SHRINK = 2.0**-64  # where a sum of float64 is not finite, that of terms so much smaller counts
_MAY_OVERFLOW = 2.0**961


@contextmanager
def as_in_kernels() -> Iterator[None]:
    """NumPy's arithmetic, in the default floating-point mode and without warnings."""
    changed_mode = team.enter_default_mode()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        team.leave_default_mode(changed_mode)


@as_in_kernels()
def cast(chunk: HostArray, dtype: DType) -> HostArray:
    return chunk if chunk.dtype == dtype else dtypes.cast(chunk, dtype)


def wide_dtype(dtype: DType) -> DType:
    """That in which sums are carried."""
    is_inexact = dtype in dtypes.INEXACT
    return dtypes.complex_if(dtype.kind == "c", dtypes.FLOAT64) if is_inexact else dtype


def widened(chunk: HostArray) -> HostArray:
    """With a last axis for the parts of a number."""
    wide = cast(chunk, wide_dtype(chunk.dtype))[..., None]
    return wide.view(np.float64) if wide.dtype.kind == "c" else wide


def narrowed(wide: HostArray, dtype: DType) -> HostArray:
    whole = np.ascontiguousarray(wide).view(np.complex128) if dtype.kind == "c" else wide
    return cast(whole[..., 0], dtype)


def can_overflow(dtype: DType) -> bool:
    """Whether sums need a second, shrunken version."""
    return dtype in (dtypes.FLOAT64, dtypes.COMPLEX128)


def may_overflow(terms: HostArray) -> bool:
    """If so, a kernel might mend a partial sum that the whole sum would not."""
    sizes = np.abs(terms) if terms.dtype == np.float64 else np.zeros(0)
    return bool(((sizes >= _MAY_OVERFLOW) & (sizes < np.inf)).any())


def mended(sums: HostArray, shrunken: HostArray) -> HostArray:
    return np.where(np.isfinite(sums), sums, shrunken / SHRINK)
