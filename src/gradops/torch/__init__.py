"""The forward operations as differentiable functions of CPU and CUDA tensors.

Each has the arguments of the gradops function of its name, without ``out``.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gradops._adapters import importing
from gradops._adapters.functions import offer

with importing("torch", "torch"):
    from torch.compiler import is_dynamo_compiling

    from gradops.torch._accelerate import Report as Report
    from gradops.torch._accelerate import accelerate as accelerate
    from gradops.torch._routes import SHORTCUTS, apply

offer(globals(), apply, SHORTCUTS, is_dynamo_compiling)
globals()["__all__"] += ["Report", "accelerate"]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
