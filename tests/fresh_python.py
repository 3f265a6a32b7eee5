"""Runs code in a new interpreter, for what is settled at import or could hang."""

import os
import subprocess
import sys
import textwrap


def start(*arguments, **environment):
    """The finished process. It inherits no gradops or OpenMP setting."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GRADOPS_", "OMP_"))}
    return subprocess.run(
        [sys.executable, *arguments],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


def output_of(code, **environment):
    """The words that `code` prints. It must succeed."""
    process = start("-c", textwrap.dedent(code), **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def error_of(code, **environment):
    """The last line of the traceback with which `code` must fail."""
    process = start("-c", textwrap.dedent(code), **environment)
    assert process.returncode == 1, process.stdout + process.stderr
    return process.stderr.splitlines()[-1]
