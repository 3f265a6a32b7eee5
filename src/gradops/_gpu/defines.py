"""How dtypes are spelled in kernels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gradops._core import dtypes
from gradops._core.dtypes import infinity, real_parts
from gradops._core.view import DType, HostArray
from gradops._gpu.launch import Limits, longs, planner

Defines = dict[str, str | int]

# A type for moving this many bytes.
BITS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "uint4", 32: "uint8", 64: "uint16"}

_SIGNED = {1: "signed char", 2: "short", 4: "int", 8: "long"}
_NARROW_FLOATS = {dtypes.FLOAT16: "float16", dtypes.BFLOAT16: "bfloat16", dtypes.FLOAT32: "float"}
UINT32 = np.dtype(np.uint32)
_BFLOAT_KIND = 5  # dtypes.cl's, after those of dtypes.KIND


def integer_type(dtype: DType) -> str:
    """In CUDA, a plain ``char`` has the sign of the host's, which is none on Arm."""
    return _SIGNED[dtype.itemsize] if dtype.kind == "i" else BITS[dtype.itemsize]


def _stored_as(dtype: DType, signed: bool = False) -> str:
    if dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        return "float" if dtype == dtypes.FLOAT32 else "real_t"
    return integer_type(dtype) if signed else BITS[dtype.itemsize]


class Adding(NamedTuple):
    """The arithmetic of reduce_op.cl, for real dtypes."""

    source: DType
    result: DType
    in_order: bool = False  # the sum is the plain loop, so it may overflow where that does
    reads_wide: bool = False
    writes_wide: bool = False
    operator: str = "sum"  # or "max", or "min"

    @property
    def is_floating(self) -> bool:
        return dtypes.KIND[self.result] == dtypes.FLOAT and self.operator == "sum"

    @property
    def is_paired(self) -> bool:
        return self.source == dtypes.FLOAT64 and self.is_floating and not self.in_order

    @property
    def wide(self) -> DType:
        """A dtype with the size of a ``wide_t``."""
        if self.is_paired:
            return dtypes.COMPLEX128
        return dtypes.UINT64 if self.is_floating or self.result.itemsize == 8 else UINT32

    def defines(self, limits: Limits) -> Defines:
        if self.operator == "sum":
            return _sum_defines(self, limits).copy()
        bits, is_min = BITS[self.source.itemsize], self.operator == "min"
        sign = -(1 << 8 * self.source.itemsize - 1) if self.source.kind == "i" else 0
        return {
            "source_t": "wide_t" if self.reads_wide else bits,
            "result_t": "wide_t" if self.writes_wide else bits,
            "integer_t": BITS[self.wide.itemsize],
            "bits_t": bits,
            "EXTREME": True,
            "INFINITY_BITS": infinity(self.source),
            "IS_MIN": is_min,
            "FLIPPED_BITS": f"{(~sign if is_min else sign) % 2**64:#x}UL",
            "READS_WIDE": self.reads_wide,
            "WRITES_WIDE": self.writes_wide,
        }


@planner
def _sum_defines(adding: Adding, limits: Limits) -> Defines:
    """Integers wrap, so a sign only matters where one is extended or converted."""
    source, result, _, reads_wide, writes_wide, _ = adding
    decode, encode = "from_bool" if source.kind == "b" else "as_is", "as_is"
    if adding.is_floating:
        of_kind = {"b": "bool", "i": "long", "u": "ulong"}
        name = _NARROW_FLOATS.get(source, of_kind.get(source.kind))
        decode = f"real_from_{name}" if name else "as_is"
        encode = f"real_to_{_NARROW_FLOATS[result]}" if result in _NARROW_FLOATS else "as_is"
    is_signed = adding.is_floating or source.itemsize < result.itemsize
    return {
        "source_t": "wide_t" if reads_wide else _stored_as(source, is_signed),
        "result_t": "wide_t" if writes_wide else _stored_as(result),
        "integer_t": "ulong" if result.itemsize == 8 else "uint",
        "EXTREME": False,
        "DECODE": decode,
        "ENCODE": encode,
        "FLOATING": adding.is_floating,
        "LOGICAL": result.kind == "b",
        "PAIRED": adding.is_paired,
        "READS_WIDE": reads_wide,
        "WRITES_WIDE": writes_wide,
        **real_defines(limits),
    }


def real_defines(limits: Limits) -> Defines:
    """For real.cl."""
    return {"FLOAT64": limits.float64, "FLUSHES": limits.flushes}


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
