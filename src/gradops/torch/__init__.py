"""The forward operations as differentiable functions of CPU tensors.

Each has the arguments of the gradops function of its name, without ``out``.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gradops._adapters import importing
from gradops._adapters.functions import offer

with importing("torch", "torch"):
    from gradops.torch._routes import apply

offer(globals(), apply)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
