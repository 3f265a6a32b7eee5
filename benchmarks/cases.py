"""The fixed cases and their targets."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .case import Case, Shape
from .operations import OPERATIONS
from .operations.index import DETERMINISTIC
from .results import Goal, Record

# Limits in floors. The second is for a scan of one long axis, shared by many workers.
CPU_FLOORS, CPU_SPLIT_FLOORS = 1.25, 1.5
GPU_FLOORS = 1.25

CPU_TABLE = [
    Case("cumsum_grad", (2**25,), target=8, floor_limit=CPU_SPLIT_FLOORS),
    Case("cumsum_grad", (4096, 8192), 1, target=12, floor_limit=CPU_FLOORS),
    Case("cumsum_grad", (2**18, 128), 1, target=12, floor_limit=CPU_FLOORS),
    Case("cumsum_grad", (4096, 8192), 0, target=20, floor_limit=CPU_FLOORS),
    Case("cumsum_grad", (2**21, 16), 0, target=8, floor_limit=CPU_SPLIT_FLOORS),
    Case("unstack", (2**22, 8), 1, target=3, floor_limit=CPU_FLOORS),
    Case("unstack", (64, 2**19), 0, target=1.1, floor_limit=CPU_FLOORS),
    Case("unstack", (512, 256, 256), 1, target=1.2, floor_limit=CPU_FLOORS),
    Case("index_add_grad", (2**18, 128), 0, target=1.8, floor_limit=CPU_FLOORS),
    Case("index_add_grad", (4096, 8192), 1, target=4, floor_limit=CPU_FLOORS),
    Case("index_add", (2**18, 128), 0, target=3),
    Case("index_add", (4096, 8192), 1, target=2.5),
    Case("mean_all_grad", (2**25,), target=1.8, floor_limit=CPU_FLOORS),
    Case("mean_all", (2**25,), target=1, floor_limit=CPU_FLOORS),
    Case("masked_select_grad", (2**25,), target=15),
    Case("masked_select_grad", (2**25,), density=0.01, target=2.5),
    Case("masked_select_grad", (2**15, 1024), 1, broadcast="mask", target=1.5),
    Case("masked_select_grad", (4096, 8192), 0, broadcast="x", target=20),
]

GPU_TABLE = [
    Case("cumsum_grad", (2**28,), target=2.4, floor_limit=GPU_FLOORS),
    Case("cumsum_grad", (2**14, 2**14), 1, target=3.3, floor_limit=GPU_FLOORS),
    Case("cumsum_grad", (2**14, 2**14), 1, "bfloat16", target=4),
    Case("cumsum_grad", (2**21, 128), 1, target=3, floor_limit=GPU_FLOORS),
    Case("cumsum_grad", (2**14, 2**14), 0, target=2.7, floor_limit=GPU_FLOORS),
    Case("cumsum_grad", (2**22, 16), 0, target=3, floor_limit=GPU_FLOORS),
    Case("unstack", (2**25, 8), 1, target=3.5, floor_limit=GPU_FLOORS),
    Case("unstack", (64, 2**22), 0, target=1.1, floor_limit=GPU_FLOORS),
    Case("unstack", (4096, 256, 256), 1, target=1, allows_views=True),
    Case("index_add_grad", (2**20, 128), 0, target=1.15),
    Case("index_add_grad", (2**14, 2**13), 1, target=1.6),
    Case("index_add", (2**20, 128), 0, target=1.3),
    Case("index_add", (2**14, 2**13), 1, target=2.5),
    Case("mean_all_grad", (2**28,), target=0.95, floor_limit=GPU_FLOORS),
    Case("mean_all", (2**28,), target=0.95, floor_limit=GPU_FLOORS),
    Case("masked_select_grad", (2**28,), target=4),
    Case("masked_select_grad", (2**28,), density=0.01, target=5),
    Case("masked_select_grad", (2**18, 1024), 1, broadcast="mask", target=6),
    Case("masked_select_grad", (2**14, 2**14), 0, broadcast="x", target=6),
]

GPU_SKEW = [
    Case("index_add", (2**16, 128), indices=2**20, skew="zipf", rivals=(DETERMINISTIC,), target=2),
    Case("index_add", (2**20,), indices=2**26, rivals=(DETERMINISTIC,), target=2),
    Case("index_add", (2**16, 128), indices=2**20, skew="equal", rivals=(DETERMINISTIC,)),
]

MAIN_OPERATIONS = [
    "cumsum_grad",
    "unstack",
    "index_add_grad",
    "mean_all_grad",
    "masked_select_grad",
]
OTHER_DTYPES = [
    *("float16", "bfloat16", "float64", "complex64", "complex128"),
    *("bool", "int8", "int16", "int32", "int64"),
]
CPU_SIZES = (2**25, 2**20)
GPU_SIZES = (2**27,)


def typical(operation: str, elements: int) -> Case:
    """An operation on a shape that it often meets."""
    shape: Shape
    if "stack" in operation:
        shape, axis = (elements // 2048, 16, 128), 1
    elif "index" in operation:
        shape, axis = (elements // 128, 128), 0
    else:
        shape, axis = (elements // 1024, 1024), 1
    return Case(operation, shape, axis)


TRANSFERS = [typical(name, n) for n in (2**16, 2**25) for name in (*MAIN_OPERATIONS, "index_add")]


def _with_targets(case: Case, on_gpu: bool) -> Case:
    """Floor limits hold for contiguous 4- and 8-byte types that do not fit in a cache."""
    limited = (
        OPERATIONS[case.operation].near_floor
        and not (on_gpu and "index" in case.operation)
        and np.dtype(case.dtype).itemsize in (4, 8)
        and case.layout == "C"
        and case.elements >= max(CPU_SIZES)
    )
    limit = GPU_FLOORS if on_gpu else CPU_FLOORS
    return replace(case, target=None if on_gpu else 1, floor_limit=limit if limited else None)


def variants(operations: list[str], on_gpu: bool, changes: list[dict[str, str]]) -> list[Case]:
    cases = [
        replace(typical(operation, elements), **change)  # type: ignore[arg-type]
        for elements in (GPU_SIZES if on_gpu else CPU_SIZES)
        for operation in operations
        for change in changes
    ]
    return [
        _with_targets(case, on_gpu)
        for case in cases
        if OPERATIONS[case.operation].takes(case.dtype)
    ]


def table(on_gpu: bool) -> list[Case]:
    return GPU_TABLE if on_gpu else CPU_TABLE


def goals(records: Sequence[Record], on_gpu: bool) -> list[Goal]:
    """Of the five main kernels."""
    main = [each for each in records if each.ratio and each.name.split()[0] in MAIN_OPERATIONS]
    if not main:
        return []
    what = f"main kernels: geometric mean of {len(main)} ratios"
    mean = statistics.geometric_mean(each.ratio for each in main)
    uncached = [each.ratio_to(each.uncached) for each in main]
    return [
        Goal(what, mean, 3.2 if on_gpu else 8.5, at_least=True),
        Goal("the same, uncached", statistics.geometric_mean(uncached), 5.5, at_least=True),
        Goal("least uncached ratio", min(uncached), 1, at_least=True),
    ][: 1 if on_gpu else 3]


def operations(on_gpu: bool) -> list[Case]:
    return variants(list(OPERATIONS), on_gpu, [{}])


def dtypes(on_gpu: bool) -> list[Case]:
    changes = [{"dtype": dtype} for dtype in OTHER_DTYPES]
    return variants([*MAIN_OPERATIONS, "index_add", "mean_all"], on_gpu, changes)


def fortran(on_gpu: bool) -> list[Case]:
    names = [name for name, operation in OPERATIONS.items() if operation.has_layout]
    return variants(names, on_gpu, [{"layout": "fortran"}])


def tiny(on_gpu: bool) -> list[Case]:
    if on_gpu:
        return [Case(name, (8, 8), 1, microsecond_limit=50) for name in MAIN_OPERATIONS]
    cases = [Case(name, (8, 8), 1, microsecond_limit=5) for name in OPERATIONS]
    # Paddle's bare kernel call checks nothing: it is shown, but the target is set by the others.
    return [
        replace(case, target=1, rivals=("numpy", "torch"))
        if case.operation == "cumsum_grad"
        else case
        for case in cases
    ]
