"""How dtypes are spelled in kernels."""

from collections.abc import Iterable

import numpy as np

from gradops._core import dtypes
from gradops._core.dtypes import real_parts
from gradops._core.view import DType, HostArray
from gradops._gpu.launch import Limits, longs, planner

Defines = dict[str, str | int]

# A type for moving this many bytes.
BITS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "uint4", 32: "uint8", 64: "uint16"}

_HALVES = {dtypes.FLOAT16: "float16", dtypes.BFLOAT16: "bfloat16"}
UINT32 = np.dtype(np.uint32)
_BFLOAT_KIND = 5  # dtypes.cl's, after those of dtypes.KIND


def wide_dtype(result: DType, limits: Limits) -> DType:
    """What a real ``result`` is accumulated in."""
    if dtypes.KIND[result] == dtypes.FLOAT:
        return limits.wide
    return dtypes.UINT64 if result.itemsize == 8 else UINT32


def _stored_as(dtype: DType, signed: bool = False) -> str:
    if dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        return "float" if dtype == dtypes.FLOAT32 else "double"
    return BITS[dtype.itemsize].removeprefix("u" if signed and dtype.kind == "i" else "")


def sum_defines(source: DType, result: DType, limits: Limits) -> Defines:
    return _sum_defines(source, result, limits).copy()


@planner
def _sum_defines(source: DType, result: DType, limits: Limits) -> Defines:
    """For sum_op.cl. Integers wrap, so a sign only matters where one is extended or converted."""
    floating = dtypes.KIND[result] == dtypes.FLOAT
    decode = "from_bool" if source.kind == "b" else "as_is"
    return {
        "source_t": _stored_as(source, floating or source.itemsize < result.itemsize),
        "result_t": _stored_as(result),
        "wide_t": _stored_as(wide_dtype(result, limits)),
        "DECODE": f"from_{_HALVES[source]}" if source in _HALVES else decode,
        "ENCODE": f"to_{_HALVES[result]}" if result in _HALVES else "as_is",
        "FLOATING": floating,
        "FLOAT64": floating and limits.float64,
        "LOGICAL": result.kind == "b",
    }


def real_defines(limits: Limits) -> Defines:
    """For dtypes.cl."""
    return {"FLOAT64": limits.float64, "real_t": "double" if limits.float64 else "float"}


def kind_and_size(dtype: DType) -> tuple[int, int]:
    """The fields of a ``dtype_t``."""
    kind = _BFLOAT_KIND if dtype == dtypes.BFLOAT16 else dtypes.KIND[dtype]
    return kind, real_parts(dtype)[0].itemsize


@planner
def describe(dtype: DType) -> bytes:
    return longs(*kind_and_size(dtype))


def bits_of(value: HostArray) -> int:
    """A 0-d real, as the low bytes of a ``long``."""
    return int.from_bytes(value.tobytes(), "little", signed=True)


def initialiser(fields: Iterable[int]) -> str:
    """Of a struct."""
    return "{" + ", ".join(str(int(field)) for field in fields) + "}"
