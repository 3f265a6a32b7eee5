"""The CPU as an entry of ``devices()``."""

import platform


class CpuDevice:
    id = "cpu"
    name = f"{platform.machine()} CPU"
    has_float64 = True

    def __repr__(self) -> str:
        return f"<gradops device {self.id}: {self.name}>"

    def _synchronize(self) -> None:
        """CPU calls return only when they have finished."""


CPU = CpuDevice()
