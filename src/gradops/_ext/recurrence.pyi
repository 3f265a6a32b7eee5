from gradops._core.backend import Gradients, HostArray, Recurrence

def scan(
    x: HostArray,
    grad: HostArray | None,
    dst: HostArray,
    is_product: bool,
    exclusive: bool,
    reverse: bool,
    offsets: HostArray | None,
    room: int,
    stream: bool,
) -> None: ...
def recur(
    b: HostArray,
    dst: HostArray,
    a: HostArray,
    initial: HostArray | None,
    axis: int,
    reverse: bool,
    stream: bool,
) -> None: ...
def recur_grad(
    reserve: dict[str, HostArray],
    room: int,
    stream: bool,
    rehearses: bool,
    grad: HostArray,
    h: HostArray,
    how: Recurrence[HostArray],
    grads: Gradients[HostArray],
    entering: HostArray | None,
) -> None: ...
