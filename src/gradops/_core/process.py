"""What Linux tells of a process. Other systems tell nothing."""

import os
from contextlib import suppress
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # among a process's flags


def _read(process: int | str, name: str) -> str:
    with suppress(OSError):
        return os.fsdecode(Path(f"/proc/{process}/{name}").read_bytes())
    return ""


def _status(process: int | str, field: int) -> int:
    """Fields are numbered as in proc_pid_stat(5)."""
    after_name = _read(process, "stat").rpartition(")")[2].split()
    return int(after_name[field - 3]) if after_name else 0


def is_forked(process: int | str = "self") -> bool:
    return bool(_status(process, 9) & _FORKED_WITHOUT_EXEC)


def thread_count(process: int) -> int:
    return _status(process, 20)


def is_fork_server(process: int) -> bool:
    return "multiprocessing.forkserver" in _read(process, "cmdline") and not is_forked(process)


def mapped_code(process: int | str = "self") -> dict[str, range]:
    """The addresses of each library's code, by its path."""
    libraries = {}
    for line in _read(process, "maps").splitlines():
        if ".so" in line and " r-xp " in line:
            addresses, *_, path = line.split(maxsplit=5)
            libraries[path] = range(*(int(end, 16) for end in addresses.split("-")))
    return libraries
