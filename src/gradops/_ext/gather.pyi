from gradops._core.backend import HostArray

def gather(
    src: HostArray, positions: HostArray, dst: HostArray, duplicate: HostArray | None, stream: bool
) -> bool: ...
