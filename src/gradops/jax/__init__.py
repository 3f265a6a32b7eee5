"""The forward operations as JAX primitives, on the CPU and on CUDA.

Each has the arguments of the gradops function of its name, without ``out``.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gradops._adapters import importing
from gradops._adapters.functions import offer

with importing("jax", "jax"):
    from gradops.jax import _derivatives as _derivatives
    from gradops.jax._primitives import apply

offer(globals(), apply)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
