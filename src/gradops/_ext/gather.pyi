from gradops._core.backend import HostArray
from gradops._ext import Fused

resolve: Fused[bool]

def join_columns(positions: HostArray) -> None: ...
def gather(
    src: HostArray, positions: HostArray, dst: HostArray, duplicate: HostArray | None, stream: bool
) -> bool: ...
