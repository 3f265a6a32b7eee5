from collections.abc import Sequence

from gradops._core.backend import HostArray

def copy(src: HostArray, dst: HostArray, stream: bool) -> None: ...
def move_stack(
    whole: HostArray, pieces: Sequence[HostArray | None], joins: bool, stream: bool
) -> None: ...
