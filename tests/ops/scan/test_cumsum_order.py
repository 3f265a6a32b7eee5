"""cumsum has the bits of its documented order, however the work is split."""

from functools import lru_cache

import numpy as np
import pytest
from support import scan_order
from support.arrays import INEXACT, LAYOUTS, cancelling, exact, lay_out, random_offsets
from support.backends import thread_counts
from support.samples import SCAN_FLAGS

import gradops

# Each is scanned along axis 1, and is large enough to be split among threads.
SHAPES = {
    "one-long-axis": (1, 17 * 65536 + 2048 + 128 + 11, 1),
    "few-long-rows": (3, 200_003, 1),
    "many-rows": (301, 2049, 1),
    "many-short-rows": (40_001, 13, 1),
    "tall-2": (1, 270_001, 2),
    "tall-3": (1, 200_003, 3),
    "tall-5": (2, 67_001, 5),
    "tall-16": (1, 66_001, 16),
    "tall-17": (1, 66_001, 17),
    "wide": (1, 131, 4099),
    "square": (1, 2100, 301),
    "many-planes": (97, 150, 37),
}


@lru_cache(maxsize=5)
def case(shape, dtype, exclusive, reverse):
    x = cancelling(shape, dtype, axis=1)
    return x, scan_order.cumsum(x, 1, exclusive=exclusive, reverse=reverse)


def assert_model_bits(backend, shape, dtype, flags):
    x, want = case(shape, np.dtype(dtype), **flags)
    held = backend.put(x)
    for _ in thread_counts(backend):
        got = backend.get(gradops.cumsum(held, 1, **flags))
        backend.compare("cumsum", got, want, (x, 1), flags)


@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=["plain", "reverse", "exclusive", "both"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_float32_at_every_thread_count(backend, shape, flags):
    assert_model_bits(backend, shape, "float32", flags)

    x, want = case(shape, np.dtype("float32"), **flags)
    for _ in thread_counts(backend):
        held = backend.put(x.copy())
        gradops.cumsum(held, 1, **flags, out=held)
        backend.compare("cumsum", backend.get(held), want, (x, 1), flags)


@pytest.mark.parametrize("flags", [SCAN_FLAGS[0], SCAN_FLAGS[3]], ids=["plain", "both"])
@pytest.mark.parametrize("shape", [(1, 270_001, 1), (1, 67_001, 3), (2, 2100, 37)], ids=str)
@pytest.mark.dtypes([dtype for dtype in INEXACT if dtype != np.float32])
def test_other_floats_at_every_thread_count(backend, dtype, shape, flags):
    assert_model_bits(backend, shape, dtype, flags)


@pytest.mark.parametrize("shape", [(1, 600_001, 1), (1, 140_001, 3), (3, 700, 131)], ids=str)
@pytest.mark.dtypes(["bool", "int8", "uint16", "int32", "int64"])
def test_integers_wrap_at_every_thread_count(backend, dtype, shape):
    x = exact(shape, dtype)
    if dtype.kind == "b":
        x[:, : shape[1] // 3] = x[:, -shape[1] // 3 :] = False
    for flags, _ in zip(SCAN_FLAGS, thread_counts(backend), strict=False):
        backend.check("cumsum_grad", x, 1, **flags)
    backend.check("cumsum", x, 1, exclusive=True)


@pytest.mark.parametrize("inner", [1, 3])
@pytest.mark.dtypes(["float32", "float64"])
def test_every_short_length(backend, dtype, inner):
    for length in range(1, 131):
        x = cancelling((21 * length, inner), dtype, length).reshape(21, length, inner)
        for flags in SCAN_FLAGS if backend.on_cpu else [SCAN_FLAGS[length % 4]]:
            backend.check("cumsum", x, 1, **flags, reference=scan_order)


# The shape, and the bounds of its segments along axis 1.
SEGMENTED = {
    "short": ((1, 300_007, 1), random_offsets(300_007, 1500)),
    "tiny": ((101, 3001, 1), random_offsets(3001, 900)),
    "long-among-short": ((1, 600_011, 1), [0, 3, 3, 70, 400_001, 400_009, 402_057, 600_011]),
    "whole-blocks": ((2, 141_312, 1), [0, 8, 136, 2048, 4096, 69_632, 69_640, 141_312]),
    "tall-3": ((2, 70_001, 3), [0, 1, 130, 67_000, 70_001]),
    "tall-16": ((1, 30_011, 16), random_offsets(30_011, 40)),
    "wide": ((2, 300, 1031), random_offsets(300, 9)),
}


@lru_cache(maxsize=1)
def segmented_case(label, exclusive, reverse):
    shape, offsets = SEGMENTED[label]
    x = cancelling(shape, axis=1)
    options = {"exclusive": exclusive, "reverse": reverse, "offsets": np.array(offsets)}
    return x, options, scan_order.cumsum(x, 1, **options)


@pytest.mark.parametrize("flags", SCAN_FLAGS, ids=["plain", "reverse", "exclusive", "both"])
@pytest.mark.parametrize("label", SEGMENTED)
def test_each_segment_has_the_bits_that_it_would_have_alone(backend, label, flags):
    x, options, want = segmented_case(label, **flags)
    for _ in thread_counts(backend):
        held = backend.put(x.copy())
        for out in (None, held):
            got = backend.get(gradops.cumsum(held, 1, **backend.put(options), out=out))
            backend.compare("cumsum", got, want, (x, 1), options)


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
def test_gradient_and_layouts_keep_the_order(backend, axis):
    x = cancelling((29, 150, 9), axis=2 if axis is None else axis)
    for i, layout in enumerate(LAYOUTS):
        flags = SCAN_FLAGS[i % 4]
        backend.check("cumsum", lay_out(x, layout), axis, **flags, reference=scan_order)
        out_grad = lay_out(x.ravel() if axis is None else x, layout)
        backend.check("cumsum_grad", out_grad, axis, **flags, x_shape=x.shape, reference=scan_order)


@pytest.mark.parametrize("inner", [1, 3, 40])
@pytest.mark.dtypes(INEXACT)
def test_negative_zero_survives_and_exclusive_starts_at_positive_zero(backend, dtype, inner):
    x = -np.zeros((2200, inner), dtype)
    for flags in SCAN_FLAGS:
        backend.check("cumsum", x, 0, **flags, reference=scan_order)
