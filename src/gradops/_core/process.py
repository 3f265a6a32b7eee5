"""What Linux tells of a process. Other systems tell nothing."""

from contextlib import suppress
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # among a process's flags


def is_forked() -> bool:
    with suppress(OSError):
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        return bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
    return False


def mapped_code(process: int | str = "self") -> dict[str, range]:
    """The addresses of each library's code, by its path."""
    libraries = {}
    with suppress(OSError):
        for line in Path(f"/proc/{process}/maps").read_text(errors="replace").splitlines():
            if ".so" in line and " r-xp " in line:
                addresses, *_, path = line.split(maxsplit=5)
                libraries[path] = range(*(int(end, 16) for end in addresses.split("-")))
    return libraries
