"""From a program to machine code, through NVRTC and a cache on disk."""

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc

from gradops._core.errors import DeviceError
from gradops._gpu.launch import Program
from gradops._gpu.sources import source_of

# No product is fused with a sum, as on every other back end.
OPTIONS = ["--std=c++17", "--fmad=false", "-default-device", "-w", "-DUNROLL=1", "-DAPART=0"]
_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def version() -> tuple[int, int]:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError as error:
        raise DeviceError(
            "CUDA arrays need NVRTC, NVIDIA's run-time compiler, which cannot be loaded; install "
            f"gradops with its `cuda` extra. The loader said: {error}"
        ) from error
    return major, minor


def _fetch(handle: Any, size_of: Any, copy_to: Any) -> bytes:
    received = bytearray(size_of(handle)[1])
    copy_to(handle, received)
    return bytes(received)


def compile_source(source: str, name: str, options: list[str]) -> bytes:
    """To a CUBIN. PTX from an NVRTC that is newer than the driver would not load."""
    _, handle = nvrtc.nvrtcCreateProgram(source.encode(), name.encode(), 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), list(map(str.encode, options)))
        if status:
            log = _fetch(handle, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise DeviceError(f"NVRTC {version()} cannot build {name}: {log[:-1].decode()}")
        return _fetch(handle, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(handle)


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GRADOPS_KERNEL_CACHE") or f"{home}/gradops")


def _load(path: Path) -> bytes | None:
    """A file starts with the digest of its name and its code, since the driver trusts a CUBIN."""
    with suppress(OSError):
        stored = path.read_bytes()
        code = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] == hashlib.sha256(path.name.encode() + code).digest():
            return code
    return None


def _store(path: Path, code: bytes) -> None:
    """Another process sees all of the file or none of it."""
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(path.name.encode() + code).digest() + code)
            draft.replace(path)


def build(program: Program, group: int, architecture: str) -> bytes:
    source, options = source_of(program, group, "cuda"), [*OPTIONS, f"-arch={architecture}"]
    key = hashlib.sha256(repr((source, options, version())).encode()).hexdigest()
    path = cache_folder() / f"{key}.cubin"
    if (code := _load(path)) is None:
        code = compile_source(source, f"{program.file}.cl", options)
        _store(path, code)
    return code
