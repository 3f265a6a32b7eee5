"""The text of a program: its defines, and its file in cl/ with all that that includes."""

import re
import struct
from importlib.resources import files

from gradops._gpu.launch import Program

# An include, or a choice of one by a define.
_INCLUDE = re.compile(
    r'^(?:#if (\w+)\n)?#include "(.+)\.cl"(?(1)(?:\n#else\n#include "(.+)\.cl")?\n#endif)$', re.M
)
_CONSTANT = re.compile(r"\bREAL\(([^()]+)\)")


def _spell_bits(constant: re.Match[str]) -> str:
    """A device without float64 cannot even read such a literal."""
    value = float.fromhex(constant[1]) if "x" in constant[1] else float(constant[1])
    return f"real_from_bits(0x{struct.pack('>d', value).hex()}UL)"


def source_of(program: Program, group: int, dialect: str = "opencl", *preludes: str) -> str:
    """A driver could only follow an include to a file on disk, and would not notice its changes."""
    defines, seen = {"GROUP": group, "AXES": 1, "index_t": "long", **program.defines}, set()

    def expand(name: str | None) -> str:
        if name is None or name in seen:
            return ""
        seen.add(name)
        text = _CONSTANT.sub(_spell_bits, (files("gradops.cl") / f"{name}.cl").read_text())

        def follow(include: re.Match[str]) -> str:
            condition, first, second = include.groups()
            line = text.count("\n", 0, include.end()) + 2
            chosen = first if condition is None or defines[condition] else second
            return f'{expand(chosen)}\n#line {line} "{name}.cl"'

        return f'#line 1 "{name}.cl"\n{_INCLUDE.sub(follow, text)}'

    lines = [f"#define {name} {v if isinstance(v, str) else int(v)}" for name, v in defines.items()]
    parts = f"include/{dialect}", "include/common", *preludes, program.file
    return "\n".join([*lines, *map(expand, parts)])
