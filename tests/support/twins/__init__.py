"""A slow, obvious NumPy twin of each operation: the same signature, without `out=` or checks.

Each module here has one family, and is found without being listed. To add an operation to the
tests, write its twin in one of them, under `@opinfo(...)`. It is then `twins.<name>`.

Floats are summed in float64 and rounded once. The order of additions is NumPy's, except in
index_add; `scan_order`, `sum_order` and `run_order` have the real ones.
"""

import importlib
import pkgutil

from support.opinfo import OPINFO
from support.twins._common import cast, magnitude, widen

__all__ = ["OPINFO", "cast", "magnitude", "widen"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
globals().update({name: info.twin for name, info in OPINFO.items()})
