"""Awkward arrays for the tests: dtypes, values, layouts, and comparison by bits."""

import ml_dtypes
import numpy as np

bfloat16 = np.dtype(ml_dtypes.bfloat16)

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
HALVES = [np.dtype("float16"), bfloat16]
FLOATS = [*HALVES, np.dtype("float32"), np.dtype("float64")]
COMPLEXES = [np.dtype("complex64"), np.dtype("complex128")]
INEXACT = FLOATS + COMPLEXES
DTYPES = [np.dtype(bool), *INTEGERS, *INEXACT]
ONE_PER_ITEM_SIZE = [np.dtype(name) for name in ("u1", "f2", "f4", "i8", "c16")]


def _from_reals(make, dtype):
    if dtype.kind != "c":
        return np.asarray(make()).astype(dtype)
    return np.stack([make(), make()], axis=-1).view(np.complex128)[..., 0].astype(dtype)


def exact(shape, dtype="float32", seed=0):
    """Values whose wide sum is the same in any order. Integers span their range, so they wrap."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.2)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return _from_reals(lambda: rng.integers(-127, 128, shape, np.int16) / 8, dtype)


def cancelling(shape, dtype="float32", seed=0, axis=0):
    """Floats whose sum along `axis` shows the order of additions, even once it is rounded.

    Each run of seven holds a huge value and its negative among small ones, so the sum keeps
    returning to the scale of its own rounding errors. Seven is coprime to every block size.
    """
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    largest_exponent = 14 if dtype == np.float16 else 46

    def make():
        values = rng.standard_normal(shape)
        values *= np.exp2(rng.integers(-6, 3, shape))
        lanes = np.moveaxis(values, axis, 0)
        end = len(lanes) // 7 * 7
        runs = lanes[0:end:7].shape
        huge = rng.uniform(-1, 1, runs) * np.exp2(largest_exponent - rng.integers(0, 12, runs))
        lanes[0:end:7] = huge
        distance = rng.integers(3, 7, runs)
        for step in range(3, 7):
            np.copyto(lanes[step:end:7], -huge, where=distance == step)
        return values

    return _from_reals(make, dtype)


def any_bits(shape, dtype="float32", seed=0):
    """Arbitrary bit patterns (NaN payloads, subnormals), for operations that only move data."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return exact(shape, dtype, seed)
    size = int(np.prod(shape)) * dtype.itemsize
    words = np.random.default_rng(seed).bit_generator.random_raw(size // 8 + 1)
    return words.view(np.uint8)[:size].view(dtype).reshape(shape)


def factors(shape, dtype="float32", seed=0, zeros=0.02):
    """Factors of both signs, so near 1 in magnitude that long products stay in range."""
    rng = np.random.default_rng(seed)
    magnitudes = np.exp2(rng.uniform(-1 / 32, 1 / 32, shape)) * (rng.random(shape) >= zeros)
    signs = rng.choice([1, 1, 1, -1], shape)
    if np.dtype(dtype).kind == "c":
        signs = np.exp(1j * rng.uniform(0, 7, shape))
    return np.asarray(magnitudes * signs).astype(dtype)


def random_offsets(length, segments, seed=0):
    """The bounds of segments of random lengths, with an empty one at each end."""
    cuts = np.random.default_rng(seed).integers(0, length + 1, segments - 1)
    return np.sort(np.concatenate([[0, 0, length, length], cuts]))


def random_mask(shape, density=0.5, seed=0):
    return np.asarray(np.random.default_rng(seed).random(shape, np.float32) < density)


def random_index(shape, length, seed=0, dtype="int64"):
    """Valid indices into an axis of `length`, half of them negative if `dtype` is signed."""
    low = 0 if np.dtype(dtype).kind == "u" else -length
    return np.random.default_rng(seed).integers(low, length, shape, dtype)


def poisoned(shape, dtype):
    """An array of 0x5B bytes: a value that no test expects, so unwritten memory shows."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    return np.full(size, 1 if dtype.kind == "b" else 0x5B, np.uint8).view(dtype).reshape(shape)


def _strided(shape, dtype):
    spaced = poisoned([2 * n + 1 for n in shape], dtype)
    return spaced[(*[slice(1, None, 2)] * len(shape), ...)]


def _padded_rows(shape, dtype):
    padded = poisoned([n + 3 for n in shape], dtype)
    return padded[(*[slice(1, n + 1) for n in shape], ...)]


def _rotated(shape, dtype):
    rotated = poisoned(shape[1:] + shape[:1], dtype)
    return np.moveaxis(rotated, -1, 0) if shape else rotated


def _reversed(shape, dtype):
    return poisoned(shape, dtype)[(*[slice(None, None, -1)] * len(shape), ...)]


def _offset(shape, dtype):
    return poisoned(int(np.prod(shape)) + 3, dtype)[3:].reshape(shape)


def _unaligned(shape, dtype):
    size = int(np.prod(shape)) * dtype.itemsize
    return poisoned(size + 1, np.uint8)[1:].view(dtype).reshape(shape)


def _record_field(shape, dtype):
    return np.zeros(shape, [("tag", "u1"), ("field", dtype)])["field"]


_ALLOCATORS = {
    "c": poisoned,
    "fortran": lambda shape, dtype: poisoned(shape[::-1], dtype).T,
    "rotated": _rotated,
    "strided": _strided,
    "padded-rows": _padded_rows,
    "reversed": _reversed,
    "offset": _offset,
    "unaligned": _unaligned,
    "record-field": _record_field,
}
OUT_LAYOUTS = list(_ALLOCATORS)
LAYOUTS = [*OUT_LAYOUTS, "read-only", "byte-swapped"]


def blank(shape, dtype, layout="c"):
    """A writable array in one of OUT_LAYOUTS, to pass as `out=`."""
    return _ALLOCATORS[layout](tuple(shape), np.dtype(dtype))


def lay_out(x, layout):
    """A copy of `x` with the same values, in one of LAYOUTS."""
    if layout == "byte-swapped":
        return x.astype(x.dtype.newbyteorder())
    copy = blank(x.shape, x.dtype, "c" if layout == "read-only" else layout)
    copy[...] = x
    copy.flags.writeable = layout != "read-only"
    return copy


def with_zero_stride(x, axis=0):
    """The first slice of `x` repeated along `axis`, without memory behind the repeats."""
    if x.ndim == 0 or x.size == 0:
        return x
    return np.broadcast_to(np.take(x, [0], axis), x.shape)


def real_parts(x):
    """`x` flattened, each complex number as two reals."""
    flat = np.ascontiguousarray(x).reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def _assert_none(wrong, got, want, label):
    if wrong.any():
        first = int(wrong.argmax())
        raise AssertionError(
            f"{label}: {wrong.sum()} of {wrong.size} values differ; the first, at flat position "
            f"{first}, is {got[first]!r} and should be {want[first]!r}"
        )


def _assert_same_type(got, want, label):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), (
        f"{label}: got {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
    )


def assert_same_bits(got, want, label="", *, nan_payloads=False):
    """Compare shape, dtype and bits. NaNs all match each other, unless `nan_payloads`."""
    _assert_same_type(got, want, label)
    got, want = real_parts(got), real_parts(want)
    word = f"u{got.itemsize}"
    wrong = got.view(word) != want.view(word)
    if got.dtype in FLOATS and not nan_payloads and wrong.any():
        with np.errstate(invalid="ignore"):
            wrong &= ~(np.isnan(got) & np.isnan(want))
    _assert_none(wrong, got, want, label)


def assert_close(got, want, label="", *, ulps=1, slack=0.0):
    """Allow `ulps` units in the last place of `want`, plus `slack` (shaped like `want`, or 0-d)."""
    _assert_same_type(got, want, label)
    slack = np.broadcast_to(slack, want.shape).reshape(-1).repeat(1 + (want.dtype.kind == "c"))
    got, want = real_parts(got), real_parts(want)
    limits = ml_dtypes.finfo(want.dtype)
    got, want = got.astype(np.float64), want.astype(np.float64)
    with np.errstate(invalid="ignore"):
        binade = np.exp2(np.floor(np.log2(np.maximum(abs(want), float(limits.tiny)))))
        near = abs(got - want) <= ulps * float(limits.eps) * binade + slack
    right = (near & np.isfinite(want)) | (got == want) | (np.isnan(got) & np.isnan(want))
    _assert_none(~right, got, want, label)
