"""Settings from the environment that more than one back end reads."""

import os


def _read_cache_bytes() -> int | None:
    text = os.environ.get("GRADOPS_CACHE_BYTES", "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"GRADOPS_CACHE_BYTES is {text!r}, expected a whole number of bytes")
    return int(text) if text else None


CACHE_BYTES = _read_cache_bytes()  # ``None`` leaves each device its own default
