"""The suites: which cases each one holds, and how they are measured."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import (
    cases,
    cliffs,
    conditions,
    cuda,
    device,
    fixed,
    further,
    graphs,
    memory,
    ragged,
    torch_step,
    working,
)
from .contest import Contest
from .results import Record


@dataclass(frozen=True)
class Suite:
    about: str
    cases: Callable[[bool], list[Any]]  # given whether the device is a GPU
    measure: Callable[[Contest, Any, Record], None] = Contest.run
    devices: tuple[str, ...] = ("cpu", "cuda", "opencl")
    has_peers: bool = True
    brief: bool = False  # it has so many cases that each gets a short budget


SUITES = {
    "table": Suite("The main cases", cases.table),
    "operations": Suite("Every core operation", cases.operations),
    "dtypes": Suite("Other dtypes", cases.dtypes),
    "fortran": Suite("Fortran-order input", cases.fortran),
    "further": Suite("Further operations", further.cases, further.measure),
    "graphs": Suite("Softmaxes, bags and sorted segments", graphs.cases, brief=True),
    "others": Suite("Extremes, assignments and concatenation", graphs.other_cases, brief=True),
    "tiny": Suite("Tiny calls, the wait included", cases.tiny),
    "fixed": Suite(
        "The fixed cost of every operation, against numpy.cumsum",
        fixed.cases,
        fixed.measure,
        devices=("cpu",),
        has_peers=False,
        brief=True,
    ),
    "working": Suite(
        "Working sizes, 10^2 to 10^6 elements", working.cases, devices=("cpu",), brief=True
    ),
    "ragged": Suite(
        "A new shape on every call, against one shape",
        ragged.cases,
        ragged.measure,
        has_peers=False,
    ),
    "skew": Suite(
        "Skewed indices, against PyTorch's deterministic mode",
        lambda _: cases.GPU_SKEW,
        devices=("cuda", "opencl"),
    ),
    "simd": Suite(
        "SIMD levels, with the portable level's times",
        cases.table,
        conditions.simd_levels,
        devices=("cpu",),
        has_peers=False,
    ),
    "busy": Suite(
        "With another process busy on one core",
        lambda _: [case.scaled(2**20 / case.elements) for case in cases.CPU_TABLE],
        conditions.busy_core,
        devices=("cpu",),
        has_peers=False,
    ),
    "memory": Suite(
        "Memory beyond the results, and growth",
        lambda _: memory.CASES,
        memory.measure,
        devices=("cpu",),
        has_peers=False,
    ),
    "cliffs": Suite(
        "Little work on large arrays, against NumPy's time and memory",
        lambda _: cliffs.CASES,
        cliffs.measure,
        devices=("cpu",),
        has_peers=False,
    ),
    "torch": Suite(
        "A forward and a backward pass in PyTorch, through gradops.torch",
        lambda _: torch_step.LARGE,
        torch_step.measure,
        devices=("cpu",),
        has_peers=False,
    ),
    "torch-working": Suite(
        "Both passes in PyTorch at working sizes",
        torch_step.working_cases,
        torch_step.measure,
        devices=("cpu",),
        has_peers=False,
        brief=True,
    ),
    "torch-tiny": Suite(
        "Both passes in PyTorch on tiny tensors",
        torch_step.tiny_cases,
        torch_step.measure_tiny,
        devices=("cpu",),
        has_peers=False,
        brief=True,
    ),
    "device-memory": Suite(
        "Device memory beyond the results, and growth",
        lambda _: memory.CASES,
        device.memory,
        devices=("opencl",),
        has_peers=False,
    ),
    "transfers": Suite(
        "NumPy arrays in and out, against the CPU back end",
        lambda _: cases.TRANSFERS,
        device.transfers,
        devices=("opencl",),
        has_peers=False,
    ),
    "small": Suite(
        "Small calls on CUDA tensors, repeated, against PyTorch's own",
        cuda.small_cases,
        cuda.small,
        devices=("cuda",),
        has_peers=False,
    ),
    "runtimes": Suite(
        "Large arrays through CUDA, against the same kernels through OpenCL",
        cuda.large_cases,
        cuda.beside_opencl,
        devices=("cuda",),
        has_peers=False,
    ),
    "first-call": Suite(
        "A first call on CUDA, with nothing compiled yet",
        cuda.first_cases,
        cuda.first_call,
        devices=("cuda",),
        has_peers=False,
    ),
    "sweep": Suite("Random cases", lambda _: [], brief=True),
}
