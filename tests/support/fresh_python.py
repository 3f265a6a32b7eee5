"""Runs code in a new interpreter, for what is settled at import or could hang."""

import mmap
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple


def start(*arguments, timeout=60, **environment):
    """The finished process. It inherits no gradops or OpenMP setting."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GRADOPS_", "OMP_"))}
    kept = {k: v for k, v in os.environ.items() if k == "GRADOPS_KERNEL_CACHE"}
    return subprocess.run(
        [sys.executable, *arguments],
        env=inherited | kept | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def output_of(code, **environment):
    """The words that `code` prints. It must succeed."""
    process = start("-c", textwrap.dedent(code), **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def run(function, *args, **environment):
    """`output_of` a test module's function, given arguments that are literals. It may be long."""
    module, name = function.__module__, function.__name__
    code = f"import sys; sys.path = {sys.path}; import {module}; {module}.{name}(*{args})"
    return output_of(code, timeout=600, **environment)


def error_of(code, **environment):
    """The last line of the traceback with which `code` must fail."""
    process = start("-c", textwrap.dedent(code), **environment)
    assert process.returncode == 1, process.stdout + process.stderr
    return process.stderr.splitlines()[-1]


class Memory(NamedTuple):
    mapped: int
    resident: int


def memory_in_use():
    """By this process, in bytes. Only a new one has no free memory in which growth could hide."""
    pages = Path("/proc/self/statm").read_text().split()[:2]
    return Memory(*(int(count) * mmap.PAGESIZE for count in pages))
