from gradops._core.backend import HostArray
from gradops._ext import Fused

resolve: Fused[bool]

def join_columns(positions: HostArray) -> None: ...
