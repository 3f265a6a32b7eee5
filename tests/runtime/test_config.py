"""The choice of SIMD level, and the report of the configuration."""

import platform
import re
from pathlib import Path

import pytest
from support.backends import LEVELS, num_threads
from support.fresh_python import error_of, output_of, start

import gradops

ASCENDING = ["portable", "avx2", "avx512"]
PRINT_LEVEL = "from gradops._cpu import kernels; print(kernels.level)"


@pytest.mark.parametrize("cap", [*ASCENDING, None])
def test_the_best_level_up_to_the_cap_is_used(cap):
    allowed = ASCENDING[: ASCENDING.index(cap) + 1] if cap else ASCENDING
    best = [level for level in allowed if level in LEVELS][-1]
    assert output_of(PRINT_LEVEL, **({"GRADOPS_SIMD": cap} if cap else {})) == [best]


def test_an_unknown_level_is_named():
    error = error_of(PRINT_LEVEL, GRADOPS_SIMD="sse9")
    assert all(word in error for word in ("GRADOPS_SIMD", "sse9", "portable"))


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads x86 flags"
)
def test_every_level_that_the_processor_has_is_available():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    avx512 = {f"avx512{part}" for part in ("f", "bw", "dq", "vl")}
    assert "portable" in LEVELS
    assert ("avx2" in LEVELS) == ({"avx2", "bmi2", "f16c"} <= flags)
    assert ("avx512" in LEVELS) == (avx512 <= flags)


@pytest.mark.cpu_only
def test_show_config(backend, capsys):
    with num_threads(5):
        gradops.show_config()
        threads = gradops.get_num_threads()
    report = capsys.readouterr().out
    assert gradops.__version__ in report
    assert re.search(rf"SIMD\D*: {backend.name.split('-')[1]}\b", report)
    assert re.search(rf"threads: {threads}\b", report)
    assert "OpenMP" in report
    assert all(entry.id in report and entry.name in report for entry in gradops.devices())


def test_running_the_package_prints_the_same_report():
    process = start("-m", "gradops")
    assert process.returncode == 0
    assert gradops.__version__ in process.stdout
    assert process.stdout.split() == output_of("import gradops; gradops.show_config()")
