"""The fifteen dtypes, and the rules that relate them."""

from functools import cache

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from gradops._core.view import DType, HostArray

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)

# In the order of NumPy's same_kind rule, which allows a cast to the same kind or a later one.
# ml_dtypes reports bfloat16 as kind "V", so ``dtype.kind`` will not do.
BOOL, UNSIGNED, SIGNED, FLOAT, COMPLEX = range(5)
KIND: dict[DType, int] = {
    np.dtype(np.bool_): BOOL,
    **{np.dtype(f"u{size}"): UNSIGNED for size in (1, 2, 4, 8)},
    **{np.dtype(f"i{size}"): SIGNED for size in (1, 2, 4, 8)},
    **dict.fromkeys((FLOAT16, BFLOAT16, FLOAT32, FLOAT64), FLOAT),
    **{np.dtype(f"c{size}"): COMPLEX for size in (8, 16)},
}

# Every accepted spelling, in either byte order, to its one native form.
NATIVE: dict[DType, DType] = {
    **{dtype.newbyteorder(): dtype for dtype in KIND},
    **{dtype: dtype for dtype in KIND},
}

SUM_DTYPE: dict[DType, DType] = {
    dtype: (INT64, UINT64, INT64, own, own)[KIND[own]] for dtype, own in NATIVE.items()
}
REAL = frozenset(dtype for dtype, kind in KIND.items() if kind == FLOAT)
INEXACT = frozenset(dtype for dtype, kind in KIND.items() if kind >= FLOAT)


def check_dtype(op: str, name: str, spec: DTypeLike) -> DType:
    """The native form of a supported dtype."""
    try:
        dtype = np.dtype(spec)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{op}: {name} is {spec!r}, expected a dtype") from error
    if dtype not in NATIVE:
        raise TypeError(
            f"{op}: {name} has the unsupported dtype {dtype}, expected bool, an integer of 8 to 64 "
            "bits, float16, bfloat16, float32, float64, complex64 or complex128"
        )
    return NATIVE[dtype]


def check_inexact(op: str, name: str, dtype: DType) -> None:
    if KIND[dtype] < FLOAT:
        raise TypeError(f"{op}: {name} is {dtype}, expected a floating or complex dtype")


def check_cast(op: str, name: str, source: DType, target: DType) -> None:
    if KIND[NATIVE[source]] > KIND[target]:
        raise TypeError(
            f"{op}: cannot cast {name} from {source} to {target} under the same_kind rule"
        )


def cast_into(src: HostArray, dst: HostArray) -> None:
    """``dst[...] = src``, reaching the half types by way of float32."""
    with np.errstate(all="ignore"):
        if dst.dtype not in (FLOAT16, BFLOAT16) or NATIVE[src.dtype] in (FLOAT32, dst.dtype):
            np.copyto(dst, src, casting="unsafe")
            return
        # Buffering keeps the float32 step to a few kilobytes.
        with np.nditer(
            (src, dst),
            ["buffered", "external_loop", "zerosize_ok"],
            [["readonly"], ["writeonly"]],
            op_dtypes=(FLOAT32, FLOAT32),
            casting="unsafe",
        ) as chunks:
            for source, target in chunks:
                target[...] = source


def cast(array: HostArray, dtype: DType) -> HostArray:
    result = np.empty(array.shape, dtype)
    cast_into(array, result)
    return result


def real_parts(dtype: DType) -> tuple[DType, int]:
    """The type that sums of ``dtype`` work on, and how many of those make one element."""
    return (np.dtype(f"f{dtype.itemsize // 2}"), 2) if dtype.kind == "c" else (dtype, 1)


def complex_if(is_complex: bool, dtype: DType) -> DType:
    """The narrowest complex dtype that holds a floating one, or else that itself."""
    dtype = NATIVE[dtype]
    if not is_complex or dtype.kind == "c":
        return dtype
    return COMPLEX128 if dtype == FLOAT64 else COMPLEX64


def largest_finite(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]


@cache
def infinity(dtype: DType) -> int:
    """Its bits, or 0 if it is not a real floating dtype."""
    return int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}")) if dtype in REAL else 0


def adds_as(source: DType, result: DType) -> bool:
    """Whether ``result`` is the type that ``source`` is widened to, so no cast need precede."""
    kind = KIND[NATIVE[source]]
    return kind < FLOAT if result in (INT64, UINT64) else result == FLOAT64 and kind <= FLOAT
