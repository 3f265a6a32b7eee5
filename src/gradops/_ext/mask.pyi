from gradops._core.backend import HostArray, Shape

_Counted = tuple[HostArray, HostArray, Shape, int]

def count(mask: HostArray, threads: int) -> tuple[HostArray, int]: ...
def compress(
    x: HostArray, counted: _Counted, dense: HostArray, threads: int, stream: bool
) -> None: ...
def spread(
    dense: HostArray, counted: _Counted, full: HostArray, threads: int, stream: bool
) -> None: ...
