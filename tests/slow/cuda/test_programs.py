"""NVRTC compiles every kernel, which takes no GPU, and the cache on disk keeps what it made."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import every_kernel, fresh_python, shaped
from support.cuda.dry_run import H100, launches_of

import gradops
from gradops._cuda import compiler
from gradops._cuda.gpu import FILL
from gradops._gpu.launch import program_of

# The simulated GPU replaces it.
pytestmark = pytest.mark.skipif(compiler.compile_source.__module__ != compiler.__name__, reason="")
ARCHITECTURES = ["sm_75", "sm_90", "sm_120"]


def every_launch():
    for case in every_kernel.CASES:
        changes, calls = every_kernel.limits_and_calls(case)
        limits = H100._replace(**changes | {"float64": True})
        for call in every_kernel.share_of(case, calls):
            yield from launches_of(*call, limits)
    for dtype in ("bool", "int8", "uint64", "bfloat16", "complex128"):
        for call in shaped.calls((2, 40, 16), dtype)[::3]:
            yield from launches_of(*call, H100._replace(small=0))


def test_every_program_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADOPS_KERNEL_CACHE", str(tmp_path))
    launches = dict.fromkeys([*every_launch(), (*FILL, "fill"), (*FILL, "deliver")])
    assert {name for *_, name in launches} == every_kernel.kernel_names(on_cuda=True)
    programs = list(dict.fromkeys([each[:2] for each in launches]))

    def build(turn):
        return compiler.build(*programs[turn], ARCHITECTURES[turn % len(ARCHITECTURES)])

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        codes = dict(zip(programs, threads.map(build, range(len(programs))), strict=True))
    for program, group, name in launches:
        assert f".text.{name}\0".encode() in codes[program, group]


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Those that the cache did not spare."""
    names, compile_source = [], compiler.compile_source
    monkeypatch.setenv("GRADOPS_KERNEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        compiler, "compile_source", lambda *x: names.append(x[1]) or compile_source(*x)
    )
    return names


def test_the_cache_tells_programs_groups_and_architectures_apart(builds):
    keys = [(*FILL, "sm_90"), (*FILL, "sm_80"), (FILL[0], 64, "sm_90")]
    keys.append((program_of("copy/fill", BATCH=1), 64, "sm_90"))
    codes = [compiler.build(*key) for key in keys]
    assert [compiler.build(*key) for key in keys] == codes
    assert len(builds) == len(set(codes)) == len(keys)


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + x[98:-1]])
def test_a_damaged_entry_is_built_again_once(builds, damage):
    code = compiler.build(*FILL, "sm_90")
    (entry,) = compiler.cache_folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert compiler.build(*FILL, "sm_90") == compiler.build(*FILL, "sm_90") == code
    assert len(builds) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(builds):
    compiler.cache_folder().write_text("in the way")
    assert compiler.build(*FILL, "sm_90") == compiler.build(*FILL, "sm_90")
    assert len(builds) == 2


def test_processes_fill_one_cache_at_once(tmp_path):
    code = """
        import hashlib
        from gradops._cuda import compiler, gpu
        print(hashlib.md5(compiler.build(*gpu.FILL, "sm_90")).hexdigest())
    """
    with ThreadPoolExecutor(4) as threads:
        runs = [
            threads.submit(fresh_python.output_of, code, GRADOPS_KERNEL_CACHE=str(tmp_path))
            for _ in range(5)
        ]
    assert len({run.result()[0] for run in runs}) == len(list(tmp_path.iterdir())) == 1


def test_a_failed_build_gives_the_reason():
    with pytest.raises(gradops.DeviceError, match=r"(?s)cannot build copy/fill.cl: .*architecture"):
        compiler.build(*FILL, "sm_11")


def test_a_missing_nvrtc_is_named(monkeypatch):
    def missing():
        raise RuntimeError("no libnvrtc.so")

    monkeypatch.setattr(compiler.nvrtc, "nvrtcVersion", missing)
    with pytest.raises(gradops.DeviceError, match=r"need NVRTC.*`cuda` extra.*no libnvrtc"):
        compiler.version.__wrapped__()
