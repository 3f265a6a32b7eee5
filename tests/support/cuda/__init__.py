"""The libraries of CUDA arrays that GRADOPS_TEST_CUDA names: `torch,cupy`, or `simulated`."""

import importlib
import os

import numpy as np
from numpy.lib.array_utils import byte_bounds


def _library(name):
    module = "simulated" if name == "simulated" else "libraries"
    return getattr(importlib.import_module(f"support.cuda.{module}"), name.title())()


LIBRARIES = [_library(name) for name in os.environ.get("GRADOPS_TEST_CUDA", "").split(",") if name]


def spanned(array):
    """The bytes that a non-empty array reaches across, aligned as it is, and its offset in them."""
    low, high = byte_bounds(array)
    offset = array.ctypes.data - low + low % 16
    memory = np.zeros(high - low + low % 16, np.uint8)
    distinct = array[(*[slice(None if step else 1) for step in array.strides], ...)]
    np.ndarray(distinct.shape, array.dtype, memory, offset, array.strides)[...] = distinct
    return memory, offset


def can_view(library, array):
    steps = [step for n, step in zip(array.shape, array.strides, strict=True) if n > 1]
    is_plain = min(steps, default=0) >= 0 and not array.ctypes.data % array.itemsize
    return library.takes_any_strides or is_plain


def resident(library, array):
    """With the values of `array`, and its layout if the library has that."""
    if not array.size or not can_view(library, array):
        return library.upload(array)
    memory, offset = spanned(array)
    return library.view(library.upload(memory), offset, array)
