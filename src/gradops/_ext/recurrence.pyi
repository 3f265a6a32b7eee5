from gradops._core.backend import HostArray

def scan(
    x: HostArray,
    grad: HostArray | None,
    dst: HostArray,
    offsets: HostArray | None,
    is_product: bool,
    exclusive: bool,
    reverse: bool,
    threads: int,
    stream: bool,
) -> None: ...
def recur(
    a: HostArray,
    b: HostArray,
    initial: HostArray | None,
    dst: HostArray,
    reverse: bool,
    threads: int,
    stream: bool,
) -> None: ...
def recur_grad(
    grad: HostArray,
    a: HostArray,
    h: HostArray,
    initial: HostArray | None,
    a_grad: HostArray | None,
    b_grad: HostArray | None,
    initial_grad: HostArray | None,
    reverse: bool,
    threads: int,
    stream: bool,
) -> None: ...
